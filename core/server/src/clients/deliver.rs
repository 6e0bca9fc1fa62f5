//! What the leader sends back: committed transactions, and answers that need none.

use std::cmp::Ordering;
use std::collections::BTreeSet;

use bytes::BytesMut;
use zoosim_wire::{ErrorCode, EventType, MultiHeader, OpCode, Put, WatchEvent, Zxid, perms};

use super::conn::{Close, Conns};
use super::read::reply;
use super::{Clients, Shared, is_swamped};
use crate::access::Acl;
use crate::batch::Record;
use crate::config::Limits;
use crate::db::{Action, Change, Database, Step, Txn};
use crate::env::Env;
use crate::hooks::{Bug, Buggify, Hooks, Mark};
use crate::io::ConnId;
use crate::net::Net;
use crate::prepare::Verdict;

impl Clients {
    /// Applies a committed transaction, fires its watches, and replies if it came from here.
    pub fn apply<H: Hooks>(&mut self, env: &mut Env<H>, db: &mut Database, record: Record<'_>) {
        let txn = Txn::decode(record.body).expect("a transaction is checked before it is logged");
        let origin = self.conn_of(txn.source.route);
        let awaited = self.reach_write(env, db, origin, &txn);
        self.change_database(env, db, record.zxid, &txn, awaited);
        if awaited {
            self.reply_to_write(env, db, origin, &txn);
        }
        match txn.action {
            Action::OpenSession { .. } => self.admit(env, db, origin, Some(txn.source.session)),
            Action::RenewSession { .. } => self.admit(env, db, origin, None),
            Action::CloseSession(_) => {
                if let Some(&id) = self.by_session.get(&txn.source.session) {
                    self.close(env, id, Close("its session ended"));
                }
            }
            _ => {}
        }
    }

    /// Takes the bytes of an [`Answer`](crate::prepare::Answer).
    pub fn answer<H: Hooks>(&mut self, env: &mut Env<H>, db: &Database, bytes: &[u8]) {
        let Ok((verdict, route)) = Verdict::decode(bytes) else {
            return tracing::warn!("ignoring a malformed answer from the leader");
        };
        let id = self.conn_of(route);
        match verdict {
            Verdict::Resumed => self.admit(env, db, id, None),
            Verdict::Expired => self.refuse_as_expired(env, id),
            Verdict::Synced => {
                let Some(conn) = self.conns.get_mut(id) else { return };
                let is_first = conn.queue.front().is_some_and(|(s, _)| s.opcode == OpCode::Sync);
                if !is_first {
                    env.hooks.mark(Mark::SyncAnsweredEarly);
                }
                if is_first || !env.hooks.bug(Bug::Zk108) {
                    conn.synced += 1;
                }
                self.wake(id);
            }
        }
    }

    /// Serves what the connection sent ahead of this write, and tells whether it awaits the write.
    fn reach_write<H: Hooks>(
        &mut self,
        env: &mut Env<H>,
        db: &Database,
        id: ConnId,
        txn: &Txn<'_>,
    ) -> bool {
        let Some(conn) = self.conns.get_mut(id) else { return false };
        if conn.queue.front().is_some_and(|(slot, _)| !slot.opcode.is_write()) {
            env.hooks.mark(Mark::ReadBetweenWrites);
            if !env.hooks.bug(Bug::Zk1863)
                && let Err(reason) = conn.serve_queue(env, db, &mut self.shared)
            {
                self.close(env, id, reason);
                return false;
            }
        }
        let first = conn.queue.front().map(|(slot, _)| slot);
        conn.session == txn.source.session
            && first.is_some_and(|slot| slot.opcode.is_write() && slot.xid == txn.source.xid)
    }

    /// If the write is `awaited`, the results of its steps are left in `self.results`.
    fn change_database<H: Hooks>(
        &mut self,
        env: &mut Env<H>,
        db: &mut Database,
        zxid: Zxid,
        txn: &Txn<'_>,
        awaited: bool,
    ) {
        let Clients { conns, shared, results, .. } = self;
        if shared.mode.is_some() || !env.hooks.bug(Bug::Zk1367) {
            db.apply_to_sessions(txn);
        }
        results.clear();
        let (net, hooks, limits) = (&mut env.net, &env.hooks, &env.config.limits);
        let mut events =
            Events { net, hooks, conns, shared, zxid, limits, swamped: BTreeSet::new() };
        db.apply(hooks, zxid, txn, |change| {
            events.fire(&change);
            if awaited {
                put_result(txn, &change, results);
            }
        });
        if let Action::MultiRefusal { tried, .. } = txn.action
            && hooks.bug(Bug::Keeper79247)
        {
            for step in tried.flatten() {
                step.event().into_iter().for_each(|kind| events.send(kind, step.path(), Acl::OPEN));
            }
        }
        for id in events.swamped {
            self.close(env, id, Close("it does not take its events"));
        }
    }

    fn reply_to_write<H: Hooks>(
        &mut self,
        env: &mut Env<H>,
        db: &Database,
        id: ConnId,
        txn: &Txn<'_>,
    ) {
        if txn.action == Action::Refusal(ErrorCode::SessionMoved) {
            return self.close(env, id, Close("its session has moved"));
        }
        let Some(conn) = self.conns.get_mut(id) else { return };
        reply(env.net.out(id), txn.source.xid, db.zxid(), |out| {
            out.write_raw(&self.results);
            match txn.action {
                Action::Refusal(code) => return Err(code),
                Action::Multi(_) => MultiHeader::END.encode(out),
                Action::MultiRefusal { code, culprit, total, .. } => {
                    put_failed_multi(code, culprit, total, out);
                }
                _ => {}
            }
            Ok(())
        });
        conn.finish_first(env, &mut self.shared, db.zxid());
        if matches!(txn.action, Action::CloseSession(_)) {
            // What it sent behind its close goes unanswered.
            return self.close(env, id, Close("its session ended"));
        }
        if env.hooks.buggify(Buggify::ServeReadsAtOnce)
            && let Err(reason) = conn.serve_queue(env, db, &mut self.shared)
        {
            return self.close(env, id, reason);
        }
        self.wake(id);
    }
}

fn put_result(txn: &Txn<'_>, change: &Change<'_>, out: &mut BytesMut) {
    let (opcode, with_stat) = match change.step {
        Step::Create { with_stat: false, .. } => (OpCode::Create, false),
        Step::Create { with_stat: true, .. } => (OpCode::Create2, true),
        Step::Delete { .. } => (OpCode::Delete, false),
        Step::SetData { .. } => (OpCode::SetData, true),
        Step::SetAcl { .. } => (OpCode::SetAcl, true),
        Step::Check { .. } => (OpCode::Check, false),
    };
    match txn.action {
        Action::Multi(_) => MultiHeader::success(opcode).encode(out),
        Action::Membership(text) => out.write_text(text),
        _ => {}
    }
    if opcode.is_create() {
        out.write_bytes(change.step.path());
    }
    if with_stat {
        change.node.stat().encode(out);
    }
}

fn put_failed_multi(code: ErrorCode, culprit: i32, total: i32, out: &mut BytesMut) {
    for index in 0..total {
        let code = match index.cmp(&culprit) {
            Ordering::Less => ErrorCode::Ok,
            Ordering::Equal => code,
            Ordering::Greater => ErrorCode::RuntimeInconsistency,
        };
        MultiHeader::encode_failure(code, out);
    }
    MultiHeader::END.encode(out);
}

/// Sends the events of one transaction.
struct Events<'a, H> {
    net: &'a mut Net,
    hooks: &'a H,
    conns: &'a mut Conns,
    shared: &'a mut Shared,
    zxid: Zxid,
    limits: &'a Limits,
    /// Watchers that have missed an event, and so must be closed.
    swamped: BTreeSet<ConnId>,
}

impl<H: Hooks> Events<'_, H> {
    #[inline]
    fn fire(&mut self, change: &Change<'_>) {
        let Some(kind) = change.step.event().filter(|_| self.shared.watches.count() > 0) else {
            return;
        };
        self.send(kind, change.step.path(), change.acl);
        if let Some((path, acl)) = change.parent {
            self.send(EventType::NodeChildrenChanged, path, acl);
        }
    }

    fn send(&mut self, kind: EventType, path: &[u8], acl: Acl<'_>) {
        for &id in self.shared.watches.trigger(kind, path) {
            let conn = self.conns.get_mut(id).expect("watches go with their connection");
            if !acl.allows(conn.identity.who(), perms::READ) && !self.hooks.bug(Bug::Zk4799) {
                self.hooks.mark(Mark::EventWithheld);
            } else if is_swamped(self.limits, self.net, id) {
                self.swamped.insert(id);
            } else {
                let event = WatchEvent { zxid: self.zxid, kind, path: Some(path) };
                self.net.append(id, |out| event.encode_frame(out));
                conn.traffic.sent += 1;
                self.shared.traffic.sent += 1;
            }
        }
    }
}
