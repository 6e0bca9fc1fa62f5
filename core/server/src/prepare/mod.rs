//! The leader's half of a write: it checks each request against all that it has proposed so far,
//! and turns the result, or the refusal, into a transaction.

mod leases;
mod message;
mod pending;
mod reaper;
mod reconfig;
mod request;
mod sessions;
#[cfg(test)]
mod tests;
mod writer;

use std::time::Duration;

use bytes::BytesMut;
pub use message::{Answer, Submission, Verdict};
use rand::Rng;
use zoosim_wire::Zxid;

use self::leases::Leases;
use self::pending::Pending;
use self::reaper::Reaper;
use crate::batch::BatchBuilder;
use crate::config::ServerId;
use crate::db::{Database, Txn};
use crate::env::Env;
use crate::hooks::{Buggify, Cause, Event, Hooks};

/// Lives as long as an established leader does.
pub struct Sequencer {
    pending: Pending,
    leases: Leases,
    reaper: Reaper,
    /// The file's membership has yet to be proposed.
    owes_membership: bool,
    /// The last membership that this leader proposed.
    reconfigured_at: Zxid,
    sweeps_eagerly: bool,
    scratch: Vec<u8>,
}

impl Sequencer {
    /// Every session gets a whole new timeout. The database must be level with the log.
    pub fn new<H: Hooks>(env: &mut Env<H>, db: &Database) -> Sequencer {
        let seed = env.rng.next_u64();
        let mut leases = Leases::new(seed);
        for (&id, &session) in db.sessions() {
            leases.grant(env, id, session, None, Zxid::ZERO);
        }
        let reconfigurable = env.config.reconfig_enabled && env.config.membership.is_some();
        Sequencer {
            pending: Pending::new(seed),
            leases,
            reaper: Reaper::new(env),
            owes_membership: reconfigurable && db.membership().is_none(),
            reconfigured_at: Zxid::ZERO,
            sweeps_eagerly: env.hooks.buggify(Buggify::EagerSweep),
            scratch: Vec::new(),
        }
    }

    /// Pushes at most one transaction. `synced` tells whether a server is level with this leader.
    pub fn submit<H: Hooks>(
        &mut self,
        env: &mut Env<H>,
        db: &Database,
        origin: ServerId,
        submission: &[u8],
        synced: &dyn Fn(ServerId) -> bool,
        batch: &mut BatchBuilder,
    ) -> Option<Answer> {
        let Ok(submission) = Submission::decode(submission) else {
            tracing::warn!(origin, "ignoring a malformed submission");
            return None;
        };
        match submission {
            Submission::Open { route, timeout_ms } => {
                self.open_session(env, (origin, route), timeout_ms, batch);
                None
            }
            Submission::Resume { route, timeout_ms, session, password } => {
                let asked = sessions::Resume { id: session, password, timeout_ms };
                Some(self.resume_session(env, db, (origin, route), asked, batch)?.answer(route))
            }
            Submission::Sync { route } => Some(Verdict::Synced.answer(route)),
            Submission::Write { source, who, opcode, body } => {
                let write = request::Write { origin, source, who, opcode, body, synced };
                self.write(env, db, &write, batch);
                None
            }
        }
    }

    /// Some server has heard from these sessions.
    pub fn touch<H: Hooks>(&mut self, env: &mut Env<H>, sessions: &[i64]) {
        for &id in sessions {
            if let Some(lease) = self.leases.get_mut(id).filter(|lease| !lease.closing) {
                lease.hear(env, id);
            }
        }
    }

    /// Proposes what time alone brings about.
    pub fn tick<H: Hooks>(&mut self, env: &mut Env<H>, db: &Database, batch: &mut BatchBuilder) {
        self.record_first_membership(env, db, batch);
        self.expire_sessions(env, db, batch);
        self.reaper.tick(env, db, &mut self.pending, batch);
    }

    /// When [`tick`](Self::tick) next has work.
    pub fn deadline(&self) -> Duration {
        if self.owes_membership {
            return Duration::ZERO;
        }
        self.leases.deadline().min(self.reaper.deadline())
    }

    /// Lets go of pending state that the database now holds.
    pub fn applied(&mut self, db: &Database) {
        self.leases.applied(db.zxid());
        if self.sweeps_eagerly {
            self.pending.sweep(db.zxid());
        }
        self.pending.applied(db.zxid());
    }
}

/// Adds the transaction that `write` encodes.
fn propose(
    hooks: &impl Hooks,
    batch: &mut BatchBuilder,
    mut cause: Cause<'_>,
    write: impl FnOnce(&mut BytesMut),
) {
    let zxid = batch.next_zxid();
    batch.push(|out| {
        let start = out.len();
        write(out);
        hooks.observe(|| {
            let body = &out[start..];
            if let Cause::Request { refused, .. } = &mut cause {
                *refused =
                    Txn::decode(body).expect("just encoded").refusal().map(|code| code as i32);
            }
            Event::Proposed { zxid, body, cause }
        });
    });
}
