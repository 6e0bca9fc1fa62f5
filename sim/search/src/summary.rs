//! What a campaign did. Its serde form is the output of `--json`, and holds no wall-clock figure,
//! so that equal campaigns print equal bytes.

use std::collections::BTreeMap;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use zoosim_check::Property;
use zoosim_server::hooks::Mark;
use zoosim_world::{FaultKind, Outcome};

use crate::{BugChoice, Digest, Seeds, ServiceTotals, Shard};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Summary {
    pub format: u32,
    pub build: String,
    pub scenarios: Vec<ScenarioRuns>,
    /// The seeds that were asked for, of which `shard` takes its block.
    pub seeds: Option<Seeds>,
    pub shard: Option<Shard>,
    pub bug: Option<BugChoice>,
    pub keep_going: bool,
    pub ended: Ending,
    #[serde(flatten)]
    pub totals: Totals,
    pub failures: Vec<Failure>,
}

impl Summary {
    pub const FORMAT: u32 = 1;

    /// Counts a run of the scenario at `index`.
    pub fn add_run(&mut self, index: usize, run: &Totals, failure: Option<Failure>) {
        self.totals.add(run);
        self.scenarios[index].runs += run.runs;
        self.scenarios[index].failed += run.failed;
        self.failures.extend(failure);
    }

    /// Failures by the property that they broke, each group in the order of the campaign.
    pub fn failures_by_kind(&self) -> BTreeMap<Property, Vec<&Failure>> {
        let mut kinds = BTreeMap::<_, Vec<_>>::new();
        for failure in &self.failures {
            kinds.entry(failure.property).or_default().push(failure);
        }
        kinds
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ScenarioRuns {
    pub name: String,
    /// Of the file's content, so that `merge` notices shards of different scenarios.
    pub checksum: u32,
    pub runs: u64,
    pub failed: u64,
}

/// Why a campaign ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Ending {
    Finished,
    /// At the first failure, or with `keep_going` at a run that never returned.
    Failure,
    Time,
    Interrupt,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Totals {
    pub runs: u64,
    pub failed: u64,
    /// Runs whose damage outgrew what an ensemble can repair, so that they owed safety alone.
    pub overtaxed: u64,
    pub ops: u64,
    pub writes: u64,
    pub sim_seconds: f64,
    /// The same as an integer, whose sums are exact.
    pub sim_micros: u64,
    pub elections: u64,
    /// Turns that servers and clients took: a measure of what the runs cost.
    #[serde(default)]
    pub events: u64,
    pub faults: BTreeMap<String, u64>,
    pub marks: BTreeMap<String, u64>,
    pub digest: Digest,
    /// The first release wrote none.
    #[serde(default)]
    pub service: ServiceTotals,
}

impl Totals {
    /// No runs, and every fault and mark at zero.
    pub fn zero() -> Totals {
        Totals {
            faults: FaultKind::ALL.iter().map(|kind| (kind.id().into(), 0)).collect(),
            marks: Mark::ALL.iter().map(|mark| (mark.id().into(), 0)).collect(),
            ..Totals::default()
        }
    }

    /// Of one run.
    pub fn of(outcome: &Outcome) -> Totals {
        let mut totals = Totals {
            runs: 1,
            failed: outcome.violation.is_some().into(),
            overtaxed: outcome.overtaxed.into(),
            ops: outcome.ops,
            writes: outcome.writes,
            sim_seconds: outcome.sim_time.as_secs_f64(),
            sim_micros: outcome.sim_time.as_micros() as u64,
            elections: outcome.elections,
            events: outcome.events,
            digest: Digest(outcome.digest),
            service: ServiceTotals::of(&outcome.service),
            ..Totals::default()
        };
        tally(&mut totals.faults, FaultKind::ALL.iter().map(|kind| kind.id()).zip(&outcome.faults));
        tally(&mut totals.marks, Mark::ALL.iter().map(|mark| mark.id()).zip(&outcome.marks));
        totals
    }

    /// Saturates, as the figures of a merge come from files.
    pub fn add(&mut self, other: &Totals) {
        for (sum, more) in [
            (&mut self.runs, other.runs),
            (&mut self.failed, other.failed),
            (&mut self.overtaxed, other.overtaxed),
            (&mut self.ops, other.ops),
            (&mut self.writes, other.writes),
            (&mut self.sim_micros, other.sim_micros),
            (&mut self.elections, other.elections),
            (&mut self.events, other.events),
        ] {
            *sum = sum.saturating_add(more);
        }
        self.sim_seconds = self.sim_micros as f64 / 1e6;
        self.digest.add(other.digest);
        self.service.add(&other.service);
        tally(&mut self.faults, other.faults.iter().map(|(id, count)| (id.as_str(), count)));
        tally(&mut self.marks, other.marks.iter().map(|(id, count)| (id.as_str(), count)));
    }
}

fn tally<'a>(sums: &mut BTreeMap<String, u64>, counts: impl Iterator<Item = (&'a str, &'a u64)>) {
    for (id, &count) in counts.filter(|(_, count)| **count > 0) {
        let sum = sums.entry(id.into()).or_default();
        *sum = sum.saturating_add(count);
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Failure {
    pub scenario: String,
    pub seed: u64,
    pub property: Property,
    pub message: String,
    /// The operations and events involved, one a line.
    pub evidence: Vec<String>,
    /// None if a seed was only replayed.
    pub file: Option<PathBuf>,
    /// A shell command that shows this failure again.
    pub replay: String,
    pub faults: usize,
    pub ops: usize,
    pub original_faults: usize,
    pub original_ops: usize,
}
