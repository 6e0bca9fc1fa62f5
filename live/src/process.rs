//! A command and all that it starts, run under a keeper. Dropping it ends them.

use std::ffi::OsString;
use std::io;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Child, Command};

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

use crate::Keep;
use crate::keeper::{SIGNALLED, signal_descendants};

pub struct Process {
    keeper: Child,
}

impl Process {
    /// `prepare` sets the environment and the standard streams, which the keeper passes on.
    pub fn start(
        kind: Keep,
        command: &[OsString],
        prepare: impl FnOnce(&mut Command) -> &mut Command,
    ) -> io::Result<Process> {
        // This path still works if the program's file is replaced during a long run.
        let mut keeper = Command::new("/proc/self/exe");
        keeper.arg0("keeper").args(["keep", kind.into(), &std::process::id().to_string(), "--"]);
        // In a group of its own, it outlives a signal to ours.
        keeper.args(command).process_group(0);
        Ok(Process { keeper: prepare(&mut keeper).spawn()? })
    }

    /// As a shell would report it, once every process is gone.
    pub fn status(&mut self) -> Option<u8> {
        let status = self.keeper.try_wait().ok()??;
        Some(status.code().or(status.signal().map(|by| by + i32::from(SIGNALLED)))? as u8)
    }

    pub fn signal(&mut self, signal: Signal) {
        if let Some(keeper) = self.living_keeper() {
            signal_descendants(keeper, signal);
        }
    }

    /// As `kill -9`. It does not wait.
    pub fn kill(&mut self) {
        if let Some(keeper) = self.living_keeper() {
            _ = kill(keeper, Signal::SIGTERM);
        }
    }

    /// Once it has been waited for, its id may be another's.
    fn living_keeper(&mut self) -> Option<Pid> {
        self.status().is_none().then(|| Pid::from_raw(self.keeper.id() as i32))
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.kill();
        _ = self.keeper.wait();
    }
}
