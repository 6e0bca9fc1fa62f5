//! What a run leaves: a summary, and for each round its history and its page.

use std::collections::BTreeSet;
use std::fs;
use std::io;
use std::path::{Path, PathBuf};
use std::time::Duration;

use serde::Serialize;
use zoosim_check::{History, Verdict, Violation};
use zoosim_reports::text::plain;
use zoosim_reports::timeline::Role;
use zoosim_reports::{Timeline, Tone};
use zoosim_search::{Campaign, Digest, Failure, Seeds, Size, Source, Summary, Totals};
use zoosim_world::Party;

use crate::ensemble::Server;
use crate::journal::Journal;
use crate::round::WITNESS;
use crate::stage::Stage;
use crate::{Live, Promises, program};

/// Where results go.
pub struct Files {
    /// Gets each round's files, named after its scenario and seed.
    pub out: PathBuf,
    /// These get a copy of the last round's, or of those of the first that failed.
    pub history: Option<PathBuf>,
    pub html: Option<PathBuf>,
}

/// One ensemble's life, and the verdict on it.
pub struct Run {
    pub seed: u64,
    pub size: Size,
    pub length: Duration,
    pub journal: Journal,
    pub history: History,
    pub verdict: Verdict,
    pub is_program: bool,
}

/// Its serde form is the output of `--json`.
#[derive(Serialize)]
pub struct Report {
    #[serde(flatten)]
    pub summary: Summary,
    /// The version that the servers reported.
    pub server: Option<String>,
    pub promises: Option<Promises>,
    /// What the scenario asked for, and did not get.
    pub left_out: BTreeSet<String>,
    /// Rounds in which nothing was proven broken, but the checker could not explain everything.
    pub undecided: u64,
    pub rounds: Vec<RoundFiles>,
    /// The exit status of the user's program.
    pub status: Option<u8>,
}

#[derive(Serialize)]
pub struct RoundFiles {
    pub seed: u64,
    pub verdict: &'static str,
    pub history: Option<PathBuf>,
    pub page: PathBuf,
}

impl Report {
    pub(crate) fn new(live: &Live) -> Report {
        let campaign = Campaign::new(vec![live.source.clone()], Seeds::one(live.seed), live.build);
        let mut summary = Campaign { keep_going: live.keep_going, ..campaign }.empty_summary();
        // Marks are compiled out of a real server.
        summary.totals.marks.clear();
        let (left_out, rounds) = Default::default();
        Report {
            summary,
            server: None,
            promises: None,
            left_out,
            undecided: 0,
            rounds,
            status: None,
        }
    }

    /// Notes which server this is, and returns the promises that it is held to.
    pub(crate) fn meet(&mut self, stage: &Stage, wanted: Option<Promises>) -> Promises {
        self.server = stage.journal.borrow().version.clone();
        let own = Promises::of(self.server.as_deref().unwrap_or_default());
        *self.promises.get_or_insert(wanted.unwrap_or(own))
    }

    /// Saves the run's files, and returns a line about it.
    pub(crate) fn add(&mut self, live: &Live, run: Run) -> io::Result<String> {
        let Run { seed, size, length, journal, history, verdict, is_program } = &run;
        let stem = live.files.stem(&live.source, *seed);
        let (mut text, mut html) = (Vec::new(), Vec::new());
        history.write(&mut text)?;
        let arguments = shlex::try_join(live.arguments.iter().map(String::as_str));
        let arguments = arguments.map_err(io::Error::other)?;
        let again = format!("zoosim live --seed {seed} {arguments}").trim_end().to_owned();

        let mut totals = Totals {
            runs: 1,
            failed: matches!(verdict, Verdict::Broken(_)).into(),
            ops: journal.ops,
            writes: journal.writes,
            sim_micros: length.as_micros() as u64,
            elections: journal.epochs.len() as u64,
            digest: Digest(crc32fast::hash(&text).into()),
            ..Totals::default()
        };
        for fault in &journal.faults {
            *totals.faults.entry(fault.kind.clone()).or_default() += 1;
        }
        let outline = crate::text::outline(&totals);
        let mut timeline = timeline(&live.source.name, &run);
        (timeline.outline, timeline.command) = (outline.clone(), Some(again.clone()));
        if *is_program && matches!(verdict, Verdict::Held) {
            timeline.badge = Some(match self.status {
                Some(0) => (Tone::Good, "The program exited with 0".into()),
                Some(status) => (Tone::Bad, format!("The program exited with {status}")),
                None => (Tone::Plain, "Interrupted".into()),
            });
        }
        timeline.write_html(&mut html)?;

        let is_shown = self.summary.totals.failed == 0;
        let save = |extension: &str, content: &[u8], copy: &Option<PathBuf>| {
            let path = stem.with_added_extension(extension);
            copy.iter()
                .filter(|_| is_shown)
                .chain([&path])
                .try_for_each(|it| write(it, content))?;
            io::Result::Ok(path)
        };
        let page = save("html", &html, &live.files.html)?;
        let file = (!is_program).then(|| save("jsonl", &text, &live.files.history)).transpose()?;

        let failure = |violation: &Violation| Failure {
            scenario: live.source.name.clone(),
            seed: *seed,
            property: violation.property,
            message: violation.message.clone(),
            evidence: violation.evidence.iter().map(ToString::to_string).collect(),
            file: file.clone(),
            replay: again,
            faults: size.faults,
            ops: size.ops,
            original_faults: size.faults,
            original_ops: size.ops,
        };
        let (verdict, failure) = match verdict {
            Verdict::Held if *is_program => ("unchecked", None),
            Verdict::Held => ("held", None),
            Verdict::Undecided(_) => ("undecided", None),
            Verdict::Broken(violation) => ("broken", Some(failure(violation))),
        };
        let why = failure.as_ref().map(|it| format!("\n  {}: {}", it.property, plain(&it.message)));
        self.undecided += u64::from(verdict == "undecided");
        self.summary.add_run(0, &totals, failure);
        self.summary.seeds = Some(Seeds { first: live.seed, last: *seed });
        self.rounds.push(RoundFiles { seed: *seed, verdict, history: file, page });
        Ok(format!("seed {seed}: {verdict}. {outline}{}", why.unwrap_or_default()))
    }
}

fn timeline(scenario: &str, run: &Run) -> Timeline {
    let title = format!("{scenario} seed {}, live", run.seed);
    let mut timeline = Timeline::of_history(title, &run.history, run.verdict.clone());
    timeline.faults = run.journal.faults.clone();
    timeline.bands.extend(run.journal.roles.iter().cloned());
    for band in &run.journal.roles {
        if matches!(band.role, Role::Leading | Role::Recovering) {
            timeline.note(Some(band.lane), band.from, &band.label);
        }
        if let (Party::Server(id), false) = (band.lane, run.is_program) {
            timeline.names.insert(Party::Client(WITNESS + id as u32), format!("witness {id}"));
        }
    }
    run.journal.phases.iter().for_each(|&(at, text)| timeline.note(None, at, text));
    if run.is_program {
        timeline.names.insert(Party::Client(program::CLIENT), "the program".into());
    }
    timeline
}

impl Files {
    /// Makes sure that all can be written, so that a bad path wastes no round.
    pub fn prepare(&self) -> io::Result<()> {
        fs::create_dir_all(&self.out).map_err(|error| naming(&self.out, error))?;
        tempfile::tempfile_in(&self.out).map_err(|error| naming(&self.out, error))?;
        self.history.iter().chain(&self.html).try_for_each(|path| write(path, &[]))
    }

    fn stem(&self, source: &Source, seed: u64) -> PathBuf {
        self.out.join(format!("{}-{seed}.live", source.stem()))
    }

    /// Saves what each server printed.
    pub(crate) fn keep_output(&self, source: &Source, seed: u64, all: &[Server]) -> io::Result<()> {
        for server in all.iter().filter(|server| server.life > 0) {
            let name = format!("server-{}.log", server.id);
            fs::copy(server.output(), self.stem(source, seed).with_added_extension(name))?;
        }
        Ok(())
    }
}

fn write(path: &Path, content: &[u8]) -> io::Result<()> {
    let folder = path.parent().map_or(Ok(()), fs::create_dir_all);
    folder.and_then(|()| fs::write(path, content)).map_err(|error| naming(path, error))
}

fn naming(path: &Path, error: io::Error) -> io::Error {
    io::Error::new(error.kind(), format!("cannot write {}: {error}", path.display()))
}
