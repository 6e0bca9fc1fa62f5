//! One server, across its restarts.

use std::ffi::OsString;
use std::fs::{self, OpenOptions};
use std::io;
use std::net::{Ipv4Addr, SocketAddr};
use std::path::PathBuf;
use std::process::Stdio;

use nix::sys::signal::Signal;
use zoosim_check::ServerId;
use zoosim_load::Ports;
use zoosim_wire::Zxid;

use super::Mode;
use super::peers::Peer;
use crate::Keep;
use crate::process::Process;

const LAST_LINES: usize = 12;

pub struct Server {
    pub id: ServerId,
    pub home: PathBuf,
    pub mode: Mode,
    pub zxid: Zxid,
    /// Counts its starts.
    pub life: u32,
    command: Vec<OsString>,
    jvm_flags: String,
    process: Option<Process>,
    /// After the process, so that they stay claimed until it has ended.
    ports: Ports,
    /// The process was told to end.
    ending: bool,
    /// How many faults keep it down, and how many keep it paused.
    held: u32,
    paused: u32,
}

impl Server {
    pub(super) fn new(
        id: ServerId,
        ports: Ports,
        home: PathBuf,
        command: Vec<OsString>,
        jvm_flags: String,
    ) -> Server {
        Server {
            id,
            home,
            mode: Mode::Down,
            zxid: Zxid::ZERO,
            life: 0,
            ports,
            command,
            jvm_flags,
            process: None,
            ending: false,
            held: 0,
            paused: 0,
        }
    }

    pub fn client_address(&self) -> SocketAddr {
        (Ipv4Addr::LOCALHOST, self.ports.numbers[0]).into()
    }

    pub(super) fn own(&self) -> Peer {
        let [_, _, quorum, election] = self.ports.numbers.map(|n| (Ipv4Addr::LOCALHOST, n).into());
        Peer { quorum, election }
    }

    pub fn data(&self) -> PathBuf {
        self.home.join("data")
    }

    pub fn output(&self) -> PathBuf {
        self.home.join("output")
    }

    pub fn last_words(&self) -> Vec<String> {
        let output = fs::read(self.output()).unwrap_or_default();
        let output = String::from_utf8_lossy(&output);
        let skipped = output.lines().count().saturating_sub(LAST_LINES);
        output.lines().skip(skipped).map(Into::into).collect()
    }

    /// It has a process, and nobody has told that to end.
    pub fn is_up(&self) -> bool {
        self.process.is_some() && !self.ending
    }

    pub fn is_gone(&self) -> bool {
        self.process.is_none()
    }

    pub fn is_held(&self) -> bool {
        self.held > 0
    }

    pub fn is_paused(&self) -> bool {
        self.paused > 0
    }

    /// As `kill -9`. It stays down until `release`.
    pub fn kill(&mut self) {
        self.end(Process::kill);
    }

    /// Asks it to shut down. It stays down until `release`.
    pub fn stop(&mut self) {
        self.end(|process| process.signal(Signal::SIGTERM));
    }

    fn end(&mut self, how: impl Fn(&mut Process)) {
        self.process.iter_mut().for_each(how);
        (self.held, self.ending, self.mode) = (self.held + 1, true, Mode::Down);
    }

    /// A process that has not shut down by now is killed.
    pub fn release(&mut self) {
        self.held -= 1;
        self.process.iter_mut().for_each(Process::kill);
    }

    pub fn pause(&mut self) {
        self.paused += 1;
        self.process.iter_mut().for_each(|process| process.signal(Signal::SIGSTOP));
    }

    pub fn resume(&mut self) {
        self.paused -= 1;
        if let Some(process) = self.process.as_mut().filter(|_| self.paused == 0) {
            process.signal(Signal::SIGCONT);
        }
    }

    /// Starts it if it should run. Returns the exit status if it has ended by itself.
    pub fn tend(&mut self) -> io::Result<Option<u8>> {
        if let Some(status) = self.process.as_mut().and_then(Process::status) {
            self.process = None;
            if !self.ending {
                self.mode = Mode::Down;
                return Ok(Some(status));
            }
        }
        if self.process.is_none() && self.held == 0 && self.paused == 0 {
            self.process = Some(self.start()?);
            (self.ending, self.mode, self.life) = (false, Mode::Starting, self.life + 1);
        }
        Ok(None)
    }

    fn start(&self) -> io::Result<Process> {
        let output = OpenOptions::new().create(true).append(true).open(self.output())?;
        let errors = output.try_clone()?;
        Process::start(Keep::Server, &self.command, |command| {
            // Every JVM reads the first of these. Start scripts, and zoosim, read the second.
            for name in ["JAVA_TOOL_OPTIONS", "SERVER_JVMFLAGS"] {
                let users = std::env::var(name).unwrap_or_default();
                command.env(name, format!("{users} {}", self.jvm_flags));
            }
            command.stdin(Stdio::null()).stdout(output).stderr(errors)
        })
    }
}
