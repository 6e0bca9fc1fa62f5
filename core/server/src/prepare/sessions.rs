//! Opening, resuming and ending sessions.

use rand::RngExt;

use super::leases::Owner;
use super::writer::Writer;
use super::{Sequencer, Verdict, propose};
use crate::access::same_secret;
use crate::batch::BatchBuilder;
use crate::db::{Action, Database, Lifetime, Path, Session, Source, Steps, Txn};
use crate::env::Env;
use crate::hooks::{Buggify, Cause, Hooks, Mark};

pub struct Resume<'a> {
    pub id: i64,
    pub password: &'a [u8],
    pub timeout_ms: i32,
}

impl Sequencer {
    pub(super) fn open_session<H: Hooks>(
        &mut self,
        env: &mut Env<H>,
        owner: Owner,
        timeout_ms: i32,
        batch: &mut BatchBuilder,
    ) {
        let (zxid, password) = (batch.next_zxid(), env.rng.random());
        let session = zxid.0;
        let source = Source { route: owner.1, session, xid: 0 };
        let action = Action::OpenSession { timeout_ms, password };
        let txn = Txn { source, time: env.now.wall_ms, action };
        propose(&env.hooks, batch, Cause::OpenSession { session, timeout_ms }, |out| {
            txn.encode(out)
        });
        self.leases.grant(env, session, Session { timeout_ms, password }, Some(owner), zxid);
    }

    /// `None` if the answer is a transaction.
    pub(super) fn resume_session<H: Hooks>(
        &mut self,
        env: &Env<H>,
        db: &Database,
        owner: Owner,
        Resume { id, password, timeout_ms }: Resume<'_>,
        batch: &mut BatchBuilder,
    ) -> Option<Verdict> {
        let lease = self.leases.get_mut(id).filter(|lease| !lease.closing);
        let Some(lease) = lease.filter(|lease| same_secret(&lease.session.password, password))
        else {
            env.hooks.mark(Mark::ResumeRefused);
            return Some(Verdict::Expired);
        };
        // The client may be promised a timeout only once every later leader will know it.
        let is_committed = lease.session.timeout_ms == timeout_ms && lease.set_at <= db.zxid();
        if is_committed && !env.hooks.buggify(Buggify::NeedlessRenewal) {
            lease.owner = Some(owner);
            lease.hear(env, id);
            return Some(Verdict::Resumed);
        }
        env.hooks.mark(Mark::SessionRenewed);
        let (zxid, session) = (batch.next_zxid(), Session { timeout_ms, ..lease.session });
        let source = Source { route: owner.1, session: id, xid: 0 };
        let txn =
            Txn { source, time: env.now.wall_ms, action: Action::RenewSession { timeout_ms } };
        let cause = Cause::RenewSession { session: id, timeout_ms };
        propose(&env.hooks, batch, cause, |out| txn.encode(out));
        self.leases.grant(env, id, session, Some(owner), zxid);
        None
    }

    pub(super) fn expire_sessions<H: Hooks>(
        &mut self,
        env: &Env<H>,
        db: &Database,
        batch: &mut BatchBuilder,
    ) {
        while !batch.is_exhausted()
            && let Some(session) = self.leases.next_expired(env.now.steady, env.config.tick)
        {
            tracing::info!(session = format_args!("{session:#x}"), "a session expired");
            env.hooks.mark(Mark::SessionExpired);
            let source = Source { session, ..Source::default() };
            self.close_session(env, db, source, Cause::ExpireSession { session }, batch);
        }
    }

    pub(super) fn close_session<H: Hooks>(
        &mut self,
        env: &Env<H>,
        db: &Database,
        source: Source,
        cause: Cause<'_>,
        batch: &mut BatchBuilder,
    ) {
        let (zxid, session) = (batch.next_zxid(), source.session);
        let proposed = self.leases.close(session, zxid);
        if proposed.back().is_some_and(|&(created_at, _)| created_at > db.zxid()) {
            env.hooks.mark(Mark::CloseBehindEphemeral);
        }
        let committed = db.tree().ephemerals_of(session).map(|node| db.tree().path(node));
        let mut paths: Vec<Path> =
            committed.chain(proposed.into_iter().map(|(_, path)| path)).collect();
        paths.sort_unstable();
        propose(&env.hooks, batch, cause, |out| {
            let action = Action::CloseSession(Steps::NONE);
            Txn { source, time: env.now.wall_ms, action }.encode(out);
            let mut writer = Writer { db, pending: &mut self.pending, zxid, out };
            for path in &paths {
                // It may be gone by now, or be another's.
                let owned = Lifetime::Ephemeral { session };
                if writer.get(path).is_ok_and(|node| node.lifetime == owned) {
                    writer.remove(path);
                }
            }
        });
    }
}
