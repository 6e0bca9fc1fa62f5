//! `zoosim export`: the way back to Apache ZooKeeper.

use std::path::PathBuf;
use std::process::ExitCode;

use zoosim_host::Dirs;

/// Writes a stopped server's data as a data directory that Apache ZooKeeper starts from.
#[derive(clap::Args)]
#[command(after_help = "Example:\n  zoosim export /var/lib/zoosim /var/lib/zookeeper")]
pub struct Args {
    /// The server's dataDir
    data_dir: PathBuf,

    /// Apache's dataDir. It is made if need be, and must not hold a version-2 folder
    out_dir: PathBuf,

    /// The server's dataLogDir, if it has one
    #[arg(long, value_name = "DIR")]
    log_dir: Option<PathBuf>,

    /// Apache's dataLogDir, if it will have one
    #[arg(long, value_name = "DIR")]
    out_log_dir: Option<PathBuf>,
}

pub fn run(args: Args) -> crate::Exit {
    let from = Dirs { data: &args.data_dir, log: args.log_dir.as_ref().unwrap_or(&args.data_dir) };
    let to = Dirs { data: &args.out_dir, log: args.out_log_dir.as_ref().unwrap_or(&args.out_dir) };
    let position = zoosim_host::export(from, to)?;
    let (last, epoch) = (position.last, position.current);
    println!("exported up to {last}, in epoch {epoch}, to {}", args.out_dir.display());
    Ok(ExitCode::SUCCESS)
}
