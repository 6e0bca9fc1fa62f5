//! Confines an application to a subtree. Servers know nothing of it.

use std::sync::Arc;

use zoosim_wire::path::{self, BadPath};
use zoosim_wire::{Blob, Container, OpResult, Request, Response, StrList};

#[derive(Clone, Debug, Default)]
pub struct Chroot {
    /// Empty for the root.
    prefix: Arc<str>,
}

impl Chroot {
    pub fn new(root: &str) -> Result<Chroot, BadPath> {
        let prefix = path::validate(root.as_bytes())?.trim_end_matches('/').into();
        Ok(Chroot { prefix })
    }

    /// A chroot within this one.
    pub fn join(&self, root: &str) -> Result<Chroot, BadPath> {
        Ok(Chroot { prefix: format!("{}{}", self.prefix, Chroot::new(root)?.prefix).into() })
    }

    /// The server's name for one of the application's paths, which must be valid.
    pub fn outer(&self, path: &[u8]) -> Vec<u8> {
        let is_root = path == b"/" && !self.prefix.is_empty();
        [self.prefix.as_bytes(), if is_root { b"" } else { path }].concat()
    }

    /// Turns the application's paths into the server's.
    pub fn enter(&self, request: &mut Request) {
        // The sequence number is appended, so "/" must keep its slash to stay inside.
        let keep_slash = matches!(request, Request::Create(create)
            if create.mode().is_some_and(|mode| mode.is_sequential()));
        let path = match request {
            _ if self.prefix.is_empty() => return,
            Request::Multi { ops } | Request::MultiRead { ops } => {
                return ops.iter_mut().for_each(|op| self.enter(op));
            }
            Request::GetEphemerals { prefix } => Some(prefix),
            _ => request.path_mut(),
        };
        if let Some(path) = path {
            *path = match path.bytes() {
                b"" => self.prefix.as_bytes().into(),
                b"/" if !keep_slash => self.prefix.as_bytes().into(),
                inner @ [b'/', ..] => [self.prefix.as_bytes(), inner].concat().into(),
                // Prefixed, a relative path would name a sibling of the root. As it is, it fails.
                _ => return,
            };
        }
    }

    /// Turns the server's paths into the application's.
    pub fn leave(&self, response: &mut Response) {
        match response {
            _ if self.prefix.is_empty() => {}
            Response::Path(path) | Response::Created { path, .. } => {
                if let Some(inner) = self.strip(path.bytes()) {
                    *path = Blob::from(inner);
                }
            }
            Response::Ephemerals(paths) => {
                let inside = paths.iter().filter_map(|path| self.strip(path?)).map(Some);
                *paths = StrList::new::<Option<&[u8]>>(inside);
            }
            Response::Multi(results) => {
                for result in results {
                    if let OpResult::Ok(_, response) = result {
                        self.leave(response);
                    }
                }
            }
            _ => {}
        }
    }

    /// The application's name for one of the server's paths, if that lies inside.
    pub fn strip<'a>(&self, path: &'a [u8]) -> Option<&'a [u8]> {
        match path.strip_prefix(self.prefix.as_bytes())? {
            b"" => Some(b"/"),
            inner => inner.starts_with(b"/").then_some(inner),
        }
    }
}
