//! The leader's view of the sessions: who holds each, and when it runs out.

use std::cmp::Reverse;
use std::collections::{BinaryHeap, VecDeque};
use std::time::Duration;

use zoosim_wire::Zxid;

use crate::config::ServerId;
use crate::db::{Database, Path, Route, Session};
use crate::env::Env;
use crate::hooks::{Event, Hooks};
use crate::map::{Map, new_map};

/// The one connection that may write for a session.
pub type Owner = (ServerId, Route);

pub struct Lease {
    pub session: Session,
    /// A new leader knows none, as every client has to resume.
    pub owner: Option<Owner>,
    /// The transaction that last set the timeout.
    pub set_at: Zxid,
    /// Its close is proposed.
    pub closing: bool,
    pub new_ephemerals: NewEphemerals,
    heard_at: Duration,
    /// Which entry in the timers is this lease's.
    armed_for: Duration,
}

impl Lease {
    pub fn hear<H: Hooks>(&mut self, env: &Env<H>, id: i64) {
        self.heard_at = env.now.steady;
        let timeout_ms = self.session.timeout_ms;
        env.hooks.observe(|| Event::SessionHeard { session: id, timeout_ms });
    }

    /// Rounded up to a tick, so that sessions share their wake-ups.
    fn expiry(&self, tick: Duration) -> Duration {
        let exact = self.heard_at + Duration::from_millis(self.session.timeout_ms.max(0) as u64);
        Duration::from_nanos((exact.as_nanos() + 1).next_multiple_of(tick.as_nanos()) as u64)
    }
}

/// Ephemerals that a session may own though the tree does not show them yet.
#[derive(Default)]
pub struct NewEphemerals {
    /// Oldest first.
    paths: VecDeque<(Zxid, Path)>,
    bytes: usize,
}

impl NewEphemerals {
    /// The length of all the paths that the session may own, with those in the tree.
    pub fn owned_bytes(&mut self, db: &Database, session: i64) -> usize {
        while let Some((_, path)) = self.paths.pop_front_if(|(zxid, _)| *zxid <= db.zxid()) {
            self.bytes -= path.len();
        }
        self.bytes + db.tree().ephemeral_bytes(session)
    }

    pub fn push(&mut self, zxid: Zxid, path: Path) {
        self.bytes += path.len();
        self.paths.push_back((zxid, path));
    }
}

pub struct Leases {
    leases: Map<i64, Lease>,
    /// Hearing of a session leaves its timer alone; it is moved on when it comes due.
    timers: BinaryHeap<Reverse<(Duration, i64)>>,
    closing: VecDeque<(Zxid, i64)>,
}

impl Leases {
    pub fn new(seed: u64) -> Leases {
        Leases { leases: new_map(seed), timers: BinaryHeap::new(), closing: VecDeque::new() }
    }

    pub fn get_mut(&mut self, id: i64) -> Option<&mut Lease> {
        self.leases.get_mut(&id)
    }

    /// Starts a session's timer afresh, with this timeout and owner.
    pub fn grant<H: Hooks>(
        &mut self,
        env: &Env<H>,
        id: i64,
        session: Session,
        owner: Option<Owner>,
        set_at: Zxid,
    ) {
        let new_ephemerals = self.leases.remove(&id).map(|old| old.new_ephemerals);
        let mut lease = Lease {
            session,
            owner,
            set_at,
            closing: false,
            new_ephemerals: new_ephemerals.unwrap_or_default(),
            heard_at: Duration::ZERO,
            armed_for: Duration::ZERO,
        };
        lease.hear(env, id);
        lease.armed_for = lease.expiry(env.config.tick);
        self.timers.push(Reverse((lease.armed_for, id)));
        self.leases.insert(id, lease);
    }

    /// Notes that `zxid` closes the session, and gives up its new ephemerals.
    pub fn close(&mut self, id: i64, zxid: Zxid) -> VecDeque<(Zxid, Path)> {
        let lease = self.leases.get_mut(&id).expect("a session is checked before it is closed");
        lease.closing = true;
        self.closing.push_back((zxid, id));
        std::mem::take(&mut lease.new_ephemerals).paths
    }

    pub fn applied(&mut self, zxid: Zxid) {
        while let Some((_, id)) = self.closing.pop_front_if(|(closed_at, _)| *closed_at <= zxid) {
            self.leases.remove(&id);
        }
    }

    pub fn deadline(&self) -> Duration {
        self.timers.peek().map_or(Duration::MAX, |&Reverse((at, _))| at)
    }

    pub fn next_expired(&mut self, now: Duration, tick: Duration) -> Option<i64> {
        while self.deadline() <= now {
            let Reverse((at, id)) = self.timers.pop()?;
            let current = |lease: &&mut Lease| lease.armed_for == at && !lease.closing;
            let Some(lease) = self.leases.get_mut(&id).filter(current) else { continue };
            lease.armed_for = lease.expiry(tick);
            if lease.armed_for <= now {
                return Some(id);
            }
            self.timers.push(Reverse((lease.armed_for, id)));
        }
        None
    }
}
