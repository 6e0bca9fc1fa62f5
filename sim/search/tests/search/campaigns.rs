//! A campaign's result depends on its seeds alone.

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use zoosim_scenarios::BUILT_IN;
use zoosim_search::{BugChoice, Campaign, Digest, Ending, MergeError, Part, Seeds, Shard};
use zoosim_search::{Source, Summary, Totals, Trial, Watcher, merge};
use zoosim_server::hooks::Bug;
use zoosim_world::{FaultKind, Happening, Options, Party};

pub fn campaign(names: &[&str], seeds: &str) -> Campaign {
    let sources = names.iter().map(|name| Source::open(name).unwrap()).collect();
    Campaign { shrink: false, ..Campaign::new(sources, seeds.parse().unwrap(), "test") }
}

pub fn with_bug(bug: Bug, seeds: &str) -> Campaign {
    Campaign { bug: Some(BugChoice(Some(bug))), ..campaign(&["swarm"], seeds) }
}

pub fn run(campaign: &Campaign) -> Summary {
    campaign.run(&AtomicBool::new(false), &())
}

fn part(summary: Summary) -> Part {
    // Through JSON, as between machines.
    let summary = serde_json::from_str(&serde_json::to_string(&summary).unwrap()).unwrap();
    Part { name: "part".into(), summary }
}

fn shard(whole: &Campaign, index: u32, count: u32) -> Part {
    part(run(&Campaign { shard: Some(Shard { index, count }), ..whole.clone() }))
}

/// One that passes, one that stops at a failure, and one that goes on.
fn three_kinds() -> [Campaign; 3] {
    let failing = with_bug(Bug::Zk1412, "0..40");
    assert!(run(&failing).totals.runs < 40);
    let going_on = Campaign { keep_going: true, ..failing.clone() };
    [campaign(&["swarm", "calm"], "5..16"), failing, going_on]
}

#[test]
fn a_seed_has_the_same_digest_alone_and_in_a_batch() {
    let mut alone = Digest::default();
    for seed in 0..12 {
        alone.add(run(&campaign(&["swarm"], &Seeds::one(seed).to_string())).totals.digest);
    }
    assert_eq!(run(&campaign(&["swarm"], "0..12")).totals.digest, alone);
    assert_ne!(run(&campaign(&["swarm"], "1..13")).totals.digest, alone);
}

#[test]
fn the_number_of_jobs_changes_nothing() {
    for campaign in three_kinds() {
        let with =
            |jobs: usize| run(&Campaign { jobs: jobs.try_into().unwrap(), ..campaign.clone() });
        assert_eq!(with(1), with(7));
    }
}

#[test]
fn merged_shards_equal_the_whole() {
    for whole in three_kinds() {
        // With 13 shards, some have no seeds.
        for count in [3, 13] {
            let shards = (0..count).rev().map(|index| shard(&whole, index, count)).collect();
            assert_eq!(merge(shards), Ok(run(&whole)));
        }
    }
}

#[test]
fn ranges_that_meet_merge_too() {
    let merged = |ranges: &[&str]| {
        merge(ranges.iter().map(|seeds| part(run(&campaign(&["calm"], seeds)))).collect())
    };
    assert_eq!(merged(&["2..5", "0..2"]), Ok(run(&campaign(&["calm"], "0..5"))));
    assert_eq!(merged(&["0..2", "4..5"]), Err(MergeError::Gap("seeds 2..4".into())));
    assert!(matches!(merged(&["0..3", "2..5"]), Err(MergeError::Overlap(..))));
}

#[test]
fn merge_refuses_gaps_overlaps_and_strangers() {
    let whole = campaign(&["calm"], "0..3");
    let merged = |indexes: &[u32]| merge(indexes.iter().map(|&it| shard(&whole, it, 3)).collect());
    for (indexes, missing) in [([1, 2], 0), ([0, 2], 1), ([0, 1], 2)] {
        assert_eq!(merged(&indexes), Err(MergeError::Gap(format!("shard {missing}/3"))));
    }
    assert!(matches!(merged(&[0, 1, 1, 2]), Err(MergeError::Overlap(..))));

    let beside = |other: Part| merge(vec![shard(&whole, 0, 2), other]);
    for stranger in [
        campaign(&["calm"], "0..4"),
        campaign(&["swarm"], "0..3"),
        Campaign { build: "other".into(), ..whole.clone() },
        Campaign { bug: Some(BugChoice(Some(Bug::Zk1154))), ..whole.clone() },
    ] {
        assert!(matches!(beside(shard(&stranger, 1, 2)), Err(MergeError::Unlike(..))));
    }
    let second = Campaign { shard: Some(Shard { index: 1, count: 2 }), ..whole.clone() };
    let interrupted = part(second.run(&AtomicBool::new(true), &()));
    assert!(matches!(beside(interrupted), Err(MergeError::Interrupted(_))));
}

#[test]
fn an_interrupted_campaign_counts_its_first_seeds() {
    struct Impatient(AtomicBool);
    impl Watcher for Impatient {
        fn progress(&self, totals: &Totals) {
            self.0.store(totals.runs >= 2, Ordering::Relaxed);
        }
    }
    let watcher = Impatient(AtomicBool::new(false));
    let summary = campaign(&["calm"], "0..1000000000").run(&watcher.0, &watcher);
    assert_eq!(summary.ended, Ending::Interrupt);
    let same_seeds = campaign(&["calm"], &format!("0..{}", summary.totals.runs));
    assert_eq!(summary.totals, run(&same_seeds).totals);
}

#[test]
fn a_campaign_with_no_time_still_runs_once() {
    let summary = run(&Campaign { time: Some(Duration::ZERO), ..campaign(&["calm"], "0..100") });
    assert_eq!((summary.ended, summary.totals.runs), (Ending::Time, 1));
}

#[test]
fn every_built_in_scenario_passes() {
    let names: Vec<_> = BUILT_IN.iter().map(|(name, _)| *name).collect();
    let summary = run(&campaign(&names, "0..20"));
    assert_eq!(summary.failures, []);
    assert_eq!(summary.totals.runs, 20 * names.len() as u64);
}

#[test]
fn every_reference_run_is_the_full_yardstick() {
    let source = Source::open("reference").unwrap();
    for seed in 0..25 {
        let Trial { plan, outcome, .. } =
            Trial::run(&source, seed, None, Options { story: true, ..Options::default() });
        assert_eq!(outcome.violation, None);
        assert_eq!((plan.ensemble.servers.len(), plan.clients.len()), (3, 5));
        assert!(outcome.ops >= 1000 && outcome.writes * 100 >= outcome.ops * 40, "seed {seed}");
        assert!(plan.duration >= Duration::from_secs(30) && outcome.sim_time >= plan.duration);

        let (mut leaders, mut struck_leader) = (Vec::new(), Vec::new());
        for beat in outcome.story.iter().take_while(|beat| beat.at < plan.duration) {
            match &beat.what {
                Happening::Established { .. } => leaders.extend(beat.server.map(Party::Server)),
                Happening::FaultBegan { kind, targets, .. } if targets.last() == leaders.last() => {
                    struck_leader.push(*kind);
                }
                _ => {}
            }
        }
        assert_eq!(struck_leader, [FaultKind::Crash, FaultKind::Partition], "seed {seed}");
        assert!(leaders.len() >= 3, "seed {seed}");
    }
}
