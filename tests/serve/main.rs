//! Real `zoosim serve` processes on loopback, driven by a client that shares no code with them.

mod bench;
mod client;
mod crowding;
mod damage;
mod durability;
mod feed;
mod formats;
mod http;
mod migration;
mod monitor;
mod operating;
mod overload;
mod queue;
mod reconfig;
mod security;
mod starting;
mod strangers;

use std::net::SocketAddr;
use std::process::{Command, ExitStatus};
use std::time::{Duration, Instant};

use zookeeper_client::{Acls, Client, Connector, CreateMode, CreateOptions, Error};
use zoosim_load::Ensemble;

const ZOOSIM: &str = env!("CARGO_BIN_EXE_zoosim");

/// Timeouts are long, so that only what a test does can end a role or a session.
const SETTINGS: &str = "tickTime=2000\ninitLimit=30\nsyncLimit=30\nmaxSessionTimeout=120000\n";

/// After this long a test has hung.
const PATIENCE: Duration = Duration::from_secs(120);

const OPEN: CreateOptions<'static> = CreateMode::Persistent.with_acls(Acls::anyone_all());

fn ensemble(size: usize, settings: &str) -> Ensemble {
    ensemble_of(&[ZOOSIM, "serve"], size, settings)
}

fn ensemble_of(command: &[&str], size: usize, settings: &str) -> Ensemble {
    let command = command.iter().map(Into::into).collect();
    let settings = format!("{SETTINGS}{settings}\n");
    Ensemble::new(command, size, &settings, env!("CARGO_TARGET_TMPDIR").as_ref()).unwrap()
}

/// Also gives the leader.
fn started(mut ensemble: Ensemble) -> (Ensemble, usize) {
    ensemble.start_all().unwrap();
    let leader = ensemble.leader().unwrap();
    (ensemble, leader)
}

fn configure(ensemble: &Ensemble, server: usize, edit: impl FnOnce(String) -> String) {
    let path = ensemble.home(server).join("zoo.cfg");
    std::fs::write(&path, edit(std::fs::read_to_string(&path).unwrap())).unwrap();
}

fn all_hosts(ensemble: &Ensemble) -> String {
    ensemble.servers().map(|server| ensemble.host(server).to_string()).collect::<Vec<_>>().join(",")
}

fn connector() -> Connector {
    Client::connector().with_session_timeout(PATIENCE)
}

async fn connect(host: SocketAddr) -> Client {
    connector().connect(&host.to_string()).await.unwrap()
}

/// Repeats a call until it is answered, across lost connections.
async fn answered<T>(mut call: impl AsyncFnMut() -> Result<T, Error>) -> Result<T, Error> {
    let started = Instant::now();
    loop {
        match call().await {
            Err(Error::ConnectionLoss | Error::Custom(_)) if started.elapsed() < PATIENCE => {}
            outcome => return outcome,
        }
    }
}

/// What a new session on `host` reads, once it has caught up.
async fn read(host: SocketAddr, path: &str) -> Vec<u8> {
    let client = connect(host).await;
    answered(async || client.sync("/").await).await.unwrap();
    answered(async || client.get_data(path).await).await.unwrap().0
}

fn wait_until(what: &str, mut holds: impl FnMut() -> bool) {
    let started = Instant::now();
    while !holds() {
        assert!(started.elapsed() < PATIENCE, "gave up waiting until {what}");
        std::thread::sleep(Duration::from_millis(20));
    }
}

fn wait_for_log(ensemble: &Ensemble, server: usize, words: &str) {
    wait_until(&format!("the log says {words:?}"), || ensemble.output(server).contains(words));
}

fn exit_status(ensemble: &mut Ensemble, server: usize) -> ExitStatus {
    let process = ensemble.process(server).unwrap();
    wait_until("the server exits", || process.try_wait().unwrap().is_some());
    process.wait().unwrap()
}

fn signal(ensemble: &mut Ensemble, server: usize, name: &str) {
    let kill = format!("kill -s {name} {}", ensemble.process(server).unwrap().id());
    assert!(Command::new("sh").args(["-c", &kill]).status().unwrap().success());
}

/// Each server finishes its writing first.
fn stop_all(ensemble: &mut Ensemble) {
    for server in ensemble.servers() {
        signal(ensemble, server, "TERM");
        assert!(exit_status(ensemble, server).success());
    }
}
