//! An established leader orders requests, proposes them, and commits what a quorum has logged.

use std::collections::VecDeque;
use std::time::Duration;

use bytes::Bytes;
use smallvec::SmallVec;
use zoosim_wire::{Malformed, Reader, Zxid};

use super::learner::Learner;
use crate::batch::BatchBuilder;
use crate::config::ServerId;
use crate::env::Env;
use crate::hooks::{Bug, Buggify, Event, Hooks, Mark};
use crate::io::ConnId;
use crate::prepare::Sequencer;
use crate::replica::Replica;
use crate::zab::message::Message;
use crate::zab::quorums::reached_by_quorum;

/// A batch is cut here, so that followers can start on it while the next one fills.
const BATCH_BYTES: usize = 1 << 20;

type PerServer<T> = SmallVec<[(ServerId, T); 9]>;

pub struct Broadcast {
    sequencer: Sequencer,
    builder: BatchBuilder,
    /// How far our own log counts as an ack.
    acked: Zxid,
    /// The last ping round sent, and the last that a quorum answered.
    pub round: u64,
    pub confirmed: u64,
    unconfirmed: VecDeque<Unconfirmed>,
    /// The last, least and greatest size of a proposal.
    pub proposal_sizes: Option<(usize, usize, usize)>,
}

/// An answer that would be stale if we had been deposed, so it waits until a quorum has answered
/// a ping sent after its request, and all that was proposed before it has committed.
struct Unconfirmed {
    round: u64,
    zxid: Zxid,
    route: Option<ConnId>,
    answer: Bytes,
}

impl Broadcast {
    /// Commits the history that the quorum took over.
    pub fn new<H: Hooks>(
        env: &mut Env<H>,
        replica: &mut Replica,
        learners: &[Learner],
        epoch: u32,
        round: u64,
    ) -> Broadcast {
        let last = replica.history.last();
        if last > replica.history.committed() {
            env.hooks.mark(Mark::TailAdopted);
        }
        commit(env, replica, learners, last);
        Broadcast {
            sequencer: Sequencer::new(env, &replica.db),
            builder: BatchBuilder::new(epoch, env.config.limits.epoch_length),
            acked: last,
            round,
            confirmed: round,
            unconfirmed: VecDeque::new(),
            proposal_sizes: None,
        }
    }

    /// Orders requests that came from `origin` over `route`, which is `None` for our own clients.
    pub fn submit<H: Hooks>(
        &mut self,
        env: &mut Env<H>,
        replica: &mut Replica,
        learners: &[Learner],
        (origin, route): (ServerId, Option<ConnId>),
        submissions: &[u8],
    ) -> Result<(), Malformed> {
        let me = env.config.id;
        let synced = |id| id == me || learners.iter().any(|l| l.hello.id == id && l.counts());
        let mut submissions = Reader::new(submissions);
        // What finds no zxid is dropped: we are about to step down, which closes its connection.
        while !submissions.is_empty() && !self.builder.is_exhausted() {
            let submission = submissions.buf()?.ok_or(Malformed)?;
            match self.sequencer.submit(
                env,
                &replica.db,
                origin,
                submission,
                &synced,
                &mut self.builder,
            ) {
                Some(answer) if answer.confirm => self.unconfirmed.push_back(Unconfirmed {
                    round: self.round + 1,
                    zxid: self.last(replica),
                    route,
                    answer: answer.bytes,
                }),
                Some(answer) => deliver(env, replica, route, &answer.bytes),
                None => {}
            }
            if self.builder.size() >= BATCH_BYTES || env.hooks.buggify(Buggify::SmallBatch) {
                self.propose(env, replica, learners);
            }
        }
        Ok(())
    }

    fn last(&self, replica: &Replica) -> Zxid {
        if self.builder.size() == 0 { replica.history.last() } else { self.builder.last() }
    }

    pub fn touch<H: Hooks>(&mut self, env: &mut Env<H>, sessions: &[i64]) {
        self.sequencer.touch(env, sessions);
    }

    /// Expires sessions and reaps nodes.
    pub fn tick<H: Hooks>(&mut self, env: &mut Env<H>, replica: &mut Replica) {
        if self.deadline() <= env.now.steady {
            self.sequencer.touch(env, &replica.clients.take_touched());
            self.sequencer.tick(env, &replica.db, &mut self.builder);
        }
    }

    pub fn deadline(&self) -> Duration {
        if self.builder.is_exhausted() { Duration::MAX } else { self.sequencer.deadline() }
    }

    /// Sends the batch to the followers and to our own log, so that all sync at the same time.
    pub fn propose<H: Hooks>(
        &mut self,
        env: &mut Env<H>,
        replica: &mut Replica,
        learners: &[Learner],
    ) {
        let Some(batch) = self.builder.take() else { return };
        Message::propose(&mut env.net, audience(learners), batch.bytes());
        let (size, first) = (batch.bytes().len(), batch.first());
        let (_, least, greatest) = self.proposal_sizes.unwrap_or((size, size, size));
        self.proposal_sizes = Some((size, least.min(size), greatest.max(size)));
        replica.append(batch);
        if let Some(membership) =
            replica.history.memberships().last().filter(|m| m.version >= first)
        {
            env.hooks
                .observe(|| Event::MembershipProposed { zxid: membership.version, membership });
        }
        if env.hooks.bug(Bug::Zk1277) && self.builder.is_exhausted() {
            self.builder = BatchBuilder::new(first.epoch() + 1, env.config.limits.epoch_length);
        }
    }

    /// Commits all that the acks allow.
    pub fn commit<H: Hooks>(
        &mut self,
        env: &mut Env<H>,
        replica: &mut Replica,
        learners: &[Learner],
    ) {
        let durable = replica.store.durable();
        if durable > self.acked {
            env.hooks.observe(|| Event::Acked { zxid: durable });
            self.acked = durable;
        }
        while replica.history.committed() < replica.history.last() {
            let acks = gather(env, learners, self.acked, |learner| learner.acked);
            let quorums = replica.quorums();
            let mut zxid = reached_by_quorum(&quorums.active, &acks).unwrap_or_default();
            if let Some(pending) =
                quorums.pending.as_ref().filter(|pending| pending.version <= zxid)
            {
                // The change needs both quorums, and what follows it only the new one.
                let is_agreed = reached_by_quorum(pending, &acks) >= Some(pending.version);
                zxid = Zxid(pending.version.0 - i64::from(!is_agreed));
            }
            if replica.store.is_full() {
                // Followers could run ahead of our disk for ever. Clients feel it instead.
                zxid = zxid.min(durable);
            }
            if zxid <= replica.history.committed() || zxid.counter() == 0 {
                return;
            }
            if H::OBSERVED {
                let ackers =
                    acks.iter().filter(|&&(id, acked)| acked >= zxid && quorums.is_voter(id));
                let quorum: SmallVec<[_; 9]> = ackers.map(|&(id, _)| id).collect();
                env.hooks.observe(|| Event::Committed { zxid, quorum: &quorum });
            }
            commit(env, replica, learners, zxid);
            self.sequencer.applied(&replica.db);
        }
    }

    /// Gives the answers that have been confirmed.
    pub fn confirm<H: Hooks>(
        &mut self,
        env: &mut Env<H>,
        replica: &mut Replica,
        learners: &[Learner],
    ) {
        if self.confirmed < self.round {
            let rounds = gather(env, learners, self.round, |learner| learner.round);
            let reached = replica.quorums().each().map(|m| reached_by_quorum(m, &rounds)).min();
            self.confirmed = self.confirmed.max(reached.flatten().unwrap_or(0));
        }
        let (round, zxid) = (self.confirmed, replica.history.committed());
        while let Some(next) = self.unconfirmed.pop_front_if(|u| u.round <= round && u.zxid <= zxid)
        {
            deliver(env, replica, next.route, &next.answer);
        }
    }

    /// Whether an answer waits for a round that has not begun.
    pub fn needs_round(&self) -> bool {
        self.unconfirmed.back().is_some_and(|last| last.round > self.round)
    }

    pub fn unconfirmed(&self) -> usize {
        self.unconfirmed.len()
    }

    /// Whether the epoch's last zxid has been committed.
    pub fn is_spent(&self, replica: &Replica) -> bool {
        self.builder.is_exhausted() && replica.history.committed() == self.builder.last()
    }
}

/// Our own value, and that of each learner that counts.
fn gather<H, T>(
    env: &Env<H>,
    learners: &[Learner],
    ours: T,
    theirs: impl Fn(&Learner) -> T,
) -> PerServer<T> {
    let counted = learners.iter().filter(|learner| learner.counts());
    counted
        .map(|learner| (learner.hello.id, theirs(learner)))
        .chain([(env.config.id, ours)])
        .collect()
}

fn audience(learners: &[Learner]) -> impl Iterator<Item = ConnId> {
    learners.iter().filter(|learner| learner.gets_broadcast()).map(|learner| learner.conn)
}

fn commit<H: Hooks>(env: &mut Env<H>, replica: &mut Replica, learners: &[Learner], zxid: Zxid) {
    audience(learners).for_each(|conn| Message::Commit(zxid).send(&mut env.net, conn));
    replica.commit(env, zxid);
}

fn deliver<H: Hooks>(
    env: &mut Env<H>,
    replica: &mut Replica,
    route: Option<ConnId>,
    answer: &[u8],
) {
    match route {
        Some(conn) => Message::Answer(answer).send(&mut env.net, conn),
        None => replica.clients.answer(env, &replica.db, answer),
    }
}
