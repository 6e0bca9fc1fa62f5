//! Holds a profile against a saved one.

use serde::Serialize;

use crate::profile::rounded;
use crate::{Load, Profile, Setup};

struct Figure {
    name: &'static str,
    of: fn(&Load) -> f64,
    more_is_better: bool,
}

const fn cost(name: &'static str, of: fn(&Load) -> f64) -> Figure {
    Figure { name, of, more_is_better: false }
}

/// A stage or the batch size may move either way without harm, so they are not here.
const FIGURES: [Figure; 7] = [
    Figure { name: "writes/s", of: |load| load.per_second, more_is_better: true },
    cost("mean ms", |load| load.latency.mean_ms),
    cost("p99 ms", |load| load.latency.p99_ms),
    cost("messages", |load| load.per_write.messages),
    cost("bytes", |load| load.per_write.bytes),
    cost("logged bytes", |load| load.per_write.logged_bytes),
    cost("fsyncs", |load| load.per_write.fsyncs),
];

#[derive(Clone, Debug, Serialize)]
pub struct Comparison {
    /// The baseline's.
    pub build: String,
    pub setup: Setup,
    pub tolerance_percent: f64,
    /// For each load that both have, every figure that is compared.
    pub changes: Vec<Change>,
}

#[derive(Clone, Debug, Serialize)]
pub struct Change {
    pub in_flight: usize,
    pub figure: &'static str,
    pub before: f64,
    pub after: f64,
    /// Infinite, and in JSON `null`, for a figure that was 0 and is not.
    pub percent: f64,
    /// Worse by more than the tolerance.
    pub regressed: bool,
}

impl Comparison {
    pub fn new(baseline: &Profile, profile: &Profile, tolerance_percent: f64) -> Comparison {
        let mut changes = Vec::new();
        for load in &profile.loads {
            let in_flight = load.in_flight;
            let Some(old) = baseline.loads.iter().find(|old| old.in_flight == in_flight) else {
                continue;
            };
            changes.extend(FIGURES.iter().map(|figure| {
                let (before, after) = ((figure.of)(old), (figure.of)(load));
                let percent = if before == after {
                    0.0
                } else {
                    rounded((after - before) / before.abs() * 100.0)
                };
                let worse_by = if figure.more_is_better { -percent } else { percent };
                let regressed = worse_by > tolerance_percent;
                Change { in_flight, figure: figure.name, before, after, percent, regressed }
            }));
        }
        let (build, setup) = (baseline.build.clone(), baseline.setup.clone());
        Comparison { build, setup, tolerance_percent, changes }
    }

    pub fn regressions(&self) -> impl Iterator<Item = &Change> {
        self.changes.iter().filter(|change| change.regressed)
    }
}
