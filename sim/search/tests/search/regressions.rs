//! The saved cases of `scenarios/regressions`.

use std::collections::BTreeSet;

use zoosim_search::{BugChoice, Source, Trial};
use zoosim_server::hooks::Bug;
use zoosim_world::Options;

const DIRECTORY: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../scenarios/regressions");

#[test]
fn every_case_passes_with_no_bug_on() {
    for source in Source::open_all(DIRECTORY).unwrap() {
        let trial = Trial::run(&source, 0, Some(BugChoice(None)), Options::default());
        assert_eq!(trial.outcome.violation, None, "{}", source.name);
    }
}

#[test]
fn every_known_bug_has_a_case_that_fails() {
    let mut uncaught: BTreeSet<_> = Bug::ALL.iter().map(|bug| bug.id()).collect();
    for source in Source::open_all(DIRECTORY).unwrap() {
        let trial = Trial::run(&source, 0, None, Options::default());
        if let Some((bug, _)) = trial.bug.zip(trial.outcome.violation) {
            uncaught.remove(bug.id());
        }
    }
    let remedy = "cargo run --release -- hunt --refresh scenarios/regressions";
    assert!(uncaught.is_empty(), "no case fails with {uncaught:?} on; run `{remedy}`");
}
