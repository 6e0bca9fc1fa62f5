//! A whole `zoosim live`: round after round, or one program.

use std::io;
use std::rc::Rc;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use tokio::runtime::{Builder, Runtime};
use tokio::task::LocalSet;
use tokio::time::sleep;
use zoosim_check::{History, Verdict};
use zoosim_search::{Content, Ending, Size, Source};
use zoosim_world::{Plan, Service};

use crate::report::{Files, Report, Run};
use crate::round::Round;
use crate::stage::{Halt, PULSE, Stage};
use crate::{Error, Launch, Program, Promises, adapt};

pub struct Live {
    pub source: Source,
    pub launch: Launch,
    /// If not given, they follow from the version that the servers report.
    pub promises: Option<Promises>,
    /// Of the first round. Each further round has the next.
    pub seed: u64,
    /// If not given, there is one round, or faults until the program ends.
    pub time: Option<Duration>,
    pub tick: Duration,
    /// How long a server may take to start or rejoin, and a healed ensemble to serve.
    pub patience: Duration,
    pub roll_back: bool,
    pub keep_going: bool,
    pub files: Files,
    /// Those of `zoosim live` that, with a seed, play one round again.
    pub arguments: Vec<String>,
    /// Set it to get the results so far.
    pub interrupt: Arc<AtomicBool>,
    /// Names this program in the report.
    pub build: &'static str,
}

impl Live {
    /// Plays and checks rounds. `progress` gets a line about each.
    pub fn check(&self, progress: impl Fn(&str)) -> Result<Report, Error> {
        let runtime = runtime()?;
        let (mut report, began) = (Report::new(self), Instant::now());
        let left = || self.time.map(|time| time.saturating_sub(began.elapsed()));
        for seed in self.seed..=u64::MAX {
            let mut plan = self.plan(seed, &mut report)?;
            // Dropping the set ends the round's tasks, and with the last of them its servers.
            let tasks = LocalSet::new();
            let stage = tasks.block_on(&runtime, Stage::new(self, &plan.ensemble))?;
            let round = async {
                stage.open().await?;
                let is_first = report.promises.is_none();
                let promises = report.meet(&stage, self.promises);
                if is_first {
                    progress(&report.introduction());
                }
                if promises == Promises::Apache && adapt::spare_acl_race(&mut plan.clients) {
                    report.left_out.insert("writes that race with setACL".into());
                }
                // However slow the start was, the first round gets all of the time.
                let time = if is_first { self.time } else { left() };
                adapt::cut(&mut plan, time.unwrap_or(Duration::MAX));
                Round::new(&stage, &plan).play(seed, self.roll_back).await
            };
            let ending = tasks.block_on(&runtime, self.unless_interrupted(round));
            drop(tasks);
            if ending.is_none() && stage.journal.borrow().records.is_empty() {
                report.summary.ended = Ending::Interrupt;
                break;
            }
            let run = self.judge(seed, &plan, stage, ending.unwrap_or(Ok(())), &report)?;
            progress(&report.add(self, run)?);
            report.summary.ended = match left() {
                _ if self.is_interrupted() => Ending::Interrupt,
                _ if report.summary.totals.failed > 0 && !self.keep_going => Ending::Failure,
                None => Ending::Finished,
                Some(Duration::ZERO) => Ending::Time,
                Some(_) => continue,
            };
            break;
        }
        Ok(report)
    }

    /// Runs a program in place of the scenario's clients.
    pub fn run(&self, program: &Program) -> Result<Report, Error> {
        let runtime = runtime()?;
        let mut report = Report::new(self);
        let mut plan = self.plan(self.seed, &mut report)?;
        plan.clients.clear();
        let tasks = LocalSet::new();
        let stage = tasks.block_on(&runtime, Stage::new(self, &plan.ensemble))?;
        let ending = tasks.block_on(&runtime, async {
            let Some(opened) = self.unless_interrupted(stage.open()).await else { return Ok(None) };
            opened?;
            report.server = stage.journal.borrow().version.clone();
            let running = program.start(&stage).await?;
            let limit = self.time.unwrap_or(Duration::MAX);
            tokio::select! {
                biased;
                () = self.interruption() => running.interrupt().await,
                // Ctrl-C reaches the program too, and may end it first.
                status = running.ended() => return Ok((!self.is_interrupted()).then_some(status)),
                broken = program.harass(&stage, &running, &plan, limit) => broken?,
            }
            Ok(None)
        });
        drop(tasks);
        match ending {
            Ok(None) => report.summary.ended = Ending::Interrupt,
            Ok(status) => report.status = status,
            Err(_) => report.summary.ended = Ending::Failure,
        }
        let run = self.judge(self.seed, &plan, stage, ending.map(drop), &report)?;
        report.add(self, Run { is_program: true, ..run })?;
        Ok(report)
    }

    fn plan(&self, seed: u64, report: &mut Report) -> Result<Plan, Error> {
        let mut plan = match &self.source.content {
            Content::Scenario(scenario) => scenario.plan(seed),
            Content::Case(case) => case.plan.clone(),
        };
        if plan.application.is_some() {
            return Err(Error::Other(format!(
                "{} has an application, and its actors run only in the simulator. A real program \
                 goes after `--`",
                self.source.name
            )));
        }
        report.left_out.extend(adapt::fit(&mut plan, self.tick));
        Ok(plan)
    }

    /// Ends the servers, and checks the history so far, however the run ended.
    fn judge(
        &self,
        seed: u64,
        plan: &Plan,
        stage: Rc<Stage>,
        ending: Result<(), Halt>,
        report: &Report,
    ) -> Result<Run, Error> {
        let (length, mut journal) = (stage.now(), stage.journal.take());
        stage.servers.borrow_mut().iter_mut().for_each(|server| server.kill());
        let promises = report.promises.unwrap_or(Promises::Apache);
        let (settings, records) =
            (promises.settings(&plan.ensemble, &journal), std::mem::take(&mut journal.records));
        // A program's requests are in no history, and were counted as they passed.
        let service = Service::of(&records, 0.0);
        journal.ops += service.reads.count() + service.writes.count();
        journal.writes += service.successful_writes;
        let history = History { settings, records, transactions: None };
        // What clients saw comes first, since a lost write may well keep a server from rejoining.
        let verdict = match (zoosim_check::check(&history), ending) {
            (_, Err(Halt::Failed(error))) => return Err(error),
            (Verdict::Broken(violation), _) | (_, Err(Halt::Broken(violation))) => {
                Verdict::Broken(violation)
            }
            (verdict, Ok(())) => verdict,
        };
        if matches!(verdict, Verdict::Broken(_)) {
            self.files.keep_output(&self.source, seed, &stage.servers.borrow())?;
        }
        let size = Size::of(plan);
        Ok(Run { seed, size, length, journal, history, verdict, is_program: false })
    }

    fn is_interrupted(&self) -> bool {
        self.interrupt.load(Ordering::Relaxed)
    }

    async fn interruption(&self) {
        while !self.is_interrupted() {
            sleep(PULSE).await;
        }
    }

    async fn unless_interrupted<T>(&self, work: impl Future<Output = T>) -> Option<T> {
        tokio::select! {
            biased;
            () = self.interruption() => None,
            result = work => Some(result),
        }
    }
}

fn runtime() -> io::Result<Runtime> {
    Builder::new_current_thread().enable_all().build()
}
