//! The zxids that no reply accounts for, and the unanswered writes that could fill them.

use std::ops::Range;

use foldhash::HashMap;
use zoosim_wire::EventType::{self, *};
use zoosim_wire::{Blob, Container, CreateMode, Request, Stat, Zxid, path};

use super::orphans::{Finder, Orphan};
use crate::clients::infer::case::Case;
use crate::clients::infer::clues::{Clue, Clues, Fact, Hint, Place, sequence_number};
use crate::clients::infer::suspects::steps_of;
use crate::clients::order::Step;
use crate::clients::traffic::Class;
use crate::model::{NO_DATA, PathId, Paths};

/// An index into `Board::zxids`.
pub type Slot = u32;
/// An index into `Board::pieces`.
pub type PieceId = u32;

/// Slots taken from one gap, which at the end of an epoch has billions.
const WIDEST_GAP: usize = 4096;

/// Pieces that are considered as the maker of one orphan.
const MOST_MAKERS: usize = 256;

/// Something about a node that clients can see change.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Aspect {
    /// Whether it exists, and its version.
    Node,
    /// How many children it has ever had.
    Births,
    /// How many children it has.
    Size,
}

pub struct Track {
    pub path: PathId,
    pub aspect: Aspect,
    /// Those that would change it, by the start of their windows.
    pub pieces: Vec<PieceId>,
    /// For each of `pieces`, where the last window ends of it and those before it.
    open_until: Vec<Slot>,
    /// Where it did not change.
    still: Spans,
    /// Where the node was neither created nor deleted.
    alive: Spans,
}

/// Each runs from after a zxid that a `Stat` gives, through where that was seen.
#[derive(Default)]
struct Spans(Vec<(Zxid, Zxid)>);

impl Spans {
    fn new(clues: &[Clue], stamp: fn(&Stat) -> Zxid) -> Spans {
        let mut spans = Vec::<(Zxid, Zxid)>::new();
        for clue in clues {
            if let Fact::Stat(stat) = clue.fact
                && stamp(stat) < clue.place.0
            {
                spans.pop_if(|last| last.0 == stamp(stat));
                spans.push((stamp(stat), clue.place.0));
            }
        }
        Spans(spans)
    }

    /// The start of the one that holds `zxid`.
    fn since(&self, zxid: Zxid) -> Option<Zxid> {
        let next = self.0.get(self.0.partition_point(|&(_, seen)| seen < zxid))?;
        Some(next.0).filter(|&stamp| stamp < zxid)
    }
}

/// What a write does to one track. Each version is the one that it asks for.
#[derive(Clone, Copy, PartialEq)]
pub enum Act {
    Create,
    Delete(i32),
    Set(i32),
    Check(i32),
    Add(i32),
    /// Adds one, and names the new child after the count so far.
    Number,
}

impl Act {
    pub fn adds(self) -> i32 {
        if let Act::Add(more) = self { more } else { (self == Act::Number).into() }
    }
}

/// A change that hints and watches can tell of.
struct Trace<'h> {
    /// For a sequential node, the parent.
    path: PathId,
    kind: EventType,
    data: &'h Blob,
    numbered: bool,
}

/// An unanswered write, supposing that it succeeded.
pub struct Piece<'h> {
    pub suspect: usize,
    pub window: Range<Slot>,
    /// Where the answered writes are that were sent at about the same time.
    pub likely: Slot,
    pub steps: usize,
    /// Each with the index of its track.
    pub acts: Vec<(usize, Act)>,
    traces: Vec<Trace<'h>>,
}

pub struct Board<'a, 'h> {
    pub zxids: Vec<Zxid>,
    /// By slot.
    pub hints: Vec<&'a [Hint<'h>]>,
    pub pieces: Vec<Piece<'h>>,
    pub tracks: Vec<Track>,
    track_ids: HashMap<(PathId, Aspect), usize>,
    pub orphans: HashMap<PathId, Orphan<'a, 'h>>,
    pub clues: &'a Clues<'h>,
    pub paths: &'a Paths,
}

impl<'a, 'h> Board<'a, 'h> {
    /// `paths` are those that the case was opened with.
    pub fn new(case: &'a Case<'_, 'h>, paths: &'a Paths) -> Board<'a, 'h> {
        let Case { traffic, answered, suspects, clues, .. } = case;
        let (zxids, hints, pieces, tracks, track_ids, orphans) = Default::default();
        let mut board = Board { zxids, hints, pieces, tracks, track_ids, orphans, clues, paths };
        board.find_gaps(answered, suspects.writes.len());
        for &id in &suspects.writes {
            let suspect = &suspects.all[id];
            let Some(op) = suspect.write() else { continue };
            let window = board.up_to((suspect.after, true))..board.up_to((suspect.before, false));
            let earlier = traffic.ops[..op].iter().rev().take(WIDEST_GAP);
            let beside = earlier.filter(|op| op.class == Class::Write).find_map(|op| op.place());
            let likely = beside.map_or(0, |seen| board.up_to((seen.zxid, true))).max(window.start);
            let requests = steps_of(traffic.ops[op].request);
            let (acts, traces) = Default::default();
            let mut piece =
                Piece { suspect: id, window, likely, steps: requests.len(), acts, traces };
            if !piece.window.is_empty()
                && requests.iter().all(|request| board.describe(request, &mut piece).is_some())
            {
                board.pieces.push(piece);
            }
        }
        board.index_tracks();
        board.adopt_orphans();
        board.index_tracks();
        board
    }

    fn adopt_orphans(&mut self) {
        let mut finder = Finder::new(self.clues, self.paths);
        for path in self.paths.ids() {
            let is_named =
                !self.clues.about(path).is_empty() || self.find_track(path, Aspect::Node).is_some();
            let Some(orphan) = is_named.then(|| finder.find(path)).flatten() else { continue };
            let (track, slots) = (self.track(path, Aspect::Node), self.birth_slots(&orphan));
            let births = self.paths.parent(path).and_then(|it| self.find_track(it, Aspect::Births));
            let near = births.map_or(&[][..], |births| self.pieces_near(births, &slots));
            let makers = near[near.len().saturating_sub(MOST_MAKERS)..].to_vec();
            for id in makers {
                let acts = &mut self.pieces[id as usize].acts;
                for index in (0..acts.len()).rev() {
                    if Some(acts[index].0) == births {
                        acts.insert(index + 1, (track, acts[index].1));
                    }
                }
            }
            self.orphans.insert(path, orphan);
        }
    }

    /// Where an orphan can have been created.
    pub fn birth_slots(&self, orphan: &Orphan) -> Range<Slot> {
        let first = orphan
            .siblings
            .first()
            .filter(|clue| matches!(clue.fact, Fact::Sequence(_) | Fact::Created));
        let end = orphan.born_by.map_or(self.zxids.len() as Slot, |place| self.up_to(place));
        first.map_or(0, |clue| self.up_to(clue.place))..end
    }

    fn find_gaps(&mut self, steps: &[Step], writes: usize) {
        let mut spare = steps.len() + 4 * writes;
        for (zxids, hints) in self.clues.gaps(steps) {
            let most = if hints.is_empty() { WIDEST_GAP.min(writes).min(spare) } else { 1 };
            self.zxids.extend((zxids.start().0..=zxids.end().0).take(most).map(Zxid));
            if hints.is_empty() {
                spare -= self.zxids.len() - self.hints.len();
            }
            self.hints.resize(self.zxids.len(), hints);
        }
    }

    /// `None` for a request that has no place on the board.
    fn describe(&mut self, request: &'h Request, piece: &mut Piece<'h>) -> Option<()> {
        let text = request.path()?.bytes();
        let (act, kind, data, numbered) = match request {
            Request::Create(create) => {
                let numbered = create.mode().is_some_and(CreateMode::is_sequential);
                (Act::Create, NodeCreated, &create.data, numbered)
            }
            Request::Delete { version, .. } => {
                (Act::Delete(*version), NodeDeleted, &NO_DATA, false)
            }
            Request::SetData { version, data, .. } => {
                (Act::Set(*version), NodeDataChanged, data, false)
            }
            Request::Check { version, .. } => {
                let track = self.track(self.paths.find(text)?, Aspect::Node);
                piece.acts.push((track, Act::Check(*version)));
                return Some(());
            }
            _ => return None,
        };
        let path = self.paths.find(if numbered { path::split(text)?.0 } else { text })?;
        piece.traces.push(Trace { path, kind, data, numbered });
        if !numbered {
            piece.acts.push((self.track(path, Aspect::Node), act));
        }
        if kind != NodeDataChanged {
            let parent = if numbered { path } else { self.paths.parent(path)? };
            let more = if act == Act::Create { 1 } else { -1 };
            piece.acts.push((self.track(parent, Aspect::Size), Act::Add(more)));
            if act == Act::Create {
                let birth = if numbered { Act::Number } else { Act::Add(1) };
                piece.acts.push((self.track(parent, Aspect::Births), birth));
            }
            let kind = NodeChildrenChanged;
            piece.traces.push(Trace { path: parent, kind, data: &NO_DATA, numbered: false });
        }
        Some(())
    }

    fn track(&mut self, path: PathId, aspect: Aspect) -> usize {
        *self.track_ids.entry((path, aspect)).or_insert_with(|| {
            let spans = |stamp| Spans::new(self.clues.about(path), stamp);
            let (still, alive) = match aspect {
                Aspect::Node => (spans(|stat| stat.mzxid), spans(|stat| stat.czxid)),
                Aspect::Births | Aspect::Size => (spans(|stat| stat.pzxid), Spans::default()),
            };
            let (pieces, open_until) = Default::default();
            self.tracks.push(Track { path, aspect, pieces, open_until, still, alive });
            self.tracks.len() - 1
        })
    }

    fn index_tracks(&mut self) {
        for track in &mut self.tracks {
            (track.pieces, track.open_until) = Default::default();
        }
        for (id, piece) in (0..).zip(&self.pieces) {
            for &(track, _) in &piece.acts {
                let Track { pieces, open_until, .. } = &mut self.tracks[track];
                if pieces.last() != Some(&id) {
                    pieces.push(id);
                    open_until.push(piece.window.end.max(open_until.last().copied().unwrap_or(0)));
                }
            }
        }
    }

    pub fn find_track(&self, path: PathId, aspect: Aspect) -> Option<usize> {
        self.track_ids.get(&(path, aspect)).copied()
    }

    /// How many slots come before `place`.
    pub fn up_to(&self, place: Place) -> Slot {
        self.zxids.partition_point(|&zxid| (zxid, false) < place) as Slot
    }

    /// The track's pieces from the first to the last whose window meets `slots`.
    pub fn pieces_near(&self, track: usize, slots: &Range<Slot>) -> &[PieceId] {
        let Track { pieces, open_until, .. } = &self.tracks[track];
        let pieces = &pieces[open_until.partition_point(|&until| until <= slots.start)..];
        let begun = |id: &PieceId| self.pieces[*id as usize].window.start < slots.end;
        match pieces.first() {
            Some(first) if begun(first) => &pieces[..pieces.partition_point(begun)],
            _ => &[],
        }
    }

    /// `slots` without those at its end in which the track is known not to have changed.
    pub fn changeable(&self, track: usize, slots: Range<Slot>) -> Range<Slot> {
        let since = self.tracks[track].still.since(self.zxids[slots.end as usize - 1]);
        slots.start..since.map_or(slots.end, |since| self.up_to((since, true)).max(slots.start + 1))
    }

    /// Whether the piece does all that the slot's hints say, and nothing that a watch would have told.
    pub fn allows(&self, piece: PieceId, slot: Slot) -> bool {
        let Piece { window, traces, acts, .. } = &self.pieces[piece as usize];
        let (zxid, hints) = (self.zxids[slot as usize], self.hints[slot as usize]);
        let tells_of = |hint: &Hint, trace: &Trace| {
            let path = match trace.numbered {
                true => {
                    sequence_number(self.paths.name(hint.path)).and(self.paths.parent(hint.path))
                }
                false => Some(hint.path),
            };
            path == Some(trace.path) && hint.kind == trace.kind
        };
        let fits = |hint: &Hint, trace: &Trace| tells_of(hint, trace) && hint.fits_data(trace.data);
        let is_quiet = |trace: &Trace| {
            trace.numbered
                || hints.iter().any(|hint| tells_of(hint, trace))
                || !self.clues.silence.is_broken_by(trace.path, trace.kind, zxid, self.paths)
        };
        let may_change = |&(track, act): &(usize, Act)| {
            let track = &self.tracks[track];
            match act {
                Act::Check(_) => true,
                // On a node's track these stand for its siblings.
                Act::Add(_) | Act::Number if track.aspect == Aspect::Node => true,
                Act::Create | Act::Delete(_) if track.alive.since(zxid).is_some() => false,
                _ => track.still.since(zxid).is_none(),
            }
        };
        window.contains(&slot)
            && hints.iter().all(|hint| traces.iter().any(|trace| fits(hint, trace)))
            && acts.iter().all(may_change)
            && traces.iter().all(is_quiet)
    }
}
