//! Shrinking keeps the failure, and little else.

use zoosim_search::{BugChoice, Size, Source, Trial};
use zoosim_server::hooks::Bug;
use zoosim_world::Options;

use crate::campaigns::{run, with_bug};

fn first_failure(source: &Source, bug: Bug) -> Trial<'_> {
    let seed = run(&with_bug(bug, "0..5000")).failures[0].seed;
    Trial::run(source, seed, Some(BugChoice(Some(bug))), Options::default())
}

#[test]
fn a_shrunk_plan_is_small_and_breaks_the_same_property() {
    let swarm = Source::open("swarm").unwrap();
    for bug in [Bug::Zk1154, Bug::Zk1208] {
        let mut trial = first_failure(&swarm, bug);
        let before = trial.case("test").unwrap();
        trial.shrink(&|| false);
        let after = trial.case("test").unwrap();
        let Size { faults, ops } = Size::of(&after.plan);
        assert!(faults <= 4 && ops <= 10 && ops < before.found.original_ops, "{after:#?}");
        assert!(after.plan.duration <= before.plan.duration);
        assert_eq!(after.found.property, before.found.property);

        let saved = Source::parse("case.toml", &after.to_toml().unwrap()).unwrap();
        assert_eq!(Trial::run(&saved, 0, None, Options::default()).mismatch(), None);
    }
}

#[test]
fn shrinking_gives_the_same_plan_each_time() {
    let swarm = Source::open("swarm").unwrap();
    let [first, second] = [(); 2].map(|()| {
        let mut trial = first_failure(&swarm, Bug::Zk1412);
        trial.shrink(&|| false);
        trial.case("test").unwrap()
    });
    assert_eq!(first, second);
}

#[test]
fn cancelled_shrinking_keeps_the_failure() {
    let swarm = Source::open("swarm").unwrap();
    let mut trial = first_failure(&swarm, Bug::Zk1412);
    let before = trial.case("test").unwrap();
    trial.shrink(&|| true);
    assert_eq!(trial.case("test"), Some(before));
}
