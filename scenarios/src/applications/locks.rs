//! `lock`, `rw-lock` and `leader-election`.
//!
//! A holder that was paused or cut off goes on believing in its lock. So what is checked is that
//! holders whose sessions are alive exclude each other, that fencing tokens grow, and that fenced
//! writes are in token order at the servers.

use std::collections::{BTreeMap, BTreeSet};

use zoosim_app::{Actor, ActorId, Application, Lifecycle, Outcome};
use zoosim_check::History;
use zoosim_client::recipes::{Election, Guard, Leader, Lock, RwLock};
use zoosim_client::{Client, Op, Result, Zxid};

use super::record::{no_herd, values};
use super::routine::{Finding, before, dawdle, harried, one_in, rounds, settle};

pub const LOCK: &str = "/app/lock";
/// Holders set it to `TOKEN MODE`, as in `4294967301 Sole`.
pub const RESOURCE: &str = "/app/resource";

#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::EnumString)]
pub enum Mode {
    Sole,
    Shared,
}

#[derive(Debug, Default)]
pub struct Ledger {
    /// By session.
    holders: BTreeMap<i64, (ActorId, Mode)>,
    ended: BTreeSet<i64>,
    fence: Fence,
    grants: u64,
    /// The leader that each observer saw last.
    seen: BTreeMap<ActorId, Option<Leader>>,
    overlap: Finding,
    stale_token: Finding,
    past_leader: Finding,
}

/// The highest tokens so far, as a store that fences would keep them.
#[derive(Debug, Default)]
struct Fence {
    any: Zxid,
    sole: Zxid,
}

impl Fence {
    /// Returns the highest earlier token that conflicts with this one.
    fn pass(&mut self, token: Zxid, mode: Mode) -> Zxid {
        let highest = if mode == Mode::Sole { self.any } else { self.sole };
        self.any = self.any.max(token);
        if mode == Mode::Sole {
            self.sole = self.sole.max(token);
        }
        highest
    }
}

impl Ledger {
    pub fn granted(&mut self, actor: ActorId, session: i64, mode: Mode, token: Zxid) {
        let highest = self.fence.pass(token, mode);
        if self.ended.contains(&session) {
            return;
        }
        let conflicts = |(_, other): &&(_, Mode)| mode == Mode::Sole || *other == Mode::Sole;
        let other = self.holders.values().find(conflicts);
        self.overlap.report(other.map(|(other, _)| format!("{actor} and {other} both hold it")));
        let stale = || format!("{actor} got token {token} after {highest} was given out");
        self.stale_token.report((token <= highest).then(stale));
        self.holders.insert(session, (actor, mode));
        self.grants += 1;
    }

    pub fn releasing(&mut self, session: i64) {
        self.holders.remove(&session);
    }

    pub fn saw(&mut self, observer: ActorId, leader: Option<Leader>) {
        let last = self.seen.insert(observer, leader.clone()).flatten();
        let back = last.zip(leader).filter(|(last, next)| next.token <= last.token);
        self.past_leader
            .report(back.map(|(last, next)| format!("{observer} saw {next:?} after {last:?}")));
    }

    fn observe(&mut self, actor: ActorId, event: Lifecycle) {
        match event {
            Lifecycle::SessionEnded(session) => {
                self.ended.insert(session);
                self.releasing(session);
            }
            Lifecycle::Crashed => _ = self.seen.remove(&actor),
            _ => {}
        }
    }
}

fn judged(name: &'static str, rival: &str, wakes: usize) -> Application<Ledger> {
    let rival = format!("{LOCK}/{rival}");
    Application::new(name)
        .observe(Ledger::observe)
        .always("live holders exclude each other", |ledger| ledger.overlap.verdict())
        .always("fencing tokens grow", |ledger| ledger.stale_token.verdict())
        .progress("grants", |ledger| ledger.grants)
        .review("fenced writes are in token order", |_, history| in_token_order(history))
        .review("no herd", move |_, history| no_herd(history, &rival, wakes))
}

fn in_token_order(history: &History) -> Result<(), String> {
    let mut fence = Fence::default();
    for (zxid, value) in values(history, RESOURCE) {
        let parsed = value.split_once(' ').and_then(|(a, b)| a.parse().ok().zip(b.parse().ok()));
        let (token, mode) = parsed.ok_or_else(|| format!("{value:?} was written at {zxid}"))?;
        let highest = fence.pass(Zxid(token), mode);
        if Zxid(token) < highest {
            return Err(format!("token {} wrote at {zxid}, after token {highest}", Zxid(token)));
        }
    }
    Ok(())
}

pub fn lock() -> Application<Ledger> {
    let contender = async |zk: Client, actor: Actor<Ledger>| {
        let lock = Lock::new(&zk, LOCK);
        let acquire = async || match zk.random_below(4) {
            0 => lock.try_lock().await,
            _ => lock.lock().await.map(Some),
        };
        rounds(&zk, &actor, async || turn(&zk, &actor, Mode::Sole, acquire()).await).await
    };
    judged("lock", "", 1).actors("contender", 2..=5, contender).must_finish("contender")
}

pub fn rw_lock() -> Application<Ledger> {
    let contender = async |zk: Client, actor: Actor<Ledger>| {
        let lock = RwLock::new(&zk, LOCK);
        let acquire = async |mode| match (mode, one_in(&zk, 4)) {
            (Mode::Sole, true) => lock.try_write().await,
            (Mode::Sole, false) => lock.write().await.map(Some),
            (Mode::Shared, true) => lock.try_read().await,
            (Mode::Shared, false) => lock.read().await.map(Some),
        };
        rounds(&zk, &actor, async || {
            let mode = if one_in(&zk, 3) { Mode::Sole } else { Mode::Shared };
            turn(&zk, &actor, mode, acquire(mode)).await
        })
        .await
    };
    // All the readers behind a writer may go on when it leaves, so only writers can be a herd.
    judged("rw-lock", "write", 1).actors("contender", 2..=6, contender).must_finish("contender")
}

pub fn leader_election() -> Application<Ledger> {
    let candidate = async |zk: Client, actor: Actor<Ledger>| {
        let election = Election::new(&zk, LOCK);
        let campaign = async || election.campaign(actor.id().to_string()).await.map(Some);
        rounds(&zk, &actor, async || turn(&zk, &actor, Mode::Sole, campaign()).await).await
    };
    let observer = async |zk: Client, actor: Actor<Ledger>| {
        let mut leaders = Election::new(&zk, LOCK).watch();
        loop {
            let leader = leaders.recv().await?;
            actor.update(|ledger| ledger.saw(actor.id(), leader));
        }
    };
    // A leader watches its own node, as its successor does.
    judged("leader-election", "", 2)
        .actors("candidate", 2..=5, candidate)
        .must_finish("candidate")
        .actors("observer", 1..=2, observer)
        .always("observers never go back to a past leader", |ledger| ledger.past_leader.verdict())
        .audit("observers agree on the leader", observers_agree)
}

async fn observers_agree(zk: Client, actor: Actor<Ledger>) -> Outcome {
    let election = Election::new(&zk, LOCK);
    let term = election.campaign("the audit").await?;
    let leader = Some(Leader { data: "the audit".into(), token: term.token() });
    settle(&zk, async || {
        let asked = election.leader().await?;
        let seen: Vec<_> = actor.read(|ledger| ledger.seen.values().cloned().collect());
        let agree = seen.len() >= actor.count("observer")
            && seen.iter().chain([&asked]).all(|seen| *seen == leader);
        Ok((!agree).then(|| format!("they see {seen:?} and {asked:?}, not {leader:?}")))
    })
    .await
}

async fn turn(
    zk: &Client,
    actor: &Actor<Ledger>,
    mode: Mode,
    acquire: impl Future<Output = Result<Option<Guard>>>,
) -> Outcome {
    let Some(guard) = harried(zk, acquire).await?.flatten() else { return Ok(()) };
    let (session, token) = (zk.session_id(), guard.token());
    actor.note(format_args!("holds it ({mode:?}) with token {token}"));
    actor.update(|ledger| ledger.granted(actor.id(), session, mode, token));
    let work = async {
        for _ in 0..2 {
            let write = Op::set(RESOURCE, format!("{} {mode:?}", token.0), None);
            match zk.multi([guard.check(), write]).await {
                Err(zoosim_client::Error::StepRefused { step: 1, .. }) => {
                    zk.ensure_path(RESOURCE).await?;
                }
                Err(zoosim_client::Error::ConnectionLoss) => guard.confirm().await?,
                result => _ = result?,
            }
            dawdle(zk).await;
        }
        Ok::<(), zoosim_client::Error>(())
    };
    let worked = match actor.id().role {
        "candidate" => before(guard.lost(), work).await.unwrap_or(Ok(())),
        _ => work.await,
    };
    actor.note("lets go");
    actor.update(|ledger| ledger.releasing(session));
    worked?;
    if one_in(zk, 2) {
        harried(zk, guard.release()).await?;
    }
    Ok(())
}
