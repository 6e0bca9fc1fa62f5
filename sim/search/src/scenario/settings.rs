//! The keys of a scenario file, as `docs/scenarios.md` describes them.

use std::collections::BTreeMap;

use serde::Deserialize;
use zoosim_app::AnyApplication;
use zoosim_scenarios::{Pick, WorkloadSpec};
use zoosim_server::hooks::Buggify;
use zoosim_world::{Fault, FaultKind, Moment, Who};

use super::Time;

/// Of a scenario that names none.
pub const USUAL_DURATION: std::time::Duration = std::time::Duration::from_secs(60);

/// A key that is left out keeps the value of a plain plan.
pub type Key<T> = Option<Pick<T>>;

/// A whole file, or one `[[variant]]` of it.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Settings {
    pub format: Option<u32>,
    pub description: String,
    pub base: Option<String>,
    pub variant: Vec<Settings>,
    /// Of a variant, against the others.
    pub weight: Option<u16>,

    pub application: Option<String>,
    /// That of `application`, once it has been found.
    #[serde(skip)]
    pub code: Option<AnyApplication>,

    pub duration: Key<Time>,
    pub ensemble: EnsembleSpec,
    pub limits: LimitsSpec,
    pub network: NetworkSpec,
    pub disk: DiskSpec,
    pub buggify: BuggifySpec,
    pub workload: WorkloadSpec,
    pub faults: FaultsSpec,
    pub script: Vec<Fault>,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct EnsembleSpec {
    pub voters: Pick<u64>,
    pub observers: Pick<u64>,
    /// There are none without `reconfig`.
    pub spares: Pick<u64>,
    /// The voters are dealt into this many groups. With 0, a quorum is a plain majority.
    pub groups: Pick<u64>,
    /// Has a say only where there is one server and no `reconfig`.
    pub standalone: Pick<bool>,

    pub tick: Key<Time>,
    pub init_limit: Key<u32>,
    pub sync_limit: Key<u32>,
    pub reap_interval: Key<Time>,
    pub batch_time: Key<Time>,
    pub write_time: Key<Time>,
    pub reconfig: Key<bool>,
    pub read_only_mode: Key<bool>,
    pub enforce_quota: Key<bool>,

    // Each server draws its own.
    pub weight: Pick<u64>,
    pub start: Key<Time>,
    pub distance: Key<Time>,
    pub drift_ppm: Key<u32>,
}

impl Default for EnsembleSpec {
    fn default() -> EnsembleSpec {
        EnsembleSpec {
            voters: 3.into(),
            observers: 0.into(),
            spares: 0.into(),
            groups: 0.into(),
            standalone: true.into(),
            tick: None,
            init_limit: None,
            sync_limit: None,
            reap_interval: None,
            batch_time: None,
            write_time: None,
            reconfig: None,
            read_only_mode: None,
            enforce_quota: None,
            weight: 1.into(),
            start: None,
            distance: None,
            drift_ppm: None,
        }
    }
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct LimitsSpec {
    pub max_request: Key<usize>,
    pub max_connections_per_address: Key<usize>,
    pub max_connections: Key<usize>,
    pub outstanding_requests: Key<usize>,
    pub client_backlog: Key<usize>,
    pub follower_backlog: Key<usize>,
    pub recent_bytes: Key<usize>,
    pub snap_count: Key<u64>,
    pub snap_bytes: Key<u64>,
    pub snapshot_slice: Key<usize>,
    pub snapshots_kept: Key<usize>,
    pub purge: Key<bool>,
    pub log_size: Key<u64>,
    pub epoch_length: Key<u32>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct NetworkSpec {
    pub latency: Key<Time>,
    pub spread: Key<Time>,
    pub jitter: Key<Time>,
    pub fragmentation: Key<f64>,
    pub buffer: Key<usize>,
    pub regions: Key<u64>,
    pub region_rtt: Key<Time>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct DiskSpec {
    pub latency: Key<Time>,
    pub sync_latency: Key<Time>,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct BuggifySpec {
    pub points: Vec<Buggify>,
    /// The chance of each point to be on for a seed.
    pub switch_on: Pick<f64>,
    /// How often a point that is on takes its unusual path. Each point draws its own.
    pub chance: Pick<f64>,
}

impl Default for BuggifySpec {
    fn default() -> BuggifySpec {
        let points = Buggify::ALL.to_vec();
        BuggifySpec { points, switch_on: 0.0.into(), chance: Pick::range(0.01, 0.3) }
    }
}

pub type Weights<T> = BTreeMap<T, u16>;

/// Random faults. An episode is a burst of strikes, each aimed at the recovery from the one before.
#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct FaultsSpec {
    pub episodes: Pick<u32>,
    /// In each episode.
    pub strikes: Pick<u32>,
    /// Faults in each strike, which all land at once.
    pub together: Pick<u32>,
    /// The chance that a strike waits for an event, rather than for a time.
    pub at_event: Pick<f64>,
    /// The chance of each kind, target and event to be off for a seed, which skews the rest too.
    pub switch_off: Pick<f64>,

    pub kinds: Weights<FaultKind>,
    pub targets: Weights<Who>,
    /// What the first strike of an episode waits for.
    pub events: Weights<Moment>,
    /// What the later ones wait for.
    pub recovery_events: Weights<Moment>,

    pub lasts: Pick<Time>,
    /// The `by` of a slow link or disk.
    pub slowdown: Pick<Time>,
    /// The `by` of a flapping link.
    pub flap: Pick<Time>,
    /// The `by` of a wrong clock.
    pub clock_jump: Pick<Time>,
}

impl Default for FaultsSpec {
    fn default() -> FaultsSpec {
        fn evenly<T: Copy + Ord>(items: &[T]) -> Weights<T> {
            items.iter().map(|&item| (item, 1)).collect()
        }
        let ticks = |min, max| Pick::range(Time::Ticks(min), Time::Ticks(max));
        let mut kinds = evenly(FaultKind::ALL);
        kinds.remove(&FaultKind::Expire);
        FaultsSpec {
            episodes: 0.into(),
            strikes: 1.into(),
            together: 1.into(),
            at_event: 0.0.into(),
            switch_off: 0.0.into(),
            kinds,
            targets: evenly(&[Who::Leader, Who::Any]),
            events: evenly(Moment::ALL),
            recovery_events: evenly(Moment::ALL),
            lasts: ticks(0.1, 15.0),
            slowdown: ticks(0.001, 2.0),
            flap: ticks(0.25, 8.0),
            clock_jump: ticks(1.0, 10_000.0),
        }
    }
}
