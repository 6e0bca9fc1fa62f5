//! Takes over Apache's data before a server starts, and stops the start if it is not clear whose
//! data is the newer.

use std::collections::BTreeMap;
use std::fs;
use std::io;
use std::path::{Path, PathBuf};

use zoosim_apache::{Name, Options, Refusal, State};
use zoosim_server::io::{Dir, DiskOp, DiskOutput, File};
use zoosim_server::transfer;

use super::receipt::Receipt;
use super::{APACHE, write_synced};
use crate::disk::Disk;
use crate::folders::sync_dir;
use crate::{Context, Settings};

pub type ApacheFiles = BTreeMap<Name, PathBuf>;

/// While this file is in our folder, nothing else there counts.
const UNFINISHED: &str = "importing";

pub fn take_over(settings: &Settings, disk: &Disk) -> io::Result<()> {
    let (data_dir, own_dir) = (&settings.data_dir, disk.folders().dir(Dir::Data));
    let (apache_dir, marker) = (data_dir.join(APACHE), own_dir.join(UNFINISHED));
    if marker.try_exists()? {
        clear(disk, data_dir)?;
        fs::remove_file(&marker).and_then(|()| sync_dir(own_dir)).context(marker.display())?;
    }
    let theirs = list(settings)?;
    if theirs.keys().all(|name| name.zxid().is_none_or(|zxid| zxid.0 == 0 && !name.is_log())) {
        // At most the snapshot that Apache writes at its first start, if that is what it is.
        let has_snapshot = theirs.keys().any(|name| name.zxid().is_some());
        return if has_snapshot { load(settings, &theirs).map(drop) } else { Ok(()) };
    }

    let (receipt, ours) = (Receipt::of(&theirs)?, own_files(disk)?);
    let (shown_theirs, shown_ours) = (apache_dir.display(), own_dir.display());
    let is_unused = fs::read(disk.folders().path(File::Manifest))
        .is_ok_and(|manifest| transfer::is_unused_import(&manifest));
    match Receipt::read(data_dir)?.is_some_and(|earlier| earlier.covers(&receipt)) {
        true if ours.is_empty() => {
            return Err(io::Error::other(format!(
                "{shown_theirs} was imported before, and what zoosim has written since is gone \
                 from {shown_ours}. Move the {APACHE} folders away to start empty, or remove {} \
                 to go back to Apache's data, which every member must then do",
                Receipt::path(data_dir).display()
            )));
        }
        true => return Ok(()),
        false if ours.is_empty() || is_unused => {}
        false => {
            return Err(io::Error::other(format!(
                "Apache ZooKeeper has data in {shown_theirs} that was never imported, and zoosim \
                 has its own in {shown_ours}. Move the stale one away, in dataDir and dataLogDir"
            )));
        }
    }

    tracing::info!("importing Apache ZooKeeper's data from {shown_theirs}");
    let state = load(settings, &theirs)?;
    if Receipt::of(&list(settings)?)? != receipt {
        return Err("it changed while it was read; stop Apache ZooKeeper first")
            .context(shown_theirs);
    }
    write_synced(&marker, b"")?;
    sync_dir(own_dir)?;
    clear(disk, data_dir)?;
    transfer::import(&|ops| disk.run(ops), state.position, state.image())
        .map_err(io::Error::other)?;
    receipt.write(data_dir)?;
    fs::remove_file(&marker).and_then(|()| sync_dir(own_dir)).context(marker.display())?;
    let (nodes, sessions, last) = (state.node_count(), state.session_count(), state.position.last);
    tracing::info!("imported {nodes} nodes and {sessions} sessions, up to {last}");
    Ok(())
}

fn load(settings: &Settings, files: &ApacheFiles) -> io::Result<State> {
    let [data, logs] = [&settings.data_dir, &settings.log_dir].map(|dir| dir.join(APACHE));
    if !files.keys().any(|name| name.is_log()) {
        if !logs.try_exists()? {
            return Err("Apache's logs should be here, but there is no such folder; correct \
                        dataLogDir, or make the folder if there are no logs")
            .context(logs.display());
        }
        tracing::warn!("{} holds no log: is dataLogDir set as it was for Apache?", logs.display());
    }
    let read = |name| {
        let path: &PathBuf = &files[&name];
        fs::read(path).map_err(|error| Refusal(format!("{}: {error}", path.display())))
    };
    let config = &settings.config;
    let membership = config.membership.as_ref().filter(|_| config.reconfig_enabled);
    let options = Options { membership, check_digest: settings.check_digest };
    State::load(&files.keys().copied().collect::<Vec<_>>(), &read, options)
        .context(format_args!("cannot import Apache ZooKeeper's data in {}", data.display()))
}

fn list(settings: &Settings) -> io::Result<ApacheFiles> {
    let mut files = ApacheFiles::new();
    for dir in [&settings.data_dir, &settings.log_dir].map(|dir| dir.join(APACHE)) {
        let entries = match fs::read_dir(&dir) {
            // A link that leads nowhere may stand for a disk that is not mounted.
            Err(error) if error.kind() == io::ErrorKind::NotFound && !dir.is_symlink() => continue,
            other => other.context(dir.display())?,
        };
        for entry in entries {
            let path = entry.context(dir.display())?.path();
            let text = path.file_name().unwrap_or_default().to_string_lossy();
            let is_draft = text.ends_with(".tmp");
            match Name::parse(&text) {
                Some(name) => {
                    if let Some(twin) = files.insert(name, path.clone())
                        && twin.canonicalize()? != path.canonicalize()?
                    {
                        return Err(format!("{} has the same name", twin.display()))
                            .context(path.display());
                    }
                }
                None if !is_draft && ["snapshot.", "log."].iter().any(|s| text.starts_with(s)) => {
                    return Err("this may hold data, but Apache gives no file such a name; \
                                rename it or move it away")
                    .context(path.display());
                }
                None => {}
            }
        }
    }
    Ok(files)
}

fn own_files(disk: &Disk) -> io::Result<Vec<File>> {
    let DiskOutput::Listing(files) = disk.run(&[DiskOp::List]).map_err(io::Error::other)? else {
        unreachable!("a listing was asked for")
    };
    Ok(files
        .into_iter()
        .map(|(file, _)| file)
        .filter(|&file| file != File::ManifestDraft)
        .collect())
}

/// Removes what an earlier import wrote.
fn clear(disk: &Disk, data_dir: &Path) -> io::Result<()> {
    let mut steps: Vec<_> = own_files(disk)?.into_iter().map(DiskOp::Remove).collect();
    steps.extend([Dir::Log, Dir::Data].map(DiskOp::SyncDir));
    disk.run(&steps).map_err(io::Error::other)?;
    let receipt = Receipt::path(data_dir);
    if receipt.try_exists()? {
        fs::remove_file(&receipt).and_then(|()| sync_dir(data_dir)).context(receipt.display())?;
    }
    Ok(())
}
