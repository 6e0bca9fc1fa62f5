//! What a client remembers from replies, to fill in the parts of a step that a plan cannot know.

use std::collections::{BTreeMap, VecDeque};

use zoosim_wire::{Blob, Container, Create, Raw, Reply, Request, Response, Stat};

const CONFIG: Blob = Blob::from_static("/zookeeper/config");

#[derive(Default)]
pub struct Memory {
    stats: BTreeMap<Blob, Stat>,
    /// The sequential nodes that it made, oldest first, by the path that it asked for.
    numbered: BTreeMap<Blob, VecDeque<Blob>>,
}

impl Memory {
    pub fn learn(&mut self, asked: &Blob, reply: &Reply<Raw<'_>>) {
        match &reply.result {
            Ok(Response::Path(path) | Response::Created { path, .. }) if *path != asked.raw() => {
                self.numbered.entry(asked.clone()).or_default().push_back(Blob::copy(*path));
            }
            Ok(response) => match (response.stat(), self.stats.get_mut(asked)) {
                (Some(stat), Some(known)) => *known = *stat,
                (Some(stat), None) => drop(self.stats.insert(asked.clone(), *stat)),
                (None, _) => {}
            },
            Err(_) => {}
        }
    }

    /// Pads the data, and names the node that a delete of `prefix*` means.
    pub fn complete(&mut self, request: &mut Request, pad: u16) {
        match request {
            Request::Multi { ops } => ops.iter_mut().for_each(|op| self.complete(op, pad)),
            Request::Create(Create { data, .. }) | Request::SetData { data, .. }
                if (1..pad.into()).contains(&data.bytes().len()) =>
            {
                let mut padded = vec![b'.'; pad.into()];
                padded[..data.bytes().len()].copy_from_slice(data.bytes());
                *data = padded.into();
            }
            Request::Delete { path, .. } => {
                if let Some(prefix) = path.bytes().strip_suffix(b"*") {
                    let oldest =
                        self.numbered.get_mut(&prefix.into()).and_then(VecDeque::pop_front);
                    *path = oldest.unwrap_or_else(|| [prefix, b"0000000000"].concat().into());
                }
            }
            _ => {}
        }
    }

    /// Makes the request conditional on the versions last seen.
    pub fn put_versions(&self, request: &mut Request) {
        match request {
            Request::Multi { ops } => ops.iter_mut().for_each(|op| self.put_versions(op)),
            Request::SetData { path, version, .. }
            | Request::Delete { path, version }
            | Request::Check { path, version } => {
                *version = self.stats.get(path).map_or(*version, |stat| stat.version);
            }
            Request::SetAcl { path, version, .. } => {
                *version = self.stats.get(path).map_or(*version, |stat| stat.aversion);
            }
            // A membership's version is the zxid that set it.
            Request::Reconfig { version, .. } => {
                *version = self.stats.get(&CONFIG).map_or(*version, |stat| stat.mzxid.0);
            }
            _ => {}
        }
    }
}
