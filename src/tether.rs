//! The hidden `zoosim tether`, through which `bench` and `profile` start servers that end with them.

use std::ffi::OsString;
use std::io;
use std::os::unix::process::{CommandExt, parent_id};
use std::process::Command;

use nix::sys::prctl;
use nix::sys::signal::Signal;

/// Become a command that the kernel kills when the parent process ends, even by SIGKILL
#[derive(clap::Args)]
#[command(after_help = "Example:\n  zoosim tether 4242 -- sleep 60")]
pub struct Args {
    parent: u32,
    #[arg(last = true, required = true)]
    command: Vec<OsString>,
}

/// The words to put before a command. Start it from the main thread, whose end is what counts.
pub fn launcher() -> io::Result<Vec<OsString>> {
    let (own, id) = (std::env::current_exe()?, std::process::id().to_string());
    Ok(vec![own.into(), "tether".into(), id.into(), "--".into()])
}

pub fn run(Args { parent, command }: Args) -> crate::Exit {
    prctl::set_pdeathsig(Signal::SIGKILL)?;
    if parent_id() != parent {
        return Err(format!("process {parent} has ended, or is not the parent").into());
    }
    let error = Command::new(&command[0]).args(&command[1..]).exec();
    Err(format!("cannot run {}: {error}", command[0].display()).into())
}
