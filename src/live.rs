//! `zoosim live`, and the hidden `zoosim keep` through which it starts processes.

use std::ffi::OsString;
use std::io::{self, Write};
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use clap::builder::{PossibleValuesParser, TypedValueParser};
use signal_hook::consts::SIGINT;
use zoosim_live::{Files, Harm, Keep, Launch, Live, Program, Promises};
use zoosim_reports::write_json;
use zoosim_search::Source;

use crate::output::{self, BUILD};

const USUAL_TIME: Duration = Duration::from_secs(20);
/// For a program, if no scenario is named.
const PLAIN_ENSEMBLE: &str = "[ensemble]\nvoters = 3\nsync_limit = 4\nreap_interval = \"20 ticks\"";

/// Run real servers through real faults and check what clients see, or test your own program
#[derive(clap::Args)]
#[command(after_help = "Examples:
  zoosim live --for 5m
  zoosim live acl-race --server 'zkServer.sh start-foreground {cfg}'
  zoosim live -- pytest tests/

Exit status: 0 every round held or is undecided, 1 a guarantee broke, 2 bad usage or input.
With a COMMAND, its own.")]
pub struct Args {
    /// A built-in name, a scenario file or a failure file [default: live]
    scenario: Option<String>,
    /// A shell command that runs one server, with {cfg} for its zoo.cfg [default: zoosim's own]
    #[arg(long, value_name = "COMMAND")]
    server: Option<Launch>,
    /// How long faults and work go on [default: 20s, or one round with --seed, or all of COMMAND]
    #[arg(long = "for", value_name = "DURATION", value_parser = humantime::parse_duration)]
    time: Option<Duration>,
    /// The seed of the first round [default: 0]
    #[arg(long, value_name = "N")]
    seed: Option<u64>,
    /// Whose promises to hold the servers to [default: by the version that they report]
    #[arg(long, conflicts_with = "command", value_parser = one_of::<Promises>(&["zoosim", "apache"]))]
    promises: Option<Promises>,
    /// Put an old copy in place of a server's data in each round, which must be caught
    #[arg(long, conflicts_with = "command")]
    roll_back: bool,
    /// Go on after a failure
    #[arg(long, conflicts_with = "command")]
    keep_going: bool,
    /// The servers' tickTime. The scenario's times are scaled to it
    #[arg(long, value_name = "DURATION", default_value = "250ms", value_parser = tick)]
    tick: Duration,
    /// How long a server may take to start or to rejoin
    #[arg(long, value_name = "DURATION", default_value = "3m", value_parser = humantime::parse_duration)]
    patience: Duration,
    /// Where each round's history and page go
    #[arg(long, value_name = "DIR", default_value = "zoosim-out")]
    out: PathBuf,
    /// Also save the history of the last round, or of the first that fails, here
    #[arg(long, value_name = "FILE", conflicts_with = "command")]
    history: Option<PathBuf>,
    /// Also save its page here
    #[arg(long, value_name = "FILE")]
    html: Option<PathBuf>,
    /// Print the summary as one JSON object. A COMMAND's output then goes to stderr
    #[arg(long)]
    json: bool,
    /// What COMMAND loses
    #[arg(long, requires = "command", value_delimiter = ',', value_name = "WHAT")]
    #[arg(default_value = "leaders,connections,sessions")]
    #[arg(value_parser = one_of::<Harm>(&["leaders", "connections", "sessions"]))]
    lose: Vec<Harm>,
    /// About how long COMMAND is left in peace between two losses
    #[arg(long, requires = "command", value_name = "DURATION", default_value = "1s")]
    #[arg(value_parser = humantime::parse_duration)]
    every: Duration,
    /// A program to run with ZK_HOSTS set, in place of the scenario's clients
    #[arg(last = true)]
    command: Vec<OsString>,
}

fn one_of<T>(names: &'static [&'static str]) -> impl TypedValueParser<Value = T>
where
    T: std::str::FromStr<Err: std::error::Error + Send + Sync> + Clone + Send + Sync + 'static,
{
    PossibleValuesParser::new(names).try_map(|name| name.parse::<T>())
}

fn tick(text: &str) -> Result<Duration, String> {
    let millis = humantime::parse_duration(text).map_err(|error| error.to_string())?.as_millis();
    match millis {
        10..=60_000 => Ok(Duration::from_millis(millis as u64)),
        _ => Err("expected from 10ms to 1m".into()),
    }
}

pub fn run(args: Args) -> crate::Exit {
    let is_program = !args.command.is_empty();
    let source = match &args.scenario {
        None if is_program => Source::parse("program", PLAIN_ENSEMBLE)?,
        name => Source::open(name.as_deref().unwrap_or("live"))?,
    };
    let is_endless = !is_program && args.seed.is_none() && source.is_scenario();
    let live = Live {
        source,
        launch: args.server.unwrap_or_default(),
        promises: args.promises,
        seed: args.seed.unwrap_or_default(),
        time: args.time.or(is_endless.then_some(USUAL_TIME)),
        tick: args.tick,
        patience: args.patience,
        roll_back: args.roll_back,
        keep_going: args.keep_going,
        files: Files { out: args.out, history: args.history, html: args.html },
        arguments: arguments_of_one_round(),
        // `timeout` sends each SIGTERM twice, and sudden ends leave the servers' data behind.
        interrupt: output::interrupt(&[SIGINT])?,
        build: BUILD,
    };
    live.files.prepare()?;
    let report = if is_program {
        let Args { command, lose: harms, every: pause, json: stdout_to_stderr, .. } = args;
        live.run(&Program { command, harms, pause, stdout_to_stderr })?
    } else {
        live.check(|line| _ = writeln!(io::stderr(), "{line}"))?
    };
    match (args.json, is_program) {
        (true, _) => write_json(&mut io::stdout().lock(), &report)?,
        (false, true) => report.write_text(&mut io::stderr().lock())?,
        (false, false) => report.write_text(&mut io::stdout().lock())?,
    }
    Ok(report.status.map_or(output::status(&report.summary), ExitCode::from))
}

/// What came after `zoosim live`, less `--seed` and `--for`.
fn arguments_of_one_round() -> Vec<String> {
    let mut words = std::env::args_os().skip(2).map(|word| word.to_string_lossy().into_owned());
    let mut kept = Vec::new();
    while let Some(word) = words.next() {
        match word.split_once('=').map_or((&*word, false), |(name, _)| (name, true)) {
            ("--seed" | "--for", true) => {}
            ("--seed" | "--for", false) => drop(words.next()),
            ("--", _) => kept.extend([word].into_iter().chain(&mut words)),
            _ => kept.push(word),
        }
    }
    kept
}

/// Run a command, and end all that it started when the parent process ends
#[derive(clap::Args)]
#[command(after_help = "Example:\n  zoosim keep program 4242 -- sleep 60")]
pub struct KeepArgs {
    kind: Keep,
    parent: i32,
    #[arg(last = true, required = true)]
    command: Vec<OsString>,
}

pub fn keep(args: KeepArgs) -> crate::Exit {
    Ok(zoosim_live::keep(args.kind, args.parent, &args.command)?.into())
}
