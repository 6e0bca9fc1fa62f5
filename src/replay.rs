//! `zoosim replay`.

use std::fmt;
use std::io::{self, Write};
use std::path::PathBuf;
use std::time::Duration;

use tracing_subscriber::EnvFilter;
use tracing_subscriber::fmt::format::Writer;
use zoosim_reports::text::plain;
use zoosim_reports::{Timeline, write_replay_json, write_told};
use zoosim_search::{BugChoice, Campaign, Ending, Seeds, Source, Totals, Trial, plan_to_toml};
use zoosim_world::Options;

use crate::output::{self, BUILD};

/// Run one seed or failure file again, and tell its story
#[derive(clap::Args)]
#[command(after_help = "Examples:
  zoosim replay zoosim-out/swarm-17-ZK-1154.toml --html run.html
  zoosim replay swarm --seed 17 --until 12.5s --trace zoosim_server=debug")]
pub struct Args {
    /// A failure file, or with --seed a built-in name or scenario file
    #[arg(value_name = "FILE|SCENARIO")]
    source: String,
    /// The seed to run the scenario with
    #[arg(long, value_name = "N")]
    seed: Option<u64>,
    /// Switch a known bug on; `none` switches off that of a failure file
    #[arg(long, value_name = "ID")]
    bug: Option<BugChoice>,
    /// Print the logs that pass this filter, such as `debug`, to stderr
    #[arg(long, value_name = "FILTER")]
    trace: Option<String>,
    /// Stop at this simulated time, and compare the servers' roles, logs, disks and trees
    #[arg(long, value_name = "TIME", value_parser = humantime::parse_duration)]
    until: Option<Duration>,
    /// Save what the clients saw, for `zoosim check`
    #[arg(long, value_name = "FILE")]
    history: Option<PathBuf>,
    /// Also write the run as a page
    #[arg(long, value_name = "FILE")]
    html: Option<PathBuf>,
    /// Tell every step and operation, not only those that matter
    #[arg(long, conflicts_with = "json")]
    full: bool,
    /// Print the whole plan before the story
    #[arg(long, conflicts_with = "json")]
    plan: bool,
    /// Print the summary and the story as one JSON object
    #[arg(long)]
    json: bool,
}

pub fn run(args: Args) -> crate::Exit {
    let source = Source::open(&args.source)?;
    let seed = match (source.is_scenario(), args.seed) {
        (true, None) => Err(format!("{} is a scenario, so it needs --seed N", source.name)),
        (false, Some(_)) => {
            Err(format!("{} holds its own plan, so it takes no --seed", source.name))
        }
        (_, seed) => Ok(seed.unwrap_or_default()),
    }?;
    if let Some(filter) = &args.trace {
        // The executor logs each task and timer, which says nothing about ZooKeeper.
        let filter = EnvFilter::try_new(format!("madsim=off,{filter}"))
            .map_err(|error| format!("--trace: {error}"))?;
        let logs = tracing_subscriber::fmt().with_env_filter(filter).with_writer(io::stderr);
        logs.with_ansi(false).with_timer(stamp as fn(&mut Writer<'_>) -> fmt::Result).init();
    }
    let history_file = args.history.as_deref().map(output::create).transpose()?;
    let page = args.html.as_deref().map(output::create).transpose()?;

    let (until, messages) = (args.until, page.is_some());
    let options = Options { until, messages, history: true, story: true, ..Options::default() };
    let trial = Trial::run(&source, seed, args.bug, options);
    let campaign = Campaign::new(vec![source.clone()], Seeds::one(seed), BUILD);
    let mut summary = Campaign { bug: args.bug, ..campaign }.empty_summary();
    summary.add_run(0, &Totals::of(&trial.outcome), trial.failure(None));
    if args.until.is_some_and(|until| trial.outcome.sim_time >= until) {
        summary.ended = Ending::Time;
    }

    if let Some(file) = history_file {
        trial.outcome.history.as_ref().ok_or("a run that hangs leaves no history")?.write(file)?;
    }
    let mut timeline = Timeline::of_trial(&trial);
    if let Some((command, until)) = timeline.command.as_mut().zip(until) {
        *command +=
            &format!(" --until {}", humantime::format_duration(until).to_string().replace(' ', ""));
    }
    if let Some(mut page) = page {
        timeline.write_html(&mut page)?;
    }
    if args.full {
        timeline.tell_everything();
    }
    let mut out = io::stdout().lock();
    if args.plan {
        writeln!(out, "{}", plan_to_toml(&trial.plan)?)?;
    }
    if args.json {
        write_replay_json(&mut out, &trial, &summary)?;
    } else {
        write_told(&mut out, &timeline, &trial, &summary, until)?;
    }
    if let Some(mismatch) = trial.mismatch().filter(|_| args.until.is_none()) {
        eprintln!("warning: {}", plain(mismatch));
    }
    Ok(output::status(&summary))
}

fn stamp(out: &mut Writer<'_>) -> fmt::Result {
    let (time, party) = zoosim_world::trace_stamp().unwrap_or_default();
    let party = party.map(|party| party.to_string()).unwrap_or_default();
    write!(out, "{:>11.6}s  {party:9}", time.as_secs_f64())
}
