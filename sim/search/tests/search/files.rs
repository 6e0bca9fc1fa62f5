//! Scenario files and failure files.

use std::collections::BTreeSet;

use zoosim_check::Property;
use zoosim_scenarios::BUILT_IN;
use zoosim_search::{Case, Content, Digest, Found, Scenario, Source};
use zoosim_world::{FaultKind, Outcome, Plan, Seat};

fn scenario(text: &str) -> Scenario {
    match Source::parse("my.toml", text).unwrap().content {
        Content::Scenario(scenario) => scenario,
        Content::Case(_) => panic!("not a scenario"),
    }
}

fn built_in(name: &str) -> Scenario {
    scenario(&format!("base = {name:?}"))
}

fn case(plan: Plan) -> Case {
    let found = Found {
        build: "zoosim 0.0.1".into(),
        scenario: "swarm".into(),
        seed: u64::MAX,
        bug: None,
        property: Property::C1,
        message: "a \"quoted\"\nline".into(),
        digest: Digest(7),
        original_faults: 1,
        original_ops: 2,
    };
    Case::new(found, plan)
}

#[track_caller]
fn refuses(text: &str, expected: &[&str]) {
    let error = Source::parse("my.toml", text).unwrap_err().to_string();
    assert!(expected.iter().all(|part| error.contains(part)), "{error}");
}

#[test]
fn a_mistake_is_refused_with_its_line_and_what_was_expected() {
    refuses("\n[ensemble]\nvoter = 3", &["my.toml, line 3", "Did you mean `voters`?"]);
    refuses("[ensemble]\nvoters = 'three'", &["line 2", "expected u64"]);
    refuses("[ensemble]\n\nvoters = [3, 0]", &["line 3", "0 is not from 1 to"]);
    refuses("[ensemble]\nvoters = []", &["line 2", "at least one choice"]);
    refuses("[ensemble]\nvoters = { min = 5, max = 3 }", &["line 2", "at most `max`"]);
    refuses("[ensemble]\ntick = '2 ticks'", &["line 2", "cannot be given in ticks"]);
    refuses("\nduration = 30", &["line 2", "a time such as"]);
    refuses("[network]\nlatency = ['1ms', '1000 ticks']", &["line 2", "network.latency"]);
    refuses("[network]\nfragmentation = nan", &["line 2", "from 0.0 to 1.0"]);
    refuses("[workload]\nclients = 0", &["line 2", "workload.clients"]);
    refuses("[faults.kinds]\ncrash = 1\npartiton = 2", &["line 3", "Did you mean `partition`?"]);
    refuses("[faults]\nkinds = { crash = 0 }", &["line 2", "weight above 0"]);
    refuses("[[script]]\ndo = 'crash'\ntarget = 4", &["line 3", "there is no server 4"]);
    refuses("[[variant]]\n[[variant]]\nfaults.strikes = 0", &["line 3", "variant[1].faults"]);
    refuses("base = 'swam'", &["line 1", "Did you mean `swarm`?"]);
    refuses("duration =\u{a0}'1s'", &["line 1", "U+00A0 is not a plain space"]);
    refuses("duration = “1s”", &["line 1", "U+201C"]);
    refuses("ensemble.tick = '1ms'", &["faults.flap", "0.25 ticks of 1ms"]);
    refuses("\n", &["empty"]);
    refuses("format = 2\nnovelty = 1", &["format 2"]);
    refuses("\n\n[ensemble", &["line 3"]);
}

#[test]
fn a_script_names_only_servers_that_every_seed_has() {
    let script = "[[script]]\ndo = 'crash'\ntarget = 5";
    refuses(&format!("ensemble.voters = [3, 5]\n{script}"), &["line 4", "no server 5"]);
    assert_eq!(scenario(&format!("ensemble.voters = 5\n{script}")).plan(0).faults.len(), 1);
}

#[test]
fn a_script_names_only_actors_that_every_seed_has() {
    let crash =
        |id| format!("application = 'lock'\nscript = [{{ do = 'crash', target.client = {id} }}]");
    assert_eq!(scenario(&crash(1001)).plan(0).validate(), Ok(()));
    refuses(&crash(1999), &["line 2", "there is no client 1999"]);
}

#[test]
fn a_script_names_no_role_that_nobody_can_have() {
    let script = |keys| format!("ensemble.voters = 1\nscript = [{{ do = 'partition', {keys} }}]");
    refuses(&script("target = 'follower'"), &["script[0].target: there is no follower"]);
    refuses(&script("target = 1, peer = 'actor'"), &["script[0].peer: there is no application"]);
    let on = "target = 1, on = { event = 'acked', from = 'observer' }";
    refuses(&script(on), &["script[0].on.from: there is no observer"]);
}

#[test]
fn a_plan_stays_valid_where_a_scripted_client_gets_no_work() {
    let sparse = scenario(
        "workload = { clients = 5, ops = 2 }\nscript = [{ do = 'pause', target.client = 5 }]",
    );
    let plans: Vec<_> = (0..20).map(|seed| sparse.plan(seed)).collect();
    plans.iter().for_each(|plan| assert_eq!(plan.validate(), Ok(())));
    assert_eq!(BTreeSet::from_iter(plans.iter().map(|plan| plan.faults.len())), [0, 1].into());
}

#[test]
fn a_file_as_windows_saves_it_means_the_same() {
    let directory = tempfile::tempdir().unwrap();
    let path = directory.path().join("my.toml");
    let checksum = |text: &str| {
        std::fs::write(&path, text).unwrap();
        Source::open(path.to_str().unwrap()).unwrap().checksum
    };
    let clean = checksum("[ensemble]\nvoters = 5\n");
    assert_eq!(checksum("\u{feff}[ensemble] \r\n voters=5\r\n"), clean);
    assert_ne!(checksum("[ensemble]\nvoters = 7\n"), clean);
}

#[test]
fn a_files_own_keys_beat_every_variant_of_its_base() {
    let mine = scenario("base = 'swarm'\nensemble.voters = 9\nfaults.kinds = { pause = 1 }");
    let plans: Vec<_> = (0..300).map(|seed| mine.plan(seed)).collect();
    assert!(plans.iter().all(|plan| plan.ensemble.ids(Seat::Voter).count() == 9));
    let kinds: BTreeSet<_> = plans.iter().flat_map(|it| &it.faults).map(|it| it.kind).collect();
    assert_eq!(kinds, [FaultKind::Pause].into());
    assert!(plans.iter().any(|plan| plan.ensemble.tick != plans[0].ensemble.tick));
}

#[test]
fn every_plan_of_a_built_in_scenario_is_valid() {
    for (name, text) in BUILT_IN {
        let scenario = scenario(text);
        assert!(!scenario.description.is_empty(), "{name}");
        for seed in 0..200 {
            assert_eq!(scenario.plan(seed).validate(), Ok(()), "{name} seed {seed}");
        }
    }
}

#[test]
fn swarm_has_every_kind_of_fault_and_seeds_with_none() {
    let swarm = built_in("swarm");
    let plans: Vec<_> = (0..500).map(|seed| swarm.plan(seed)).collect();
    let kinds: BTreeSet<_> = plans.iter().flat_map(|it| &it.faults).map(|it| it.kind).collect();
    let missing = FaultKind::ALL.iter().filter(|kind| !kinds.contains(kind));
    assert_eq!(Vec::from_iter(missing), [&FaultKind::Expire], "only actors can be expired");
    assert!(plans.iter().any(|plan| plan.faults.is_empty()));
    assert!(plans.iter().any(|plan| plan.ensemble.standalone));
}

#[test]
fn a_failure_file_gives_back_its_plan() {
    let swarm = built_in("swarm");
    for seed in 0..100 {
        let saved = case(swarm.plan(seed));
        let source = Source::parse("case.toml", &saved.to_toml().unwrap()).unwrap();
        assert!(matches!(source.content, Content::Case(read) if *read == saved), "seed {seed}");
    }
}

#[test]
fn an_edited_failure_file_is_checked_too() {
    let text = case(Plan::default()).to_toml().unwrap();
    let line = text.lines().position(|line| line.starts_with("init_limit")).unwrap() + 1;
    refuses(&text.replace("init_limit = 10", "init_limit = 0"), &[&format!("line {line}:")]);
    refuses(&text.replace("format = 1", "format = 9"), &["format 9"]);
}

#[test]
fn a_run_that_has_changed_is_noticed() {
    let broke = |property, digest| Outcome {
        violation: Some(zoosim_check::Violation::new(property, Default::default(), "")),
        digest,
        ..Outcome::default()
    };
    let saved = case(Plan::default());
    let told = |outcome| saved.mismatch(&outcome).unwrap();
    assert_eq!(saved.mismatch(&broke(Property::C1, 7)), None);
    assert!(told(broke(Property::C1, 8)).contains("zoosim 0.0.1"));
    assert!(told(broke(Property::C2, 7)).ends_with("it breaks C2, not C1"));
    assert!(told(Outcome::default()).ends_with("it no longer breaks C1"));
}
