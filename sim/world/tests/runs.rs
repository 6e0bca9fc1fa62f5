//! Whole runs of the real server, from short scripts.

use std::time::Duration;

use rand::SeedableRng;
use zoosim_check::Property;
use zoosim_scenarios::{Facts, WorkloadSpec, generate};
use zoosim_server::hooks::Bug;
use zoosim_world::{
    Activity, Fault, FaultKind, Happening, Options, Outcome, Party, Plan, Seat, Who, run,
};

const SECOND: Duration = Duration::from_secs(1);

/// Ten seconds of work on ticks of 100 ms, with `script` on top.
fn plan(seed: u64, script: &str) -> Plan {
    let mut plan: Plan = toml::from_str(script).unwrap();
    (plan.seed, plan.duration, plan.ensemble.tick) = (seed, 10 * SECOND, SECOND / 10);
    let facts = Facts {
        voters: plan.ensemble.ids(Seat::Voter).collect(),
        observers: plan.ensemble.ids(Seat::Observer).collect(),
        spares: plan.ensemble.ids(Seat::Spare).collect(),
        tick: plan.ensemble.tick,
        reconfig: plan.ensemble.reconfig,
        read_only_mode: plan.ensemble.read_only_mode,
        enforce_quota: plan.ensemble.enforce_quota,
        reap_interval: plan.ensemble.reap_interval,
        fault_times: plan.faults.iter().map(|fault| fault.at).collect(),
    };
    let spec: WorkloadSpec = toml::from_str("clients = 3\nops = 200\nswarm = false").unwrap();
    let mut rng = rand_xoshiro::Xoshiro256PlusPlus::seed_from_u64(seed);
    plan.clients = generate(&spec, &facts, plan.duration, &mut rng);
    plan
}

fn told() -> Options {
    Options { story: true, ..Options::default() }
}

fn survive(plan: &Plan, options: &Options) -> Outcome {
    plan.validate().unwrap();
    let outcome = run(plan, options);
    if let Some(violation) = &outcome.violation {
        panic!("{violation}\nwith {:?}", plan.faults);
    }
    outcome
}

fn victims(outcome: &Outcome) -> Vec<Vec<Party>> {
    let targets = outcome.story.iter().filter_map(|beat| match &beat.what {
        Happening::FaultBegan { targets, .. } => Some(targets.clone()),
        _ => None,
    });
    targets.collect()
}

#[test]
fn a_calm_run_elects_once_and_again_after_the_last_power_cut() {
    for ensemble in [
        "",
        "ensemble = { standalone = true, servers = [{ id = 1 }] }",
        "ensemble.servers = [{ id = 2 }, { id = 7, start = '3s' }, { id = 9 }, { id = 4, seat = 'observer' }]",
    ] {
        let outcome = survive(&plan(1, ensemble), &told());
        assert_eq!(outcome.elections, 2, "{ensemble}");
        assert!(outcome.ops >= 200 && (1..outcome.ops).contains(&outcome.writes));
        assert!(outcome.servers.iter().all(|server| server.serving));
    }
}

#[test]
fn every_kind_of_fault_strikes_and_is_survived() {
    for &kind in FaultKind::ALL.iter().filter(|&&kind| kind != FaultKind::Expire) {
        let mut plan = plan(kind as u64, "");
        plan.faults.push(Fault {
            at: 3 * SECOND,
            lasts: (!kind.is_instant()).then_some(4 * SECOND),
            by: if kind.has_size() { SECOND } else { Duration::ZERO },
            ..Fault::new(kind, if kind == FaultKind::Bridge { Who::Follower } else { Who::Leader })
        });
        if kind == FaultKind::Refuse {
            plan.faults.push(Fault { at: 4 * SECOND, ..Fault::new(FaultKind::Reset, Who::All) });
        }
        let outcome = survive(&plan, &Options::default());
        assert_eq!(outcome.struck[0], Some(3 * SECOND), "{kind}");
        assert_eq!(outcome.faults[kind as usize], 1, "{kind}");
    }
}

#[test]
fn a_fault_with_nothing_to_strike_is_not_counted() {
    let script = "faults = [
        { do = 'crash', target = 1, at = '1s' },
        { do = 'crash', target = 1, at = '2s' },
        { do = 'disk-error', target = 1, at = '3s' },
        { do = 'reset', target = 1, at = '4s' },
        { do = 'pause', target = 'observer' },
        { do = 'crash', target = 2, at = '11s' },
        { do = 'bridge', target = 'observer', on.event = 'established' },
    ]";
    let outcome = survive(&plan(1, script), &Options::default());
    assert_eq!(outcome.struck, [Some(SECOND), None, None, None, None, None, None]);
}

#[test]
fn lasting_damage_spares_a_quorum() {
    let script = "faults = [
        { do = 'wipe', target = 'all', at = '3s' },
        { do = 'bit-rot', target = 'follower', at = '5s' },
    ]";
    assert_eq!(victims(&survive(&plan(1, script), &told())), [[Party::Server(1)]]);
}

#[test]
fn a_fault_waits_for_its_role() {
    let outcome = survive(&plan(1, "faults = [{ do = 'crash', target = 'leader' }]"), &told());
    let first = outcome.story.iter().find_map(|beat| match beat.what {
        Happening::Elected { leader } => Some(leader),
        _ => None,
    });
    assert_eq!(victims(&outcome), [[Party::Server(first.unwrap())]]);
}

#[test]
fn a_trigger_lands_between_a_write_and_its_sync() {
    let script = "
        [[faults]]
        do = 'power-loss'
        target = 'trigger'
        on = { event = 'log-written', from = 'leader', nth = 20 }";
    let outcome = survive(&plan(1, script), &told());
    let down = outcome.story.iter().find_map(|beat| match beat.what {
        Happening::Down { logged, durable } => Some((logged, durable.unwrap())),
        _ => None,
    });
    assert!(down.is_some_and(|(logged, durable)| durable < logged), "{down:?}");
}

#[test]
fn a_trigger_lands_between_two_effects() {
    let leads_on_the_ack = |effects: u32| {
        let script = format!(
            "ensemble.servers = [{{ id = 1 }}, {{ id = 2 }}]
            [[faults]]
            do = 'power-loss'
            target = 'trigger'
            on = {{ event = 'acked-new-leader', from = 'follower', effects = {effects} }}"
        );
        let options = Options { until: Some(9 * SECOND), ..Options::default() };
        survive(&plan(1, &script), &options).elections == 1
    };
    assert!(!leads_on_the_ack(0) && leads_on_the_ack(100));
}

#[test]
fn the_digest_follows_the_plan_and_not_the_options() {
    let script = "faults = [{ do = 'power-loss', target = 'all', at = '4s', for = '1s' }]";
    let mut plan = plan(1, script);
    let digest = survive(&plan, &Options::default()).digest;
    assert_eq!(survive(&plan, &Options { history: true, ..told() }).digest, digest);
    plan.seed += 1;
    assert_ne!(survive(&plan, &Options::default()).digest, digest);
}

#[test]
fn a_fault_that_never_strikes_can_be_dropped_without_a_trace() {
    let script = "faults = [
        { do = 'pause', target = 'observer' },
        { do = 'power-loss', target = 'leader', at = '4s', for = '1s' },
    ]";
    let mut plan = plan(1, script);
    let digest = survive(&plan, &Options::default()).digest;
    plan.faults.remove(0);
    assert_eq!(survive(&plan, &Options::default()).digest, digest);
}

#[test]
fn a_run_stops_at_the_time_asked_for() {
    let plan = plan(1, "faults = [{ do = 'crash', target = 2, at = '4s' }]");
    let outcome = survive(&plan, &Options { until: Some(4 * SECOND), ..told() });
    assert_eq!(outcome.sim_time.as_millis(), 4000);
    assert_eq!(outcome.servers[1].activity, Activity::Down);
}

#[test]
fn an_ack_is_held_against_the_disk() {
    let plan = plan(1, "faults = [{ do = 'crash', target = 'follower', at = '1s', for = '1s' }]");
    let outcome = run(&plan, &Options { bug: Some(Bug::Zk3911), ..Options::default() });
    assert_eq!(outcome.violation.map(|violation| violation.property), Some(Property::I10));
}

#[test]
fn a_server_that_exits_unasked_fails_the_run() {
    let crash_at_disk_step = |nth: u32| {
        let script = format!(
            "ensemble.servers = [{{ id = 1 }}, {{ id = 2 }}, {{ id = 3, start = '3s' }}]
            [[faults]]
            do = 'crash'
            target = 3
            on = {{ event = 'disk-step', from = 3, nth = {nth} }}"
        );
        run(&plan(1, &script), &Options { bug: Some(Bug::Zk1653), ..Options::default() }).violation
    };
    let message = (1..40).find_map(crash_at_disk_step).unwrap().message;
    assert!(message.starts_with("Server 3 exited: "), "{message}");
}
