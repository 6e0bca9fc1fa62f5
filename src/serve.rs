//! `zoosim serve`: the real server.

use std::io::IsTerminal;
use std::path::PathBuf;
use std::process::ExitCode;

use tracing_subscriber::EnvFilter;
use zoosim_host::Settings;

/// Runs a ZooKeeper-compatible server in the foreground, until SIGTERM or SIGINT.
#[derive(clap::Args)]
#[command(after_help = "Example:\n  zoosim serve conf/zoo.cfg")]
pub struct Args {
    /// The configuration. Without it: standalone on 127.0.0.1:2181, with data in ./zoosim-data
    zoo_cfg: Option<PathBuf>,

    /// What to log on stderr, such as `debug` or `warn,zoosim_host=debug`
    #[arg(long, value_name = "FILTER", default_value = "info")]
    log: String,

    /// Sample where processor time goes, and at exit write the stacks in folded form
    #[cfg(feature = "sim")]
    #[arg(long, value_name = "FILE")]
    sample_stacks: Option<PathBuf>,
}

pub fn run(args: Args) -> crate::Exit {
    tracing_subscriber::fmt()
        .with_env_filter(EnvFilter::try_new(args.log)?)
        .with_writer(std::io::stderr)
        .with_ansi(std::io::stderr().is_terminal())
        .with_target(false)
        .log_internal_errors(false)
        .init();
    let settings = Settings::load(args.zoo_cfg.as_deref())?;
    #[cfg(feature = "sim")]
    if let Some(path) = &args.sample_stacks {
        crate::flame::sample(crate::output::create(path)?, || zoosim_host::serve(settings))?;
        return Ok(ExitCode::SUCCESS);
    }
    zoosim_host::serve(settings)?;
    Ok(ExitCode::SUCCESS)
}
