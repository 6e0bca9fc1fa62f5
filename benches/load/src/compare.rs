//! Measures a row on three fresh servers of one make, with nothing else running.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use zoosim_wire::Request;

use crate::fleet::Fleet;
use crate::requests::create;
use crate::rows::new_root;
use crate::{Ensemble, Error, Pace, Result, Row, check};

const SETTINGS: &str = "tickTime=2000\ninitLimit=30\nsyncLimit=5\nsnapCount=1000000\n\
    globalOutstandingLimit=10000\nmaxClientCnxns=0\nadmin.enableServer=false\n";

const JVM_FLAGS: &str = "-Xms1g -Xmx4g -XX:+UseParallelGC -Dzookeeper.nio.numWorkerThreads=0 \
    -Dzookeeper.commitProcessor.numWorkerThreads=0";

const PARENTS: usize = 1000;
const CHILDREN: usize = 1000;

/// The command that starts one make of server.
pub struct Contender(Vec<OsString>);

/// One make's side of a comparison.
#[derive(Clone, Debug, serde::Serialize)]
pub struct Comparison {
    pub value: f64,
    pub unit: &'static str,
    pub p99_ms: Option<f64>,
}

impl Comparison {
    /// How many times better this is.
    pub fn ratio_to(&self, other: &Comparison) -> f64 {
        if self.unit == "/s" { self.value / other.value } else { other.value / self.value }
    }
}

impl Contender {
    pub fn zoosim(program: PathBuf) -> Contender {
        Contender(vec![program.into(), "serve".into()])
    }

    /// Apache ZooKeeper, with the JVM settings that make it fastest on a small machine.
    pub fn apache(classpath: &str) -> Result<Contender> {
        // Each server runs in a folder of its own.
        let entries = std::env::split_paths(classpath).map(std::path::absolute);
        let classpath = std::env::join_paths(entries.collect::<std::io::Result<Vec<_>>>()?);
        let classpath = classpath.map_err(|error| Error::Failed(error.to_string()))?;
        let mut command = vec!["java".into(), "-cp".into(), classpath];
        command.extend(JVM_FLAGS.split(' ').map(OsString::from));
        command.push("org.apache.zookeeper.server.quorum.QuorumPeerMain".into());
        Ok(Contender(command))
    }

    /// The servers keep their data under `dir`.
    pub fn measure(&self, row: Row, pace: Pace, dir: &Path) -> Result<Comparison> {
        let mut ensemble = Ensemble::new(self.0.clone(), 3, SETTINGS, dir)?;
        let launch = time_to_write(&mut ensemble, Ensemble::start_all)?;
        let leader = ensemble.leader()?;
        // A load of one connection goes to a follower, as most clients do.
        let hosts = [1, 2, 0].map(|after| ensemble.host((leader + after) % 3));
        match row {
            Row::Load(load) => {
                let (measured, _) =
                    load.run_on(&mut Fleet::connect(&hosts, load.connections)?, pace)?;
                let p99_ms = Some(measured.p99_ms);
                Ok(Comparison { value: measured.per_second, unit: "/s", p99_ms })
            }
            Row::Launch => Ok(launch),
            Row::Failover => time_to_write(&mut ensemble, |ensemble| {
                ensemble.kill(leader);
                Ok(())
            }),
            Row::Restart => {
                let root = fill(&mut Fleet::connect(&hosts, 3)?)?;
                ensemble.kill_all();
                let restart = time_to_write(&mut ensemble, Ensemble::start_all)?;
                ensemble.leader()?;
                count(&mut Fleet::connect(&hosts, 1)?, &root)?;
                Ok(restart)
            }
            Row::Memory => {
                fill(&mut Fleet::connect(&hosts, 3)?)?;
                let mut value = 0.0;
                for server in ensemble.servers() {
                    let pid = ensemble.process(server).expect("it was started").id();
                    value = resident_mib(pid)?.max(value);
                }
                Ok(Comparison { value, unit: " MiB", p99_ms: None })
            }
        }
    }
}

/// From the start of `action` until a new session on any server has written a node.
fn time_to_write(
    ensemble: &mut Ensemble,
    action: impl FnOnce(&mut Ensemble) -> Result<()>,
) -> Result<Comparison> {
    let started = Instant::now();
    action(ensemble)?;
    let mut servers = ensemble.servers().cycle();
    ensemble.retry(Duration::from_millis(2), |ensemble| {
        let host = ensemble.host(servers.next().expect("a cycle has no end"));
        new_root(&mut Fleet::connect(&[host], 1)?)
    })?;
    Ok(Comparison { value: started.elapsed().as_secs_f64() * 1e3, unit: " ms", p99_ms: None })
}

fn fill(fleet: &mut Fleet) -> Result<String> {
    let root = new_root(fleet)?;
    let paths = (0..PARENTS).map(|parent| format!("{root}/{parent}")).flat_map(|parent| {
        [parent.clone()].into_iter().chain((0..CHILDREN).map(move |n| format!("{parent}/node-{n}")))
    });
    fleet.run(paths.map(|path| create(path, &[0; 100])))?;
    fleet.sync()?;
    Ok(root)
}

fn count(fleet: &mut Fleet, root: &str) -> Result<()> {
    let exists =
        |parent| (0, Request::Exists { path: format!("{root}/{parent}").into(), watch: false });
    fleet.call_all((0..PARENTS).map(exists), |_, response| {
        let whole = response.stat().is_some_and(|stat| stat.num_children as usize == CHILDREN);
        check(whole, || format!("expected {CHILDREN} children after the restart: {response}"))
    })
}

fn resident_mib(pid: u32) -> Result<f64> {
    let status = std::fs::read_to_string(format!("/proc/{pid}/status"))?;
    let kib = status.lines().find_map(|line| line.strip_prefix("VmRSS:")?.strip_suffix("kB"));
    let kib = kib.and_then(|kib| kib.trim().parse::<f64>().ok());
    Ok(kib.ok_or(Error::Failed(format!("process {pid} shows no VmRSS")))? / 1024.0)
}
