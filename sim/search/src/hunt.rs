//! The known bugs as a benchmark of the search, and as regression cases.

use std::num::NonZeroUsize;
use std::path::Path;
use std::sync::atomic::AtomicBool;
use std::time::{Duration, Instant};

use cpu_time::ProcessTime;
use zoosim_server::hooks::Bug;
use zoosim_world::{Options, Plan};

use crate::{BugChoice, Campaign, Case, Content, InputError, Seeds, Size, Source, Trial};

/// Hunts start this many seeds apart.
const STRIDE: u64 = 1_000_000;
/// Failing seeds to try, for one whose shrunk plan passes with the bug off.
const TRIES: usize = 10;

/// Runs ordinary campaigns, one bug at a time. CPU times are those of the whole process.
pub struct Hunter {
    pub scenario: Source,
    /// Of each hunt, in real time.
    pub time: Duration,
    pub jobs: NonZeroUsize,
    pub build: String,
}

#[derive(Clone, Debug, Default)]
pub struct Hunt {
    /// Runs up to and including the first failure.
    pub seeds: u64,
    pub cpu: Duration,
    pub catch: Option<Catch>,
    /// Seeds that failed with the bug off too.
    pub strays: Vec<u64>,
}

#[derive(Clone, Debug)]
pub struct Catch {
    pub case: Case,
    pub size: Size,
    pub shrink_cpu: Duration,
}

/// What became of one bug's regression case.
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::Display)]
#[strum(serialize_all = "kebab-case")]
pub enum Refresh {
    Unchanged,
    /// The plan still does its job, but the run has another digest.
    Restamped,
    Replaced,
    NotFound,
}

impl Hunter {
    /// Hunts from each of the seeds 0, 1,000,000, 2,000,000 and so on.
    pub fn measure(&self, bug: Bug, starts: u32) -> Vec<Hunt> {
        (0..starts).map(|start| self.hunt(bug, u64::from(start) * STRIDE)).collect()
    }

    /// A seed that also fails with the bug off has not found the bug, so the hunt goes on.
    fn hunt(&self, bug: Bug, first: u64) -> Hunt {
        let (bug, started) = (Some(BugChoice(Some(bug))), Instant::now());
        let mut hunt = Hunt::default();
        loop {
            let campaign = Campaign {
                seeds: Seeds { first: first + hunt.seeds, ..Seeds::ENDLESS },
                time: Some(self.time.saturating_sub(started.elapsed())),
                jobs: self.jobs,
                bug,
                shrink: false,
                ..Campaign::new(vec![self.scenario.clone()], Seeds::ENDLESS, &self.build)
            };
            let cpu = ProcessTime::now();
            let summary = campaign.run(&AtomicBool::new(false), &());
            hunt.cpu += cpu.elapsed();
            hunt.seeds += summary.totals.runs;
            let Some(failure) = summary.failures.first() else { return hunt };

            let cpu = ProcessTime::now();
            let mut trial = Trial::run(&self.scenario, failure.seed, bug, Options::default());
            if passes(&trial.plan) {
                trial.shrink(&|| false);
                hunt.catch = trial.case(&self.build).map(|case| Catch {
                    size: Size::of(&case.plan),
                    case,
                    shrink_cpu: cpu.elapsed(),
                });
                return hunt;
            }
            hunt.strays.push(failure.seed);
            if started.elapsed() >= self.time {
                return hunt;
            }
        }
    }

    /// Sees to it that `directory` has a case that fails with `bug` on and passes with it off.
    pub fn refresh(&self, bug: Bug, directory: &Path) -> Result<Refresh, InputError> {
        let path = directory.join(format!("{}.toml", bug.id()));
        let save = |case: Case, refresh| {
            case.save(&path)
                .map(|()| refresh)
                .map_err(|error| InputError::new(path.display(), error))
        };
        // A file that this build cannot read is replaced like one that no longer fails.
        if let Ok(source) = Source::open(&path.to_string_lossy())
            && let Content::Case(saved) = &source.content
            && saved.found.bug == Some(bug)
        {
            let trial = Trial::run(&source, 0, None, Options::default());
            match trial.case(&self.build).filter(|case| passes(&case.plan)) {
                Some(_) if trial.mismatch().is_none() => return Ok(Refresh::Unchanged),
                Some(case) => return save(case, Refresh::Restamped),
                None => {}
            }
        }
        let mut first = 0;
        for _ in 0..TRIES {
            let Some(Catch { case, .. }) = self.hunt(bug, first).catch else { break };
            if passes(&case.plan) {
                return save(case, Refresh::Replaced);
            }
            first = case.found.seed + 1;
        }
        Ok(Refresh::NotFound)
    }
}

fn passes(plan: &Plan) -> bool {
    zoosim_world::run(plan, &Options::default()).violation.is_none()
}
