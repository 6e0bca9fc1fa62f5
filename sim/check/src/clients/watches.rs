//! Works out, during the replay, which events each connection is owed.

use std::collections::BTreeMap;

use zoosim_wire::EventType::{self, *};
use zoosim_wire::{Container, ErrorCode, Request, SetWatches, WatchMode, WatchType, Zxid, perms};

use super::order::Step;
use super::traffic::{Op, OpId, RecordId, Traffic};
use crate::model::{Effect, Model, PathId};
use crate::{Property, Violation};

/// What an event that setWatches finds has for a zxid.
pub const NO_ZXID: Zxid = Zxid(-1);

const DATA: usize = 0;
const CHILD: usize = 1;
const PERSISTENT: usize = 2;
const RECURSIVE: usize = 3;

/// One connection's watches on one path: for each kind, the request that set it.
type Armed = [Option<OpId>; 4];

pub struct Owed {
    /// Events of one group may come in any order.
    pub group: usize,
    pub zxid: Zxid,
    pub kind: EventType,
    pub path: PathId,
    pub need: Need,
    pub set_by: OpId,
    pub lasting: bool,
    /// The first reply that shows the change.
    pub due: Option<RecordId>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Need {
    Required,
    Optional,
    /// The connection may not read the node.
    Forbidden,
}

#[derive(Default)]
pub struct Account {
    pub owed: Vec<Owed>,
    /// How many of `owed` have a `due`.
    dated: usize,
    required: usize,
    /// Replies that the replay has yet to reach.
    replies: usize,
    /// Logins that the server has surely taken in.
    logins: usize,
    /// The last effect that it was told of.
    told: usize,
}

pub struct Watches<'t, 'h> {
    traffic: &'t Traffic<'h>,
    /// By path, and then by connection.
    table: Vec<BTreeMap<usize, Armed>>,
    pub accounts: Vec<Account>,
    group: usize,
    effects: usize,
}

impl<'t, 'h> Watches<'t, 'h> {
    pub fn new(traffic: &'t Traffic<'h>) -> Self {
        let account = |connection| Account {
            replies: traffic.ops_of(connection).filter_map(Op::place).count(),
            ..Account::default()
        };
        let accounts = traffic.connections.iter().map(account).collect();
        Watches { traffic, table: Vec::new(), accounts, group: 0, effects: 0 }
    }

    /// Follows a step that the model has just run.
    pub fn follow(&mut self, step: Step, model: &mut Model) -> Result<(), Violation> {
        self.group += 1;
        if !self.table.is_empty() {
            model.effects.iter().for_each(|effect| self.fire(step.zxid, effect, model));
        }
        let Some(id) = step.op() else { return Ok(()) };
        let op = &self.traffic.ops[id];
        let Some((record, _)) = op.reply else { return Ok(()) };
        self.register(id, model)?;
        let account = &mut self.accounts[op.connection];
        account.owed[account.dated..].iter_mut().for_each(|owed| owed.due = Some(record));
        (account.dated, account.logins) = (account.owed.len(), op.logins);
        account.replies -= 1;
        Ok(())
    }

    fn fire(&mut self, zxid: Zxid, effect: &Effect, model: &Model) {
        self.effects += 1;
        let Effect { path, kind, acl, .. } = *effect;
        let reach = if kind == NodeChildrenChanged { 1 } else { usize::MAX };
        for watched in model.paths.lineage(path).take(reach) {
            let kinds: &[usize] = match kind {
                _ if watched != path => &[RECURSIVE],
                NodeCreated | NodeDataChanged => &[DATA, PERSISTENT, RECURSIVE],
                NodeDeleted => &[DATA, CHILD, PERSISTENT, RECURSIVE],
                NodeChildrenChanged => &[CHILD, PERSISTENT],
            };
            let Some(watchers) = self.table.get_mut(watched) else { continue };
            watchers.retain(|&index, armed| {
                let (account, connection) =
                    (&mut self.accounts[index], &self.traffic.connections[index]);
                // Whatever a closed connection is owed beyond what it got was lost with it.
                let in_group = account.owed.last().is_some_and(|last| last.group == self.group);
                if account.replies == 0 && account.required >= connection.events.len() && !in_group
                {
                    return false;
                }
                let hit = kinds.iter().filter_map(|&which| Some((armed[which]?, which))).min();
                let Some((set_by, which)) = hit else { return true };
                kinds
                    .iter()
                    .filter(|&&which| which < PERSISTENT)
                    .for_each(|&which| armed[which] = None);
                if std::mem::replace(&mut account.told, self.effects) != self.effects {
                    // A login takes effect on arrival, at no known place in the write order.
                    let may =
                        |logins| model.permits(connection.credentials(logins), acl, perms::READ);
                    let need = match may(account.logins) {
                        true => Need::Required,
                        false if may(connection.logins.len()) => Need::Optional,
                        false => Need::Forbidden,
                    };
                    let (group, lasting) = (self.group, which >= PERSISTENT);
                    account.owe(Owed { group, zxid, kind, path, need, set_by, lasting, due: None });
                }
                *armed != Armed::default()
            });
        }
    }

    fn armed(&mut self, op: OpId, path: PathId) -> &mut Armed {
        if self.table.len() <= path {
            self.table.resize_with(path + 1, BTreeMap::new);
        }
        self.table[path].entry(self.traffic.ops[op].connection).or_default()
    }

    fn register(&mut self, id: OpId, model: &mut Model) -> Result<(), Violation> {
        let op = &self.traffic.ops[id];
        let (path, which) = match (op.request, op.refused()) {
            (Request::Exists { path, watch: true }, None | Some(ErrorCode::NoNode))
            | (Request::GetData { path, watch: true }, None) => (path, DATA),
            (Request::GetChildren { path, watch: true, .. }, None) => (path, CHILD),
            (Request::AddWatch { path, mode: WatchMode::Persistent }, None) => (path, PERSISTENT),
            (Request::AddWatch { path, mode: WatchMode::Recursive }, None) => (path, RECURSIVE),
            (Request::SetWatches(lists), None) => {
                self.restore(id, lists, model);
                return Ok(());
            }
            (Request::CheckWatches { path, kind } | Request::RemoveWatches { path, kind }, _) => {
                return self.look_up(id, model.paths.id(path.bytes()), *kind);
            }
            _ => return Ok(()),
        };
        self.armed(id, model.paths.id(path.bytes()))[which].get_or_insert(id);
        Ok(())
    }

    fn look_up(&mut self, id: OpId, path: PathId, kind: WatchType) -> Result<(), Violation> {
        let (traffic, op) = (self.traffic, &self.traffic.ops[id]);
        let armed = &mut self.armed(id, path)[match kind {
            WatchType::Data => DATA..=DATA,
            WatchType::Children => CHILD..=CHILD,
            WatchType::Persistent => PERSISTENT..=PERSISTENT,
            WatchType::Recursive => RECURSIVE..=RECURSIVE,
            WatchType::Any => DATA..=RECURSIVE,
        }];
        let set_by = armed.iter().flatten().next().copied();
        if matches!(op.request, Request::RemoveWatches { .. }) {
            armed.fill(None);
        }
        let (property, what) = match (set_by, op.refused()) {
            (Some(_), None) | (None, Some(ErrorCode::NoWatcher)) => return Ok(()),
            (Some(_), Some(_)) => {
                (Property::C15, "found no watch, though one was set and had not fired")
            }
            (None, _) => (Property::C17, "did not return NoWatcher, though no such watch was set"),
        };
        let setter = set_by.into_iter().flat_map(|op| traffic.ops[op].records());
        Err(traffic.violation(
            property,
            format!("{} {what}.", op.request),
            op.records().chain(setter),
        ))
    }

    /// setWatches: each one-shot watch fires at once if its node has changed, or else is set.
    fn restore(&mut self, id: OpId, lists: &SetWatches, model: &mut Model) {
        let (op, since) = (&self.traffic.ops[id], lists.relative_zxid);
        let credentials = self.traffic.connection(op).credentials(op.logins);
        let kinds =
            [(DATA, false), (DATA, true), (CHILD, false), (PERSISTENT, false), (RECURSIVE, false)];
        for (list, (which, awaited)) in lists.lists().into_iter().zip(kinds) {
            for text in list.iter() {
                let path = model.paths.id(text.bytes());
                let node = model.node(path);
                let found = match (which, node) {
                    _ if awaited => node.map(|_| NodeCreated),
                    (DATA | CHILD, None) => Some(NodeDeleted),
                    (DATA, Some(node)) => (node.mzxid > since).then_some(NodeDataChanged),
                    (CHILD, Some(node)) => (node.pzxid > since).then_some(NodeChildrenChanged),
                    _ => None,
                };
                let Some(kind) = found else {
                    self.armed(id, path)[which].get_or_insert(id);
                    continue;
                };
                let need = match node.is_none_or(|node| model.is_readable(credentials, node)) {
                    true => Need::Required,
                    false if self.traffic.history.settings.apache => Need::Optional,
                    false => Need::Forbidden,
                };
                let (group, zxid) = (self.group, NO_ZXID);
                let owed =
                    Owed { group, zxid, kind, path, need, set_by: id, lasting: false, due: None };
                self.accounts[op.connection].owe(owed);
            }
        }
    }
}

impl Account {
    fn owe(&mut self, owed: Owed) {
        self.required += usize::from(owed.need == Need::Required);
        self.owed.push(owed);
    }
}
