//! All that may have happened without any client being told: writes with unknown outcomes, expiries
//! and the reaper's deletes. The list is complete, so what no suspect can explain is a violation.

use std::collections::BTreeMap;

use foldhash::{HashMap, HashSet};
use zoosim_wire::{Blob, Container, Create, CreateMode, Request, Zxid};

use crate::clients::order::{Action, Step};
use crate::clients::replay::{parts, subject};
use crate::clients::sessions::reported_ends;
use crate::clients::traffic::{Class, Op, OpId, Traffic};
use crate::model::{CONFIG, PathId, Paths};

pub const NEVER: Zxid = Zxid(i64::MAX);

pub struct Suspect {
    pub what: Unseen,
    /// Its zxid would lie strictly between these.
    pub after: Zxid,
    pub before: Zxid,
    pub reach: Vec<Reach>,
    /// It would change a node's ACL, which decides who gets events from then on.
    sets_acl: bool,
}

#[derive(Clone, Copy)]
pub enum Unseen {
    Write(OpId),
    /// That of a session, or its close if that was never answered.
    Expiry(i64),
    /// The reaper's delete of the container or TTL node that one create makes.
    Reap(Reach),
    /// An answered close. It only casts doubt: which nodes it removes depends on unknown outcomes.
    Close,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Reach {
    Node(PathId),
    /// A sequential name is not known in advance.
    ChildOf(PathId),
}

/// Suspects are named by their index. Every list is sorted by `Suspect::after`.
#[derive(Default)]
pub struct Suspects {
    pub all: Vec<Suspect>,
    pub writes: Vec<usize>,
    pub expiries: Vec<usize>,
    by_reach: HashMap<Reach, Vec<usize>>,
}

/// The steps of a multi, or else the request itself.
pub fn steps_of(request: &Request) -> &[Request] {
    if let Request::Multi { ops } = request { ops } else { std::slice::from_ref(request) }
}

/// The data that a step gives its node.
pub fn value(step: &Request) -> Option<&Blob> {
    match step {
        Request::SetData { data, .. } | Request::Create(Create { data, .. }) => Some(data),
        _ => None,
    }
}

/// The paths that some request gives an ACL which is not open to all.
pub fn guarded(traffic: &Traffic, paths: &mut Paths) -> HashSet<PathId> {
    let steps = traffic.ops.iter().flat_map(|op| steps_of(op.request));
    let guards = steps.filter_map(|step| match step {
        Request::Create(Create { path, acl, .. }) | Request::SetAcl { path, acl, .. } => {
            (!acl.is_open()).then(|| paths.id(path.bytes()))
        }
        _ => None,
    });
    guards.collect()
}

fn is_reaped(mode: CreateMode) -> bool {
    mode.is_ttl() || mode == CreateMode::Container
}

fn mode(step: &Request) -> Option<CreateMode> {
    if let Request::Create(create) = step { create.mode() } else { None }
}

/// What one step would change, if it named `path`: first the node, and perhaps its parent.
fn reach(step: &Request, path: &[u8], numbered: bool, paths: &mut Paths) -> Vec<Reach> {
    if let Some((parent, _)) = zoosim_wire::path::split(path).filter(|_| numbered) {
        let parent = paths.id(parent);
        return vec![Reach::ChildOf(parent), Reach::Node(parent)];
    }
    let path = paths.id(path);
    let depth = if matches!(step, Request::Create(_) | Request::Delete { .. }) { 2 } else { 1 };
    paths.lineage(path).take(depth).map(Reach::Node).collect()
}

/// Each step of a write that may have succeeded, with what it would change.
fn changes<'h>(op: &Op<'h>, paths: &mut Paths) -> Vec<(&'h Request, Vec<Reach>)> {
    let Some((_, reply)) = op.reply else {
        let change = |step: &'h Request| {
            let path = match step {
                Request::Check { .. } => return None,
                Request::Reconfig { .. } => CONFIG,
                _ => step.path()?.bytes(),
            };
            Some((
                step,
                reach(step, path, mode(step).is_some_and(CreateMode::is_sequential), paths),
            ))
        };
        return steps_of(op.request).iter().filter_map(change).collect();
    };
    // Of what is known, only nodes that go away by themselves matter here.
    let mortal = |mode: CreateMode| mode.is_ephemeral() || is_reaped(mode);
    parts(op.request, &reply.result)
        .filter(|(step, result)| result.is_ok() && mode(step).is_some_and(mortal))
        .filter_map(|part| Some((part.0, reach(part.0, subject(part)?.bytes(), false, paths))))
        .collect()
}

/// The last zxid at which clients know the session to have lived, its writes aside.
fn last_sign_of_life(traffic: &Traffic, session: i64) -> Option<Zxid> {
    let connections = traffic.sessions.get(&session)?.iter().map(|&id| &traffic.connections[id]);
    let signs = connections.filter(|connection| !connection.read_only).flat_map(|connection| {
        // A leader grants no resume after an end that it knows of.
        let floor = connection.floor.zxid;
        let first = traffic.first_place(connection);
        let resumed = first.filter(|first| first.epoch() >= floor.epoch()).map(|_| floor);
        // Apache may answer a read just after it has applied the session's end.
        let served = (traffic.ops_of(connection).rev())
            .filter(|op| op.refused().is_none() && *op.request != Request::Ping)
            .find_map(Op::place)
            .filter(|_| !traffic.history.settings.apache);
        [resumed, served.map(|seen| seen.zxid)]
    });
    signs.flatten().max()
}

impl Suspects {
    pub fn list(
        traffic: &Traffic,
        answered: &[Step],
        guarded: &HashSet<PathId>,
        paths: &mut Paths,
    ) -> Suspects {
        // For each session, its successful writes and their zxids, in the order of sending.
        let mut done: HashMap<i64, Vec<(Zxid, &Op)>> = HashMap::default();
        let writes = || traffic.ops.iter().enumerate().filter(|(_, op)| op.class == Class::Write);
        for (_, op) in writes().filter(|(_, op)| op.refused().is_none()) {
            let place = op.place().map(|place| (place.zxid, op));
            done.entry(traffic.connection(op).session).or_default().extend(place);
        }
        let done_by = |session| done.get(&session).map_or(&[][..], Vec::as_slice);
        let ends = reported_ends(traffic, answered);
        let ended_by = |session| ends.get(&session).copied().unwrap_or(NEVER);

        let (mut all, mut ephemerals) = (Vec::new(), BTreeMap::<i64, (Zxid, Vec<Reach>)>::new());
        for (id, op) in writes() {
            let (connection, floor) = (traffic.connection(op), op.floor.zxid);
            let (session, changes) = (connection.session, changes(op, paths));
            for (step, reach) in &changes {
                if mode(step).is_some_and(CreateMode::is_ephemeral) {
                    ephemerals.entry(session).or_insert((floor, Vec::new())).1.extend(reach);
                } else if mode(step).is_some_and(is_reaped) {
                    all.push(Suspect::new(Unseen::Reap(reach[0]), floor, NEVER, reach.clone()));
                }
            }
            if op.reply.is_some() || changes.is_empty() {
                continue;
            }
            let after = floor.max(connection.last_place.unwrap_or_default().zxid);
            let done = done_by(session);
            let later = &done[done.partition_point(|(_, other)| other.sent < op.sent)..];
            let newer = later.iter().find(|(_, other)| other.connection > op.connection);
            let before = newer.map_or(NEVER, |&(zxid, _)| zxid).min(ended_by(session));
            let sets_acl = changes.iter().any(|(step, reach)| match (step, reach[0]) {
                (Request::Create(_), Reach::Node(path)) => guarded.contains(&path),
                (Request::Create(create), Reach::ChildOf(_)) => !create.acl.is_open(),
                _ => matches!(step, Request::SetAcl { .. }),
            });
            let reach = changes.into_iter().flat_map(|(_, reach)| reach).collect();
            all.push(Suspect { sets_acl, ..Suspect::new(Unseen::Write(id), after, before, reach) });
        }
        for (session, (first, reach)) in ephemerals {
            let last = done_by(session).iter().max_by_key(|(zxid, _)| *zxid);
            all.push(match last {
                Some(&(Zxid(zxid), op)) if *op.request == Request::CloseSession => {
                    let (after, before) = (zxid.saturating_sub(1), zxid.saturating_add(1));
                    Suspect::new(Unseen::Close, Zxid(after), Zxid(before), reach)
                }
                _ => {
                    let signs = [last.map(|&(zxid, _)| zxid), last_sign_of_life(traffic, session)];
                    let after = signs.into_iter().flatten().fold(first, Zxid::max);
                    // Apache refuses writes as soon as it has decided on an expiry.
                    let is_apache = traffic.history.settings.apache;
                    let before = if is_apache { NEVER } else { ended_by(session) };
                    Suspect::new(Unseen::Expiry(session), after, before, reach)
                }
            });
        }
        Suspects::index(all)
    }

    fn index(mut all: Vec<Suspect>) -> Suspects {
        all.sort_by_key(|suspect| suspect.after);
        let mut suspects = Suspects::default();
        for (id, suspect) in all.iter().enumerate() {
            match suspect.what {
                Unseen::Write(_) => suspects.writes.push(id),
                Unseen::Expiry(_) => suspects.expiries.push(id),
                Unseen::Reap(_) | Unseen::Close => {}
            }
            suspect
                .reach
                .iter()
                .for_each(|&reach| suspects.by_reach.entry(reach).or_default().push(id));
        }
        Suspects { all, ..suspects }
    }

    /// The lists of those that could change the node at `path`, or its list of children.
    pub fn near(&self, path: PathId, paths: &Paths) -> impl Iterator<Item = &[usize]> + use<'_> {
        let reaches = [Some(Reach::Node(path)), paths.parent(path).map(Reach::ChildOf)];
        reaches.into_iter().filter_map(|reach| Some(&self.by_reach.get(&reach?)?[..]))
    }

    /// Those of `list` that could have happened by `zxid`, the latest first.
    pub fn by<'a>(&'a self, list: &'a [usize], zxid: Zxid) -> impl Iterator<Item = usize> + 'a {
        list[..list.partition_point(|&id| self.all[id].after < zxid)].iter().rev().copied()
    }

    /// Whether something unknown may have changed `path` after `since` and by `until`.
    pub fn cast_doubt(&self, path: PathId, since: Zxid, until: Zxid, paths: &Paths) -> bool {
        let mut suspects = self.near(path, paths).flat_map(|list| self.by(list, until));
        suspects.any(|id| self.all[id].before > since || self.all[id].sets_acl)
    }
}

impl Suspect {
    /// Whether it could change the node at `path`, or its list of children.
    pub fn reaches(&self, path: PathId, paths: &Paths) -> bool {
        let has = |reach| self.reach.binary_search(&reach).is_ok();
        has(Reach::Node(path)) || paths.parent(path).map(Reach::ChildOf).is_some_and(has)
    }

    pub fn write(&self) -> Option<OpId> {
        if let Unseen::Write(op) = self.what { Some(op) } else { None }
    }

    /// `None` for the reaper, which needs a path, and for a close, which is among the answered.
    pub fn action(&self) -> Option<Action<'static>> {
        match self.what {
            Unseen::Write(op) => Some(Action::Write { op, refused: None }),
            Unseen::Expiry(session) => Some(Action::Expire { session }),
            Unseen::Reap(_) | Unseen::Close => None,
        }
    }

    fn new(what: Unseen, after: Zxid, before: Zxid, mut reach: Vec<Reach>) -> Suspect {
        reach.sort_unstable();
        reach.dedup();
        Suspect { what, after, before, reach, sets_acl: false }
    }
}
