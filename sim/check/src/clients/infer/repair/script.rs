//! The history as one list of cues, and what each suspect would do, in the terms of `Tree`.

use std::ops::RangeInclusive;

use foldhash::HashMap;
use zoosim_wire::EventType::{self, *};
use zoosim_wire::{ANY_VERSION, Container, Request, Zxid};

use super::tree::{Act, Edit, fingerprint};
use crate::clients::infer::case::Case;
use crate::clients::infer::clues::{Clues, Fact, Hint, Place, sequence_number};
use crate::clients::infer::suspects::{Reach, Suspect, Suspects, Unseen, steps_of};
use crate::clients::order::Action;
use crate::clients::replay::{parts, subject};
use crate::clients::traffic::Traffic;
use crate::model::{CONFIG, Kind, NO_DATA, PathId, Paths};

/// How many clues about a path are searched for its next `Stat`.
const LOOK_AHEAD: usize = 64;

pub enum Cue<'h> {
    Clue(PathId, Fact<'h>),
    Born(PathId, Kind),
    /// The children in order, and their fingerprints combined.
    Listing(PathId, Vec<PathId>, u64),
    /// A session's close, and the deletes that were reported for it.
    Close(i64, Vec<Hint<'h>>),
    Gap(usize),
}

pub struct Gap<'a, 'h> {
    pub zxids: RangeInclusive<Zxid>,
    pub hints: &'a [Hint<'h>],
    pub cue: usize,
}

/// What a suspect would do.
pub enum Deed<'h> {
    /// A session's write.
    Write(i64, Vec<Edit<'h>>),
    End(i64),
    Reap(Reach),
}

pub struct Script<'a, 'h> {
    pub cues: Vec<(Place, Cue<'h>)>,
    pub gaps: Vec<Gap<'a, 'h>>,
    /// By suspect.
    pub deeds: Vec<Option<Deed<'h>>>,
    pub suspects: &'a Suspects,
    pub clues: &'a Clues<'h>,
}

impl<'a, 'h> Script<'a, 'h> {
    pub fn new(case: &'a Case<'_, 'h>, paths: &mut Paths) -> Self {
        let Case { traffic, answered, suspects, clues, .. } = case;
        let mut cues = known_cues(case, paths);
        let mut gaps = Vec::new();
        for (zxids, hints) in clues.gaps(answered) {
            let place = (*zxids.start(), false);
            // Which create made a sequential node shows only if the right one is put first.
            for hint in hints.iter().filter(|hint| hint.kind == NodeDeleted) {
                let number = sequence_number(paths.name(hint.path));
                cues.extend(number.map(|_| (place, Cue::Clue(hint.path, Fact::Exists(true)))));
            }
            cues.push((place, Cue::Gap(gaps.len())));
            gaps.push(Gap { zxids, hints, cue: 0 });
        }
        cues.sort_by_key(|(place, _)| *place);
        for (index, (_, cue)) in cues.iter().enumerate() {
            if let Cue::Gap(gap) = cue {
                gaps[*gap].cue = index;
            }
        }
        let deeds = suspects.all.iter().map(|suspect| deed(suspect, traffic, paths)).collect();
        Script { cues, gaps, deeds, suspects, clues }
    }

    /// Whether nothing rules out the suspect in that gap, whatever the tree is like by then.
    pub fn allows(&self, id: usize, gap: usize, paths: &Paths) -> bool {
        let (suspect, Gap { zxids, hints, .. }) = (&self.suspects.all[id], &self.gaps[gap]);
        if suspect.after >= *zxids.end() || suspect.before <= *zxids.start() {
            return false;
        }
        let is_quiet = |path, kind| !self.rules_out(path, kind, *zxids.start(), paths);
        let edits = match &self.deeds[id] {
            None => return false,
            Some(Deed::Write(_, edits)) => edits,
            Some(Deed::End(_) | Deed::Reap(_)) => {
                let could_go = |&(Reach::Node(path) | Reach::ChildOf(path)): &Reach| {
                    !self.clues.silence.is_broken_by(path, NodeDeleted, *zxids.start(), paths)
                };
                let fits = |hint: &Hint| {
                    matches!(hint.kind, NodeDeleted | NodeChildrenChanged)
                        && suspect.reaches(hint.path, paths)
                };
                return hints.iter().all(fits)
                    && (!hints.is_empty() || suspect.reach.iter().any(could_go));
            }
        };
        let changes = || edits.iter().flat_map(|edit| changes(edit, paths));
        let tells_of = |hint: &Hint, (path, kind, edit): (PathId, EventType, &Edit)| {
            let is_numbered = matches!(edit.act, Act::Create { numbered: true, .. });
            let is_its_name = is_numbered
                && kind == NodeCreated
                && paths.parent(hint.path) == paths.parent(path)
                && paths.name(hint.path).starts_with(paths.name(path));
            hint.kind == kind && (hint.path == path || is_its_name)
        };
        let is_done = |hint| changes().any(|it| tells_of(hint, it) && hint.fits_data(it.2.data));
        hints.iter().all(is_done)
            && changes().all(|it| hints.iter().any(|h| tells_of(h, it)) || is_quiet(it.0, it.1))
    }

    /// Whether a watch would have told of such a change, or the next `Stat` would have shown it.
    fn rules_out(&self, path: PathId, kind: EventType, zxid: Zxid, paths: &Paths) -> bool {
        let mut later = self.clues.after(path, zxid).iter().take(LOOK_AHEAD);
        let last_change = later.find_map(|clue| match clue.fact {
            Fact::Stat(stat) if kind == NodeChildrenChanged => Some(stat.pzxid),
            Fact::Stat(stat) => Some(stat.mzxid),
            _ => None,
        });
        last_change.is_some_and(|last| last < zxid)
            || self.clues.silence.is_broken_by(path, kind, zxid, paths)
    }
}

/// What watches can see of an edit.
fn changes<'e, 'h>(
    edit: &'e Edit<'h>,
    paths: &Paths,
) -> impl Iterator<Item = (PathId, EventType, &'e Edit<'h>)> + use<'e, 'h> {
    let kind = match edit.act {
        Act::Create { .. } => Some(NodeCreated),
        Act::Delete => Some(NodeDeleted),
        Act::Set => Some(NodeDataChanged),
        Act::SetAcl | Act::Check => None,
    };
    let parent = paths.parent(edit.path).filter(|_| kind.is_some() && edit.act != Act::Set);
    let above = parent.map(|parent| (parent, NodeChildrenChanged, edit));
    kind.map(|kind| (edit.path, kind, edit)).into_iter().chain(above)
}

/// All that replies tell. What hints tell is left to the gaps, and what a close deletes to the tree.
fn known_cues<'h>(case: &Case<'_, 'h>, paths: &mut Paths) -> Vec<(Place, Cue<'h>)> {
    let Case { traffic, answered, clues, .. } = case;
    let mut reported = HashMap::<Zxid, Vec<Hint>>::default();
    for &(record, event) in traffic.connections.iter().flat_map(|it| &it.events) {
        let hint = Hint::bare(paths.id(event.path.bytes()), event.kind, record);
        reported.entry(event.zxid).or_default().push(hint);
    }
    let (mut cues, mut kinds, mut closes) = (Vec::new(), HashMap::default(), Vec::new());
    for step in *answered {
        let Action::Write { op, refused: None } = step.action else { continue };
        let (op, zxid) = (&traffic.ops[op], step.zxid);
        let session = traffic.connection(op).session;
        if *op.request == Request::CloseSession {
            let hints = reported.remove(&zxid).unwrap_or_default();
            cues.push(((zxid, false), Cue::Close(session, hints)));
            closes.push(zxid);
        }
        for part in op.reply.iter().flat_map(|(_, reply)| parts(op.request, &reply.result)) {
            if let (Request::Create(create), Some(path)) = (part.0, subject(part)) {
                kinds.insert((zxid, paths.id(path.bytes())), Kind::of(create, session));
            }
        }
    }
    // The model does not follow the membership.
    let config = paths.id(CONFIG);
    for (path, timeline) in clues.timelines().filter(|&(path, _)| path != config) {
        for clue in timeline {
            let (zxid, is_read) = clue.place;
            if !is_read && (clues.hints.contains_key(&zxid) || closes.binary_search(&zxid).is_ok())
            {
                continue;
            }
            cues.push(match (clue.fact, kinds.get(&(zxid, path))) {
                (Fact::Created, Some(&kind)) => (clue.place, Cue::Born(path, kind)),
                (fact, _) => (clue.place, Cue::Clue(path, fact)),
            });
        }
        for &(place, _, names) in clues.listings(path) {
            let ids = names.iter().flatten().map(|name| paths.child_id(path, name));
            let mut children: Vec<PathId> = ids.collect();
            children.sort_unstable();
            let family = children.iter().fold(0, |sum, &child| sum ^ fingerprint(child));
            cues.push((place, Cue::Listing(path, children, family)));
        }
    }
    cues
}

fn deed<'h>(suspect: &Suspect, traffic: &Traffic<'h>, paths: &mut Paths) -> Option<Deed<'h>> {
    let op = match suspect.what {
        Unseen::Write(op) => &traffic.ops[op],
        Unseen::Expiry(session) => return Some(Deed::End(session)),
        Unseen::Reap(node) => return Some(Deed::Reap(node)),
        Unseen::Close => return None,
    };
    let session = traffic.connection(op).session;
    let edit = |step: &'h Request| {
        let (act, version, data) = match step {
            Request::Create(create) => {
                let (kind, numbered) = (Kind::of(create, session), create.mode()?.is_sequential());
                (Act::Create { kind, numbered }, ANY_VERSION, &create.data)
            }
            Request::Delete { version, .. } => (Act::Delete, *version, &NO_DATA),
            Request::SetData { version, data, .. } => (Act::Set, *version, data),
            Request::SetAcl { version, .. } => (Act::SetAcl, *version, &NO_DATA),
            Request::Reconfig { .. } => {
                let path = paths.id(CONFIG);
                return Some(Edit { path, act: Act::Set, version: ANY_VERSION, data: &NO_DATA });
            }
            Request::Check { version, .. } => (Act::Check, *version, &NO_DATA),
            _ => return None,
        };
        Some(Edit { path: paths.id(step.path()?.bytes()), act, version, data })
    };
    Some(Deed::Write(session, steps_of(op.request).iter().map(edit).collect::<Option<_>>()?))
}
