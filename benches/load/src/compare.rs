//! Measures a row on fresh servers of one make, with nothing else running.

use std::ffi::OsString;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use zoosim_wire::Request;

use crate::fleet::Fleet;
use crate::load::new_root;
use crate::requests::create;
use crate::usage::{cpu_time, live_heap_mib, resident_mib};
use crate::{Ensemble, Error, Pace, Result, Row, Subject, check, tls};

const SETTINGS: &str = "tickTime=2000\ninitLimit=30\nsyncLimit=5\n\
    globalOutstandingLimit=10000\nmaxClientCnxns=0\nadmin.enableServer=false\n";

/// They make Apache fastest on a small machine.
const JVM_FLAGS: &str = "-Xms1g -XX:+UseParallelGC -Dzookeeper.nio.numWorkerThreads=0 \
    -Dzookeeper.commitProcessor.numWorkerThreads=0";

const CHILDREN: usize = 1000;

/// One make of server.
pub enum Contender {
    Zoosim { program: PathBuf },
    Apache { classpath: OsString },
}

/// One make's side of a comparison.
#[derive(Clone, Debug, serde::Serialize)]
pub struct Comparison {
    pub value: f64,
    pub unit: &'static str,
    pub p99_ms: Option<f64>,
    pub max_ms: Option<f64>,
    /// Of the largest server, in the end.
    pub resident_mib: f64,
}

impl Comparison {
    fn new(value: f64, unit: &'static str) -> Comparison {
        Comparison { value, unit, p99_ms: None, max_ms: None, resident_mib: 0.0 }
    }

    /// How many times better this is.
    pub fn ratio_to(&self, other: &Comparison) -> f64 {
        if self.unit == "/s" { self.value / other.value } else { other.value / self.value }
    }
}

impl Contender {
    pub fn apache(classpath: &str) -> Result<Contender> {
        // Each server runs in a folder of its own.
        let entries = std::env::split_paths(classpath).map(std::path::absolute);
        let classpath = std::env::join_paths(entries.collect::<std::io::Result<Vec<_>>>()?);
        let classpath = classpath.map_err(|error| Error::Failed(error.to_string()))?;
        Ok(Contender::Apache { classpath })
    }

    fn command(&self, nodes: usize) -> Vec<OsString> {
        match self {
            Contender::Zoosim { program } => vec![program.into(), "serve".into()],
            Contender::Apache { classpath } => {
                let heap = format!("-Xmx{}g", 4.max(nodes / 800_000));
                let mut command = vec!["java".into(), "-cp".into(), classpath.clone(), heap.into()];
                command.extend(JVM_FLAGS.split(' ').map(OsString::from));
                command.push("org.apache.zookeeper.server.quorum.QuorumPeerMain".into());
                command
            }
        }
    }

    /// `launcher` goes before each server's command. The servers keep their data under `dir`.
    pub fn measure(
        &self,
        row: Row,
        pace: Pace,
        launcher: &[OsString],
        dir: &Path,
    ) -> Result<Comparison> {
        let Row { subject, setting, .. } = row;
        let settings = format!("{SETTINGS}snapCount={}\n", setting.snap_count);
        let command = [launcher, &self.command(setting.nodes)].concat();
        let ensemble = &mut Ensemble::new(command, setting.servers, &settings, dir)?;
        let tls = setting.tls.then(|| tls::secure(ensemble)).transpose()?;
        let launch = time_to_write(ensemble, ensemble.servers(), Ensemble::start_all)?;
        let leader = ensemble.leader()?;
        // A load of one connection goes to a follower, as most clients do.
        let order: Vec<_> = (1..=setting.servers).map(|n| (leader + n) % setting.servers).collect();
        let mut hosts: Vec<_> = order.iter().map(|&server| ensemble.host(server)).collect();
        let follower = order[0];
        if matches!(subject, Subject::CatchUp) {
            ensemble.kill(follower);
        }
        let up = &hosts[usize::from(matches!(subject, Subject::CatchUp))..];
        let root = fill(&mut Fleet::connect(up, up.len())?, setting.nodes)?;

        let measured = match subject {
            Subject::Load(load) => {
                for (host, &server) in hosts.iter_mut().zip(&order).filter(|_| setting.tls) {
                    host.set_port(ensemble.ports[server].numbers[1]);
                }
                let fleet = &mut Fleet::connect_over(tls, &hosts, load.connections)?;
                let (measured, _) = load.run_on(fleet, pace)?;
                let (p99_ms, max_ms) = (Some(measured.p99_ms), Some(measured.max_ms));
                Comparison { p99_ms, max_ms, ..Comparison::new(measured.per_second, "/s") }
            }
            Subject::Launch => launch,
            Subject::Failover => time_to_write(ensemble, ensemble.servers(), |ensemble| {
                ensemble.kill(leader);
                Ok(())
            })?,
            Subject::Restart => {
                ensemble.kill_all();
                time_to_write(ensemble, ensemble.servers(), Ensemble::start_all)?
            }
            Subject::CatchUp => {
                time_to_write(ensemble, follower..follower + 1, |all| all.start(follower))?
            }
            Subject::Heap if matches!(self, Contender::Apache { .. }) => {
                Comparison::new(largest(ensemble, live_heap_mib)?, " MiB")
            }
            Subject::Memory | Subject::Heap => {
                // Either make may be in the middle of a snapshot, or about to give memory back.
                std::thread::sleep(Duration::from_secs(3));
                Comparison::new(largest(ensemble, resident_mib)?, " MiB")
            }
            Subject::Idle => idle(ensemble, &mut Fleet::connect(&hosts, 12)?, pace)?,
        };
        if setting.nodes > 0 {
            ensemble.leader()?;
            count(&mut Fleet::connect(&hosts, 1)?, &root, setting.nodes)?;
        }
        Ok(Comparison { resident_mib: largest(ensemble, resident_mib)?, ..measured })
    }
}

fn pids(ensemble: &mut Ensemble) -> Vec<u32> {
    ensemble.servers().filter_map(|server| Some(ensemble.process(server)?.id())).collect()
}

fn largest(ensemble: &mut Ensemble, size: fn(u32) -> Result<f64>) -> Result<f64> {
    pids(ensemble).into_iter().try_fold(0.0, |most, pid| Ok(size(pid)?.max(most)))
}

fn idle(ensemble: &mut Ensemble, fleet: &mut Fleet, pace: Pace) -> Result<Comparison> {
    let mut used_after = |time: Duration| -> Result<Duration> {
        let end = fleet.now() + time;
        while let Some(left) = end.checked_sub(fleet.now()) {
            fleet.turn(left, |_, _, _| Ok(()))?;
        }
        pids(ensemble).into_iter().map(cpu_time).sum()
    };
    let before = used_after(pace.warm_up)?;
    let used = used_after(pace.duration)?.saturating_sub(before);
    Ok(Comparison::new(60e3 * used.div_duration_f64(pace.duration), " ms/min"))
}

/// From the start of `action` until a new session on one of `servers` has written a node.
fn time_to_write(
    ensemble: &mut Ensemble,
    servers: Range<usize>,
    action: impl FnOnce(&mut Ensemble) -> Result<()>,
) -> Result<Comparison> {
    let started = Instant::now();
    action(ensemble)?;
    let mut servers = servers.cycle();
    ensemble.retry(Duration::from_millis(2), |ensemble| {
        let host = ensemble.host(servers.next().expect("a cycle has no end"));
        new_root(&mut Fleet::connect(&[host], 1)?)
    })?;
    Ok(Comparison::new(started.elapsed().as_secs_f64() * 1e3, " ms"))
}

fn fill(fleet: &mut Fleet, nodes: usize) -> Result<String> {
    let root = new_root(fleet)?;
    let paths = (0..nodes / CHILDREN).map(|parent| format!("{root}/{parent}")).flat_map(|parent| {
        [parent.clone()].into_iter().chain((0..CHILDREN).map(move |n| format!("{parent}/node-{n}")))
    });
    fleet.run(paths.map(|path| create(path, &[0; 100])))?;
    fleet.sync()?;
    Ok(root)
}

fn count(fleet: &mut Fleet, root: &str, nodes: usize) -> Result<()> {
    let exists =
        |parent| (0, Request::Exists { path: format!("{root}/{parent}").into(), watch: false });
    fleet.call_all((0..nodes / CHILDREN).map(exists), |_, response| {
        let whole = response.stat().is_some_and(|stat| stat.num_children as usize == CHILDREN);
        check(whole, || format!("expected {CHILDREN} children: {response}"))
    })
}
