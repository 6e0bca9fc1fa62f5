//! `zoosim hunt`.

use std::io::{self, Write};
use std::num::NonZeroU16;
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use zoosim_reports::BugTable;
use zoosim_search::{BugChoice, Campaign, Hunter, Refresh, Source};
use zoosim_server::hooks::Bug;

use crate::output::BUILD;

/// Measure how quickly the search finds each known bug, or refresh their regression cases
#[derive(clap::Args)]
#[command(after_help = "Exits with 1 if a bug is not found.

Examples:
  zoosim hunt > table.md
  zoosim hunt ZK-1154 ZK-4643 --starts 9
  zoosim hunt --refresh scenarios/regressions")]
pub struct Args {
    /// [default: all]
    #[arg(value_name = "BUG")]
    bugs: Vec<BugChoice>,
    /// The built-in name or file to search with
    #[arg(long, value_name = "SCENARIO", default_value = "swarm")]
    scenario: String,
    /// Hunts for each bug, which start a million seeds apart
    #[arg(long, value_name = "N", default_value = "5")]
    starts: NonZeroU16,
    /// Give up a hunt after this long
    #[arg(long = "for", value_name = "DURATION", default_value = "1m")]
    #[arg(value_parser = humantime::parse_duration)]
    time: Duration,
    /// Runs at once [default: one for each core]
    #[arg(long, short, value_name = "N")]
    jobs: Option<NonZeroU16>,
    /// Keep in DIR, for each bug, a case that fails with it on and passes with it off
    #[arg(long, value_name = "DIR", conflicts_with = "starts")]
    refresh: Option<PathBuf>,
}

pub fn run(args: Args) -> crate::Exit {
    let bugs: Option<Vec<_>> = args.bugs.iter().map(|choice| choice.0).collect();
    let bugs = bugs.ok_or("`none` cannot be hunted; `zoosim run` looks for unknown bugs")?;
    let bugs = if bugs.is_empty() { Bug::ALL } else { &bugs };
    let scenario = Source::open(&args.scenario)?;
    if !scenario.is_scenario() {
        return Err(format!("{} is a failure file, not a scenario", scenario.name).into());
    }
    let jobs = args.jobs.map_or_else(Campaign::usual_jobs, Into::into);
    let hunter = Hunter { scenario, time: args.time, jobs, build: BUILD.into() };

    let mut found_all = true;
    if let Some(directory) = &args.refresh {
        for &bug in bugs {
            let refresh = hunter.refresh(bug, directory)?;
            found_all &= refresh != Refresh::NotFound;
            writeln!(io::stdout(), "{:22} {refresh}", bug.id())?;
        }
    } else {
        let mut table = BugTable::start(io::stdout())?;
        for &bug in bugs {
            let hunts = hunter.measure(bug, args.starts.get().into());
            found_all &= hunts.iter().all(|hunt| hunt.catch.is_some());
            table.add(bug, &hunts)?;
            for seed in hunts.iter().flat_map(|hunt| &hunt.strays) {
                eprintln!("warning: {} seed {seed} fails with no bug on", args.scenario);
            }
        }
        table.finish()?;
    }
    Ok(if found_all { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}
