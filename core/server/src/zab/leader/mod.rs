//! The leader: first [`discovery`], then [`broadcast`], with a [`learner`] for each server that
//! has joined it. This file keeps the set of learners, and decides when to step down.

mod broadcast;
mod discovery;
mod learner;

use std::mem;
use std::time::Duration;

use zoosim_wire::Malformed;

use broadcast::Broadcast;
use discovery::Discovery;
use learner::{Learner, Stage};

use super::lobby::Lobby;
use super::message::{Hello, Message};
use crate::clients::Status;
use crate::config::Membership;
use crate::env::Env;
use crate::hooks::{Bug, Event, Hooks, Mark, StepDown};
use crate::io::ConnId;
use crate::replica::Replica;
use crate::store::Epochs;

pub struct Leader {
    phase: Phase,
    learners: Vec<Learner>,
    heartbeat: Duration,
    /// The highest epoch that anyone is known to have accepted.
    epoch_floor: u32,
    takes_requests: bool,
}

enum Phase {
    Discovery(Discovery),
    Broadcast(Box<Broadcast>),
}

impl Leader {
    /// The new epoch will be above `epoch_floor`.
    pub fn new<H: Hooks>(env: &Env<H>, replica: &Replica, epoch_floor: u32) -> Leader {
        if let Some(membership) = &replica.quorums().pending {
            env.hooks
                .observe(|| Event::MembershipProposed { zxid: membership.version, membership });
        }
        Leader {
            phase: Phase::Discovery(Discovery::new(env.now.steady)),
            learners: Vec::new(),
            heartbeat: env.now.steady + env.config.tick / 2,
            epoch_floor,
            takes_requests: true,
        }
    }

    pub fn is_established(&self) -> bool {
        matches!(self.phase, Phase::Broadcast(_))
    }

    /// Whether it still waits for a quorum to turn up.
    pub fn is_gathering(&self) -> bool {
        matches!(&self.phase, Phase::Discovery(discovery) if discovery.epochs().is_none())
    }

    pub fn receive<H: Hooks>(
        &mut self,
        env: &mut Env<H>,
        replica: &mut Replica,
        conn: ConnId,
        bytes: &[u8],
    ) {
        let Some(index) = self.learners.iter().position(|l| l.conn == conn) else { return };
        self.learners[index].heard = env.now.steady;
        let mut framer = mem::take(&mut self.learners[index].framer);
        let mut frames = framer.feed(bytes);
        loop {
            match frames.next_frame() {
                Ok(None) => break,
                Ok(Some(frame)) if self.handle(env, replica, index, frame).is_ok() => {}
                _ => {
                    tracing::error!("server {} broke the protocol", self.learners[index].hello.id);
                    return self.closed(env, replica, conn);
                }
            }
        }
        drop(frames);
        self.learners[index].framer = framer;
    }

    fn handle<H: Hooks>(
        &mut self,
        env: &mut Env<H>,
        replica: &mut Replica,
        index: usize,
        frame: &[u8],
    ) -> Result<(), Malformed> {
        let learner = &mut self.learners[index];
        match (learner.stage, Message::read(frame)?, &mut self.phase) {
            // The lobby may have asked more than once.
            (Stage::Mismatched, ..) | (_, Message::Proof(_), _) => {}
            (_, Message::Pong { round, .. }, Phase::Discovery(discovery)) => {
                learner.round = round.min(discovery.round);
            }
            (_, Message::Pong { round, sessions }, Phase::Broadcast(broadcast)) => {
                learner.round = round.min(broadcast.round);
                let sessions = sessions.as_chunks().0.iter().map(|&id| i64::from_be_bytes(id));
                broadcast.touch(env, &sessions.collect::<Vec<_>>());
            }
            (Stage::Invited, Message::AckEpoch, phase) => {
                learner.stage = Stage::Promised;
                if let Phase::Discovery(discovery) = phase {
                    discovery.promise(learner);
                }
            }
            (Stage::Adopting { last }, Message::AckNewLeader, _) => {
                (learner.stage, learner.acked) = (Stage::Synced, last);
            }
            (Stage::Adopting { .. }, Message::Ack(_), _) => learner.stage = Stage::Mismatched,
            (Stage::Repairing, Message::AckRepaired, _) => {
                (learner.stage, learner.repair_round) = (Stage::Synced, None);
            }
            (Stage::Synced | Stage::Repairing | Stage::UpToDate, Message::Ack(zxid), _)
                if zxid <= replica.history.last() =>
            {
                learner.acked = zxid;
            }
            (Stage::UpToDate, Message::Submit(submissions), Phase::Broadcast(broadcast)) => {
                let origin = (learner.hello.id, Some(learner.conn));
                if self.takes_requests {
                    broadcast.submit(env, replica, &self.learners, origin, submissions)?;
                }
            }
            _ => return Err(Malformed),
        }
        Ok(())
    }

    pub fn closed<H>(&mut self, env: &mut Env<H>, replica: &mut Replica, conn: ConnId) {
        for learner in self.learners.extract_if(.., |learner| learner.conn == conn) {
            learner.dismiss(env, replica);
        }
    }

    pub fn poll<H: Hooks>(
        &mut self,
        env: &mut Env<H>,
        replica: &mut Replica,
        lobby: &mut Lobby,
    ) -> Result<(), StepDown> {
        self.check_disk(env, replica)?;
        while let Some((conn, hello)) = lobby.admit() {
            self.admit(env, replica, conn, hello)?;
        }
        let beat = self.heartbeat <= env.now.steady;
        if beat {
            self.heartbeat = env.now.steady + env.config.tick / 2;
        }
        self.drop_laggards(env, replica, beat);
        let round = self.round();
        self.discover(env, replica)?;
        self.broadcast(env, replica, beat)?;
        self.advance_learners(env, replica);
        if beat || self.round() > round {
            let ping = Message::Ping { round: self.round() };
            self.learners.iter().for_each(|learner| ping.send(&mut env.net, learner.conn));
        }
        Ok(())
    }

    /// Ours, once the new epoch is chosen.
    fn epochs(&self, replica: &Replica) -> Option<Epochs> {
        match &self.phase {
            Phase::Discovery(discovery) => discovery.epochs(),
            Phase::Broadcast(_) => Some(replica.store.epochs()),
        }
    }

    /// The last ping round.
    fn round(&self) -> u64 {
        match &self.phase {
            Phase::Discovery(discovery) => discovery.round,
            Phase::Broadcast(broadcast) => broadcast.round,
        }
    }

    fn discover<H: Hooks>(
        &mut self,
        env: &mut Env<H>,
        replica: &mut Replica,
    ) -> Result<(), StepDown> {
        let Phase::Discovery(discovery) = &mut self.phase else { return Ok(()) };
        let is_syncing = |learner: &Learner| {
            learner.gets_broadcast() && (learner.wants_slice(env) || learner.is_receiving(env))
        };
        if self.learners.iter().filter(|learner| learner.hello.is_intact()).any(is_syncing) {
            discovery.note_progress(env.now.steady);
        }
        discovery.open_round();
        if discovery.advance(env, replica, &self.learners, self.epoch_floor) {
            let (epoch, round) = (replica.store.epochs().current, discovery.round);
            tracing::info!("leading in epoch {epoch}");
            for repair_round in self.learners.iter_mut().filter_map(|l| l.repair_round.as_mut()) {
                *repair_round = round + 1;
            }
            let broadcast = Broadcast::new(env, replica, &self.learners, epoch, round);
            self.phase = Phase::Broadcast(Box::new(broadcast));
        } else if discovery.deadline(env) <= env.now.steady {
            return Err(StepDown::InitTimeout);
        }
        Ok(())
    }

    fn broadcast<H: Hooks>(
        &mut self,
        env: &mut Env<H>,
        replica: &mut Replica,
        beat: bool,
    ) -> Result<(), StepDown> {
        let Phase::Broadcast(broadcast) = &mut self.phase else { return Ok(()) };
        let (me, learners) = (env.config.id, &self.learners);
        check_quorum(env, replica, learners)?;
        broadcast.commit(env, replica, learners);
        if !replica.membership().is_voter(me) {
            env.hooks.mark(Mark::LeaderRemoved);
            return Err(StepDown::Reconfigured);
        }
        if beat {
            broadcast.touch(env, &replica.clients.take_touched());
        }
        broadcast.tick(env, replica);
        if let Some(requests) = replica.clients.take_submissions().filter(|_| self.takes_requests) {
            let submitted = broadcast.submit(env, replica, learners, (me, None), &requests);
            submitted.expect("our own submissions are well formed");
        }
        broadcast.propose(env, replica, learners);
        let repairs = learners.iter().any(|learner| learner.repair_round > Some(broadcast.round));
        broadcast.round += u64::from(beat || repairs || broadcast.needs_round());
        broadcast.confirm(env, replica, learners);
        if broadcast.is_spent(replica) {
            env.hooks.mark(Mark::Rollover);
            return Err(StepDown::ZxidsExhausted);
        }
        Ok(())
    }

    fn admit<H: Hooks>(
        &mut self,
        env: &mut Env<H>,
        replica: &mut Replica,
        conn: ConnId,
        hello: Hello,
    ) -> Result<(), StepDown> {
        if let Some(earlier) = self.learners.iter().find(|learner| learner.hello.id == hello.id) {
            self.closed(env, replica, earlier.conn);
        }
        let epochs = self.epochs(replica);
        let repair_round = (!hello.is_intact()).then(|| self.round() + 1);
        self.learners.push(Learner::new(conn, hello, env.now.steady, repair_round));
        self.epoch_floor = self.epoch_floor.max(if epochs.is_some() { hello.accepted } else { 0 });
        // It could never follow us, so the ensemble needs a new epoch to be whole again.
        if epochs.is_some_and(|epochs| hello.accepted > epochs.accepted) {
            env.hooks.mark(Mark::LaterEpoch);
            return Err(StepDown::Outranked);
        }
        let has_vote = hello.is_intact() && replica.quorums().is_voter(hello.id);
        if !self.is_established() && has_vote && hello.rank() > Hello::of(env, replica).rank() {
            env.hooks.mark(Mark::LongerHistory);
            return Err(StepDown::Outranked);
        }
        Ok(())
    }

    fn advance_learners<H: Hooks>(&mut self, env: &mut Env<H>, replica: &mut Replica) {
        let Some(epochs) = self.epochs(replica) else { return };
        let (may_sync, confirmed) = match &self.phase {
            Phase::Discovery(discovery) => (discovery.may_sync(), None),
            Phase::Broadcast(broadcast) => (true, Some(broadcast.confirmed)),
        };
        for learner in &mut self.learners {
            match learner.stage {
                Stage::Greeted => {
                    let (epoch, ensemble) = (epochs.accepted, epochs.ensemble);
                    Message::NewEpoch { epoch, ensemble }.send(&mut env.net, learner.conn);
                    learner.stage = Stage::Invited;
                }
                Stage::Promised if may_sync => learner.sync(env, replica),
                Stage::Loading(_) if learner.wants_slice(env) => learner.send_slice(env, replica),
                Stage::Synced if confirmed.is_some() && learner.repair_round <= confirmed => {
                    let (message, stage) = match learner.repair_round {
                        Some(_) => (Message::Repaired, Stage::Repairing),
                        None => (Message::UpToDate, Stage::UpToDate),
                    };
                    message.send(&mut env.net, learner.conn);
                    learner.stage = stage;
                }
                _ => {}
            }
        }
    }

    fn drop_laggards<H: Hooks>(&mut self, env: &mut Env<H>, replica: &mut Replica, beat: bool) {
        let last = replica.history.last();
        while let Some(index) = self.learners.iter_mut().position(|learner| {
            learner.is_far_behind(env, replica) || (beat && learner.is_lost(env, last))
        }) {
            tracing::warn!(
                "dropping server {}: it is silent or too slow",
                self.learners[index].hello.id
            );
            self.learners.remove(index).dismiss(env, replica);
        }
    }

    /// A leader that cannot log makes way for one that can.
    fn check_disk<H: Hooks>(&mut self, env: &Env<H>, replica: &Replica) -> Result<(), StepDown> {
        let stalled = |since| since + env.config.sync_timeout() <= env.now.steady;
        let is_stalled =
            !self.learners.is_empty() && replica.store.busy_since().is_some_and(stalled);
        if replica.store.is_failing() && env.hooks.bug(Bug::Zk2247) {
            self.takes_requests = false;
        } else if replica.store.is_failing() || is_stalled {
            return Err(StepDown::DiskFailed);
        }
        Ok(())
    }

    pub fn deadline<H>(&self, env: &Env<H>) -> Duration {
        if self.learners.iter().any(|learner| learner.wants_slice(env)) {
            return env.now.steady;
        }
        self.heartbeat.min(match &self.phase {
            Phase::Discovery(discovery) => discovery.deadline(env),
            Phase::Broadcast(broadcast) => broadcast.deadline(),
        })
    }

    pub fn report(&self, membership: &Membership, status: &mut Status) {
        let synced = self.learners.iter().filter(|learner| learner.stage == Stage::UpToDate);
        let (voters, observers): (Vec<_>, _) =
            synced.map(|learner| learner.hello.id).partition(|&id| membership.is_voter(id));
        status.learners = self.learners.len();
        (status.synced_followers, status.observers) = (voters.len(), observers);
        if let Phase::Broadcast(broadcast) = &self.phase {
            status.pending_syncs = broadcast.unconfirmed();
            status.proposal_sizes = broadcast.proposal_sizes;
        }
    }

    /// Dismisses the learners, and gives the epoch that the next one must exceed.
    pub fn leave<H>(self, env: &mut Env<H>, replica: &mut Replica) -> u32 {
        self.learners.into_iter().for_each(|learner| learner.dismiss(env, replica));
        self.epoch_floor
    }
}

fn check_quorum<H: Hooks>(
    env: &Env<H>,
    replica: &Replica,
    learners: &[Learner],
) -> Result<(), StepDown> {
    let mut quorums = replica.quorums();
    quorums.pending.take_if(|_| env.hooks.bug(Bug::Zk1699));
    let counts =
        |id| id == env.config.id || learners.iter().any(|l| l.hello.id == id && l.counts());
    if quorums.are_met(counts) { Ok(()) } else { Err(StepDown::LostQuorum) }
}
