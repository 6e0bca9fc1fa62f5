//! A command and all that it starts, run under a keeper. Dropping it ends them.

use std::ffi::OsString;
use std::io;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command};

use nix::sys::signal::{Signal, kill, killpg};
use nix::sys::wait::{Id, WaitPidFlag, WaitStatus, waitid};
use nix::unistd::Pid;

use crate::Keep;
use crate::keeper::{KILLED, SIGNALLED, signal_descendants};

pub struct Process {
    /// It is collected only on drop. Until then its id, and that of its group, are nobody else's.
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

    /// As a shell would report it, once the keeper has ended.
    pub fn status(&mut self) -> Option<u8> {
        match self.peek(WaitPidFlag::WNOHANG) {
            Ok(WaitStatus::StillAlive) => None,
            Ok(WaitStatus::Exited(_, code)) => Some(code as u8),
            Ok(WaitStatus::Signaled(_, by, _)) => Some(SIGNALLED + by as u8),
            _ => Some(KILLED),
        }
    }

    pub fn signal(&mut self, signal: Signal) {
        if self.status().is_none() {
            signal_descendants(self.id(), signal);
        }
    }

    /// As `kill -9`. It does not wait.
    pub fn kill(&mut self) {
        if self.status().is_none() {
            _ = kill(self.id(), Signal::SIGTERM);
        }
    }

    fn id(&self) -> Pid {
        Pid::from_raw(self.keeper.id() as i32)
    }

    fn peek(&self, flags: WaitPidFlag) -> nix::Result<WaitStatus> {
        waitid(Id::Pid(self.id()), flags | WaitPidFlag::WEXITED | WaitPidFlag::WNOWAIT)
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.kill();
        // A keeper that was killed itself has left its server running.
        if let Ok(WaitStatus::Signaled(..)) = self.peek(WaitPidFlag::empty()) {
            _ = killpg(self.id(), Signal::SIGKILL);
        }
        _ = self.keeper.wait();
    }
}
