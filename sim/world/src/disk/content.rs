//! One file's bytes: what the platter holds, and the changes that only the page cache has.

use std::borrow::Cow;
use std::collections::BTreeMap;

use bytes::Bytes;

use crate::random::Stream;

pub const SECTOR: usize = 512;

/// Reads as zeros from the end of `bytes` up to `len`, so that a sparse file costs nothing.
#[derive(Clone, Default)]
struct Image {
    bytes: Vec<u8>,
    len: usize,
}

enum Change {
    Write {
        offset: usize,
        bytes: Bytes,
    },
    /// The file was emptied and given this length.
    Reset {
        len: usize,
    },
}

#[derive(Default)]
pub struct Content {
    durable: Image,
    /// Oldest first.
    unsynced: Vec<Change>,
    /// Sectors that failed to sync, and that the cache now wrongly takes for clean.
    phantoms: BTreeMap<usize, Bytes>,
    is_written: bool,
    /// Some synced bit has flipped.
    pub rotten: bool,
}

/// How much of what was not synced had reached the platter anyway.
#[derive(Clone, Copy)]
pub enum Luck {
    Nothing,
    Everything,
    /// Each sector and each name fares as it will.
    Scattered,
}

impl Luck {
    pub fn draw(random: &mut Stream) -> Luck {
        match random.up_to(7) {
            0..3 => Luck::Nothing,
            3 => Luck::Everything,
            _ => Luck::Scattered,
        }
    }

    /// How many of `changes` to one place survive.
    pub fn kept(self, changes: usize, random: &mut Stream) -> usize {
        match self {
            Luck::Nothing => 0,
            Luck::Everything => changes,
            Luck::Scattered => random.index(changes + 1),
        }
    }
}

impl Image {
    fn write(&mut self, offset: usize, bytes: &[u8]) {
        if self.bytes.len() < offset {
            self.bytes.resize(offset, 0);
        }
        let (over, beyond) = bytes.split_at(bytes.len().min(self.bytes.len() - offset));
        self.bytes[offset..][..over.len()].copy_from_slice(over);
        self.bytes.extend_from_slice(beyond);
    }
}

impl Change {
    fn len_after(&self, len: usize) -> usize {
        match self {
            Change::Write { offset, bytes } => len.max(offset + bytes.len()),
            Change::Reset { len } => *len,
        }
    }

    /// Applies it to `window`, which shows the file from `start` on.
    fn paint(&self, start: usize, window: &mut [u8]) {
        match self {
            Change::Write { offset, bytes } => paint(*offset, bytes, start, window),
            Change::Reset { .. } => window.fill(0),
        }
    }
}

fn paint(offset: usize, bytes: &[u8], start: usize, window: &mut [u8]) {
    let (from, to) = (offset.max(start), (offset + bytes.len()).min(start + window.len()));
    if from < to {
        window[from - start..to - start].copy_from_slice(&bytes[from - offset..to - offset]);
    }
}

impl Content {
    pub fn len(&self) -> usize {
        self.unsynced.iter().fold(self.durable.len, |len, change| change.len_after(len))
    }

    pub fn reset(&mut self, len: usize) {
        // The real host only sets the length, which would leave the old bytes in place.
        assert!(len == 0 || !self.is_written, "a file that was written is made again");
        self.is_written = false;
        self.phantoms.clear();
        self.unsynced.push(Change::Reset { len });
    }

    pub fn write(&mut self, offset: usize, bytes: Bytes) {
        if bytes.is_empty() {
            return;
        }
        self.is_written = true;
        let touched = offset / SECTOR * SECTOR..offset + bytes.len();
        for (offset, bytes) in self.phantoms.extract_if(touched, |_, _| true) {
            self.unsynced.push(Change::Write { offset, bytes });
        }
        self.unsynced.push(Change::Write { offset, bytes });
    }

    pub fn read(&self, offset: usize, len: usize) -> Bytes {
        let mut window = vec![0; len.min(self.len().saturating_sub(offset))];
        paint(0, &self.durable.bytes, offset, &mut window);
        self.phantoms.iter().for_each(|(&start, bytes)| paint(start, bytes, offset, &mut window));
        self.unsynced.iter().for_each(|change| change.paint(offset, &mut window));
        window.into()
    }

    /// What is certain to survive, without the zeros that were never written.
    pub fn durable(&self) -> Cow<'_, [u8]> {
        Cow::Borrowed(&self.durable.bytes)
    }

    pub fn sync(&mut self) {
        for change in self.unsynced.drain(..) {
            self.durable.len = change.len_after(self.durable.len);
            match change {
                Change::Write { offset, bytes } => self.durable.write(offset, &bytes),
                Change::Reset { .. } => {
                    self.durable.bytes.clear();
                    self.rotten = false;
                }
            }
        }
    }

    /// Returns how many sectors are not as they were last written.
    pub fn lose_power(&mut self, luck: Luck, random: &mut Stream) -> usize {
        std::mem::take(&mut self.phantoms).len() + self.lose_unsynced(luck, random).len()
    }

    /// Leaves each sector, and the length, as it was at some moment since the last sync.
    /// Returns where the sectors start that have missed a change.
    fn lose_unsynced(&mut self, luck: Luck, random: &mut Stream) -> Vec<usize> {
        let changes = std::mem::take(&mut self.unsynced);
        let kept = &changes[..luck.kept(changes.len(), random)];
        self.durable.len = kept.iter().fold(self.durable.len, |len, change| change.len_after(len));

        let mut extent = self.durable.bytes.len();
        let mut touches = Vec::new();
        for (index, change) in changes.iter().enumerate() {
            let (start, end) = match change {
                Change::Write { offset, bytes } => (*offset, offset + bytes.len()),
                Change::Reset { .. } => (0, extent),
            };
            extent = extent.max(end);
            touches.extend((start / SECTOR..end.div_ceil(SECTOR)).map(|sector| (sector, index)));
        }
        touches.sort_unstable();

        self.durable.bytes.resize(extent, 0);
        let mut stale = Vec::new();
        for history in touches.chunk_by(|a, b| a.0 == b.0) {
            let start = history[0].0 * SECTOR;
            let window = &mut self.durable.bytes[start..extent.min(start + SECTOR)];
            let kept = luck.kept(history.len(), random);
            history[..kept].iter().for_each(|&(_, index)| changes[index].paint(start, window));
            stale.extend((kept < history.len() || start >= self.durable.len).then_some(start));
        }
        self.durable.bytes.truncate(self.durable.len);
        stale
    }

    /// The kernel gives up on the pages that it could not write. It drops them or, as Linux does,
    /// goes on showing them. Returns how many there are.
    pub fn fail_sync(&mut self, random: &mut Stream) -> usize {
        let len = self.len();
        let cached = self.read(0, self.written_len());
        let stale = self.lose_unsynced(Luck::draw(random), random);
        self.durable.bytes.truncate(len);
        self.durable.len = len;
        if random.chance(0.5) {
            for &start in stale.iter().filter(|&&start| start < cached.len()) {
                self.phantoms.insert(start, cached.slice(start..cached.len().min(start + SECTOR)));
            }
        }
        stale.len()
    }

    /// Beyond this, the cache shows only zeros.
    fn written_len(&self) -> usize {
        let phantoms = self.phantoms.iter().map(|(start, bytes)| start + bytes.len());
        let writes = self.unsynced.iter().filter(|change| matches!(change, Change::Write { .. }));
        let ends = writes.map(|write| write.len_after(0)).chain(phantoms);
        ends.fold(self.durable.bytes.len(), usize::max)
    }

    pub fn flip(&mut self, bit: usize) {
        self.durable.bytes[bit / 8] ^= 1 << (bit % 8);
    }
}
