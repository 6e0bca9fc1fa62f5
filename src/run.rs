//! `zoosim run`.

use std::num::NonZeroU16;
use std::path::PathBuf;
use std::time::Duration;

use signal_hook::consts::{SIGINT, SIGTERM};
use zoosim_reports::Progress;
use zoosim_search::{BugChoice, Campaign, Seeds, Shard, Source, Watcher};

use crate::output::{BUILD, Formats};

const USUAL_TIME: Duration = Duration::from_secs(10);
/// With a bug on, the campaign is expected to end early by finding it.
const TIME_WITH_BUG: Duration = Duration::from_secs(60);

/// Simulate ensembles under faults, and check every guarantee
#[derive(clap::Args)]
#[command(after_help = "Examples:
  zoosim run
  zoosim run --bug ZK-1154
  zoosim run partitions my-scenario.toml --seeds 0..10000 --junit results.xml --html results.html")]
pub struct Args {
    /// Built-in names, scenario files, failure files, or directories of them
    #[arg(value_name = "SCENARIO", default_value = "swarm")]
    scenarios: Vec<String>,
    /// Run this one seed
    #[arg(long, value_name = "N", conflicts_with_all = ["seeds", "time"])]
    seed: Option<u64>,
    /// Run these seeds, from A up to but not including B
    #[arg(long, value_name = "A..B")]
    seeds: Option<Seeds>,
    /// Start no run after this long [default without seeds: 10s, or 1m with --bug]
    #[arg(long = "for", value_name = "DURATION", value_parser = humantime::parse_duration)]
    time: Option<Duration>,
    /// Runs at once [default: one for each core]
    #[arg(long, short, value_name = "N")]
    jobs: Option<NonZeroU16>,
    /// Switch a known bug on; `none` switches off that of a failure file
    #[arg(long, value_name = "ID")]
    bug: Option<BugChoice>,
    /// Go on after a failure
    #[arg(long)]
    keep_going: bool,
    /// Save failures as they were found
    #[arg(long)]
    no_shrink: bool,
    /// Run part K of N, counted from 0, for `zoosim merge` to join
    #[arg(long, value_name = "K/N")]
    shard: Option<Shard>,
    /// Where failure files go, with their pages and that of a campaign that fails
    #[arg(long, value_name = "DIR", default_value = "zoosim-out")]
    out: PathBuf,
    #[command(flatten)]
    formats: Formats,
}

pub fn run(args: Args) -> crate::Exit {
    let mut sources = Vec::new();
    for name in &args.scenarios {
        sources.extend(Source::open_all(name)?);
    }
    let seeds = args.seed.map(Seeds::one).or(args.seeds);
    let is_endless = seeds.is_none() && sources.iter().any(Source::is_scenario);
    let usual_time = args.bug.and_then(|choice| choice.0).map_or(USUAL_TIME, |_| TIME_WITH_BUG);
    let plain = Campaign::new(sources, seeds.unwrap_or(Seeds::ENDLESS), BUILD);
    let campaign = Campaign {
        shard: args.shard,
        time: args.time.or(is_endless.then_some(usual_time)),
        jobs: args.jobs.map_or(plain.jobs, Into::into),
        bug: args.bug,
        keep_going: args.keep_going,
        shrink: !args.no_shrink,
        out: Some(args.out.clone()),
        ..plain
    };
    campaign.check()?;
    let mut output = args.formats.open()?;

    let interrupt = crate::output::interrupt(&[SIGINT, SIGTERM])?;
    let progress = Progress::start(&campaign);
    let summary = campaign.run(&interrupt, &progress);
    if summary.failures.iter().flat_map(|it| &it.file).any(|file| file.starts_with(&args.out)) {
        let shard = args.shard.map(|it| format!("-{}-of-{}", it.index, it.count));
        let page = args.out.join(format!("campaign{}.html", shard.unwrap_or_default()));
        output.default_page(page).unwrap_or_else(|error| progress.warn(&error));
    }
    output.finish(&summary, Some(progress.finish()))
}
