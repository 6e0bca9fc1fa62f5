//! Many runs on many cores. Runs are counted in one fixed order, whichever ends first, so the
//! result does not depend on the number of jobs.

use std::collections::{BTreeMap, BTreeSet};
use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Condvar, Mutex, MutexGuard, PoisonError};
use std::thread;
use std::time::{Duration, Instant};

use zoosim_world::Options;

use crate::Trial;
use crate::{BugChoice, Ending, InputError, ScenarioRuns, Seeds, Shard, Source, Summary, Totals};

/// How many runs each job may get ahead of the oldest unfinished one. It bounds memory.
const LEAD: usize = 512;
const PROGRESS_INTERVAL: Duration = Duration::from_millis(100);

/// Failure files run first, once each. Then each seed in turn runs on every scenario.
#[derive(Clone, Debug)]
pub struct Campaign {
    pub sources: Vec<Source>,
    pub seeds: Seeds,
    pub shard: Option<Shard>,
    /// No run starts after this much real time.
    pub time: Option<Duration>,
    pub jobs: NonZeroUsize,
    pub bug: Option<BugChoice>,
    pub keep_going: bool,
    pub shrink: bool,
    /// The directory for failure files, if they are wanted.
    pub out: Option<PathBuf>,
    /// Names this program in summaries and failure files.
    pub build: String,
}

/// Is told how a campaign goes.
pub trait Watcher: Sync {
    fn progress(&self, _totals: &Totals) {}

    fn warn(&self, _warning: &str) {}

    /// The failure file of `trial` has been written.
    fn saved(&self, _trial: &Trial, _file: &Path) {}
}

impl Watcher for () {}

impl Campaign {
    /// Shrinks and stops at the first failure, and writes no files.
    pub fn new(sources: Vec<Source>, seeds: Seeds, build: &str) -> Campaign {
        Campaign {
            sources,
            seeds,
            shard: None,
            time: None,
            jobs: Campaign::usual_jobs(),
            bug: None,
            keep_going: false,
            shrink: true,
            out: None,
            build: build.into(),
        }
    }

    /// One for each core.
    pub fn usual_jobs() -> NonZeroUsize {
        thread::available_parallelism().unwrap_or(NonZeroUsize::MIN)
    }

    /// Refuses scenarios whose failure files would overwrite each other.
    pub fn check(&self) -> Result<(), InputError> {
        let mut stems = BTreeSet::new();
        let mut scenarios = self.sources.iter().filter(|source| source.is_scenario());
        match scenarios.find(|source| !stems.insert(source.stem())) {
            Some(twin) => Err(InputError::new(&twin.name, "another scenario has the same name")),
            None => Ok(()),
        }
    }

    /// How many runs it has, if nothing ends it early.
    pub fn size(&self) -> u64 {
        Schedule::new(self).len()
    }

    /// Once `interrupt` is set, returns the summary of the runs so far.
    pub fn run(&self, interrupt: &AtomicBool, watcher: &dyn Watcher) -> Summary {
        let schedule = Schedule::new(self);
        let jobs = schedule.len().min(self.jobs.get() as u64);
        let ledger = Ledger {
            issued: 0,
            end: schedule.len(),
            waiting: BTreeMap::new(),
            jobs,
            summary: self.empty_summary(),
        };
        let (ledger, changed, left) = (Mutex::new(ledger), Condvar::new(), Condvar::new());
        let started = Instant::now();
        let shared =
            Shared { campaign: self, schedule, started, interrupt, watcher, ledger, changed, left };
        thread::scope(|scope| {
            for _ in 0..jobs {
                scope.spawn(|| Job(&shared).work());
            }
            let mut ledger = shared.lock();
            while ledger.jobs > 0 {
                watcher.progress(&ledger.summary.totals);
                let woken = shared.left.wait_timeout(ledger, PROGRESS_INTERVAL);
                ledger = woken.unwrap_or_else(PoisonError::into_inner).0;
            }
        });
        shared.lock().summary.clone()
    }

    /// The summary before any run.
    pub fn empty_summary(&self) -> Summary {
        let no_runs = |source: &Source| ScenarioRuns {
            name: source.name.clone(),
            checksum: source.checksum,
            runs: 0,
            failed: 0,
        };
        Summary {
            format: Summary::FORMAT,
            build: self.build.clone(),
            scenarios: self.sources.iter().map(no_runs).collect(),
            seeds: self.sources.iter().any(Source::is_scenario).then_some(self.seeds),
            shard: self.shard,
            bug: self.bug,
            keep_going: self.keep_going,
            ended: Ending::Finished,
            totals: Totals::zero(),
            failures: Vec::new(),
        }
    }
}

/// The runs of one shard, in order. The numbers index `Campaign::sources`.
struct Schedule {
    cases: Vec<usize>,
    scenarios: Vec<usize>,
    seeds: Option<Seeds>,
}

impl Schedule {
    fn new(campaign: &Campaign) -> Schedule {
        let shard = campaign.shard.unwrap_or(Shard::WHOLE);
        let (scenarios, mut cases): (Vec<_>, Vec<_>) =
            (0..campaign.sources.len()).partition(|&index| campaign.sources[index].is_scenario());
        if shard.index > 0 {
            cases.clear();
        }
        Schedule { cases, scenarios, seeds: campaign.seeds.block(shard) }
    }

    fn len(&self) -> u64 {
        let seeded = self.seeds.map_or(0, Seeds::count) * self.scenarios.len() as u128;
        u64::try_from(seeded + self.cases.len() as u128).unwrap_or(u64::MAX)
    }

    /// The source and seed of a run.
    fn get(&self, position: u64) -> (usize, u64) {
        match (position.checked_sub(self.cases.len() as u64), self.seeds) {
            (Some(seeded), Some(seeds)) => {
                let width = self.scenarios.len() as u64;
                (self.scenarios[(seeded % width) as usize], seeds.first + seeded / width)
            }
            _ => (self.cases[position as usize], 0),
        }
    }
}

struct Shared<'a> {
    campaign: &'a Campaign,
    schedule: Schedule,
    started: Instant,
    interrupt: &'a AtomicBool,
    watcher: &'a dyn Watcher,
    ledger: Mutex<Ledger<'a>>,
    /// Signals that runs were counted, or that the end moved.
    changed: Condvar,
    /// Signals that a job has left.
    left: Condvar,
}

struct Ledger<'a> {
    /// Positions below this have been handed to a job.
    issued: u64,
    /// Positions from here on do not count.
    end: u64,
    /// Finished runs that wait for an earlier one.
    waiting: BTreeMap<u64, Done<'a>>,
    jobs: u64,
    summary: Summary,
}

struct Done<'a> {
    source: usize,
    /// Of the run as the seed gave it, before shrinking.
    totals: Totals,
    failed: Option<Trial<'a>>,
}

impl Ledger<'_> {
    fn end_at(&mut self, end: u64, why: Ending) {
        if end < self.end || (end == self.end && why == Ending::Failure) {
            (self.end, self.summary.ended) = (end, why);
        }
    }
}

impl<'a> Shared<'a> {
    fn lock(&self) -> MutexGuard<'_, Ledger<'a>> {
        self.ledger.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn next_position(&self) -> Option<u64> {
        let lead = (LEAD * self.campaign.jobs.get()) as u64;
        let too_far = |ledger: &mut Ledger| {
            ledger.issued < ledger.end && ledger.issued - ledger.summary.totals.runs >= lead
        };
        let woken = self.changed.wait_while(self.lock(), too_far);
        let mut ledger = woken.unwrap_or_else(PoisonError::into_inner);
        let position = ledger.issued;
        if self.interrupt.load(Ordering::Relaxed) {
            ledger.end_at(position, Ending::Interrupt);
        } else if position > 0 && self.campaign.time.is_some_and(|it| self.started.elapsed() >= it)
        {
            ledger.end_at(position, Ending::Time);
        }
        (position < ledger.end).then(|| {
            ledger.issued += 1;
            position
        })
    }

    fn run(&self, position: u64) -> Done<'a> {
        let campaign = self.campaign;
        let (source, seed) = self.schedule.get(position);
        let mut trial =
            Trial::run(&campaign.sources[source], seed, campaign.bug, Options::default());
        if let Some(warning) = trial.mismatch() {
            self.watcher.warn(&warning);
        }
        let totals = Totals::of(&trial.outcome);
        if trial.outcome.violation.is_none() {
            return Done { source, totals, failed: None };
        }
        if !campaign.keep_going || trial.outcome.hung {
            self.lock().end_at(position + 1, Ending::Failure);
        }
        if campaign.shrink && trial.source.is_scenario() {
            trial.shrink(&|| self.interrupt.load(Ordering::Relaxed) || position >= self.lock().end);
        }
        Done { source, totals, failed: Some(trial) }
    }

    fn count(&self, position: u64, done: Done<'a>) {
        let mut saved = Vec::new();
        let mut locked = self.lock();
        let ledger = &mut *locked;
        ledger.waiting.insert(position, done);
        let summary = &mut ledger.summary;
        while summary.totals.runs < ledger.end
            && let Some(Done { source, totals, failed }) =
                ledger.waiting.remove(&summary.totals.runs)
        {
            let file = failed.as_ref().and_then(|trial| self.save(trial));
            let failure = failed.as_ref().and_then(|trial| trial.failure(file.as_deref()));
            summary.add_run(source, &totals, failure);
            saved.extend(failed.zip(file));
        }
        self.changed.notify_all();
        drop(locked);
        saved.iter().for_each(|(trial, file)| self.watcher.saved(trial, file));
    }

    /// A file that cannot be written must not hide the failure, which its seed still replays.
    fn save(&self, trial: &Trial) -> Option<PathBuf> {
        let out = self.campaign.out.as_ref().filter(|_| trial.source.is_scenario())?;
        let bug = trial.bug.map(|bug| format!("-{}", bug.id())).unwrap_or_default();
        let path = out.join(format!("{}-{}{bug}.toml", trial.source.stem(), trial.seed));
        if let Err(error) = trial.case(&self.campaign.build)?.save(&path) {
            self.watcher.warn(&format!("cannot write {}: {error}", path.display()));
            return None;
        }
        Some(path)
    }
}

/// One worker thread.
struct Job<'s, 'a>(&'s Shared<'a>);

impl Job<'_, '_> {
    fn work(self) {
        while let Some(position) = self.0.next_position() {
            self.0.count(position, self.0.run(position));
        }
    }
}

/// Also runs on a panic, so that nobody waits for a run that will never be counted.
impl Drop for Job<'_, '_> {
    fn drop(&mut self) {
        let mut ledger = self.0.lock();
        ledger.jobs -= 1;
        if thread::panicking() {
            ledger.end = 0;
        }
        self.0.changed.notify_all();
        self.0.left.notify_all();
    }
}
