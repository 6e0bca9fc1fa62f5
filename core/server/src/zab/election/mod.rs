//! Fast leader election. Each server backs the best history that it has heard of in the present
//! round, and the vote ends when a quorum backs the same one.
//!
//! The result is only a good guess. Safety rests on discovery, where a leader-to-be that meets a
//! better history gives up.

mod contacts;
mod notice;
mod subscribers;

use std::time::Duration;

use zoosim_wire::Zxid;

use contacts::Contacts;
pub use notice::{Knock, Notice, State, Vote};
pub use subscribers::Subscribers;

use super::Quorums;
use super::message::Hello;
use crate::config::{Address, ServerId};
use crate::env::Env;
use crate::hooks::{Bug, Buggify, Event, Hooks, Mark, Standing};
use crate::io::ConnId;
use crate::replica::Replica;

pub enum Outcome {
    Lead,
    Follow { leader: ServerId, address: Address },
}

#[derive(Default)]
pub struct Election {
    contacts: Contacts,
    round: u64,
    vote: Option<Vote>,
    /// Since when a quorum has backed `vote`.
    backed_since: Option<Duration>,
    /// Since when nothing shows that the candidate still stands.
    missed_since: Option<Duration>,
    began: Duration,
    /// Whether the log has said why this blank server waits.
    explained: bool,
    /// Elections in a row that did not end in serving clients. Each makes the next one slower.
    failures: u32,
    /// When time alone may change the outcome.
    wake: Option<Duration>,
}

impl Election {
    pub fn begin<H: Hooks>(&mut self, env: &mut Env<H>, replica: &Replica) {
        // What was heard before is what led us astray.
        self.contacts.hang_up(env);
        self.began = env.now.steady;
        let quorums = replica.quorums();
        if quorums.pending.is_some() {
            env.hooks.mark(Mark::ElectionWithPendingMembership);
        }
        self.contacts.add_voters(env, &quorums);
        self.enter_round(env, replica, self.round + 1);
    }

    /// The role that the election gave us has come to serve clients.
    pub fn succeeded<H>(&mut self, env: &mut Env<H>) {
        self.contacts.hang_up(env);
        self.failures = 0;
    }

    pub fn began(&self) -> Duration {
        self.began
    }

    fn enter_round<H: Hooks>(&mut self, env: &Env<H>, replica: &Replica, round: u64) {
        let (me, quorums) = (Hello::of(env, replica), replica.quorums());
        self.round = round;
        (self.backed_since, self.missed_since) = (None, None);
        self.vote = (me.is_intact() && quorums.is_voter(me.id)).then(|| Vote {
            id: me.id,
            current: me.current,
            last: me.last,
            quorums: env.config.reconfig_enabled.then_some(quorums),
        });
        env.hooks.observe(|| Event::Looking { round });
    }

    pub fn notice<H>(&self, env: &Env<H>, replica: &Replica, state: State) -> Notice {
        Notice {
            sender: Hello::of(env, replica),
            membership: replica.quorums().active.version,
            state,
            round: self.round,
            vote: self.vote.clone().filter(|_| state != State::Away),
        }
    }

    pub fn knocked<H>(&mut self, env: &Env<H>, knock: Knock) {
        self.contacts.knocked(env, knock);
    }

    pub fn receive<H>(&mut self, env: &mut Env<H>, replica: &Replica, conn: ConnId, bytes: &[u8]) {
        self.contacts.receive(env, replica, conn, bytes);
    }

    pub fn closed(&mut self, conn: ConnId) {
        self.contacts.closed(conn);
    }

    /// Whether a leader-to-be without followers should make way for another.
    pub fn has_rival<H: Hooks>(&self, env: &Env<H>) -> bool {
        self.contacts.notices().any(|notice| match (notice.state, &notice.vote, &self.vote) {
            (State::Leading, Some(theirs), Some(ours)) => theirs.beats(ours, &env.hooks),
            (state, ..) => state == State::Established,
        })
    }

    /// Weighs all that has been heard.
    pub fn poll<H: Hooks>(&mut self, env: &mut Env<H>, replica: &mut Replica) -> Option<Outcome> {
        self.wake = None;
        self.learn_of_commit(env, replica);
        self.consider_founding(env, replica);
        self.update_vote(env, replica);
        self.check_candidate(env, replica);
        let address = |id| replica.quorums().member(id)?.election.first().cloned();
        let id = env.config.id;
        self.contacts.poll(env, |pass| Knock { id, address: address(id), pass });

        let pause = (env.config.tick / 64 * ((1 << self.failures.min(6)) - 1)).min(env.config.tick);
        if !self.has_come(env, self.began + pause) {
            return None;
        }
        let vote = self.standing_leader(env, replica).or_else(|| self.winner(env, replica))?;
        let outcome = if vote.id == id {
            Outcome::Lead
        } else {
            let quorums = quorums_of(&vote, replica);
            let addresses = &quorums.member(vote.id)?.quorum;
            let address = addresses.get(self.failures as usize % addresses.len().max(1))?.clone();
            Outcome::Follow { leader: vote.id, address }
        };
        env.hooks.observe(|| Event::Elected { leader: vote.id });
        self.failures = self.failures.saturating_add(1);
        self.vote = Some(vote);
        Some(outcome)
    }

    pub fn deadline(&self) -> Duration {
        self.contacts.deadline().min(self.wake.unwrap_or(Duration::MAX))
    }

    fn has_come<H>(&mut self, env: &Env<H>, time: Duration) -> bool {
        if time > env.now.steady {
            self.wake = Some(self.wake.map_or(time, |wake| wake.min(time)));
        }
        time <= env.now.steady
    }

    /// If another server knows that our pending membership has committed, the old one is done with.
    fn learn_of_commit<H: Hooks>(&mut self, env: &mut Env<H>, replica: &mut Replica) {
        let Some(pending) = replica.quorums().pending else { return };
        if self.contacts.notices().any(|notice| notice.membership == pending.version) {
            replica.commit(env, pending.version);
            self.enter_round(env, replica, self.round + 1);
        }
    }

    /// A blank server may be a wiped one. It is trusted only on hearing that a quorum has no
    /// history either, for then nothing was ever committed.
    fn consider_founding<H: Hooks>(&mut self, env: &mut Env<H>, replica: &mut Replica) {
        if replica.store.epochs().standing != Standing::Blank {
            return;
        }
        let has_history =
            |n: &&Notice| n.sender.last != Zxid::ZERO || n.sender.standing == Standing::Damaged;
        let veteran = self.contacts.notices().find(has_history).map(|notice| notice.sender.id);
        if let Some(id) = veteran {
            if !self.explained && self.has_come(env, self.began + env.config.tick) {
                self.explained = true;
                tracing::warn!(
                    "this server has no data and server {id} has, so it has no vote until a leader has \
                     synced it. If it is new rather than wiped, restart it with a file `initialize` in dataDir"
                );
            }
            return;
        }
        let (me, quorums) = (env.config.id, replica.quorums());
        let heard = |id| self.contacts.notice(id).filter(|notice| notice.state != State::Away);
        if !quorums.are_met(|id| id == me || heard(id).is_some_and(|n| n.sender.current == 0)) {
            return;
        }
        // A server that is up but has not said what it holds is most likely reading a large tree.
        let unknown =
            |&id: &ServerId| id != me && heard(id).is_none() && !self.contacts.is_down(id);
        let patience =
            |id| self.contacts.notice(id).map_or(grace(env), |_| env.config.init_timeout());
        let wait = quorums.voters().filter(unknown).map(patience).max().unwrap_or_default();
        if self.has_come(env, self.began + wait) {
            replica.store.found();
            self.enter_round(env, replica, self.round);
        }
    }

    /// Starts a new round if the candidate has gone, since nothing in this one could beat it.
    fn check_candidate<H: Hooks>(&mut self, env: &Env<H>, replica: &Replica) {
        let stands = |id| {
            let notice = self.contacts.notice(id).filter(|notice| notice.sender.is_intact());
            id == env.config.id || notice.is_some_and(|notice| notice.state == State::Looking)
        };
        if self.vote.as_ref().is_none_or(|vote| stands(vote.id)) {
            self.missed_since = None;
            return;
        }
        let since = *self.missed_since.get_or_insert(env.now.steady);
        if self.has_come(env, since + env.config.tick / 2) {
            env.hooks.mark(Mark::CandidateLost);
            self.enter_round(env, replica, self.round + 1);
        }
    }

    fn update_vote<H: Hooks>(&mut self, env: &Env<H>, replica: &Replica) {
        let looking = |notice: &&Notice| notice.state == State::Looking;
        let newest = self.contacts.notices().filter(looking).map(|notice| notice.round).max();
        if let Some(round) = newest.filter(|&round| round > self.round) {
            self.enter_round(env, replica, round);
        }
        let me = Hello::of(env, replica);
        let mut memberships = Vec::new();
        for notice in self.contacts.notices() {
            let Some(vote) = &notice.vote else { continue };
            memberships.extend(vote.quorums.clone().filter(|_| env.config.reconfig_enabled));
            let is_better = match &self.vote {
                Some(ours) => vote.beats(ours, &env.hooks),
                // We do not stand, but would refuse a candidate that needs us and is behind us.
                None => {
                    (vote.current, vote.last) >= me.rank()
                        || !quorums_of(vote, replica).is_voter(me.id)
                }
            };
            if looking(&notice) && notice.round == self.round && is_better {
                (self.vote, self.backed_since) = (Some(vote.clone()), None);
            }
        }
        memberships.iter().for_each(|quorums| self.contacts.add_voters(env, quorums));
    }

    /// A server that says that it leads is followed on its word alone.
    fn standing_leader<H: Hooks>(&self, env: &Env<H>, replica: &Replica) -> Option<Vote> {
        // Until it is established, a leader has no use for a server that it cannot count.
        let counts = replica.store.epochs().standing == Standing::Intact;
        let leaders = self.contacts.notices().filter(|notice| {
            (notice.state == State::Established || (notice.state == State::Leading && counts))
                && (notice.round == self.round || !env.hooks.bug(Bug::LeaderOfOtherRound))
        });
        let best = leaders.max_by_key(|notice| (notice.sender.rank(), notice.sender.id))?;
        best.vote.clone().filter(|vote| vote.id == best.sender.id)
    }

    fn winner<H: Hooks>(&mut self, env: &Env<H>, replica: &Replica) -> Option<Vote> {
        let (me, vote) = (Hello::of(env, replica), self.vote.clone()?);
        let quorums = quorums_of(&vote, replica);
        let backs = |id| match self.contacts.notice(id) {
            None => id == me.id,
            Some(notice) => {
                // One that has settled on us waits at our door, whatever round it settled in.
                let in_time = match notice.state {
                    State::Looking => notice.round == self.round,
                    State::Following => vote.id == me.id,
                    _ => false,
                };
                in_time
                    && notice.sender.is_intact()
                    && notice.vote.as_ref().is_some_and(|v| v.id == vote.id)
            }
        };
        // A candidate that we cannot reach is no use, however many others can.
        if !(me.is_intact() && backs(vote.id) && quorums.are_met(backs)) {
            self.backed_since = None;
            return None;
        }
        let all_known = quorums.voters().all(|id| backs(id) || self.contacts.is_down(id));
        let since = *self.backed_since.get_or_insert(env.now.steady);
        let is_final = all_known
            || env.hooks.buggify(Buggify::HastyVote)
            || self.has_come(env, since + grace(env));
        is_final.then_some(vote)
    }
}

/// How long a quorum waits for a server that may have a better history.
fn grace<H>(env: &Env<H>) -> Duration {
    (env.config.tick / 8).min(Duration::from_millis(50))
}

fn quorums_of(vote: &Vote, replica: &Replica) -> Quorums {
    vote.quorums.clone().unwrap_or_else(|| replica.quorums())
}
