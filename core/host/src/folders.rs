//! Makes the server's folders, and keeps other servers out of them.

use std::fs::{self, DirBuilder, File, OpenOptions, TryLockError};
use std::io;
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use zoosim_server::io::{Dir, File as Name};

use crate::Context;

pub struct Folders {
    data: PathBuf,
    log: PathBuf,
    _locks: Vec<File>,
}

impl Folders {
    pub fn open(data_dir: &Path, log_dir: &Path) -> io::Result<Folders> {
        let own = |dir: &Path| {
            let own = std::path::absolute(dir.join("zoosim"))?;
            make(&own).and_then(|()| own.canonicalize()).context(own.display())
        };
        let (data, log) = (own(data_dir)?, own(log_dir)?);
        let mut locks = vec![lock(&data)?];
        if log != data {
            locks.push(lock(&log)?);
        }
        Ok(Folders { data, log, _locks: locks })
    }

    pub fn dir(&self, dir: Dir) -> &Path {
        match dir {
            Dir::Data => &self.data,
            Dir::Log => &self.log,
        }
    }

    pub fn path(&self, file: Name) -> PathBuf {
        self.dir(file.dir()).join(file.to_string())
    }
}

/// For reading and writing, by the owner alone.
pub fn private() -> OpenOptions {
    let mut options = OpenOptions::new();
    options.read(true).write(true).mode(0o600);
    options
}

pub fn sync_dir(dir: &Path) -> io::Result<()> {
    File::open(dir)?.sync_all()
}

/// A file is only as durable as the name of each folder above it.
pub fn make(dir: &Path) -> io::Result<()> {
    let missing = dir.ancestors().take_while(|dir| !dir.exists()).count();
    DirBuilder::new().recursive(true).mode(0o700).create(dir)?;
    dir.ancestors().skip(1).take(missing.max(1)).try_for_each(sync_dir)
}

fn lock(dir: &Path) -> io::Result<File> {
    let file = private().create(true).open(dir.join("lock")).context(dir.display())?;
    match file.try_lock() {
        Ok(()) => Ok(file),
        Err(TryLockError::WouldBlock) => Err("another server is using it").context(dir.display()),
        Err(TryLockError::Error(error)) => Err(error).context(dir.display()),
    }
}

/// As in Apache ZooKeeper, a file `initialize` lets an empty server vote, for this one start.
pub fn take_initialize_marker(data_dir: &Path) -> io::Result<bool> {
    let marker = data_dir.join("initialize");
    match fs::remove_file(&marker) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(false),
        removed => {
            removed.and_then(|()| sync_dir(data_dir)).map(|()| true).context(marker.display())
        }
    }
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::PermissionsExt;

    use super::*;

    #[test]
    fn folders_are_private_and_serve_one_server() {
        let root = tempfile::tempdir().unwrap();
        let [a, b, c] = ["new/a", "b", "c"].map(|name| root.path().join(name));
        let first = Folders::open(&a, &b).unwrap();
        assert_eq!(first.dir(Dir::Log).metadata().unwrap().permissions().mode() & 0o777, 0o700);
        for (data, log) in [(&a, &c), (&c, &b)] {
            let refusal = Folders::open(data, log).err().unwrap().to_string();
            assert!(refusal.contains("another server"), "{refusal}");
        }
        drop(first);
        Folders::open(&a, &a).unwrap();
    }
}
