//! The figures against what the protocol and the hardware imply.

use std::time::Duration;

use zoosim_profile::{Load, Rig, RigError, Role, Stage, WhatIf};
use zoosim_world::{ApplicationPlan, Plan, Who};

fn try_measure(what_if: WhatIf, in_flight: usize) -> Result<Load, RigError> {
    Rig::new(Plan::default(), &what_if)?.measure(in_flight)
}

fn measure(what_if: WhatIf, in_flight: usize) -> Load {
    try_measure(what_if, in_flight).unwrap()
}

#[track_caller]
fn assert_near(figure: f64, expected: f64) {
    assert!((figure / expected - 1.0).abs() < 0.05, "{figure} is not near {expected}");
}

fn ms(count: u64) -> Duration {
    Duration::from_millis(count)
}

#[test]
fn a_lone_write_through_a_follower_takes_six_hops_and_an_fsync_on_each_server() {
    for voters in [3, 7] {
        let fsync = Some(Duration::from_micros(10));
        let what_if =
            WhatIf { voters: Some(voters), link: Some(ms(10)), fsync, ..WhatIf::default() };
        let load = measure(what_if, 1);
        let hops = [
            (Stage::ToLeader, 2.0),
            (Stage::Quorum, 2.0),
            (Stage::Apply, 1.0),
            (Stage::Reply, 1.0),
        ];
        hops.iter().for_each(|(stage, hops)| assert_near(load.stages[stage].mean_ms, hops * 10.0));
        assert_near(load.per_write.fsyncs, voters.into());
        // The request, and for each follower a proposal, an ack and a commit.
        assert_near(load.per_write.messages, 1.0 + 3.0 * f64::from(voters - 1));
        assert_near(load.per_write.client_messages, 2.0);
        assert_near(load.batch_size, 1.0);
    }
}

#[test]
fn under_load_stages_add_up_and_batches_share_the_fsyncs() {
    let load = measure(WhatIf::default(), 128);
    assert_eq!(load, measure(WhatIf::default(), 128));
    let stages: f64 = load.stages.values().map(|stage| stage.mean_ms).sum();
    assert!((stages - load.latency.mean_ms).abs() < 1e-4);
    assert_near(load.per_second * load.latency.mean_ms / 1e3, 128.0);
    assert!(load.batch_size > 20.0 && load.stages[&Stage::Queued].mean_ms > 0.1);
    assert_near(load.per_write.fsyncs * load.batch_size, 3.0);
}

#[test]
fn regions_cost_one_round_trip_at_the_leader_and_two_elsewhere() {
    let what_if = WhatIf { regions: Some(3), observers: Some(3), ..WhatIf::default() };
    let load = measure(what_if, 6);
    assert_near(load.through[&Role::Leader].mean_ms, 72.0);
    assert_near(load.through[&Role::Follower].mean_ms, 143.0);
    assert!(load.through.contains_key(&Role::Observer));
}

#[test]
fn a_slow_disk_counts_only_if_the_quorum_needs_it() {
    let slowed = |who| WhatIf { slow_disks: vec![(who, ms(20))], ..WhatIf::default() };
    let at_leader = |who| measure(slowed(who), 3).through[&Role::Leader].p50_ms;
    assert!(at_leader(Who::Follower) < 5.0 && at_leader(Who::Followers) > 40.0);
    assert!(matches!(try_measure(slowed(Who::Observer), 3), Err(RigError::NobodyToSlow(_))));
}

#[test]
fn links_too_slow_for_the_timeouts_are_no_broken_guarantee() {
    let what_if = WhatIf { regions: Some(3), region_rtt: Some(ms(3000)), ..WhatIf::default() };
    assert!(matches!(try_measure(what_if, 4), Err(RigError::Stuck(_))));
}

#[test]
fn an_application_is_left_out() {
    let mut application = ApplicationPlan::of(&zoosim_scenarios::applications()[0]);
    for role in application.code.clone().unwrap().roles() {
        (0..*role.count.end()).for_each(|_| application.add_actor(role.name, ms(10_000)));
    }
    let plan = Plan { application: Some(application), ..Plan::default() };
    let load = Rig::new(plan, &WhatIf::default()).unwrap().measure(1).unwrap();
    assert_eq!(load, measure(WhatIf::default(), 1));
}
