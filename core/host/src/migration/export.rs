//! Writes a stopped server's data as folders that Apache ZooKeeper starts from.

use std::fs;
use std::io;
use std::path::Path;

use zoosim_apache::Name;
use zoosim_server::io::File;
use zoosim_server::transfer::{Position, Stored};

use super::{APACHE, write_synced};
use crate::Context;
use crate::disk::Disk;
use crate::folders::{Folders, make, sync_dir};

/// A `dataDir` and a `dataLogDir`, which may be the same.
#[derive(Clone, Copy)]
pub struct Dirs<'a> {
    pub data: &'a Path,
    pub log: &'a Path,
}

pub fn export(from: Dirs<'_>, to: Dirs<'_>) -> io::Result<Position> {
    let manifest = from.data.join("zoosim").join(File::Manifest.to_string());
    for path in [manifest, from.log.join("zoosim")] {
        fs::metadata(&path).context(format_args!("no data of zoosim at {}", path.display()))?;
    }
    for taken in [to.data, to.log].map(|dir| dir.join(APACHE)) {
        if taken.symlink_metadata().is_ok() {
            return Err("it exists, and an export replaces nothing").context(taken.display());
        }
    }
    // The folders stay locked to the end, so no server runs meanwhile.
    let disk = Disk::new(Folders::open(from.data, from.log)?);
    let failed = format!("cannot export {}", from.data.display());
    let stored = Stored::read(&|ops| disk.run(ops)).map_err(|reason| {
        let lacks_log = from.log == from.data && reason.starts_with("log.");
        reason + if lacks_log { ", or give its dataLogDir with --log-dir" } else { "" }
    });
    let stored = stored.context(&failed)?;
    let position = stored.position();
    let mut files = zoosim_apache::export(stored).context(&failed)?;

    for dir in [to.data, to.log] {
        make(&std::path::absolute(dir)?).context(dir.display())?;
    }
    let (myid, copy) = (from.data.join("myid"), to.data.join("myid"));
    if myid.try_exists()? && !copy.try_exists()? {
        write_synced(&copy, &fs::read(&myid).context(myid.display())?)?;
    }
    // Logs go first: Apache refuses logs with no snapshot, but would serve a snapshot alone.
    if to.log.canonicalize()? != to.data.canonicalize()? {
        let logs: Vec<_> = files.extract_if(.., |(name, _)| name.is_log()).collect();
        publish(to.log, &logs)?;
    }
    publish(to.data, &files)?;
    Ok(position)
}

/// Apache's folder appears whole or not at all.
fn publish(dir: &Path, files: &[(Name, Vec<u8>)]) -> io::Result<()> {
    let mut draft = tempfile::TempDir::with_prefix_in("export-", dir).context(dir.display())?;
    for (name, bytes) in files {
        write_synced(&draft.path().join(name.to_string()), bytes)?;
    }
    sync_dir(draft.path())?;
    // A rename replaces no folder that holds anything.
    fs::rename(draft.path(), dir.join(APACHE)).context(dir.join(APACHE).display())?;
    draft.disable_cleanup(true);
    sync_dir(dir)
}
