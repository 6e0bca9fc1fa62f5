//! `counter` and `config`.
//!
//! Each update adds a number of its own to a sum. So the values that the servers committed tell
//! which updates took effect, and how often.

use std::collections::BTreeMap;

use zoosim_app::{Actor, ActorId, Application, Lifecycle, Outcome};
use zoosim_check::History;
use zoosim_client::recipes::{Config, Counter, Versioned};
use zoosim_client::{Client, Result};

use super::record::values;
use super::routine::{Finding, harried, one_in, rounds, settle};

pub const SUM: &str = "/app/sum";

#[derive(Debug, Default)]
pub struct Ledger {
    /// The amounts so far are 1 up to this.
    begun: i64,
    /// For each amount, the sum that its caller was told, or `None` if it was told of a refusal.
    told: BTreeMap<i64, Option<i64>>,
    /// The greatest sum that anyone was told.
    highest: i64,
    /// Each version and sum that a watcher saw, and the last version for each watcher.
    seen: Vec<(i32, i64)>,
    versions: BTreeMap<ActorId, i32>,
    stale: Finding,
}

impl Ledger {
    /// Gives the amount to add.
    pub fn begin(&mut self) -> i64 {
        self.begun += 1;
        self.begun
    }

    pub fn finished(&mut self, amount: i64, sum: Option<i64>) {
        self.told.insert(amount, sum);
        self.highest = self.highest.max(sum.unwrap_or(0));
    }

    /// What a read that begins now must at least give.
    pub fn floor(&self) -> i64 {
        self.highest
    }

    pub fn read(&mut self, reader: ActorId, floor: i64, sum: i64) {
        self.stale.report((sum < floor).then(|| format!("{reader} read {sum} after {floor}")));
    }

    pub fn saw(&mut self, watcher: ActorId, value: &Versioned) {
        let version = value.version;
        let last = self.versions.insert(watcher, version).filter(|last| *last >= version);
        self.stale.report(last.map(|last| format!("{watcher} saw version {version} after {last}")));
        self.seen.push((version, sum_in(&value.data)));
    }

    fn each_counts_once(&self, history: &History) -> Result<(), String> {
        let (mut counted, mut last) = (BTreeMap::new(), 0);
        for (zxid, value) in values(history, SUM) {
            let sum = sum_in(value.as_bytes());
            let amount = sum - std::mem::replace(&mut last, sum);
            if !(1..=self.begun).contains(&amount) {
                return Err(format!("the write at {zxid} added {amount}, which nobody asked for"));
            }
            if counted.insert(amount, sum).is_some() {
                return Err(format!("the update that adds {amount} took effect again at {zxid}"));
            }
        }
        for (amount, told) in &self.told {
            let truth = counted.get(amount);
            if truth != told.as_ref() {
                return Err(format!("adding {amount} gave {truth:?}, but returned {told:?}"));
            }
        }
        Ok(())
    }

    fn watchers_saw_real_versions(&self, history: &History) -> Result<(), String> {
        let mut sums = vec![0];
        sums.extend(values(history, SUM).iter().map(|(_, value)| sum_in(value.as_bytes())));
        let wrong =
            self.seen.iter().find(|(version, sum)| sums.get(*version as usize) != Some(sum));
        wrong.map_or(Ok(()), |(version, sum)| Err(format!("version {version} was never {sum}")))
    }
}

pub fn sum_in(data: &[u8]) -> i64 {
    String::from_utf8_lossy(data).parse().unwrap_or(0)
}

fn judged(name: &'static str) -> Application<Ledger> {
    Application::<Ledger>::new(name)
        .always("reads never go back", |ledger| ledger.stale.verdict())
        .progress("updates", |ledger| ledger.highest as u64)
        .review("no update is lost or repeated", Ledger::each_counts_once)
}

pub fn counter() -> Application<Ledger> {
    let adder = async |zk: Client, actor: Actor<Ledger>| {
        let counter = Counter::new(&zk, SUM);
        let add = async |amount| counter.add(amount).await.map(Some);
        rounds(&zk, &actor, async || round(&zk, &actor, add, counter.get()).await).await
    };
    judged("counter").actors("adder", 2..=5, adder).must_finish("adder")
}

pub fn config() -> Application<Ledger> {
    judged("config")
        .actors("editor", 1..=4, editor)
        .must_finish("editor")
        .actors("watcher", 1..=3, async |zk, actor| {
            let mut values = Config::new(&zk, SUM).watch();
            loop {
                let value = values.recv().await?;
                actor.update(|ledger| ledger.saw(actor.id(), &value));
            }
        })
        .observe(|ledger, actor, event| {
            if event == Lifecycle::Crashed {
                ledger.versions.remove(&actor);
            }
        })
        .audit("all watchers converge", watchers_converge)
        .review("watchers see only versions that existed", Ledger::watchers_saw_real_versions)
}

async fn editor(zk: Client, actor: Actor<Ledger>) -> Outcome {
    let config = Config::new(&zk, SUM);
    let add = async |amount: i64| {
        let plus = |old: &[u8]| (sum_in(old) + amount).to_string();
        let new = if one_in(&zk, 2) {
            Some(config.update(plus).await?)
        } else {
            let old = config.get().await?;
            config.set(plus(&old.data), old.version).await?
        };
        Ok(new.map(|new| sum_in(&new.data)))
    };
    let get = async || Ok(sum_in(&config.get().await?.data));
    rounds(&zk, &actor, async || round(&zk, &actor, add, get()).await).await
}

async fn round(
    zk: &Client,
    actor: &Actor<Ledger>,
    add: impl AsyncFnOnce(i64) -> Result<Option<i64>>,
    get: impl Future<Output = Result<i64>>,
) -> Outcome {
    if one_in(zk, 5) {
        let floor = actor.read(Ledger::floor);
        let sum = get.await?;
        actor.update(|ledger| ledger.read(actor.id(), floor, sum));
        return Ok(());
    }
    let amount = actor.update(Ledger::begin);
    actor.note(format_args!("adds {amount}"));
    match harried(zk, add(amount)).await {
        Ok(Some(sum)) => actor.update(|ledger| ledger.finished(amount, sum)),
        Ok(None) => actor.note("stops waiting"),
        Err(error) => {
            if !error.is_outcome_unknown() {
                actor.update(|ledger| ledger.finished(amount, None));
            }
            return Err(error.into());
        }
    }
    Ok(())
}

async fn watchers_converge(zk: Client, actor: Actor<Ledger>) -> Outcome {
    settle(&zk, async || {
        let newest = zk.exists(SUM).await?.map_or(0, |stat| stat.version);
        let seen: Vec<_> = actor.read(|ledger| ledger.versions.values().copied().collect());
        let agree = seen.len() >= actor.count("watcher") && seen.iter().all(|it| *it == newest);
        Ok((!agree).then(|| format!("they are at versions {seen:?}, and the node at {newest}")))
    })
    .await
}
