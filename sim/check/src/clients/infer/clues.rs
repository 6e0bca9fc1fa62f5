//! What replies and events give away about each path, and about zxids that no reply accounts for.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;

use foldhash::{HashMap, HashSet};
use zoosim_wire::ErrorCode::{BadVersion, NoNode, NodeExists, NotEmpty};
use zoosim_wire::EventType::{self, *};
use zoosim_wire::{
    ANY_VERSION, Blob, Container, CreateMode, Request, Response, SetWatches, Stat, StrList,
    WatchEvent, Zxid,
};

use super::silence::Silence;
use crate::clients::order::Step;
use crate::clients::replay::{Part, parts, subject};
use crate::clients::traffic::{RecordId, Traffic};
use crate::clients::watches::NO_ZXID;
use crate::model::{CONFIG, Effect, PathId, Paths};

/// A place in the order. `true` is just after the transaction, where its readers are.
pub type Place = (Zxid, bool);

#[derive(Clone, Copy)]
pub struct Clue<'h> {
    pub place: Place,
    pub record: RecordId,
    pub fact: Fact<'h>,
}

#[derive(Clone, Copy)]
pub enum Fact<'h> {
    Exists(bool),
    Stat(&'h Stat),
    Version(i32),
    NotVersion(i32),
    Children(i32),
    HasChildren,
    /// The next sequence number.
    Sequence(i32),
    /// A child that a hint tells of has a name that looks as if it had this sequence number.
    Numbered(i32),
    /// Its `mzxid` is above this, if an event without a zxid was indeed found by setWatches.
    SetSince(Zxid),
    // The rest are changes.
    Created,
    Deleted,
    Set,
    AclSet,
    /// One child more, one fewer, or (0) one or the other.
    Child(i32),
}

/// Something that the transaction with an unexplained zxid must have done.
#[derive(Clone, Copy)]
pub struct Hint<'h> {
    pub path: PathId,
    pub kind: EventType,
    pub length: Option<i32>,
    pub data: Option<&'h Blob>,
    pub record: RecordId,
}

impl Hint<'_> {
    /// One that says nothing of the data.
    pub fn bare(path: PathId, kind: EventType, record: RecordId) -> Self {
        Hint { path, kind, length: None, data: None, record }
    }

    pub fn fits(&self, effect: &Effect) -> bool {
        (effect.path, effect.kind) == (self.path, self.kind) && self.fits_data(effect.data)
    }

    pub fn fits_data(&self, written: &Blob) -> bool {
        self.length.is_none_or(|length| length as usize == written.bytes().len())
            && self.data.is_none_or(|data| data == written)
    }
}

#[derive(Default)]
pub struct Clues<'h> {
    /// By path, each in order.
    timelines: Vec<Vec<Clue<'h>>>,
    /// Each listing of a path's children, in order.
    listings: HashMap<PathId, Vec<(Place, RecordId, &'h StrList)>>,
    pub hints: BTreeMap<Zxid, Vec<Hint<'h>>>,
    pub silence: Silence,
}

struct Gatherer<'a, 'h> {
    clues: Clues<'h>,
    paths: &'a mut Paths,
    /// The first and last of each run of zxids that answered writes have.
    explained: Vec<(Zxid, Zxid)>,
    /// Each path's owner and each session's paths, as far as known writes tell.
    owners: HashMap<PathId, i64>,
    ephemerals: HashMap<i64, Vec<PathId>>,
    /// The czxid and pzxid in each path's latest `Stat`.
    stamps: HashMap<PathId, (Zxid, Zxid)>,
    place: Place,
    record: RecordId,
}

impl<'h> Clues<'h> {
    pub fn gather(
        traffic: &Traffic<'h>,
        steps: &[Step],
        guarded: HashSet<PathId>,
        paths: &mut Paths,
    ) -> Clues<'h> {
        let mut explained = Vec::<(Zxid, Zxid)>::new();
        for &Step { zxid, .. } in steps.iter().filter(|step| !step.is_read()) {
            let run = explained.pop_if(|(_, last)| last.0 + 1 == zxid.0);
            explained.push((run.map_or(zxid, |(first, _)| first), zxid));
        }
        let mut gatherer = Gatherer {
            clues: Clues { silence: Silence::gather(traffic, guarded, paths), ..Clues::default() },
            paths,
            explained,
            owners: HashMap::default(),
            ephemerals: HashMap::default(),
            stamps: HashMap::default(),
            place: Place::default(),
            record: 0,
        };
        for step in steps {
            let Some(op) = step.op().map(|op| &traffic.ops[op]) else { continue };
            let Some((record, reply)) = op.reply else { continue };
            (gatherer.place, gatherer.record) = ((step.zxid, step.is_read()), record);
            // After its first step, a failed multi sees changes that never came to be.
            let count = if !step.is_read() && op.refused().is_some() { 1 } else { usize::MAX };
            let session = traffic.connection(op).session;
            parts(op.request, &reply.result)
                .take(count)
                .for_each(|part| gatherer.part(part, session));
            if let Request::SetWatches(lists) = op.request {
                let events = &traffic.connection(op).events;
                let since_sent = &events[events.partition_point(|(id, _)| *id < op.sent)..];
                for (_, event) in since_sent.iter().take_while(|(id, _)| *id < record) {
                    gatherer.caught_up(lists, event);
                }
            }
        }
        for &(record, event) in traffic.connections.iter().flat_map(|c| &c.events) {
            let path = gatherer.paths.id(event.path.bytes());
            gatherer.hint(event.zxid, Hint::bare(path, event.kind, record));
        }
        gatherer.finish()
    }

    /// The runs of zxids that no answered write has, cut at each read. One with hints stands alone.
    pub fn gaps(&self, steps: &[Step]) -> Vec<(RangeInclusive<Zxid>, &[Hint<'h>])> {
        let (mut gaps, mut decided) = (Vec::new(), 0);
        let mut pass = |gaps: &mut Vec<_>, last_free: i64, taken: i64| {
            if decided < last_free {
                gaps.push((Zxid(decided + 1)..=Zxid(last_free), &[][..]));
            }
            decided = decided.max(taken);
        };
        let mut hints = self.hints.iter().peekable();
        for step in steps.iter().map(Some).chain([None]) {
            let is_due = |zxid: Zxid| step.is_none_or(|step| zxid <= step.zxid);
            while let Some((&zxid, hints)) = hints.next_if(|(zxid, _)| is_due(**zxid)) {
                pass(&mut gaps, zxid.0 - 1, zxid.0);
                gaps.push((zxid..=zxid, hints));
            }
            if let Some(step) = step {
                pass(&mut gaps, step.zxid.0.saturating_sub((!step.is_read()).into()), step.zxid.0);
            }
        }
        gaps
    }

    pub fn timelines(&self) -> impl Iterator<Item = (PathId, &[Clue<'h>])> {
        self.timelines.iter().map(Vec::as_slice).enumerate()
    }

    pub fn about(&self, path: PathId) -> &[Clue<'h>] {
        self.timelines.get(path).map_or(&[], Vec::as_slice)
    }

    /// The clues about `path` that come after the transaction `zxid`.
    pub fn after(&self, path: PathId, zxid: Zxid) -> &[Clue<'h>] {
        let timeline = self.about(path);
        &timeline[timeline.partition_point(|clue| clue.place < (zxid, true))..]
    }

    pub fn listings(&self, path: PathId) -> &[(Place, RecordId, &'h StrList)] {
        self.listings.get(&path).map_or(&[], Vec::as_slice)
    }

    /// Where the parent of `path` is next listed, and whether `path` is in that listing.
    pub fn next_listing(&self, path: PathId, zxid: Zxid, paths: &Paths) -> Option<(Place, bool)> {
        let listings = self.listings(paths.parent(path)?);
        let (place, _, names) =
            listings.get(listings.partition_point(|(place, ..)| place.0 < zxid))?;
        Some((*place, names.iter().any(|name| name == Some(paths.name(path)))))
    }
}

/// How many children a node has ever had. `cversion` counts their deletes too.
pub fn births(cversion: i32, children: i32) -> i32 {
    cversion.wrapping_add(children) / 2
}

pub fn sequence_number(name: &[u8]) -> Option<i32> {
    str::from_utf8(name.last_chunk::<10>()?).ok()?.parse().ok()
}

impl<'h> Gatherer<'_, 'h> {
    fn note(&mut self, path: PathId, fact: Fact<'h>) {
        if self.clues.timelines.len() <= path {
            self.clues.timelines.resize_with(path + 1, Vec::new);
        }
        self.clues.timelines[path].push(Clue { place: self.place, record: self.record, fact });
    }

    fn note_above(&mut self, path: PathId, fact: Fact<'h>) {
        if let Some(parent) = self.paths.parent(path) {
            self.note(parent, fact);
        }
    }

    fn delete(&mut self, path: PathId) {
        self.note(path, Fact::Deleted);
        self.note_above(path, Fact::Child(-1));
        self.owners.remove(&path);
    }

    /// `event` came while a setWatches of `lists` was waiting for its reply.
    fn caught_up(&mut self, lists: &SetWatches, event: &WatchEvent) {
        if (event.zxid, event.kind) == (NO_ZXID, NodeDataChanged)
            && lists.data.iter().any(|text| text == event.path.raw())
        {
            let path = self.paths.id(event.path.bytes());
            self.note(path, Fact::SetSince(lists.relative_zxid));
        }
    }

    fn part(&mut self, part @ (request, result): Part<'h>, session: i64) {
        match (request, result) {
            (Request::CloseSession, Ok(_)) => {
                for path in self.ephemerals.remove(&session).unwrap_or_default() {
                    if self.owners.get(&path) == Some(&session) {
                        self.delete(path);
                    }
                }
            }
            (_, Ok(Response::Ephemerals(list))) => {
                for text in list.iter() {
                    let path = self.paths.id(text.bytes());
                    self.note(path, Fact::Exists(true));
                }
            }
            _ => {
                // The model does not follow the membership, nor the usage under /zookeeper/quota.
                let text = subject(part).map(Blob::bytes).filter(|text| *text != CONFIG);
                if let Some(text) = text.filter(|text| zoosim_wire::path::validate(text).is_ok()) {
                    let path = self.paths.id(text);
                    self.about(path, part, session, !text.starts_with(b"/zookeeper/"));
                }
            }
        }
    }

    fn about(&mut self, path: PathId, (request, result): Part<'h>, session: i64, plain: bool) {
        let version = match request {
            Request::SetData { version, .. }
            | Request::Delete { version, .. }
            | Request::Check { version, .. } => *version,
            _ => ANY_VERSION,
        };
        let mode = if let Request::Create(create) = request { create.mode() } else { None };
        let numbered = mode.is_some_and(CreateMode::is_sequential);
        let response = match result {
            Ok(response) => response,
            Err(NoNode) if mode.is_some() => return self.note_above(path, Fact::Exists(false)),
            Err(NoNode) => return self.note(path, Fact::Exists(false)),
            Err(NodeExists) if !numbered => return self.note(path, Fact::Exists(true)),
            Err(BadVersion) if version != ANY_VERSION => {
                return self.note(path, Fact::NotVersion(version));
            }
            Err(NotEmpty) => return self.note(path, Fact::HasChildren),
            Err(_) => return,
        };
        if version != ANY_VERSION {
            self.note(path, Fact::Version(version));
        }
        match (request, response) {
            (Request::Create(_), _) => {
                if let Some(number) = sequence_number(self.paths.name(path)).filter(|_| numbered) {
                    self.note_above(path, Fact::Sequence(number));
                }
                self.note(path, Fact::Created);
                self.note_above(path, Fact::Child(1));
                self.owners.remove(&path);
                if mode.is_some_and(CreateMode::is_ephemeral) {
                    self.owners.insert(path, session);
                    self.ephemerals.entry(session).or_default().push(path);
                }
            }
            (Request::Delete { .. }, _) => self.delete(path),
            (Request::SetData { .. }, _) => self.note(path, Fact::Set),
            (Request::SetAcl { .. }, _) => self.note(path, Fact::AclSet),
            (Request::Check { .. }, _) => self.note(path, Fact::Exists(true)),
            (_, Response::Children { names, .. }) => {
                self.note(path, Fact::Children(names.len() as i32));
                self.clues.listings.entry(path).or_default().push((self.place, self.record, names));
            }
            _ => {}
        }
        let Some(stat) = response.stat() else { return };
        self.note(path, Fact::Stat(stat));
        let bare = |kind| Hint::bare(path, kind, self.record);
        let (created, children) = (bare(NodeCreated), bare(NodeChildrenChanged));
        let mut written = if stat.version == 0 { created } else { bare(NodeDataChanged) };
        if plain {
            written.length = Some(stat.data_length);
            written.data =
                if let Response::Data { data, .. } = response { Some(data) } else { None };
        }
        if stat.mzxid != self.place.0 || self.place.1 {
            self.hint(stat.mzxid, written);
        }
        // Most Stats repeat what the one before them has hinted.
        let before = self.stamps.insert(path, (stat.czxid, stat.pzxid)).unwrap_or_default();
        if stat.version != 0 && stat.czxid != before.0 {
            self.hint(stat.czxid, created);
        }
        if stat.czxid != stat.pzxid && (stat.czxid, stat.pzxid) != before {
            self.hint(stat.pzxid, children);
        }
    }

    fn hint(&mut self, zxid: Zxid, hint: Hint<'h>) {
        let run = || self.explained.get(self.explained.partition_point(|&(_, last)| last < zxid));
        if zxid <= Zxid::ZERO || run().is_some_and(|&(first, _)| first <= zxid) {
            return;
        }
        let hints = self.clues.hints.entry(zxid).or_default();
        match hints.iter_mut().find(|old| (old.path, old.kind) == (hint.path, hint.kind)) {
            Some(old)
                if (old.data.is_some(), old.length.is_some())
                    < (hint.data.is_some(), hint.length.is_some()) =>
            {
                *old = hint
            }
            Some(_) => {}
            None => hints.push(hint),
        }
    }

    /// Puts the hinted changes in the timelines.
    fn finish(mut self) -> Clues<'h> {
        let all = std::mem::take(&mut self.clues.hints);
        for (&zxid, hints) in &all {
            for &Hint { path, kind, record, .. } in hints {
                (self.place, self.record) = ((zxid, false), record);
                let named = |other: &Hint| {
                    matches!(other.kind, NodeCreated | NodeDeleted)
                        && self.paths.parent(other.path) == Some(path)
                };
                match kind {
                    NodeCreated => {
                        if let Some(number) = sequence_number(self.paths.name(path)) {
                            self.note_above(path, Fact::Numbered(number));
                        }
                        self.note(path, Fact::Created);
                        self.note_above(path, Fact::Child(1));
                    }
                    NodeDeleted => self.delete(path),
                    NodeDataChanged => self.note(path, Fact::Set),
                    NodeChildrenChanged if hints.iter().any(named) => {}
                    NodeChildrenChanged => self.note(path, Fact::Child(0)),
                }
            }
        }
        self.clues
            .timelines
            .iter_mut()
            .for_each(|timeline| timeline.sort_by_key(|clue| clue.place));
        Clues { hints: all, ..self.clues }
    }
}
