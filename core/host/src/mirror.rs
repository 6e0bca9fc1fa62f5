//! Mirrors a reconfiguration in `zoo.cfg.dynamic.<version>`, for people and for Apache's tools.

use std::fs;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use zoosim_server::config::{Membership, ServerId};

use crate::folders::sync_dir;

/// After a crash at any point, `zoo.cfg` is whole and names a file that exists.
pub fn write(zoo_cfg: &Path, id: ServerId, membership: &Membership) -> io::Result<()> {
    let zoo_cfg = zoo_cfg.canonicalize()?;
    let old = fs::read(&zoo_cfg)?;
    let permissions = zoo_cfg.metadata()?.permissions();
    let beside = |suffix: &str| {
        let mut path = zoo_cfg.clone().into_os_string();
        path.push(suffix);
        PathBuf::from(path)
    };
    let replace = |path: &Path, content: &[u8]| {
        if fs::read(path).is_ok_and(|present| present == content) {
            return Ok(());
        }
        let dir = path.parent().expect("the path is absolute");
        let mut draft = tempfile::NamedTempFile::new_in(dir)?;
        draft.write_all(content)?;
        draft.as_file().set_permissions(permissions.clone())?;
        draft.as_file().sync_all()?;
        draft.persist(path)?;
        sync_dir(dir)
    };

    let (suffix, content) = membership.dynamic_file();
    let dynamic = beside(&suffix);
    replace(&dynamic, content.as_bytes())?;
    // A server that is no member keeps the line that tells it its own ports.
    if !membership.members.contains_key(&id) {
        return Ok(());
    }
    if !beside(".bak").exists() {
        replace(&beside(".bak"), &old)?;
    }
    let new = membership.repoint(id, &old, &dynamic.to_string_lossy()).map_err(io::Error::other)?;
    replace(&zoo_cfg, &new)
}
