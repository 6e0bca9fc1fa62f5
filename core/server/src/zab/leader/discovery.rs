//! How a server that won a vote becomes the established leader of a new epoch.
//!
//! 1. It picks an epoch above all that a quorum has accepted.
//! 2. A quorum promises to follow no older leader. None of them has a better history, as
//!    `Leader::admit` saw to that. So this server's history holds all that was, or ever will be,
//!    committed in an earlier epoch.
//! 3. They confirm it, since one that was wiped after its promise may have been repaired by an
//!    older leader. Once a whole quorum stands by its promises, no older leader can do that.
//! 4. A quorum takes that history over, which commits it.

use std::time::Duration;

use super::learner::{Learner, Stage};
use crate::config::ServerId;
use crate::env::Env;
use crate::hooks::{Bug, Event, Hooks};
use crate::replica::Replica;
use crate::store::{Epochs, Ticket};
use crate::zab::{Hello, ensemble_id};

pub struct Discovery {
    step: Step,
    began: Duration,
    /// Those that accepted this epoch from us first. Another server may have picked the same
    /// number, and each promise must count for only one of the two.
    promised: Vec<ServerId>,
    /// The last ping round sent. Each new promise calls for another, so it is also their count.
    pub round: u64,
}

#[derive(Clone, Copy)]
enum Step {
    Gathering,
    /// Each of these has the ticket of our own epochs on their way to disk.
    Promising(Epochs, Ticket),
    Syncing(Epochs, Ticket),
}

impl Discovery {
    pub fn new(now: Duration) -> Discovery {
        Discovery { step: Step::Gathering, began: now, promised: Vec::new(), round: 0 }
    }

    /// The epoch and the ensemble's id, once they are chosen.
    pub fn epochs(&self) -> Option<Epochs> {
        match self.step {
            Step::Gathering => None,
            Step::Promising(epochs, _) | Step::Syncing(epochs, _) => Some(epochs),
        }
    }

    pub fn may_sync(&self) -> bool {
        matches!(self.step, Step::Syncing(..))
    }

    pub fn promise(&mut self, learner: &Learner) {
        let is_first = self.epochs().is_some_and(|epochs| learner.hello.accepted < epochs.accepted);
        if is_first && learner.hello.is_intact() {
            self.promised.push(learner.hello.id);
        }
    }

    pub fn open_round(&mut self) {
        if !self.may_sync() {
            self.round = self.promised.len() as u64;
        }
    }

    /// A sync may take longer than any limit, so time counts from its last bytes.
    pub fn note_progress(&mut self, now: Duration) {
        self.began = now;
    }

    /// Those who voted for us dial at once, while a sync may take long.
    pub fn deadline<H>(&self, env: &Env<H>) -> Duration {
        let config = &env.config;
        self.began
            + if self.may_sync() {
                config.init_timeout().max(config.sync_timeout())
            } else {
                config.sync_timeout()
            }
    }

    /// Takes the next step if it can, and says whether the leader is now established.
    /// The epoch will be above `floor`.
    pub fn advance<H: Hooks>(
        &mut self,
        env: &mut Env<H>,
        replica: &mut Replica,
        learners: &[Learner],
        floor: u32,
    ) -> bool {
        match self.step {
            Step::Gathering => {
                if let Some(epochs) = choose_epoch(env, replica, learners, floor) {
                    self.step = Step::Promising(epochs, replica.store.store_epochs(epochs));
                }
            }
            Step::Promising(epochs, stored) if replica.store.is_done(stored) => {
                if let Some(quorum) = quorum(env, replica, self.confirmed(learners)) {
                    let epoch = epochs.accepted;
                    env.hooks.observe(|| Event::Discovered { epoch, quorum: &quorum });
                    let epochs = Epochs { current: epoch, ..epochs };
                    self.step = Step::Syncing(epochs, replica.store.store_epochs(epochs));
                }
            }
            Step::Syncing(epochs, stored) if replica.store.is_done(stored) => {
                return is_taken_over(env, replica, learners, epochs.current);
            }
            Step::Promising(..) | Step::Syncing(..) => {}
        }
        false
    }

    /// Those that have stood by their promise since the last one came.
    fn confirmed(&self, learners: &[Learner]) -> impl Iterator<Item = ServerId> {
        let stands = |learner: &&Learner| {
            learner.round >= self.promised.len() as u64
                && learner.stage == Stage::Promised
                && learner.hello.is_intact()
                && self.promised.contains(&learner.hello.id)
        };
        learners.iter().filter(stands).map(|learner| learner.hello.id)
    }
}

/// Step 1, once a quorum has turned up.
fn choose_epoch<H: Hooks>(
    env: &mut Env<H>,
    replica: &Replica,
    learners: &[Learner],
    floor: u32,
) -> Option<Epochs> {
    let ours = replica.store.epochs();
    let intact = learners.iter().map(|learner| learner.hello).filter(Hello::is_intact);
    quorum(env, replica, intact.clone().map(|hello| hello.id))?;
    let mut epoch = ours.accepted.max(floor) + 1;
    for theirs in learners.iter().map(|learner| learner.hello.accepted) {
        if theirs > epoch || (theirs == epoch && !env.hooks.bug(Bug::Zk1343)) {
            epoch = theirs + 1;
        }
    }
    let theirs = intact.map(|hello| (hello.id, hello.accepted));
    let accepted: Vec<_> = [(env.config.id, ours.accepted)].into_iter().chain(theirs).collect();
    env.hooks.observe(|| Event::EpochChosen { epoch, accepted: &accepted });
    let ensemble = ensemble_id::choose(ours, epoch, &mut env.rng);
    Some(Epochs { accepted: epoch, ensemble, ..ours })
}

/// Step 4.
fn is_taken_over<H: Hooks>(
    env: &Env<H>,
    replica: &Replica,
    learners: &[Learner],
    epoch: u32,
) -> bool {
    let (quorums, last) = (replica.quorums(), replica.history.last());
    let synced = learners.iter().filter(|learner| learner.counts()).map(|learner| learner.hello.id);
    let quorum: Vec<_> = synced.chain([env.config.id]).filter(|&id| quorums.is_voter(id)).collect();
    let is_met = quorums.are_met(|id| quorum.contains(&id));
    if is_met {
        env.hooks.observe(|| Event::Established { epoch, last, quorum: &quorum });
    }
    is_met
}

/// The voters among these servers and ourselves, if they are a quorum.
fn quorum<H: Hooks>(
    env: &Env<H>,
    replica: &Replica,
    others: impl Iterator<Item = ServerId>,
) -> Option<Vec<ServerId>> {
    let (quorums, by_heads) = (replica.quorums(), env.hooks.bug(Bug::Zk2959));
    let servers = others.chain([env.config.id]);
    let ids: Vec<_> = servers.filter(|&id| by_heads || quorums.is_voter(id)).collect();
    let is_met = quorums.are_met(|id| ids.contains(&id))
        || (by_heads && 2 * ids.len() > quorums.active.voters().count());
    is_met.then_some(ids)
}
