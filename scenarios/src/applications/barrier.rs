//! `barrier`: parties meet in threes, again and again.

use std::collections::{BTreeMap, BTreeSet};

use zoosim_app::{Actor, ActorId, Application, Lifecycle, Outcome};
use zoosim_client::recipes::Barrier;
use zoosim_client::{Client, Zxid};

use super::record::no_herd;
use super::routine::{Finding, before, harried, rounds, tidy};

pub const BARRIER: &str = "/app/barrier";
pub const PARTIES: usize = 3;

#[derive(Debug, Default)]
pub struct Ledger {
    /// For each session that may be at the barrier, all that were there at some time with it.
    met: BTreeMap<i64, BTreeSet<i64>>,
    ended: BTreeSet<i64>,
    /// How many have passed in each round.
    rounds: BTreeMap<Zxid, usize>,
    early: Finding,
    crowded: Finding,
}

impl Ledger {
    pub fn arriving(&mut self, session: i64) {
        self.met.insert(session, BTreeSet::new());
        let there = self.met.keys().filter(|session| !self.ended.contains(session));
        let there: Vec<_> = there.copied().collect();
        self.met.values_mut().for_each(|met| met.extend(&there));
    }

    pub fn passed(&mut self, actor: ActorId, session: i64, round: Zxid) {
        let met = self.met.remove(&session).map_or(0, |met| met.len());
        self.early.report((met < PARTIES).then(|| format!("{actor} passed when {met} had come")));
        let count = self.rounds.entry(round).or_default();
        *count += 1;
        self.crowded.report((*count > PARTIES).then(|| format!("{count} passed at {round}")));
    }
}

pub fn barrier() -> Application<Ledger> {
    Application::<Ledger>::new("barrier")
        .actors("party", PARTIES..=2 * PARTIES + 1, party)
        .must_finish("party")
        .observe(|ledger, _, event| {
            if let Lifecycle::SessionEnded(session) = event {
                ledger.ended.insert(session);
            }
        })
        .always("nobody passes before all have come", |ledger| ledger.early.verdict())
        .always("a round lets no more through than it waited for", |it| it.crowded.verdict())
        .progress("rounds", |ledger| ledger.rounds.len() as u64)
        .review("no herd", |_, history| no_herd(history, BARRIER, 1))
}

async fn party(zk: Client, actor: Actor<Ledger>) -> Outcome {
    let barrier = Barrier::new(&zk, BARRIER, PARTIES);
    rounds(&zk, &actor, async || {
        let session = zk.session_id();
        actor.note("comes to the barrier");
        actor.update(|ledger| ledger.arriving(session));
        let wait = before(actor.winding_down(), harried(&zk, barrier.wait()));
        if let Some(round) = wait.await.transpose()?.flatten() {
            actor.note(format_args!("passes in round {round}"));
            actor.update(|ledger| ledger.passed(actor.id(), session, round));
        } else {
            tidy(&zk).await?;
            actor.note("has given up");
            actor.update(|ledger| ledger.met.remove(&session));
        }
        Ok(())
    })
    .await
}
