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
        if !data_dir.join("zoosim").join(Name::Manifest.to_string()).exists() {
            [data_dir, log_dir].into_iter().try_for_each(refuse_apache_data)?;
        }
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
fn make(dir: &Path) -> io::Result<()> {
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

/// Starting empty there would look to clients as if all their data were gone.
fn refuse_apache_data(dir: &Path) -> io::Result<()> {
    let theirs = dir.join("version-2");
    let entries = match fs::read_dir(&theirs) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(()),
        other => other.context(theirs.display())?,
    };
    for entry in entries {
        let name = entry?.file_name();
        if ["snapshot.", "log."].iter().any(|kind| name.to_string_lossy().starts_with(kind)) {
            return Err("this is Apache ZooKeeper's data, which zoosim does not read; \
                        move it away, or name another folder, to start empty")
            .context(theirs.display());
        }
    }
    Ok(())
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

    #[test]
    fn apache_data_stops_an_empty_start() {
        let root = tempfile::tempdir().unwrap();
        fs::create_dir(root.path().join("version-2")).unwrap();
        Folders::open(root.path(), root.path()).unwrap();
        fs::write(root.path().join("version-2/log.1"), "").unwrap();
        let refusal = Folders::open(root.path(), root.path()).err().unwrap().to_string();
        assert!(refusal.contains("Apache ZooKeeper's data"), "{refusal}");
    }
}
