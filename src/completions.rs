//! `zoosim completions`: a script for a shell's tab key.

use std::io::Write;
use std::process::ExitCode;

use clap::CommandFactory;

/// Prints a script that completes zoosim's commands and options in a shell.
#[derive(clap::Args)]
#[command(after_help = "Example:
  zoosim completions bash > ~/.local/share/bash-completion/completions/zoosim")]
pub struct Args {
    shell: clap_complete::Shell,
}

pub fn run(args: Args) -> crate::Exit {
    // The generator panics if it cannot write.
    let mut script = Vec::new();
    clap_complete::generate(args.shell, &mut crate::Command::command(), "zoosim", &mut script);
    std::io::stdout().write_all(&script)?;
    Ok(ExitCode::SUCCESS)
}
