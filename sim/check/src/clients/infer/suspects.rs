//! All that may have happened without any client being told: writes with unknown outcomes, expiries
//! and the reaper's deletes. The list is complete, so what no suspect can explain is a violation.

use std::collections::BTreeMap;

use foldhash::HashMap;
use zoosim_wire::{Container, CreateMode, Request, Zxid};

use crate::clients::order::Action;
use crate::clients::replay::{parts, subject};
use crate::clients::traffic::{Class, Op, Traffic};
use crate::model::{PathId, Paths};

pub const NEVER: Zxid = Zxid(i64::MAX);

pub struct Suspect {
    /// `None` if it only casts doubt: the search has another way to try it, or no need to.
    pub action: Option<Action<'static>>,
    /// Its zxid would lie strictly between these.
    pub after: Zxid,
    pub before: Zxid,
    pub reach: Vec<Reach>,
    /// It would give a node an ACL that matters from then on.
    sets_acl: bool,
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

fn mode(step: &Request) -> Option<CreateMode> {
    if let Request::Create(create) = step { create.mode() } else { None }
}

/// What one step would change, if it named `path`.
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
                Request::Reconfig { .. } => b"/zookeeper/config",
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
    let mortal =
        |mode: CreateMode| mode.is_ephemeral() || mode.is_ttl() || mode == CreateMode::Container;
    parts(op.request, &reply.result)
        .filter(|(step, result)| result.is_ok() && mode(step).is_some_and(mortal))
        .filter_map(|part| Some((part.0, reach(part.0, subject(part)?.bytes(), false, paths))))
        .collect()
}

impl Suspects {
    pub fn list(traffic: &Traffic, paths: &mut Paths) -> Suspects {
        // For each session, the zxids of its successful writes and the connections that sent them.
        let mut done: HashMap<i64, Vec<(Zxid, &Op)>> = HashMap::default();
        let writes = || traffic.ops.iter().enumerate().filter(|(_, op)| op.class == Class::Write);
        for (_, op) in writes().filter(|(_, op)| op.refused().is_none()) {
            let place = op.place().map(|place| (place.zxid, op));
            done.entry(traffic.connection(op).session).or_default().extend(place);
        }
        let (mut all, mut ephemerals) = (Vec::new(), BTreeMap::<i64, (Zxid, Vec<Reach>)>::new());
        for (id, op) in writes() {
            let (session, after) = (traffic.connection(op).session, op.floor.zxid);
            let changes = changes(op, paths);
            for (step, reach) in &changes {
                match mode(step) {
                    Some(mode) if mode.is_ephemeral() => {
                        ephemerals.entry(session).or_insert((after, Vec::new())).1.extend(reach);
                    }
                    Some(mode) if mode.is_ttl() || mode == CreateMode::Container => {
                        all.push(Suspect::new(None, after, NEVER, reach.clone()));
                    }
                    _ => {}
                }
            }
            if op.reply.is_none() && !changes.is_empty() {
                let done = done.get(&session).map_or(&[][..], Vec::as_slice);
                let later = &done[done.partition_point(|(_, other)| other.sent < op.sent)..];
                let newer = later.iter().find(|(_, other)| other.connection > op.connection);
                let before = newer.map_or(NEVER, |&(zxid, _)| zxid);
                let sets_acl = changes.iter().any(|(step, _)| match step {
                    Request::Create(create) => !create.acl.is_open(),
                    _ => matches!(step, Request::SetAcl { .. }),
                });
                let reach = changes.into_iter().flat_map(|(_, reach)| reach).collect();
                let action = Some(Action::Write { op: id, refused: None });
                all.push(Suspect { sets_acl, ..Suspect::new(action, after, before, reach) });
            }
        }
        for (session, (first, reach)) in ephemerals {
            let last =
                done.get(&session).and_then(|done| done.iter().max_by_key(|(zxid, _)| *zxid));
            all.push(match last {
                // Which nodes a close removes depends on unknown outcomes.
                Some(&(zxid, op)) if *op.request == Request::CloseSession => {
                    Suspect::new(None, Zxid(zxid.0 - 1), Zxid(zxid.0.saturating_add(1)), reach)
                }
                _ => {
                    // Apache may answer a read just after it has applied the session's end.
                    let connections = traffic.sessions.get(&session).into_iter().flatten();
                    let alive = (connections.map(|&index| &traffic.connections[index]))
                        .filter(|connection| {
                            !connection.read_only && !traffic.history.settings.apache
                        })
                        .flat_map(|connection| traffic.ops_of(connection))
                        .filter(|op| op.refused().is_none() && *op.request != Request::Ping)
                        .filter_map(|op| Some(op.place()?.zxid));
                    let after = alive.fold(last.map_or(first, |&(zxid, _)| zxid), Zxid::max);
                    Suspect::new(Some(Action::Expire { session }), after, NEVER, reach)
                }
            });
        }
        Suspects::index(all)
    }

    fn index(mut all: Vec<Suspect>) -> Suspects {
        all.sort_by_key(|suspect| suspect.after);
        let mut suspects = Suspects::default();
        for (id, suspect) in all.iter().enumerate() {
            match suspect.action {
                Some(Action::Write { .. }) => suspects.writes.push(id),
                Some(_) => suspects.expiries.push(id),
                None => {}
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

    fn new(
        action: Option<Action<'static>>,
        after: Zxid,
        before: Zxid,
        mut reach: Vec<Reach>,
    ) -> Suspect {
        reach.sort_unstable();
        reach.dedup();
        Suspect { action, after, before, reach, sets_acl: false }
    }
}
