//! Searching, shrinking, failure files and replays.

use std::collections::HashSet;
use std::fs;

use zoosim_search::Source;
use zoosim_test::{Application, Property};

use crate::{calm_run, counter, test};

#[test]
fn a_sound_application_passes_under_faults_and_its_digest_repeats() {
    let (test, _out) = test(counter(false));
    let test = test.seeds(0..25);
    let (first, second) = (test.search(), test.search());
    assert!(first.failure().is_none(), "{first}");
    assert_eq!(first.summary.totals.digest, second.summary.totals.digest);
    for kind in ["crash", "pause", "expire", "reset"] {
        assert!(first.summary.totals.faults[kind] > 0, "{kind}");
    }
    assert!(first.summary.totals.writes > 1000, "{first}");
}

#[test]
fn a_blind_retry_is_caught_shrunk_saved_and_replayed() {
    let (test, _out) = test(counter(true));
    let report = test.search();
    let failure = report.failure().expect("a retry adds twice");
    assert_eq!(failure.property, Property::A1);
    assert_eq!(failure.message, "\"each add counts once\" does not hold.");
    assert!(failure.faults == 1 && failure.original_faults > 1, "{report}");
    assert!(failure.replay.starts_with("ZOOSIM_REPLAY="), "{}", failure.replay);
    assert!(report.to_string().contains("adder-0 makes it"), "{report}");
    let page = fs::read_to_string(report.page.as_ref().unwrap()).unwrap();
    assert!(page.contains("adder-0") && page.contains("ZOOSIM_REPLAY="));

    let file = failure.file.as_ref().unwrap();
    let replayed = test.replay_file(file);
    assert_eq!(replayed.failure().unwrap().message, failure.message);
    assert!(!replayed.to_string().contains("warning"), "{replayed}");
    assert_eq!(test.replay_seed(failure.seed).failure().unwrap().faults, failure.original_faults);

    let elsewhere = Source::open(file.to_str().unwrap()).unwrap_err().to_string();
    assert!(elsewhere.contains("ZOOSIM_REPLAY=FILE cargo test"), "{elsewhere}");
    let edited = fs::read_to_string(file).unwrap().replace("\"adder\"", "\"other\"");
    let refused = Source::parse_for(Some(&counter(true).into()), "edited", &edited).unwrap_err();
    assert!(refused.to_string().contains("there is no role \"other\""), "{refused}");
}

#[test]
#[should_panic(expected = "each add counts once")]
fn run_panics_on_a_failure() {
    let (test, _out) = test(counter(false).always("each add counts once", |it| it.done == 0));
    test.seeds(0..1).run();
}

#[test]
fn actors_share_an_ensemble_with_a_workload() {
    let (test, _out) = test(counter(false));
    let report = test.scenario("base = 'swarm'").seeds(0..10).search();
    assert!(report.failure().is_none(), "{report}");
}

#[test]
fn faults_on_actors_need_an_application() {
    for (text, problem) in [
        ("script = [{ do = 'crash', target = 'actor' }]", "there is no application"),
        ("script = [{ do = 'expire', target = 'leader' }]", "only an application's actors"),
        ("faults.kinds = { expire = 1 }", "needs an application's actors"),
        ("application = 'nothing'", "there is no application \"nothing\""),
    ] {
        let error = Source::parse("mine.toml", text).unwrap_err().to_string();
        assert!(error.starts_with("mine.toml, line 1") && error.contains(problem), "{error}");
    }
}

#[test]
fn the_order_of_a_hash_set_repeats_with_the_seed() {
    let order = || {
        let application = Application::<()>::new("sets").actors("one", 1, async |_, _| {
            Err(format!("{:?}", (0..64).collect::<HashSet<_>>()).into())
        });
        calm_run(application, "").failure().unwrap().message.clone()
    };
    assert_eq!(order(), order());
}

/// It takes the 20 idle seconds after which a run counts as hung.
#[test]
fn a_run_that_hangs_is_saved_as_it_is_and_not_run_again() {
    let application = Application::<()>::new("stuck").actors("one", 1, async |_, _| {
        loop {
            std::thread::park();
        }
    });
    let (test, _out) = test(application);
    let report = test.seeds(0..1).search();
    let failure = report.failure().expect("a hang");
    assert!(failure.property == Property::Panic && failure.message.contains("hangs"), "{report}");
    assert!(failure.faults > 0 && failure.faults == failure.original_faults, "{report}");
    assert!(failure.file.as_ref().unwrap().exists() && report.page.is_none(), "{report}");
}
