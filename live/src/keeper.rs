//! A small process that stands between zoosim and each command that it starts.
//!
//! The kernel hands the keeper every orphan of that command, however it forked or detached, and
//! tells it when zoosim ends, even by SIGKILL. The keeper then kills all that is below it.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::os::unix::process::CommandExt;
use std::process::Command;
use std::{fs, io};

use nix::sys::prctl;
use nix::sys::signal::{Signal, kill};
use nix::sys::wait::{WaitPidFlag, WaitStatus, waitpid};
use nix::unistd::{Pid, getpgid, getpid, getppid};
use tokio::signal::unix::{SignalKind, signal};

/// As in shells.
const NOT_RUN: u8 = 127;
pub const SIGNALLED: u8 = 128;
pub const KILLED: u8 = SIGNALLED + Signal::SIGKILL as u8;

#[derive(Clone, Copy, Debug, PartialEq, strum::EnumString, strum::IntoStaticStr)]
#[strum(serialize_all = "kebab-case")]
pub enum Keep {
    /// Lives on while anything that it started does, since a start script may leave a daemon.
    Server,
    /// Ends with its first process, and shares zoosim's terminal.
    Program,
}

/// The keeper's `main`. Returns the command's exit status.
pub fn keep(kind: Keep, parent: i32, command: &[OsString]) -> io::Result<u8> {
    let parent = Pid::from_raw(parent);
    let (program, arguments) = command.split_first().ok_or(io::ErrorKind::InvalidInput)?;
    let mut command = Command::new(program);
    command.args(arguments);
    // So that ending zoosim by its name spares the keepers.
    prctl::set_name(c"keeper")?;
    prctl::set_child_subreaper(true)?;
    prctl::set_pdeathsig(Signal::SIGTERM)?;
    let runtime = tokio::runtime::Builder::new_current_thread().enable_io().build()?;
    let status = runtime.block_on(watch(kind, parent, command));
    // Each death may hand over more orphans.
    while signal_descendants(getpid(), Signal::SIGKILL) > 0 && waitpid(None, None).is_ok() {}
    status
}

async fn watch(kind: Keep, parent: Pid, mut command: Command) -> io::Result<u8> {
    let (mut end, mut hangup) = (signal(SignalKind::terminate())?, signal(SignalKind::hangup())?);
    let mut death = signal(SignalKind::child())?;
    if getppid() != parent {
        return Ok(KILLED);
    }
    if kind == Keep::Program {
        command.process_group(getpgid(Some(parent))?.as_raw());
    }
    let first = match command.spawn() {
        Ok(child) => Pid::from_raw(child.id() as i32),
        Err(error) => {
            eprintln!("error: cannot run {}: {error}", command.get_program().display());
            return Ok(NOT_RUN);
        }
    };
    let mut status = 0;
    loop {
        tokio::select! {
            _ = end.recv() => return Ok(KILLED),
            _ = hangup.recv() => return Ok(KILLED),
            _ = death.recv() => {}
        }
        loop {
            status = match waitpid(None, Some(WaitPidFlag::WNOHANG)) {
                Ok(WaitStatus::StillAlive) => break,
                Ok(WaitStatus::Exited(pid, code)) if pid == first => code as u8,
                Ok(WaitStatus::Signaled(pid, by, _)) if pid == first => SIGNALLED + by as u8,
                Ok(_) => continue,
                Err(_) => return Ok(status),
            };
            // A script that was asked to stop may be gone before its server is.
            let is_orderly = status == 0 || status == SIGNALLED + Signal::SIGTERM as u8;
            if kind == Keep::Program || !is_orderly {
                return Ok(status);
            }
        }
    }
}

/// Returns how many processes got the signal.
pub fn signal_descendants(root: Pid, signal: Signal) -> usize {
    let mut children = BTreeMap::<i32, Vec<i32>>::new();
    let entries = fs::read_dir("/proc").into_iter().flatten().flatten();
    for pid in entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok()) {
        parent_of(pid).into_iter().for_each(|parent| children.entry(parent).or_default().push(pid));
    }
    let (mut family, mut count) = (vec![root.as_raw()], 0);
    let mut waiting = family.clone();
    while let Some(parent) = waiting.pop() {
        for pid in children.remove(&parent).unwrap_or_default() {
            // The survey takes a while, in which an id may have passed to a stranger.
            match parent_of(pid) {
                Some(parent) if !family.contains(&parent) => continue,
                Some(_) => count += usize::from(kill(Pid::from_raw(pid), signal).is_ok()),
                None => {}
            }
            family.push(pid);
            waiting.push(pid);
        }
    }
    count
}

fn parent_of(pid: i32) -> Option<i32> {
    let stat = fs::read(format!("/proc/{pid}/stat")).ok()?;
    // The name, which may hold anything, is followed by the state and the parent.
    let rest = str::from_utf8(stat.rsplit(|&byte| byte == b')').next()?).ok()?;
    rest.split_whitespace().nth(1)?.parse().ok()
}
