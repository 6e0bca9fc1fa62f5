//! Applications in the simulator, through the API that users have.

mod faults;
mod reports;
mod verdicts;

use std::time::Duration;

use tempfile::TempDir;
use zoosim_test::client::{Client, CreateMode, Error, ErrorCode};
use zoosim_test::{AnyApplication, Application, Report, Test};

const SECOND: Duration = Duration::from_secs(1);
/// With no faults but those of a `script`.
const CALM: &str = "duration = '12s'\nworkload.timeout_ticks = 4\nfaults.episodes = 0\n\
                    ensemble = { voters = 3, tick = '500ms' }\n";

/// The folder holds what the test writes.
fn test(application: impl Into<AnyApplication>) -> (Test, TempDir) {
    let out = TempDir::new().unwrap();
    (Test::new(application).out(out.path()), out)
}

fn calm_run(application: impl Into<AnyApplication>, script: &str) -> Report {
    let (test, _out) = test(application);
    test.scenario(&format!("{CALM}script = [{script}]")).replay_seed(1)
}

#[derive(Default)]
struct Tally {
    begun: u64,
    done: u64,
    highest: u64,
}

/// Adds one to a node's number. A retry after a lost connection may add it twice.
async fn add(zk: &Client) -> Result<u64, Error> {
    loop {
        let (data, stat) = zk.get("/n").await?;
        let next = data.len() + 1;
        match zk.set("/n", ".".repeat(next), stat.version).await {
            Err(Error::Refused(ErrorCode::BadVersion)) => {}
            result => return result.map(|_| next as u64),
        }
    }
}

fn counter(retries: bool) -> Application<Tally> {
    Application::<Tally>::new("counter")
        .actors("adder", 1..=3, async move |zk, actor| {
            match zk.create("/n", "", CreateMode::Persistent).await {
                Err(Error::Refused(ErrorCode::NodeExists)) => {}
                result => _ = result?,
            }
            while actor.running() {
                actor.update(|tally| tally.begun += 1);
                let value = if retries { zk.retry(|| add(&zk)).await? } else { add(&zk).await? };
                actor.note(format_args!("makes it {value}"));
                actor.update(|tally| {
                    (tally.done, tally.highest) = (tally.done + 1, tally.highest.max(value));
                });
                zk.sleep(SECOND / 2).await;
            }
            Ok(())
        })
        .always("each add counts once", |it| (it.done..=it.begun).contains(&it.highest))
        .progress("adds", |tally| tally.done)
        .must_finish("adder")
}
