//! `zoosim monitor`: collects and publishes metrics.

use std::time::Duration;

use humantime::parse_duration;
use zoosim_monitor::{Endpoint, JobPath, Prefix, Settings};

use crate::logging::Logging;

const LONGEST_DEFAULT_TIMEOUT: Duration = Duration::from_secs(5);

/// Watches any ZooKeeper-compatible ensemble, for Prometheus, Graphite and a status page.
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  zoosim monitor --hosts zk1:2181,zk2:2181,zk3:2181\n  \
    zoosim monitor --hosts 127.0.0.1:2181 --graphite 127.0.0.1:2003 --jobs '/overlord/resources/*/commands'")]
pub struct Args {
    /// The client port of every server, as host:port,host:port
    #[arg(long, required = true, value_delimiter = ',', value_parser = endpoint::<2181>)]
    hosts: Vec<Endpoint>,

    /// How often to collect
    #[arg(long, value_name = "DURATION", default_value = "10s", value_parser = parse_duration)]
    every: Duration,

    /// When a collector counts as hung, and is restarted [default: --every, or 5s if that is less]
    #[arg(long, value_name = "DURATION", value_parser = parse_duration)]
    timeout: Option<Duration>,

    /// Where to serve the status page and /metrics
    #[arg(long, value_name = "HOST:PORT", default_value = "127.0.0.1:9141", value_parser = endpoint::<9141>)]
    listen: Endpoint,

    /// A host name by which a proxy on this machine asks for them
    #[arg(long, value_name = "NAME", value_delimiter = ',')]
    allow_host: Vec<String>,

    /// The plain text port of Graphite or Riemann
    #[arg(long, value_name = "HOST:PORT", value_parser = endpoint::<2003>)]
    graphite: Option<Endpoint>,

    /// What each Graphite path begins with
    #[arg(long, default_value = "zookeeper")]
    prefix: Prefix,

    /// Follow the children of this node through their states; * is any name. May be repeated
    #[arg(long, value_name = "PATH")]
    jobs: Vec<JobPath>,

    /// Read the jobs with this digest login. ZOOSIM_AUTH does the same, unseen by other users
    #[arg(long, value_name = "USER:PASSWORD")]
    auth: Option<String>,

    /// Stop after this long, in place of at SIGTERM or SIGINT
    #[arg(long = "for", value_name = "DURATION", value_parser = parse_duration)]
    stop_after: Option<Duration>,

    #[command(flatten)]
    logging: Logging,
}

fn endpoint<const USUAL_PORT: u16>(text: &str) -> Result<Endpoint, String> {
    Endpoint::parse(text, USUAL_PORT)
}

pub fn run(args: Args) -> crate::Exit {
    args.logging.around(|| {
        Ok(zoosim_monitor::run(Settings {
            hosts: args.hosts,
            every: args.every,
            timeout: args.timeout.unwrap_or(args.every.min(LONGEST_DEFAULT_TIMEOUT)),
            listen: args.listen,
            allowed_hosts: args.allow_host,
            graphite: args.graphite,
            prefix: args.prefix,
            jobs: args.jobs,
            login: crate::login(args.auth)?,
            stop_after: args.stop_after,
        })?)
    })
}
