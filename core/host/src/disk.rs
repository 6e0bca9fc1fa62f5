//! Disk operations on real files, and the threads that wait for them.

use std::collections::VecDeque;
use std::fs;
use std::io;
use std::os::unix::fs::FileExt;
use std::sync::{Arc, Mutex, MutexGuard, mpsc};

use nix::fcntl::{PosixFadviseAdvice, posix_fadvise};
use zoosim_server::io::{Dir, DiskError, DiskOp, DiskOutput, DiskResult, File};

use crate::folders::{Folders, private, sync_dir};

/// More than the server works on at once.
const OPEN_FILES: usize = 8;

type Handles = VecDeque<(File, Arc<fs::File>)>;

pub struct Disk {
    folders: Folders,
    /// The lanes share them, so that none keeps a file that another removed or replaced.
    /// Closing one can be slow, so it never happens under the lock.
    handles: Mutex<Handles>,
}

impl Disk {
    pub fn new(folders: Folders) -> Disk {
        Disk { folders, handles: Mutex::default() }
    }

    pub fn folders(&self) -> &Folders {
        &self.folders
    }

    pub fn run(&self, ops: &[DiskOp]) -> DiskResult {
        ops.iter().try_fold(DiskOutput::Done, |_, op| {
            self.step(op).map_err(|error| DiskError(format!("cannot {}: {error}", self.name(op))))
        })
    }

    fn step(&self, op: &DiskOp) -> io::Result<DiskOutput> {
        match *op {
            DiskOp::List => return self.list(),
            DiskOp::Read { file, offset, len } => {
                // Not a kept handle, which could outlast a purge on another lane.
                let handle = private().open(self.folders.path(file))?;
                let left = handle.metadata()?.len().saturating_sub(offset);
                let mut bytes = vec![0; left.min(len as u64) as usize];
                handle.read_exact_at(&mut bytes, offset)?;
                return Ok(DiskOutput::Data(bytes.into()));
            }
            DiskOp::Create { file, len } => {
                if let File::Log(_) = file {
                    let logs = self.handles().clone().into_iter();
                    logs.filter(|(file, _)| matches!(file, File::Log(_)))
                        .for_each(|(_, full)| uncache(&full));
                }
                // In one step, as a job that is repeated may find its log named in the manifest.
                private().create(true).open(self.folders.path(file))?.set_len(len)?;
            }
            DiskOp::Write { file, offset, ref bytes } => {
                self.open(file)?.write_all_at(bytes, offset)?;
            }
            DiskOp::Sync(file) => {
                let handle = self.open(file)?;
                handle.sync_data()?;
                if matches!(file, File::Snapshot(_)) {
                    uncache(&handle);
                }
            }
            DiskOp::Rename { from, to } => {
                fs::rename(self.folders.path(from), self.folders.path(to))?;
                drop((self.take(from), self.take(to)));
            }
            DiskOp::Remove(file) => {
                drop(self.take(file));
                match fs::remove_file(self.folders.path(file)) {
                    Err(error) if error.kind() == io::ErrorKind::NotFound => {}
                    other => other?,
                }
            }
            DiskOp::SyncDir(dir) => sync_dir(self.folders.dir(dir))?,
        }
        Ok(DiskOutput::Done)
    }

    fn list(&self) -> io::Result<DiskOutput> {
        let mut files = Vec::new();
        for dir in [Dir::Data, Dir::Log] {
            for entry in fs::read_dir(self.folders.dir(dir))? {
                let entry = entry?;
                let file = entry.file_name().to_str().and_then(File::from_name);
                let Some(file) = file.filter(|file| file.dir() == dir) else { continue };
                match entry.metadata() {
                    // The other lane has just removed it.
                    Err(error) if error.kind() == io::ErrorKind::NotFound => {}
                    metadata => files.push((file, metadata?.len())),
                }
            }
        }
        Ok(DiskOutput::Listing(files))
    }

    fn open(&self, file: File) -> io::Result<Arc<fs::File>> {
        let handle = match self.take(file) {
            Some(handle) => handle,
            None => Arc::new(private().open(self.folders.path(file))?),
        };
        let mut handles = self.handles();
        handles.push_front((file, handle.clone()));
        let oldest = if handles.len() > OPEN_FILES { handles.pop_back() } else { None };
        drop((handles, oldest));
        Ok(handle)
    }

    fn take(&self, file: File) -> Option<Arc<fs::File>> {
        let mut handles = self.handles();
        let mut found = None;
        // Lanes that opened a file at the same moment have each left a handle.
        while let Some(index) = handles.iter().position(|(name, _)| *name == file) {
            found = handles.remove(index);
        }
        found.map(|(_, handle)| handle)
    }

    fn handles(&self) -> MutexGuard<'_, Handles> {
        self.handles.lock().expect("nothing panics under the lock")
    }

    fn name(&self, op: &DiskOp) -> String {
        let (verb, path) = match *op {
            DiskOp::List => ("list the files in", self.folders.dir(Dir::Data).into()),
            DiskOp::Read { file, .. } => ("read", self.folders.path(file)),
            DiskOp::Create { file, .. } => ("create", self.folders.path(file)),
            DiskOp::Write { file, .. } => ("write", self.folders.path(file)),
            DiskOp::Sync(file) => ("sync", self.folders.path(file)),
            DiskOp::Rename { from, .. } => ("rename", self.folders.path(from)),
            DiskOp::Remove(file) => ("remove", self.folders.path(file)),
            DiskOp::SyncDir(dir) => ("sync", self.folders.dir(dir).into()),
        };
        format!("{verb} {}", path.display())
    }
}

/// Frees the cached pages of a file that is seldom read again. Writing then goes round in the same
/// few pages, where new ones would cost more than the writing itself on a virtual machine.
fn uncache(file: &fs::File) {
    _ = posix_fadvise(file, 0, 0, PosixFadviseAdvice::POSIX_FADV_DONTNEED);
}

/// A thread that runs jobs in order, and ends when this is dropped.
pub struct Worker(mpsc::Sender<Box<dyn FnOnce() + Send>>);

impl Worker {
    pub fn start(name: &str) -> io::Result<Worker> {
        let (sender, jobs) = mpsc::channel::<Box<dyn FnOnce() + Send>>();
        std::thread::Builder::new()
            .name(name.into())
            .spawn(|| jobs.into_iter().for_each(|job| job()))?;
        Ok(Worker(sender))
    }

    pub fn submit(&self, job: impl FnOnce() + Send + 'static) {
        self.0.send(Box::new(job)).expect("the worker is alive");
    }

    /// Waits for the jobs that were submitted.
    pub fn finish(&self) {
        let (done, wait) = mpsc::channel::<()>();
        self.submit(move || drop(done));
        wait.iter().for_each(drop);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn disk() -> (Disk, tempfile::TempDir) {
        let root = tempfile::tempdir().unwrap();
        (Disk::new(Folders::open(root.path(), root.path()).unwrap()), root)
    }

    fn put(file: File, text: &'static str) -> [DiskOp; 2] {
        [DiskOp::Create { file, len: 4 }, DiskOp::Write { file, offset: 1, bytes: text.into() }]
    }

    fn read(disk: &Disk, file: File) -> Result<Vec<u8>, DiskError> {
        match disk.run(&[DiskOp::Read { file, offset: 0, len: usize::MAX }])? {
            DiskOutput::Data(bytes) => Ok(bytes.into()),
            other => panic!("{other:?}"),
        }
    }

    #[test]
    fn open_handles_follow_renames_and_removals() {
        let (disk, _root) = disk();
        let (from, to) = (File::ManifestDraft, File::Manifest);
        for text in ["ab", "cd"] {
            disk.run(&put(from, text)).unwrap();
            disk.run(&[DiskOp::Sync(from), DiskOp::Rename { from, to }]).unwrap();
            assert_eq!(read(&disk, to).unwrap(), format!("\0{text}\0").as_bytes());
        }
        disk.run(&[DiskOp::Remove(to), DiskOp::Remove(to), DiskOp::SyncDir(Dir::Data)]).unwrap();
        assert!(read(&disk, to).is_err() && read(&disk, from).is_err());
    }

    #[test]
    fn a_job_stops_at_its_first_failure() {
        let (disk, _root) = disk();
        let create = |number| DiskOp::Create { file: File::Log(number), len: 9 };
        let error = disk.run(&[create(1), DiskOp::Sync(File::Log(7)), create(2)]).unwrap_err();
        assert!(error.0.starts_with("cannot sync") && error.0.contains("log.0000000007"));
        let Ok(DiskOutput::Listing(files)) = disk.run(&[DiskOp::List]) else { panic!() };
        assert_eq!(files, [(File::Log(1), 9)]);
    }
}
