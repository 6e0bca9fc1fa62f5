//! `zoosim live` on our own server, and the other commands that start servers, as a user runs them.

#![cfg(feature = "sim")]

use std::collections::BTreeSet;
use std::fs;
use std::path::Path;
use std::process::{Child, Command, Output, Stdio};
use std::time::Duration;

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use serde_json::Value;
use tempfile::TempDir;
use zookeeper_client::{Client, Error};

const ZOOSIM: &str = env!("CARGO_BIN_EXE_zoosim");
/// Each fault hits the leader of its time, and outlasts `syncLimit`. The first is due at once,
/// so that no stall of the machine can carry the round past it.
const EACH_FAULT: &str = r#"
duration = "5s"
ensemble = { tick = "100ms", sync_limit = 4 }
workload = { clients = 3, ops = 200, swarm = false, mix = { set = 4, sequential = 2, sync-read = 2, watch = 2 } }
script = [
    { do = "partition", target = "leader", at = "0s", for = "1.5s" },
    { do = "pause", target = "leader", at = "1.8s", for = "1.2s" },
    { do = "crash", target = "leader", at = "3.3s", for = "0.5s" },
    { do = "wipe", target = 1, at = "1s" },
]"#;

fn live(folder: &TempDir, arguments: &[&str]) -> Command {
    let mut command = Command::new(ZOOSIM);
    command.current_dir(folder).env("TMPDIR", folder.path());
    command.args(["live", "--json", "--tick", "100ms"]).args(arguments);
    command
}

fn summary(mut command: Command, status: i32) -> Value {
    let Output { status: got, stdout, stderr } = command.output().unwrap();
    let [stdout, stderr] = [&stdout, &stderr].map(|text| String::from_utf8_lossy(text));
    assert_eq!(got.code(), Some(status), "{stdout}{stderr}");
    serde_json::from_str(&stdout).unwrap()
}

fn check(folder: &TempDir, history: &Value) -> Option<i32> {
    let history = folder.path().join(history.as_str().unwrap());
    Command::new(ZOOSIM).arg("check").arg(history).output().unwrap().status.code()
}

fn eventually(what: &str, holds: impl Fn() -> bool) {
    let held = (0..6000).any(|_| {
        std::thread::sleep(Duration::from_millis(20));
        holds()
    });
    assert!(held, "{what}");
}

/// Kills its process, also when a test fails.
struct Started(Child);

impl Started {
    fn new(mut command: Command) -> Started {
        Started(command.stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap())
    }
}

impl Drop for Started {
    fn drop(&mut self) {
        drop((self.0.kill(), self.0.wait()));
    }
}

/// The process ids in a file.
fn ids(file: impl AsRef<Path>) -> Vec<i32> {
    let text = fs::read_to_string(file).unwrap_or_default();
    text.split_whitespace().map(|id| id.parse().unwrap()).collect()
}

/// Whoever adopts an orphan may be slow to collect its remains.
fn runs(id: &i32) -> bool {
    fs::read_to_string(format!("/proc/{id}/stat")).is_ok_and(|stat| !stat.contains(") Z "))
}

#[test]
fn a_round_raises_no_alarm_and_leaves_its_history_and_page() {
    let folder = TempDir::new().unwrap();
    fs::write(folder.path().join("each.toml"), EACH_FAULT).unwrap();
    let summary = summary(live(&folder, &["each.toml", "--seed", "3"]), 0);
    assert_eq!(summary["promises"], "zoosim");
    assert_eq!(summary["left_out"], serde_json::json!(["wipe"]));
    assert_eq!(summary["faults"]["partition"], 1);
    assert!(summary["elections"].as_u64() >= Some(2) && summary["writes"].as_u64() > Some(0));
    let round = &summary["rounds"][0];
    // How many outcomes are unknown depends on the machine, and with it whether all can be inferred.
    let status = if round["verdict"] == "undecided" { 2 } else { 0 };
    assert_eq!(check(&folder, &round["history"]), Some(status));
    let history = fs::read_to_string(folder.path().join(round["history"].as_str().unwrap()));
    let head: Value = serde_json::from_str(history.unwrap().lines().next().unwrap()).unwrap();
    assert!(head["settings"]["sync"] == "strong" && head["settings"]["apache"] == false, "{head}");
    let page = fs::read_to_string(folder.path().join(round["page"].as_str().unwrap())).unwrap();
    assert!(page.contains("each.toml seed 3"));
}

#[test]
fn a_write_behind_set_acl_meets_the_new_acl() {
    let folder = TempDir::new().unwrap();
    // A slow machine may leave a round undecided. None may break.
    let holds = |seed| {
        summary(live(&folder, &["acl-race", "--seed", seed]), 0)["rounds"][0]["verdict"] == "held"
    };
    assert!(["0", "1", "2", "3", "4"].into_iter().any(holds));
}

#[test]
fn data_that_was_rolled_back_is_caught() {
    let folder = TempDir::new().unwrap();
    // With no work there are no unanswered writes, which could leave the loss unproven.
    let summary = summary(live(&folder, &["acl-race", "--for", "0s", "--roll-back"]), 1);
    assert_eq!(summary["faults"]["roll-back"], 1);
    assert_eq!(check(&folder, &summary["failures"][0]["file"]), Some(1));
}

#[test]
fn a_server_that_cannot_start_is_bad_input() {
    let folder = TempDir::new().unwrap();
    let output = live(&folder, &["--server", "echo no luck with {cfg}; exit 3"]).output().unwrap();
    let error = String::from_utf8_lossy(&output.stderr);
    assert_eq!(output.status.code(), Some(2));
    assert!(error.contains("with status 3") && error.contains("no luck with /"), "{error}");
}

#[test]
fn a_programs_status_is_passed_on() {
    let folder = TempDir::new().unwrap();
    let script = r#"echo "$ZK_HOSTS" > hosts; echo not JSON; exit 7"#;
    let summary = summary(live(&folder, &["--html", "page", "--", "sh", "-c", script]), 7);
    assert!(summary["status"] == 7 && summary["rounds"][0]["verdict"] == "unchecked", "{summary}");
    let page = fs::read_to_string(folder.path().join("page")).unwrap();
    assert!(page.contains("The program exited with 7") && !page.contains("No guarantee broke"));
    assert_eq!(fs::read_to_string(folder.path().join("hosts")).unwrap().split(',').count(), 3);
}

#[test]
fn a_program_loses_leaders_connections_and_sessions() {
    let (folder, tests) = (TempDir::new().unwrap(), std::env::current_exe().unwrap());
    let program = [tests.to_str().unwrap(), "--ignored", "--exact", "the_program"];
    let mut command = live(&folder, &["--every", "200ms", "--"]);
    command.args(program);
    let summary = summary(command, 0);
    assert!(summary["faults"]["expire"].as_u64() > Some(0));
    assert!(summary["faults"]["reset"].as_u64() > Some(0));
    assert!(summary["writes"].as_u64() > Some(0));
}

/// Writes until it has seen three epochs, and three of its sessions have expired.
#[tokio::test]
#[ignore = "the test above runs it, under zoosim live"]
async fn the_program() {
    let Ok(hosts) = std::env::var("ZK_HOSTS") else { return };
    tokio::time::timeout(Duration::from_secs(300), write_through_losses(&hosts)).await.unwrap();
}

async fn write_through_losses(hosts: &str) {
    let (mut epochs, mut expiries) = (BTreeSet::new(), 0);
    while epochs.len() < 3 || expiries < 3 {
        let connector = Client::connector().with_session_timeout(Duration::from_secs(60));
        let Ok(client) = connector.connect(hosts).await else { continue };
        loop {
            match client.set_data("/", b"", None).await {
                Ok(stat) => drop(epochs.insert(stat.mzxid >> 32)),
                Err(Error::SessionExpired) => break expiries += 1,
                Err(_) => {}
            }
            tokio::time::sleep(Duration::from_millis(20)).await;
        }
    }
}

#[test]
fn no_process_outlives_a_kill_9() {
    let folder = TempDir::new().unwrap();
    // Each command leaves a stopped orphan in a session of its own.
    let forks = "(setsid sh -c 'echo $$ >> pids; kill -STOP $$' &); echo $$ $PPID >> pids";
    let server = format!("{forks}; exec '{ZOOSIM}' serve {{cfg}}");
    let program = format!("{forks}; exec sleep 1000");
    let zoosim = Started::new(live(&folder, &["--server", &server, "--", "sh", "-c", &program]));
    let pids = || ids(folder.path().join("pids"));
    eventually("three servers and the program start", || pids().len() == 12);
    assert!(pids().iter().all(runs));
    drop(zoosim);
    eventually("all processes end", || !pids().iter().any(runs));
}

#[test]
fn no_server_outlives_its_keeper() {
    let folder = TempDir::new().unwrap();
    let server = "echo $$ >> servers; echo $PPID >> keepers; exec sleep 1000 # {cfg}";
    let mut zoosim = Started::new(live(&folder, &["--server", server, "--", "true"]));
    let ids = |name| ids(folder.path().join(name));
    eventually("three servers start", || ids("keepers").len() == 3);
    kill(Pid::from_raw(ids("keepers")[0]), Signal::SIGKILL).unwrap();
    assert_eq!(zoosim.0.wait().unwrap().code(), Some(2));
    eventually("all servers end", || !ids("servers").iter().any(runs));
}

#[test]
fn no_server_of_a_flame_graph_outlives_a_kill_9() {
    let line = "profile --in-flight 1 --flamegraph cpu.svg --for 1m";
    assert_no_server_outlives(&TempDir::new().unwrap(), line);
}

#[test]
fn no_server_of_a_comparison_outlives_a_kill_9() {
    let folder = TempDir::new().unwrap();
    // A file that this process wrote could still be open in a child, and so be too busy to run.
    let stand_in = "printf '#!/bin/sh\\nexec sleep 1000' > java && chmod +x java";
    let made = Command::new("sh").args(["-c", stand_in]).current_dir(&folder).status();
    assert!(made.unwrap().success());
    assert_no_server_outlives(&folder, "bench --compare jars launch");
}

/// `folder` comes first in the command's `PATH`.
fn assert_no_server_outlives(folder: &TempDir, line: &str) {
    let path = format!("{}:{}", folder.path().display(), std::env::var("PATH").unwrap());
    let mut command = Command::new(ZOOSIM);
    command.args(line.split(' ')).current_dir(folder);
    command.env("TMPDIR", folder.path()).env("PATH", path);
    let zoosim = Started::new(command);
    let servers = || -> Vec<i32> {
        let all = fs::read_dir("/proc").unwrap().flatten();
        let is_inside = |process: &fs::DirEntry| {
            let home = fs::read_link(process.path().join("cwd"));
            home.is_ok_and(|home| home.parent().is_some_and(|it| it.starts_with(folder.path())))
        };
        all.filter(is_inside).filter_map(|it| it.file_name().to_str()?.parse().ok()).collect()
    };
    eventually("three servers start", || servers().len() == 3);
    drop(zoosim);
    eventually("all servers end", || servers().is_empty());
}

#[test]
fn an_interrupt_ends_the_program_and_removes_the_data() {
    let folder = TempDir::new().unwrap();
    let program = "echo $$ > program; exec sleep 1000";
    let mut zoosim = Started::new(live(&folder, &["--", "sh", "-c", program]));
    let program = || ids(folder.path().join("program"));
    eventually("the program starts", || !program().is_empty());
    kill(Pid::from_raw(zoosim.0.id() as i32), Signal::SIGTERM).unwrap();
    assert_eq!(zoosim.0.wait().unwrap().code(), Some(130));
    assert!(!program().iter().any(runs));
    let names = fs::read_dir(&folder).unwrap().map(|entry| entry.unwrap().file_name());
    assert_eq!(BTreeSet::from_iter(names), ["program", "zoosim-out"].map(Into::into).into());
}
