//! The recipes at their edges, and proof that each invariant of their scenarios can fail.

mod edges;
mod overlord;
mod rogues;

use zoosim_test::client::Client;
use zoosim_test::{Actor, Application, Outcome, Test};

/// Only the actors' own dropped connections and calls disturb it.
const CALM: &str = "duration = '5s'\nworkload.timeout_ticks = 4\nfaults.episodes = 0\n\
                    ensemble = { voters = 3, tick = '500ms', distance = '0s' }\n\
                    network.latency = '1ms'\ndisk.sync_latency = '1ms'\n";

/// Adds an actor that goes wrong, and expects a failure that mentions `invariant`.
#[track_caller]
fn caught<S: Send + 'static>(
    application: Application<S>,
    invariant: &str,
    rogue: impl AsyncFn(Client, Actor<S>) -> Outcome + Send + Sync + 'static,
) {
    let out = tempfile::tempdir().unwrap();
    let test = Test::new(application.actors("rogue", 1, rogue)).scenario(CALM).out(out.path());
    let mut messages = Vec::new();
    for seed in 0..5 {
        messages.extend(test.replay_seed(seed).failure().map(|failure| failure.message.clone()));
        if messages.last().is_some_and(|message| message.contains(invariant)) {
            return;
        }
    }
    panic!("{invariant:?} never failed, but these did: {messages:#?}");
}

/// Runs `script` once, with no faults.
#[track_caller]
fn calmly(script: impl AsyncFn(Client) -> Outcome + Send + Sync + 'static) {
    let application = Application::<()>::new("script").actors("user", 1, async move |zk, actor| {
        assert_eq!(actor.life(), 0, "the script failed and was started again");
        script(zk).await
    });
    let out = tempfile::tempdir().unwrap();
    let test = Test::new(application.must_finish("user")).scenario(CALM).out(out.path());
    let report = test.replay_seed(0);
    assert!(report.failure().is_none(), "{report}");
}

fn nap(zk: &Client, millis: u64) -> impl Future<Output = ()> + use<> {
    zk.sleep(std::time::Duration::from_millis(millis))
}
