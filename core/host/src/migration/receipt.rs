//! The record of which of Apache's files were imported.
//!
//! It lies beside our folder, not in it, so that it also tells a server that was wiped from one
//! that has yet to import.

use std::collections::BTreeSet;
use std::fs;
use std::io;
use std::path::{Path, PathBuf};

use super::import::ApacheFiles;
use super::write_synced;
use crate::Context;
use crate::folders::sync_dir;

const HEADING: &str = "# version 1: zoosim has taken over these files of Apache ZooKeeper";

/// A line for each snapshot and log.
#[derive(PartialEq)]
pub struct Receipt(BTreeSet<String>);

impl Receipt {
    pub fn path(data_dir: &Path) -> PathBuf {
        data_dir.join("zoosim.imported")
    }

    /// Apache writes only to its newest log and to new files. Times and sizes would not do: a
    /// copy has other times, and a log is made at its full size.
    pub fn of(files: &ApacheFiles) -> io::Result<Receipt> {
        let data = files.keys().filter(|name| name.zxid().is_some());
        let mut lines: BTreeSet<String> = data.map(ToString::to_string).collect();
        if let Some((name, path)) = files.iter().rfind(|(name, _)| name.is_log()) {
            let checksum = crc32fast::hash(&fs::read(path).context(path.display())?);
            lines.insert(format!("{name} has the checksum {checksum:08x}"));
        }
        Ok(Receipt(lines))
    }

    pub fn read(data_dir: &Path) -> io::Result<Option<Receipt>> {
        let path = Receipt::path(data_dir);
        let text = match fs::read_to_string(&path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
            other => other.context(path.display())?,
        };
        let mut lines = text.lines();
        if lines.next() != Some(HEADING) {
            return Err("it is damaged, or from a newer zoosim").context(path.display());
        }
        Ok(Some(Receipt(lines.map(String::from).collect())))
    }

    pub fn write(&self, data_dir: &Path) -> io::Result<()> {
        let lines = [HEADING].into_iter().chain(self.0.iter().map(String::as_str));
        let text: String = lines.flat_map(|line| [line, "\n"]).collect();
        write_synced(&Receipt::path(data_dir), text.as_bytes())?;
        sync_dir(data_dir).context(data_dir.display())
    }

    /// Whether Apache has added nothing since. Old files may have been purged.
    pub fn covers(&self, now: &Receipt) -> bool {
        self.0.is_superset(&now.0)
    }
}
