//! Real server processes on loopback, which end when the ensemble is dropped.

use std::ffi::OsString;
use std::fs::{self, OpenOptions};
use std::io::{self, Read, Write};
use std::net::{Ipv4Addr, SocketAddr, TcpStream, UdpSocket};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use socket2::{Domain, Socket, Type};
use tempfile::TempDir;

use crate::{Error, Result};

const PATIENCE: Duration = Duration::from_secs(120);

/// Free ports for one server: client, secure client, quorum and election.
pub struct Ports {
    pub numbers: [u16; 4],
    /// Holding the same number in UDP keeps other ensembles off them, also while a server is down.
    _claim: UdpSocket,
}

impl Ports {
    /// They lie below the range that outgoing connections draw from.
    pub fn claim() -> io::Result<Ports> {
        let start = std::process::id() as usize % 2000;
        let mut firsts = (10_000..18_000).step_by(4).cycle().skip(start).take(2000);
        let found = firsts.find_map(|first| {
            let _claim = UdpSocket::bind((Ipv4Addr::LOCALHOST, first)).ok()?;
            let numbers = [first, first + 1, first + 2, first + 3];
            numbers.iter().all(|&port| probe(port).is_ok()).then_some(Ports { numbers, _claim })
        });
        found.ok_or(io::Error::other("there are no free ports from 10000 to 18000"))
    }
}

/// Fails if the port is taken. It does not listen: a process that another thread is starting holds
/// a copy of each socket for a moment, and a listening one would keep the server off its port.
fn probe(port: u16) -> io::Result<Socket> {
    let socket = Socket::new(Domain::IPV4, Type::STREAM, None)?;
    socket.set_reuse_address(true)?;
    socket.bind(&SocketAddr::from((Ipv4Addr::LOCALHOST, port)).into())?;
    Ok(socket)
}

/// Servers are numbered from 0 here. Each one's `myid` is one more.
pub struct Ensemble {
    /// To this is added the path of a `zoo.cfg`.
    command: Vec<OsString>,
    pub ports: Vec<Ports>,
    processes: Vec<Option<Child>>,
    root: TempDir,
}

impl Ensemble {
    /// Writes the files of `size` servers in a new folder under `dir`, and starts none.
    pub fn new(
        command: Vec<OsString>,
        size: usize,
        settings: &str,
        dir: &Path,
    ) -> Result<Ensemble> {
        let ensemble = Ensemble {
            command,
            ports: (0..size).map(|_| Ports::claim()).collect::<io::Result<_>>()?,
            processes: (0..size).map(|_| None).collect(),
            root: TempDir::with_prefix_in("ensemble-", dir)?,
        };
        let lines: String = (0..size).map(|server| ensemble.line(server) + "\n").collect();
        for server in 0..size {
            let home = ensemble.home(server);
            fs::create_dir(&home)?;
            let (id, port) = (server + 1, ensemble.host(server).port());
            fs::write(home.join("myid"), id.to_string())?;
            // Apache fails on a `dataDir` of `.`.
            let own = format!(
                "dataDir=../{id}\nclientPortAddress=127.0.0.1\nclientPort={port}\nadmin.enableServer=false\n"
            );
            fs::write(home.join("zoo.cfg"), own + if size > 1 { &lines } else { "" } + settings)?;
        }
        Ok(ensemble)
    }

    /// The server's `server.N=...`.
    pub fn line(&self, server: usize) -> String {
        let [client, _, quorum, election] = self.ports[server].numbers;
        let id = server + 1;
        format!("server.{id}=127.0.0.1:{quorum}:{election}:participant;127.0.0.1:{client}")
    }

    /// The server's working folder, with its `zoo.cfg`, `myid`, data and `output`.
    pub fn home(&self, server: usize) -> PathBuf {
        self.root.path().join((server + 1).to_string())
    }

    pub fn host(&self, server: usize) -> SocketAddr {
        (Ipv4Addr::LOCALHOST, self.ports[server].numbers[0]).into()
    }

    pub fn servers(&self) -> std::ops::Range<usize> {
        0..self.ports.len()
    }

    pub fn start(&mut self, server: usize) -> Result<()> {
        self.kill(server);
        let home = self.home(server);
        let output = OpenOptions::new().create(true).append(true).open(home.join("output"))?;
        let mut command = Command::new(&self.command[0]);
        command.args(&self.command[1..]).arg("zoo.cfg").current_dir(home);
        command.env_remove("JVMFLAGS").env_remove("SERVER_JVMFLAGS");
        let child = command.stdin(Stdio::null()).stdout(output.try_clone()?).stderr(output).spawn();
        let failed = |error| Error::Failed(format!("{}: {error}", self.command[0].display()));
        self.processes[server] = Some(child.map_err(failed)?);
        Ok(())
    }

    pub fn start_all(&mut self) -> Result<()> {
        self.servers().try_for_each(|server| self.start(server))
    }

    pub fn process(&mut self, server: usize) -> Option<&mut Child> {
        self.processes[server].as_mut()
    }

    /// As `kill -9`.
    pub fn kill(&mut self, server: usize) {
        if let Some(mut child) = self.processes[server].take() {
            drop((child.kill(), child.wait()));
        }
    }

    pub fn kill_all(&mut self) {
        self.processes.iter_mut().flatten().for_each(|child| drop(child.kill()));
        self.servers().for_each(|server| self.kill(server));
    }

    pub fn output(&self, server: usize) -> String {
        fs::read_to_string(self.home(server).join("output")).unwrap_or_default()
    }

    /// Waits until every server that was started is serving, and gives the one that leads.
    pub fn leader(&mut self) -> Result<usize> {
        self.retry(Duration::from_millis(20), |ensemble| {
            let mut leader = None;
            for server in ensemble.servers().filter(|&s| ensemble.processes[s].is_some()) {
                let answer = four_letters(ensemble.host(server), "srvr")?;
                match answer.lines().find_map(|line| line.strip_prefix("Mode: ")) {
                    Some("leader" | "standalone") => leader = Some(server),
                    Some(_) => {}
                    None => return Err(Error::Failed(answer)),
                }
            }
            leader.ok_or(Error::Failed("there is no leader".into()))
        })
    }

    /// Tries until it works, a server has died, or two minutes have passed.
    pub fn retry<T>(
        &mut self,
        pause: Duration,
        mut attempt: impl FnMut(&Ensemble) -> Result<T>,
    ) -> Result<T> {
        let started = Instant::now();
        loop {
            match attempt(self) {
                Err(Error::Failed(_)) if started.elapsed() < PATIENCE => std::thread::sleep(pause),
                outcome => return outcome,
            }
            for server in self.servers() {
                if let Some(Some(status)) = self.process(server).map(Child::try_wait).transpose()? {
                    let (id, output) = (server + 1, self.output(server));
                    return Err(Error::Failed(format!("server {id} ended ({status}):\n{output}")));
                }
            }
        }
    }
}

impl Drop for Ensemble {
    fn drop(&mut self) {
        self.kill_all();
        if std::thread::panicking() {
            self.servers().for_each(|s| eprintln!("--- server {}\n{}", s + 1, self.output(s)));
        }
    }
}

pub fn four_letters(host: SocketAddr, word: &str) -> io::Result<String> {
    let mut socket = TcpStream::connect(host)?;
    socket.set_read_timeout(Some(Duration::from_secs(10)))?;
    socket.write_all(word.as_bytes())?;
    let mut answer = String::new();
    socket.read_to_string(&mut answer)?;
    Ok(answer)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_probe_finds_a_listener_and_never_keeps_one_out() {
        let ports = Ports::claim().unwrap();
        let port = ports.numbers[0];
        let _lingering = probe(port).unwrap();
        let _server = std::net::TcpListener::bind((Ipv4Addr::LOCALHOST, port)).unwrap();
        assert!(probe(port).is_err());
    }
}
