//! `zoosim profile`.

use std::error::Error;
use std::fs::File;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::Duration;

use clap::value_parser;
use zoosim_profile::{Comparison, Profile, Rig, RigError, USUAL_LOADS, WhatIf};
use zoosim_reports::{ProfileReport, write_json};
use zoosim_search::{Content, Source};
use zoosim_world::{Plan, Who};

use crate::flame;
use crate::output::{BUILD, create};

const WHAT_IF: &str = "What if";

/// Show where a write's time goes, in simulated time
#[derive(clap::Args)]
#[command(after_help = "Examples:
  zoosim profile --html profile.html
  zoosim profile --servers 5 --regions 3
  zoosim profile --save before.json
  zoosim profile --baseline before.json
  zoosim profile --flamegraph cpu.svg

Exit status: 0 measured, 1 a regression or a broken guarantee, 2 bad usage or input.")]
pub struct Args {
    /// A built-in name or a file, for its servers, limits, network and disks
    scenario: Option<String>,
    /// Picks among the scenario's ranges, and draws the delays
    #[arg(long, value_name = "N", default_value_t = 0)]
    seed: u64,
    /// The loads to measure, as writes in flight [default: 1 to 8192, or those of the baseline]
    #[arg(long, value_name = "N,...", value_delimiter = ',')]
    in_flight: Vec<usize>,
    /// Connections that share a load, dealt over the servers
    #[arg(long, value_name = "N", default_value_t = 64, value_parser = value_parser!(u16).range(1..=1000))]
    connections: u16,
    /// Bytes in each value
    #[arg(long, value_name = "BYTES", default_value_t = 100, value_parser = value_parser!(u16).range(1..))]
    value_size: u16,

    /// Print the profile as one JSON object
    #[arg(long)]
    json: bool,
    /// Also write it as a page
    #[arg(long, value_name = "FILE")]
    html: Option<PathBuf>,
    /// Also write it as JSON, for a later --baseline
    #[arg(long, value_name = "FILE")]
    save: Option<PathBuf>,
    /// Compare with a saved profile, and fail if a figure has got worse
    #[arg(long, value_name = "FILE")]
    baseline: Option<PathBuf>,
    /// How much worse than the baseline a figure may be
    #[arg(long, value_name = "PERCENT", default_value = "5", value_parser = percent, requires = "baseline")]
    tolerance: f64,
    /// Also load real servers on loopback, and draw where their processor time goes as SVG
    #[arg(long, value_name = "FILE")]
    flamegraph: Option<PathBuf>,
    /// How long to load the real servers
    #[arg(long = "for", value_name = "DURATION", default_value = "5s", value_parser = time, requires = "flamegraph")]
    duration: Duration,

    /// Voting servers [default: 3]
    #[arg(long, alias = "voters", value_name = "N", value_parser = value_parser!(u8).range(1..=101), help_heading = WHAT_IF)]
    servers: Option<u8>,
    /// Observers beside them [default: 0]
    #[arg(long, value_name = "N", value_parser = value_parser!(u8).range(0..=100), help_heading = WHAT_IF)]
    observers: Option<u8>,
    /// Deal the servers into regions, each with its clients [default: 1]
    #[arg(long, value_name = "N", value_parser = value_parser!(u8).range(1..), help_heading = WHAT_IF)]
    regions: Option<u8>,
    /// The round trip between two regions [default: 70ms]
    #[arg(long, value_name = "DURATION", value_parser = time, help_heading = WHAT_IF)]
    region_rtt: Option<Duration>,
    /// The mean time one way, within a region [default: 350us]
    #[arg(long, value_name = "DURATION", value_parser = time, help_heading = WHAT_IF)]
    link: Option<Duration>,
    /// The mean time of an fsync on every disk [default: 1ms]
    #[arg(long, value_name = "DURATION", value_parser = time, help_heading = WHAT_IF)]
    fsync: Option<Duration>,
    /// Add to each write and fsync of the leader, one follower, all followers or one observer
    #[arg(long, value_name = "ROLE=DURATION", value_parser = slow_disk, help_heading = WHAT_IF)]
    slow_disk: Vec<(Who, Duration)>,
}

type Parsed<T> = Result<T, Box<dyn Error + Send + Sync>>;

fn time(text: &str) -> Parsed<Duration> {
    let allowed = Duration::from_micros(2)..=Duration::from_secs(60);
    let time = Some(humantime::parse_duration(text)?).filter(|time| allowed.contains(time));
    Ok(time.ok_or("expected a time from 2us to 60s")?)
}

fn percent(text: &str) -> Parsed<f64> {
    let percent = Some(text.trim_end_matches('%').parse()?).filter(|it| (0.0..=1e6).contains(it));
    Ok(percent.ok_or("expected a percentage from 0 up")?)
}

fn slow_disk(text: &str) -> Parsed<(Who, Duration)> {
    let expected = "expected leader, follower, followers or observer, as in follower=20ms";
    let (role, by) = text.split_once('=').ok_or(expected)?;
    let mut roles = [Who::Leader, Who::Follower, Who::Followers, Who::Observer].into_iter();
    let who = roles.find(|who| who.to_string().eq_ignore_ascii_case(role.trim()));
    Ok((who.ok_or(expected)?, time(by)?))
}

pub fn run(args: Args) -> crate::Exit {
    let rig = Rig::new(args.plan()?, &args.what_if())?;
    if args.region_rtt.is_some() && rig.setup().regions == 1 {
        return Err("--region-rtt needs --regions 2 or more".into());
    }
    let baseline = args.baseline.as_deref().map(read).transpose()?;
    let loads = args.loads(baseline.as_ref())?;
    loads.iter().try_for_each(|&in_flight| rig.check(in_flight))?;
    if rig.faults_left_out > 0 {
        eprintln!(
            "note: a profile has its own steady load, and leaves out faults that come and go"
        );
    }
    let loads = match loads.into_iter().map(|in_flight| rig.measure(in_flight)).collect() {
        Err(broken @ RigError::Broken(..)) => {
            eprintln!("error: {broken}");
            return Ok(ExitCode::FAILURE);
        }
        loads => loads?,
    };
    let profile = Profile {
        zoosim_profile: Profile::FORMAT,
        build: BUILD.into(),
        scenario: args.scenario,
        seed: args.seed,
        setup: rig.setup(),
        loads,
    };
    let comparison = baseline.map(|baseline| Comparison::new(&baseline, &profile, args.tolerance));
    let report = ProfileReport { profile: &profile, baseline: comparison.as_ref() };

    if let Some(mut file) = args.save.as_deref().map(create).transpose()? {
        write_json(&mut file, &profile).and_then(|()| file.flush())?;
    }
    if let Some(mut file) = args.html.as_deref().map(create).transpose()? {
        report.page().write_html(&mut file).and_then(|()| file.flush())?;
    }
    match args.json {
        true => write_json(&mut io::stdout().lock(), &report)?,
        false => report.write_text(&mut io::stdout().lock())?,
    }
    if let Some(path) = &args.flamegraph {
        let file = create(path)?;
        let in_flight = args.in_flight.iter().copied().max();
        eprintln!("Loading real servers for {:?} to draw {}", args.duration, path.display());
        flame::draw(&profile.setup, in_flight, args.duration, file)?;
    }
    let regressed = comparison.is_some_and(|comparison| comparison.regressions().count() > 0);
    Ok(if regressed { ExitCode::FAILURE } else { ExitCode::SUCCESS })
}

fn read(path: &Path) -> Result<Profile, String> {
    let profile = File::open(path).map_err(Into::into).and_then(Profile::read);
    profile.map_err(|error| format!("{}: {error}", path.display()))
}

impl Args {
    fn plan(&self) -> Result<Plan, Box<dyn Error>> {
        let source = self.scenario.as_deref().map(Source::open).transpose()?;
        let plan = match source.map(|source| source.content) {
            Some(Content::Scenario(scenario)) => scenario.plan(self.seed),
            Some(Content::Case(case)) => case.plan,
            None => Plan::default(),
        };
        Ok(Plan { seed: self.seed, ..plan })
    }

    fn what_if(&self) -> WhatIf {
        WhatIf {
            voters: self.servers,
            observers: self.observers,
            regions: self.regions,
            region_rtt: self.region_rtt,
            link: self.link,
            fsync: self.fsync,
            slow_disks: self.slow_disk.clone(),
            value_size: self.value_size,
            connections: self.connections.into(),
        }
    }

    /// In rising order. A baseline must have each, or it would go uncompared.
    fn loads(&self, baseline: Option<&Profile>) -> Result<Vec<usize>, String> {
        let saved: Option<Vec<_>> =
            baseline.map(|baseline| baseline.loads.iter().map(|load| load.in_flight).collect());
        let mut loads = match &saved {
            _ if !self.in_flight.is_empty() => self.in_flight.clone(),
            Some(saved) => saved.clone(),
            None => USUAL_LOADS.into(),
        };
        loads.sort_unstable();
        loads.dedup();
        match saved.filter(|saved| !loads.iter().all(|load| saved.contains(load))) {
            Some(saved) => Err(format!("--in-flight: the baseline has only the loads {saved:?}")),
            None => Ok(loads),
        }
    }
}
