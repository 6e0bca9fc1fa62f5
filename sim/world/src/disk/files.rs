//! Two folders of files, with POSIX's promises about what survives power loss and no more.

use std::borrow::Cow;
use std::collections::BTreeMap;

use bytes::Bytes;
use zoosim_server::io::{Dir, DiskOp, DiskOutput, File};

use super::content::{Content, Luck, SECTOR};
use crate::random::Stream;

type Inode = u64;

/// A change of names, which survives whole or not at all.
#[derive(Clone, Copy)]
struct Naming {
    inode: Inode,
    old: Option<File>,
    new: Option<File>,
}

/// What happened to one file behind the server's back.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Harm {
    Vanished,
    CameBack,
    OlderFile,
    LostSectors(usize),
    Flipped { byte: usize },
}

#[derive(Default)]
pub struct Files {
    contents: BTreeMap<Inode, Content>,
    inodes_made: Inode,
    names: BTreeMap<File, Inode>,
    durable_names: BTreeMap<File, Inode>,
    unsynced_names: Vec<Naming>,
}

impl Naming {
    fn is_in(&self, dir: Dir) -> bool {
        self.old.or(self.new).is_some_and(|file| file.dir() == dir)
    }

    fn apply(&self, names: &mut BTreeMap<File, Inode>) {
        if let Some(old) = self.old.filter(|old| names.get(old) == Some(&self.inode)) {
            names.remove(&old);
        }
        names.extend(self.new.map(|new| (new, self.inode)));
    }
}

impl Files {
    /// The only error is a missing file.
    pub fn apply(&mut self, op: &DiskOp) -> Option<DiskOutput> {
        match *op {
            DiskOp::List => {
                let entry = |(&file, inode)| (file, self.contents[inode].len() as u64);
                // Newest first, since no order is promised.
                return Some(DiskOutput::Listing(self.names.iter().rev().map(entry).collect()));
            }
            DiskOp::Read { file, offset, len } => {
                return Some(DiskOutput::Data(self.content(file)?.read(offset as usize, len)));
            }
            DiskOp::Create { file, len } => {
                if !self.names.contains_key(&file) {
                    self.inodes_made += 1;
                    self.contents.insert(self.inodes_made, Content::default());
                    self.rename(Naming { inode: self.inodes_made, old: None, new: Some(file) });
                }
                self.content(file)?.reset(len as usize);
            }
            DiskOp::Write { file, offset, ref bytes } => {
                self.content(file)?.write(offset as usize, bytes.clone());
            }
            DiskOp::Sync(file) => self.content(file)?.sync(),
            DiskOp::Rename { from, to } => {
                let inode = *self.names.get(&from)?;
                self.rename(Naming { inode, old: Some(from), new: Some(to) });
            }
            DiskOp::Remove(file) => {
                if let Some(&inode) = self.names.get(&file) {
                    self.rename(Naming { inode, old: Some(file), new: None });
                }
            }
            DiskOp::SyncDir(dir) => {
                for naming in self.unsynced_names.extract_if(.., |naming| naming.is_in(dir)) {
                    naming.apply(&mut self.durable_names);
                }
                self.free_unnamed();
            }
        }
        Some(DiskOutput::Done)
    }

    /// A write that was cut short, at some boundary between sectors.
    pub fn write_part(&mut self, file: File, offset: u64, bytes: &Bytes, random: &mut Stream) {
        let start = offset as usize;
        let end = (start + random.index(bytes.len().max(1))) / SECTOR * SECTOR;
        if let Some(content) = self.content(file) {
            content.write(start, bytes.slice(..end.saturating_sub(start)));
        }
    }

    pub fn fail_sync(&mut self, file: File, random: &mut Stream) -> Option<(File, Harm)> {
        let stale = self.content(file)?.fail_sync(random);
        (stale > 0).then_some((file, Harm::LostSectors(stale)))
    }

    pub fn lose_power(&mut self, random: &mut Stream) -> Vec<(File, Harm)> {
        let luck = Luck::draw(random);
        for naming in self.unsynced_names.drain(..) {
            if luck.kept(1, random) == 1 {
                naming.apply(&mut self.durable_names);
            }
        }
        let before = std::mem::replace(&mut self.names, self.durable_names.clone());
        self.free_unnamed();

        let vanished = before.keys().filter(|file| !self.names.contains_key(file));
        let mut harm: Vec<_> = vanished.map(|&file| (file, Harm::Vanished)).collect();
        for (&file, inode) in &self.names {
            match before.get(&file) {
                None => harm.push((file, Harm::CameBack)),
                Some(newer) if newer != inode => harm.push((file, Harm::OlderFile)),
                Some(_) => {}
            }
            let content = self.contents.get_mut(inode).expect("a name has its content");
            let stale = content.lose_power(luck, random);
            harm.extend((stale > 0).then_some((file, Harm::LostSectors(stale))));
        }
        harm
    }

    /// Flips one synced bit, if there is any.
    pub fn rot(&mut self, random: &mut Stream) -> Option<(File, Harm)> {
        let has_bytes = |file: &File| self.durable(*file).is_some_and(|bytes| !bytes.is_empty());
        let files: Vec<File> = self.durable_names.keys().copied().filter(has_bytes).collect();
        let file = *files.get(random.index(files.len().max(1)))?;
        let content = self.contents.get_mut(&self.durable_names[&file])?;
        let bit = random.index(8 * content.durable().len());
        content.flip(bit);
        content.rotten = true;
        Some((file, Harm::Flipped { byte: bit / 8 }))
    }

    /// Whether a file with a flipped bit is still around.
    pub fn has_rot(&self) -> bool {
        self.contents.values().any(|content| content.rotten)
    }

    /// The file as the unluckiest power loss would leave it.
    pub fn durable(&self, file: File) -> Option<Cow<'_, [u8]>> {
        Some(self.contents[self.durable_names.get(&file)?].durable())
    }

    pub fn name_is_durable(&self, file: File) -> bool {
        self.names.get(&file).is_some_and(|inode| self.durable_names.get(&file) == Some(inode))
    }

    fn content(&mut self, file: File) -> Option<&mut Content> {
        self.contents.get_mut(self.names.get(&file)?)
    }

    fn rename(&mut self, naming: Naming) {
        naming.apply(&mut self.names);
        self.unsynced_names.push(naming);
    }

    fn free_unnamed(&mut self) {
        let unsynced = self.unsynced_names.iter().map(|naming| naming.inode);
        let mut named: Vec<Inode> = self.durable_names.values().copied().chain(unsynced).collect();
        named.sort_unstable();
        self.contents.retain(|inode, _| named.binary_search(inode).is_ok());
    }
}

impl std::fmt::Display for Harm {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Harm::Vanished => write!(f, "gone"),
            Harm::CameBack => write!(f, "back under its old name"),
            Harm::OlderFile => write!(f, "the file that it had replaced is back"),
            Harm::LostSectors(count) => write!(f, "lost what was not synced in {count} sector(s)"),
            Harm::Flipped { byte } => write!(f, "a bit flipped in byte {byte}"),
        }
    }
}
