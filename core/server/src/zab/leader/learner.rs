//! The leader's record of one follower or observer, and how it brings it level.

use std::time::Duration;

use zoosim_wire::{Framer, Zxid};

use crate::db::ImageId;
use crate::env::Env;
use crate::hooks::{Bug, Buggify, Hooks, Mark};
use crate::io::ConnId;
use crate::replica::Replica;
use crate::zab::ensemble_id;
use crate::zab::link::peer_framer;
use crate::zab::message::{Hello, Message};

pub struct Learner {
    pub conn: ConnId,
    pub framer: Framer,
    pub hello: Hello,
    pub stage: Stage,
    /// The round that must be confirmed before a blank or damaged server is trusted again. It may
    /// have forgotten a promise to a newer leader, and only a quorum without it can rule that out.
    pub repair_round: Option<u64>,
    pub acked: Zxid,
    /// The last ping round that it answered.
    pub round: u64,
    pub heard: Duration,
    /// When it last showed progress or owed nothing, with its ack and the bytes sent to it by then.
    progress: (Duration, Zxid, usize),
    /// What it has to work off after its sync, which does not count as falling behind.
    allowance: usize,
    /// The history's `appended_bytes` when its SNAP began, and the bytes of snapshot sent since.
    snap_began: usize,
    snap_sent: usize,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Stage {
    /// It waits for the new epoch.
    Greeted,
    Invited,
    /// It has accepted the epoch, and waits for discovery to end.
    Promised,
    /// From here on it is sent every proposal and commit.
    Loading(ImageId),
    /// It was sent `NewLeader`, which followed `last`.
    Adopting {
        last: Zxid,
    },
    Synced,
    /// It is storing that it is intact again.
    Repairing,
    UpToDate,
    /// Its ack of `NewLeader` was not the one expected, so it will time out.
    Mismatched,
}

impl Learner {
    pub fn new(conn: ConnId, hello: Hello, now: Duration, repair_round: Option<u64>) -> Learner {
        Learner {
            conn,
            framer: peer_framer(),
            hello,
            stage: Stage::Greeted,
            repair_round,
            acked: Zxid::ZERO,
            round: 0,
            heard: now,
            progress: (now, Zxid::ZERO, 0),
            allowance: 0,
            snap_began: 0,
            snap_sent: 0,
        }
    }

    pub fn gets_broadcast(&self) -> bool {
        !matches!(self.stage, Stage::Greeted | Stage::Invited | Stage::Promised)
    }

    /// Whether it holds our history and can be trusted to keep it.
    pub fn counts(&self) -> bool {
        matches!(self.stage, Stage::Synced | Stage::UpToDate) && self.repair_round.is_none()
    }

    /// Sends a DIFF, a TRUNC and a DIFF, or the start of a SNAP.
    pub fn sync<H: Hooks>(&mut self, env: &mut Env<H>, replica: &mut Replica) {
        let (theirs, committed) = (self.hello.last, replica.history.committed());
        // A snapshot replaces the follower's log, so it must hold all that the log could vouch for.
        // Imported data is always replaced: its tree may hold entries that never committed.
        let prefer_snap = self.hello.ensemble == ensemble_id::IMPORTED
            || (theirs < committed && env.hooks.buggify(Buggify::PreferSnap));
        let shared = replica.history.floor(theirs).or(env.hooks.bug(Bug::Zk2418).then_some(theirs));
        let (start, from) = match shared.filter(|_| !prefer_snap) {
            Some(zxid) if zxid == theirs || env.hooks.bug(Bug::Zk1154) => {
                if theirs < replica.history.last() {
                    env.hooks.mark(Mark::SyncDiff);
                }
                (Message::Diff { target: replica.history.last() }, theirs)
            }
            Some(to) => {
                env.hooks.mark(Mark::SyncTrunc);
                (Message::Trunc { to }, to)
            }
            None => {
                env.hooks.mark(Mark::SyncSnap);
                self.snap_began = replica.history.appended_bytes();
                self.stage = Stage::Loading(replica.db.begin_image());
                (Message::Snap { zxid: committed }, committed)
            }
        };
        match start {
            Message::Snap { .. } => env.counters.snaps_sent += 1,
            _ => env.counters.diffs_sent += 1,
        }
        start.send(&mut env.net, self.conn);
        for batch in replica.history.after(from) {
            Message::propose(&mut env.net, [self.conn], batch.bytes());
        }
        Message::Commit(committed).send(&mut env.net, self.conn);
        self.allowance = env.net.backlog(self.conn);
        if self.stage == Stage::Promised {
            self.finish_sync(env, replica);
        }
    }

    /// Whether the connection has room for the next slice of a snapshot.
    pub fn wants_slice<H>(&self, env: &Env<H>) -> bool {
        matches!(self.stage, Stage::Loading(_))
            && env.net.backlog(self.conn) < 2 * env.config.limits.snapshot_slice
    }

    pub fn send_slice<H>(&mut self, env: &mut Env<H>, replica: &mut Replica) {
        let Stage::Loading(image) = self.stage else { return };
        let (bytes, last) = replica.db.next_slice(image, env.config.limits.snapshot_slice);
        Message::Slice { last, bytes: &bytes }.send(&mut env.net, self.conn);
        self.allowance = self.allowance.max(env.net.backlog(self.conn));
        self.snap_sent += bytes.len();
        if last {
            self.allowance += replica.history.appended_bytes() - self.snap_began;
            self.finish_sync(env, replica);
        }
    }

    fn finish_sync<H>(&mut self, env: &mut Env<H>, replica: &Replica) {
        let last = replica.history.last();
        Message::NewLeader.send(&mut env.net, self.conn);
        self.stage = Stage::Adopting { last };
    }

    /// Whether more is on its way to it, and some has gone since the last heartbeat.
    pub fn is_receiving<H>(&self, env: &Env<H>) -> bool {
        env.net.backlog(self.conn) > 0 && env.net.taken(self.conn) > self.progress.2
    }

    /// Whether it is silent, or answers pings but does not log. Asked at each heartbeat.
    pub fn is_lost<H: Hooks>(&mut self, env: &Env<H>, last: Zxid) -> bool {
        let (now, (since, acked, _)) = (env.now.steady, self.progress);
        let (owes, patience) = match self.stage {
            Stage::Adopting { .. } | Stage::Repairing | Stage::Mismatched => {
                (true, env.config.init_timeout())
            }
            Stage::Synced | Stage::UpToDate => (self.acked < last, env.config.sync_timeout()),
            _ => (false, Duration::ZERO),
        };
        // On a narrow link a large message takes long, and acks queue behind it either way.
        let advanced =
            !owes || self.acked > acked || self.is_receiving(env) || self.framer.held() > 0;
        self.progress = (if advanced { now } else { since }, self.acked, env.net.taken(self.conn));
        let is_slow = !advanced && since + patience + env.config.tick / 2 <= now;
        if is_slow {
            env.hooks.mark(Mark::SlowFollower);
        }
        is_slow || self.heard + env.config.sync_timeout() <= now
    }

    /// Whether too much has piled up for it: here, unsent, or there, behind an unfinished snapshot.
    pub fn is_far_behind<H>(&self, env: &Env<H>, replica: &Replica) -> bool {
        let mut behind = env.net.backlog(self.conn).saturating_sub(self.allowance);
        if matches!(self.stage, Stage::Loading(_)) {
            // It may hold several times the snapshot, so that a large tree still gets through.
            let held = replica.history.appended_bytes() - self.snap_began;
            behind = behind.max(held.saturating_sub(4 * self.snap_sent));
        }
        behind.saturating_sub(replica.history.tail_bytes()) > env.config.limits.follower_backlog
    }

    pub fn dismiss<H>(self, env: &mut Env<H>, replica: &mut Replica) {
        env.net.close(self.conn);
        if let Stage::Loading(image) = self.stage {
            replica.db.abandon_image(image);
        }
    }
}
