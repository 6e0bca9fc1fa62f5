//! `zoosim man`: the help of every command, as manual pages.

use std::path::PathBuf;
use std::process::ExitCode;

use clap::CommandFactory;

/// Writes a manual page for each command.
#[derive(clap::Args)]
#[command(after_help = "Example:\n  zoosim man ~/.local/share/man/man1")]
pub struct Args {
    /// The folder for the pages. It is made if need be
    dir: PathBuf,
}

pub fn run(Args { dir }: Args) -> crate::Exit {
    std::fs::create_dir_all(&dir)
        .and_then(|()| clap_mangen::generate_to(crate::Command::command(), &dir))
        .map_err(|error| format!("{}: {error}", dir.display()))?;
    Ok(ExitCode::SUCCESS)
}
