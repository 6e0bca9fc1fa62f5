//! Works out from the clients' own requests what each reader had to be given, and compares.

use std::collections::BTreeMap;

use zoosim_app::History;
use zoosim_check::{Cause, Transaction};
use zoosim_wire::feed::{Acl, AclChanged, Change, DataChanged, Deleted, Node};
use zoosim_wire::{AclList, Container, CreateMode, Request, Zxid, perms};

use super::writer::PATHS;
use super::{READERS, State, Stretch};
use crate::applications::record::sent_writes;

type Requests<'a> = BTreeMap<(i64, i32), &'a Request>;

pub fn review(state: &State, history: &History) -> Result<(), String> {
    let requests = sent_writes(history);
    for (index, (reader, ((_, user), top))) in state.readers.iter().zip(READERS).enumerate() {
        for stretch in &reader.stretches {
            let model = Model { user, top, nodes: BTreeMap::new(), events: Vec::new() };
            let verdict = model.check(stretch, history, &requests);
            verdict.map_err(|wrong| format!("reader-{index} {wrong}"))?;
        }
    }
    Ok(())
}

struct Model {
    user: &'static str,
    top: &'static str,
    /// As one who may see everything sees them, but without their times.
    nodes: BTreeMap<String, Node>,
    /// What the reader is to be told of the present transaction.
    events: Vec<Change>,
}

impl Model {
    fn check(
        mut self,
        stretch: &Stretch,
        history: &History,
        requests: &Requests,
    ) -> Result<(), String> {
        let mut given = stretch.transactions.iter().filter_map(|transaction| {
            let changes: Vec<_> = transaction.changes().filter_map(comparable).collect();
            (!changes.is_empty()).then_some((Zxid(transaction.zxid), changes))
        });
        let mut order = history.transactions.iter().flatten().peekable();
        while let Some(transaction) = order.next_if(|next| next.zxid <= stretch.from) {
            self.apply(transaction, requests);
        }
        if let Some(copy) = &stretch.copy {
            let copy = copy.iter().filter_map(|node| comparable(&Change::Created(node.clone())));
            let due = self.nodes.keys().filter_map(|path| self.shown(path));
            same("the copy", &copy.collect(), &due.map(Change::Created).collect::<Vec<_>>())?;
        }
        for transaction in order.take_while(|transaction| transaction.zxid <= stretch.to.zxid) {
            let events = self.apply(transaction, requests);
            if !events.is_empty() {
                same("the transaction", &given.next(), &Some((transaction.zxid, events)))?;
            }
        }
        same("the transaction", &given.next(), &None)
    }

    /// Gives what the reader is to be told of it.
    fn apply(&mut self, transaction: &Transaction, requests: &Requests) -> Vec<Change> {
        let zxid = transaction.zxid;
        match &transaction.cause {
            &Cause::Request { session, xid, refused: None } => {
                self.run(requests[&(session, xid)], session, zxid);
            }
            &Cause::ExpireSession { session } => self.run(&Request::CloseSession, session, zxid),
            Cause::Reap { path } => self.delete(path),
            _ => {}
        }
        std::mem::take(&mut self.events)
    }

    fn run(&mut self, request: &Request, session: i64, zxid: Zxid) {
        let path = request.path().and_then(Container::text).unwrap_or_default().to_owned();
        let (holds, was) = (path.starts_with(self.top), self.rights(&path));
        match request {
            Request::Multi { ops } => ops.iter().for_each(|op| self.run(op, session, zxid)),
            // The simulator's own check that the ensemble serves.
            _ if path == "/" => {}
            Request::Create(create) => {
                let node = Node {
                    path: path.clone(),
                    data: create.data.0.clone(),
                    acl: entries(&create.acl),
                    czxid: zxid.0,
                    mzxid: zxid.0,
                    ephemeral_owner: if create.mode() == Some(CreateMode::Ephemeral) {
                        session
                    } else {
                        0
                    },
                    container: create.mode() == Some(CreateMode::Container),
                    ..Node::default()
                };
                self.nodes.insert(path.clone(), node);
                self.events.extend(self.shown(&path).map(Change::Created));
            }
            Request::Delete { .. } => self.delete(&path),
            Request::SetData { data, .. } => {
                let node = self.nodes.get_mut(&path).expect("it was not refused");
                (node.data, node.version, node.mzxid) = (data.0.clone(), node.version + 1, zxid.0);
                let change = DataChanged { path, data: node.data.clone(), version: node.version };
                let is_due = holds && was & perms::READ != 0;
                self.events.extend(is_due.then_some(Change::DataChanged(change)));
            }
            Request::SetAcl { acl, .. } => {
                let before = self.shown(&path).unwrap_or_default();
                let node = self.nodes.get_mut(&path).expect("it was not refused");
                (node.acl, node.acl_version) = (entries(acl), node.acl_version + 1);
                let after = self.shown(&path).unwrap_or_default();
                let is_due = !before.acl.is_empty() || !after.acl.is_empty();
                let Node { acl, acl_version, readable, .. } = self.read(&path);
                let was_readable = before.readable;
                let change = AclChanged { path, acl, acl_version, was_readable, readable };
                self.events.extend(is_due.then_some(Change::AclChanged(change)));
            }
            Request::CloseSession => {
                let owned = self.nodes.values().filter(|node| node.ephemeral_owner == session);
                let paths: Vec<_> = owned.map(|node| node.path.clone()).collect();
                paths.iter().for_each(|path| self.delete(path));
            }
            _ => {}
        }
    }

    fn delete(&mut self, path: &str) {
        let deleted = self.shown(path).map(|node| Deleted { path: node.path });
        self.events.extend(deleted.map(Change::Deleted));
        self.nodes.remove(path);
    }

    /// The reader's permissions. It has all on the root.
    fn rights(&self, path: &str) -> i32 {
        self.nodes.get(path).map_or(perms::ALL, |node| {
            let own = node.acl.iter().filter(|entry| [self.user, "anyone"].contains(&&*entry.id));
            own.fold(0, |rights, entry| rights | entry.perms)
        })
    }

    /// The node, if getChildren or a recursive watch would tell the reader of it.
    fn shown(&self, path: &str) -> Option<Node> {
        let rights = self.rights(path) | self.rights(path.rsplit_once('/')?.0);
        (path.starts_with(self.top) && rights & perms::READ != 0).then(|| self.read(path))
    }

    /// What getData and getACL would tell the reader.
    fn read(&self, path: &str) -> Node {
        let rights = self.rights(path);
        if rights & (perms::READ | perms::ADMIN) == 0 {
            return Node { path: path.into(), ..Node::default() };
        }
        let mut node = Node { readable: rights & perms::READ != 0, ..self.nodes[path].clone() };
        node.data.take_if(|_| rights & perms::READ == 0);
        for entry in node.acl.iter_mut().filter(|_| rights & perms::ADMIN == 0) {
            entry.id =
                entry.id.split_once(':').map_or(entry.id.clone(), |(user, _)| format!("{user}:x"));
        }
        node
    }
}

fn entries(acl: &AclList) -> Vec<Acl> {
    acl.iter().map(Into::into).collect()
}

/// Leaves out the servers' own nodes, and the times.
fn comparable(change: &Change) -> Option<Change> {
    PATHS.contains(&change.path()).then(|| match change.clone() {
        Change::Created(node) => Change::Created(Node { ctime: 0, mtime: 0, ..node }),
        other => other,
    })
}

fn same<T: PartialEq + std::fmt::Debug>(what: &str, given: &T, due: &T) -> Result<(), String> {
    if given == due { Ok(()) } else { Err(format!("got {what} {given:?} in place of {due:?}")) }
}
