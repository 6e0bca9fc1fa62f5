//! `zoosim serve`: the real server.

use std::path::PathBuf;

use zoosim_host::Settings;

use crate::logging::Logging;

/// Runs a ZooKeeper-compatible server in the foreground, until SIGTERM or SIGINT.
#[derive(clap::Args)]
#[command(after_help = "Example:\n  zoosim serve conf/zoo.cfg")]
pub struct Args {
    /// The configuration. Without it: standalone on 127.0.0.1:2181, with data in ./zoosim-data
    zoo_cfg: Option<PathBuf>,

    #[command(flatten)]
    logging: Logging,

    /// Sample where processor time goes, and at exit write the stacks in folded form
    #[cfg(feature = "sim")]
    #[arg(long, value_name = "FILE")]
    sample_stacks: Option<PathBuf>,
}

pub fn run(args: Args) -> crate::Exit {
    args.logging.around(|| {
        let settings = Settings::load(args.zoo_cfg.as_deref())?;
        let serve = || zoosim_host::serve(settings, || mimalloc::collect(true));
        #[cfg(feature = "sim")]
        if let Some(path) = &args.sample_stacks {
            crate::flame::sample(crate::output::create(path)?, serve)?;
            return Ok(());
        }
        Ok(serve()?)
    })
}
