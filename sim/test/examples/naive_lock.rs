//! A lock as people first write it, and the simulator catching each classic mistake.
//!
//! `cargo run -p zoosim-test --example naive_lock` finds and shrinks a failure for each one. Name a
//! mistake, as in `-- no-fencing`, to be told its whole story.

use std::collections::{BTreeMap, BTreeSet};
use std::process::ExitCode;
use std::time::Duration;

use zoosim_test::client::{Client, CreateMode, Error, ErrorCode, Result, Zxid};
use zoosim_test::{Actor, Application, Lifecycle, Outcome, Test};

#[derive(Clone, Copy, PartialEq)]
enum Mistake {
    /// A holder that was paused until its session expired writes on, and the store lets it.
    NoFencing,
    /// A create whose reply was lost is sent again, and the worker waits for its own first node.
    BlindCreate,
    /// A delete whose reply was lost is sent again, and removes the next holder's node.
    BlindDelete,
    /// The node is not ephemeral, so the lock outlives a holder that crashes.
    PersistentNode,
    /// After a lost reply the worker finds the node, and takes it for its own.
    AssumedOwner,
}

const MISTAKES: [(&str, Mistake); 5] = [
    ("no-fencing", Mistake::NoFencing),
    ("blind-create", Mistake::BlindCreate),
    ("blind-delete", Mistake::BlindDelete),
    ("persistent-node", Mistake::PersistentNode),
    ("assumed-owner", Mistake::AssumedOwner),
];

/// The usual faults find these mistakes too. Aiming all at the workers finds them sooner.
const FAULTS: &str = "
[faults]
kinds = { pause = 3, reset = 3, half-open = 1, crash = 1 }
targets = { actor = 1, actors = 1 }
events = { proposed = 1, committed = 1 }
";

/// With no mistake this lock is safe, though every release still wakes all who wait.
struct NaiveLock {
    zk: Client,
    mistake: Option<Mistake>,
}

impl NaiveLock {
    /// Returns the fencing token. An error ends the worker, and with it the session and its node.
    async fn lock(&self) -> Result<Zxid> {
        let mode = match self.mistake {
            Some(Mistake::PersistentNode) => CreateMode::Persistent,
            _ => CreateMode::Ephemeral,
        };
        loop {
            match self.zk.create("/lock", "", mode).await {
                Ok((_, stat)) => return Ok(stat.czxid),
                Err(Error::Refused(ErrorCode::NodeExists)) => {}
                Err(Error::ConnectionLoss) if self.mistake == Some(Mistake::BlindCreate) => {}
                Err(Error::ConnectionLoss) if self.mistake == Some(Mistake::AssumedOwner) => {
                    if let Some(stat) = self.zk.exists("/lock").await? {
                        return Ok(stat.czxid);
                    }
                }
                Err(error) => return Err(error),
            }
            let (node, mut watch) = self.zk.retry(|| self.zk.exists_and_watch("/lock")).await?;
            if node.is_some() {
                watch.changed().await?;
            }
        }
    }

    async fn unlock(&self) -> Result<()> {
        if self.mistake != Some(Mistake::BlindDelete) {
            return self.zk.delete("/lock", None).await;
        }
        match self.zk.retry(|| self.zk.delete("/lock", None)).await {
            Err(Error::Refused(ErrorCode::NoNode)) => Ok(()),
            result => result,
        }
    }
}

/// A store outside ZooKeeper, and what only the test can know.
#[derive(Default)]
struct World {
    /// The token of each write that the store took.
    writes: Vec<Zxid>,
    /// The sessions that believe that they hold the lock, with their tokens.
    holders: BTreeMap<i64, Zxid>,
    dead: BTreeSet<i64>,
}

async fn worker(zk: Client, actor: Actor<World>, mistake: Option<Mistake>) -> Outcome {
    let lock = NaiveLock { zk: zk.clone(), mistake };
    let pause = |millis| zk.sleep(Duration::from_millis(zk.random_below(millis)));
    while actor.running() {
        let token = lock.lock().await?;
        actor.note(format_args!("holds the lock with token {token}"));
        actor.update(|world| world.holders.insert(zk.session_id(), token));
        pause(1000).await;
        actor.update(|world| {
            if mistake == Some(Mistake::NoFencing) || world.writes.last() <= Some(&token) {
                world.writes.push(token);
            }
            world.holders.remove(&zk.session_id());
        });
        actor.note("has sent its write, and unlocks");
        lock.unlock().await?;
        pause(20).await;
    }
    Ok(())
}

fn test(mistake: Option<Mistake>) -> Test {
    let application = Application::<World>::new("naive-lock")
        .actors("worker", 2..=3, move |zk, actor| worker(zk, actor, mistake))
        .must_finish("worker")
        .observe(|world, _, event| {
            if let Lifecycle::SessionEnded(session) = event {
                world.dead.insert(session);
            }
        })
        .always("one live holder at most", |world| {
            world.holders.keys().filter(|session| !world.dead.contains(session)).count() <= 1
        })
        .always("no past holder overwrites a later one", |world| world.writes.is_sorted())
        .progress("writes", |world| world.writes.len() as u64);
    Test::new(application).scenario(FAULTS).seeds(0..1000)
}

fn main() -> ExitCode {
    let wanted = std::env::args().nth(1);
    let chosen = MISTAKES.iter().filter(|(name, _)| wanted.as_ref().is_none_or(|it| it == name));
    if chosen.clone().next().is_none() {
        eprintln!("name one of these mistakes, or none: {}", MISTAKES.map(|it| it.0).join(", "));
        return ExitCode::from(2);
    }
    for (name, mistake) in chosen {
        let report = test(Some(*mistake)).out(format!("zoosim-out/{name}")).search();
        match report.failure() {
            Some(failure) if wanted.is_none() => {
                println!("{name:16} seed {:<3} {}", failure.seed, failure.message);
            }
            _ => println!("{report}"),
        }
    }
    ExitCode::SUCCESS
}

#[test]
fn each_mistake_is_caught_for_its_own_reason() {
    let out = tempfile::tempdir().unwrap();
    for (name, mistake) in MISTAKES {
        let reasons: &[_] = match mistake {
            Mistake::NoFencing => &["no past holder overwrites"],
            Mistake::BlindDelete | Mistake::AssumedOwner => &["one live holder"],
            _ => &["\"writes\" is stuck", "has not finished"],
        };
        // Seed by seed, which spares the shrinking.
        let test = test(Some(mistake)).out(out.path());
        let failure = (0..200).find_map(|seed| test.replay_seed(seed).failure().cloned());
        let message = failure.unwrap_or_else(|| panic!("{name} got through")).message;
        assert!(reasons.iter().any(|reason| message.contains(reason)), "{name}: {message}");
    }
}

#[test]
fn without_a_mistake_it_passes() {
    let out = tempfile::tempdir().unwrap();
    test(None).out(out.path()).seeds(0..20).run();
}
