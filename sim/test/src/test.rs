//! Runs an application over seeds, or one run again.

use std::error::Error;
use std::fs::{self, File};
use std::io::{self, BufWriter, Write};
use std::ops::Range;
use std::path::{self, Path, PathBuf};
use std::sync::atomic::AtomicBool;
use std::sync::{Mutex, OnceLock};

use zoosim_app::AnyApplication;
use zoosim_reports::{Timeline, page_beside, write_summary, write_told};
use zoosim_search::{Campaign, Seeds, Source, Totals, Trial, Watcher};
use zoosim_world::Options;

use crate::Report;
use crate::rerun::Rerun;

const BUILD: &str = concat!("zoosim ", env!("CARGO_PKG_VERSION"));
const USUAL_SEEDS: Range<u64> = 0..100;

type Fallible<T> = Result<T, Box<dyn Error>>;

/// An application, with the seeds and the scenario to run it under.
///
/// Its methods panic on a mistake in the test itself, such as a scenario that cannot be read.
#[derive(Clone, Debug)]
#[must_use = "a test does nothing until it is run"]
pub struct Test {
    application: AnyApplication,
    scenario: String,
    seeds: Seeds,
    out: PathBuf,
}

impl Test {
    pub fn new(application: impl Into<AnyApplication>) -> Test {
        let (application, out) = (application.into(), "zoosim-out".into());
        Test { application, scenario: String::new(), seeds: Seeds::ENDLESS, out }.seeds(USUAL_SEEDS)
    }

    /// By default `0..100`.
    #[track_caller]
    pub fn seeds(self, seeds: Range<u64>) -> Test {
        assert!(!seeds.is_empty(), "the seeds {seeds:?} are an empty range");
        Test { seeds: Seeds { first: seeds.start, last: seeds.end - 1 }, ..self }
    }

    /// The TOML of a scenario file. It is laid over the built-in base `actors`.
    pub fn scenario(self, toml: &str) -> Test {
        Test { scenario: toml.trim_start_matches('\u{feff}').into(), ..self }
    }

    /// Where failure files and pages go. By default `zoosim-out`.
    pub fn out(self, folder: impl Into<PathBuf>) -> Test {
        Test { out: folder.into(), ..self }
    }

    /// Runs the seeds, and panics with the story of the first failure. One of these variables may
    /// ask for something else:
    ///
    /// - `ZOOSIM_SEED=17` runs that seed once, and tells its story.
    /// - `ZOOSIM_REPLAY=FILE` does so for a failure file of this application.
    /// - `ZOOSIM_SEEDS=0..10000` runs other seeds.
    #[track_caller]
    pub fn run(self) {
        let report = match or_panic(Rerun::from_environment(self.application.name())) {
            None => self.search(),
            Some(Rerun::Seeds(seeds)) => Test { seeds, ..self }.search(),
            Some(Rerun::Seed(seed)) => self.replay_seed(seed),
            Some(Rerun::File(file)) => self.replay_file(file),
        };
        assert!(report.failure().is_none(), "\n{report}");
        println!("{report}");
    }

    /// Runs the seeds up to the first failure, which it shrinks and saves. Unlike
    /// [`run`](Self::run) it reads no variable and leaves the verdict to the caller.
    #[track_caller]
    pub fn search(&self) -> Report {
        or_panic(self.try_search())
    }

    /// Runs one seed, tells its story and writes its page.
    #[track_caller]
    pub fn replay_seed(&self, seed: u64) -> Report {
        let source = or_panic(self.source());
        let page = self.out.join(format!("{}-{seed}-replay.html", source.stem()));
        or_panic(replay(&source, seed, &Rerun::Seed(seed), &page))
    }

    /// Runs the plan in a failure file, tells its story and writes its page.
    #[track_caller]
    pub fn replay_file(&self, file: impl AsRef<Path>) -> Report {
        let file = file.as_ref();
        let source = or_panic(Source::open_for(&self.application, file));
        assert!(!source.is_scenario(), "{} is not a failure file", file.display());
        let page = self.out.join(format!("{}-replay.html", source.stem()));
        or_panic(replay(&source, 0, &Rerun::File(file.into()), &page))
    }

    fn source(&self) -> Fallible<Source> {
        let text = match self.scenario.trim() {
            "" => "base = 'actors'",
            _ => &self.scenario,
        };
        Ok(Source::parse_for(Some(&self.application), self.application.name(), text)?)
    }

    fn try_search(&self) -> Fallible<Report> {
        // So that the command to replay a file works from any folder.
        let out = Some(path::absolute(&self.out)?);
        let campaign = Campaign { out, ..Campaign::new(vec![self.source()?], self.seeds, BUILD) };
        let scribe = Scribe::default();
        let mut summary = campaign.run(&AtomicBool::new(false), &scribe);
        let (mut text, mut page) = (Vec::new(), None);
        if let Some(failure) = summary.failures.first_mut() {
            let rerun = failure.file.clone().map_or(Rerun::Seed(failure.seed), Rerun::File);
            failure.replay = rerun.command();
            // Each replay of a hang would leave another thread behind.
            if let Some(file) = failure.file.as_ref().filter(|_| scribe.hung.get().is_none()) {
                let source = Source::open_for(&self.application, file)?;
                let told = replay(&source, 0, &rerun, &page_beside(file))?;
                writeln!(text, "{told}")?;
                page = told.page;
            }
        }
        write_summary(&mut text, &summary, None)?;
        scribe.warnings.into_inner()?.iter().try_for_each(|it| writeln!(text, "warning: {it}"))?;
        Ok(Report { summary, page, text: String::from_utf8(text)? })
    }
}

fn replay(source: &Source, seed: u64, rerun: &Rerun, page: &Path) -> Fallible<Report> {
    let options = Options { history: true, story: true, messages: true, ..Options::default() };
    let trial = Trial::run(source, seed, None, options);
    let mut summary = Campaign::new(vec![source.clone()], Seeds::one(seed), BUILD).empty_summary();
    summary.add_run(0, &Totals::of(&trial.outcome), trial.failure(None));
    summary.failures.iter_mut().for_each(|failure| failure.replay = rerun.command());
    let timeline = Timeline { command: Some(rerun.command()), ..Timeline::of_trial(&trial) };

    let mut text = Vec::new();
    write_told(&mut text, &timeline, &trial, &summary, None)?;
    if let Some(mismatch) = trial.mismatch() {
        writeln!(text, "warning: {mismatch}")?;
    }
    // A page that cannot be written must not hide the verdict.
    let written = write_page(&timeline, page);
    match &written {
        Ok(()) => writeln!(text, "\nThe whole run is in {}", page.display())?,
        Err(error) => writeln!(text, "warning: cannot write {}: {error}", page.display())?,
    }
    let page = written.is_ok().then(|| page.to_owned());
    Ok(Report { summary, page, text: String::from_utf8(text)? })
}

fn write_page(timeline: &Timeline, page: &Path) -> io::Result<()> {
    fs::create_dir_all(page.parent().unwrap_or(Path::new("")))?;
    let mut file = BufWriter::new(File::create(page)?);
    timeline.write_html(&mut file)?;
    file.flush()
}

/// Notes what a campaign has to say beside its summary.
#[derive(Default)]
struct Scribe {
    warnings: Mutex<Vec<String>>,
    hung: OnceLock<()>,
}

impl Watcher for Scribe {
    fn warn(&self, warning: &str) {
        self.warnings.lock().expect("nothing panics under this lock").push(warning.into());
    }

    fn saved(&self, trial: &Trial, _: &Path) {
        if trial.outcome.hung {
            _ = self.hung.set(());
        }
    }
}

#[track_caller]
fn or_panic<T>(result: Result<T, impl std::fmt::Display>) -> T {
    match result {
        Ok(value) => value,
        Err(error) => panic!("{error}"),
    }
}
