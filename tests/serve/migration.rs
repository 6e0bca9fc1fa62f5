//! Taking over a directory that Apache ZooKeeper wrote, and giving it back.

use std::fs;
use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};
use std::path::Path;

use zoosim_wire::{ConnectRequest, Zxid, write_frame};

use super::*;

const FIXTURE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/core/apache/fixtures/3.9.5/version-2");
const TTL_NODES: &str = "extendedTypesEnabled=true";

/// Gives a server the files of Apache that `wanted` picks by name.
fn inherit(ensemble: &Ensemble, server: usize, wanted: impl Fn(&str) -> bool) {
    let dir = ensemble.home(server).join("version-2");
    fs::create_dir(&dir).unwrap();
    for entry in fs::read_dir(FIXTURE).unwrap().map(Result::unwrap) {
        if wanted(entry.file_name().to_str().unwrap()) {
            fs::copy(entry.path(), dir.join(entry.file_name())).unwrap();
        }
    }
}

fn heir() -> Ensemble {
    let ensemble = ensemble(1, TTL_NODES);
    inherit(&ensemble, 0, |_| true);
    ensemble
}

async fn write(host: SocketAddr, path: &str) {
    connect(host).await.create(path, b"new", &OPEN).await.unwrap();
}

#[track_caller]
fn assert_refused(ensemble: &mut Ensemble, words: &str) {
    ensemble.start(0).unwrap();
    assert_eq!(exit_status(ensemble, 0).code(), Some(2));
    assert!(ensemble.output(0).lines().last().unwrap().contains(words), "expected {words:?}");
}

fn export(from: &Path, to: &Path) -> Result<(), String> {
    let output = Command::new(ZOOSIM).arg("export").args([from, to]).output().unwrap();
    output.status.success().then_some(()).ok_or(String::from_utf8(output.stderr).unwrap())
}

#[test]
fn a_client_resumes_its_session_though_it_saw_an_empty_epoch() {
    let (ensemble, _) = started(heir());
    let served = fs::read_to_string(Path::new(FIXTURE).with_file_name("served.txt")).unwrap();
    let (id, password) = served.lines().next().unwrap().split_once(' ').unwrap();
    let session_id: i64 = id.parse().unwrap();
    let password = u128::from_str_radix(password, 16).unwrap().to_be_bytes();
    let resumes = |last_zxid_seen| {
        let (mut socket, mut bytes) = (TcpStream::connect(ensemble.host(0)).unwrap(), Vec::new());
        let (timeout_ms, password, read_only) = (9000, Some(&password[..]), None);
        let request =
            ConnectRequest { last_zxid_seen, timeout_ms, session_id, password, read_only };
        write_frame(&mut bytes, |out| request.encode(out));
        socket.write_all(&bytes).unwrap();
        let mut reply = [0; 20];
        socket.read_exact(&mut reply).is_ok() && reply[12..] == session_id.to_be_bytes()
    };
    assert!(resumes(Zxid::new(1, 0)));
    assert!(!resumes(Zxid::new(1, 999)));
}

#[tokio::test]
async fn what_was_acknowledged_goes_there_and_back() {
    let ((mut first, _), mut second) = (started(heir()), ensemble(1, TTL_NODES));
    let (from, to) = (first.home(0), second.home(0));
    write(first.host(0), "/last").await;
    assert!(export(&from, &to).unwrap_err().contains("another server is using it"));
    first.kill(0);
    assert!(export(&from, &from).unwrap_err().contains("replaces nothing"));
    assert!(export(&to, &from).unwrap_err().contains("no data of zoosim"));
    export(&from, &to).unwrap();
    second.start(0).unwrap();
    second.leader().unwrap();
    assert_eq!(read(second.host(0), "/ttl").await, b"day");
    assert_eq!(read(second.host(0), "/last").await, b"new");
}

#[tokio::test]
async fn stale_data_is_never_served() {
    let (mut ensemble, _) = started(heir());
    let home = ensemble.home(0);
    write(ensemble.host(0), "/last").await;
    // Apache ran again.
    fs::write(home.join("version-2/log.100000001"), "").unwrap();
    assert_refused(&mut ensemble, "never imported");
    fs::remove_file(home.join("version-2/log.100000001")).unwrap();
    // Old files were purged.
    fs::remove_file(home.join("version-2/log.1")).unwrap();
    let (mut ensemble, _) = started(ensemble);
    assert_eq!(read(ensemble.host(0), "/last").await, b"new");
    // The server was wiped.
    ensemble.kill(0);
    fs::remove_dir_all(home.join("zoosim")).unwrap();
    assert_refused(&mut ensemble, "was imported before");
}

#[tokio::test]
async fn a_server_that_has_served_never_imports_again() {
    let (mut ensemble, _) = started(heir());
    let home = ensemble.home(0);
    write(ensemble.host(0), "/last").await;
    ensemble.kill(0);
    // After a change of dataLogDir, our logs are out of sight and others of Apache are in it.
    for entry in fs::read_dir(home.join("zoosim")).unwrap().map(Result::unwrap) {
        if entry.file_name().to_str().unwrap().starts_with("log.") {
            fs::remove_file(entry.path()).unwrap();
        }
    }
    fs::write(home.join("version-2/log.100000001"), "").unwrap();
    assert_refused(&mut ensemble, "never imported");
}

#[test]
fn a_link_to_nowhere_is_not_taken_for_no_data() {
    let mut ensemble = ensemble(1, TTL_NODES);
    std::os::unix::fs::symlink("unmounted", ensemble.home(0).join("version-2")).unwrap();
    assert_refused(&mut ensemble, "version-2: No such file");
}

#[tokio::test]
async fn an_import_that_was_cut_short_is_done_again() {
    let ensemble = heir();
    let home = ensemble.home(0);
    fs::create_dir(home.join("zoosim")).unwrap();
    for name in ["zoosim/importing", "zoosim/snapshot.0000000001", "zoosim.imported"] {
        fs::write(home.join(name), "half").unwrap();
    }
    let (ensemble, _) = started(ensemble);
    assert_eq!(read(ensemble.host(0), "/ttl").await, b"day");
}

#[test]
fn an_import_from_under_a_running_apache_is_done_again() {
    let mut ensemble = heir();
    let apache = TcpListener::bind(ensemble.host(0)).unwrap();
    assert_refused(&mut ensemble, "cannot listen");
    fs::write(ensemble.home(0).join("version-2/log.100000001"), "").unwrap();
    drop(apache);
    let (ensemble, _) = started(ensemble);
    wait_until("it imports again", || ensemble.output(0).matches("importing Apache").count() == 2);
}

#[test]
fn data_that_cannot_be_read_stops_every_start() {
    let mut ensemble = ensemble(1, TTL_NODES);
    inherit(&ensemble, 0, |name| name.starts_with("log.") && name != "log.1");
    (0..2).for_each(|_| assert_refused(&mut ensemble, "no snapshot is whole"));
    fs::write(ensemble.home(0).join("version-2/snapshot.5.zip"), "").unwrap();
    assert_refused(&mut ensemble, "snapshot.5.zip: this may hold data");
}

#[tokio::test]
async fn members_that_lag_or_have_strayed_take_the_leaders_tree() {
    let mut ensemble = ensemble(3, TTL_NODES);
    inherit(&ensemble, 0, |name| name == "snapshot.0" || name == "log.1");
    inherit(&ensemble, 1, |name| name == "snapshot.0");
    inherit(&ensemble, 2, |_| true);
    let log = fs::read(Path::new(FIXTURE).join("log.1")).unwrap();
    fs::write(ensemble.home(1).join("version-2/log.1"), &log[..2000]).unwrap();
    (0..2).for_each(|server| ensemble.start(server).unwrap());
    assert_eq!(ensemble.leader().unwrap(), 0);
    ensemble.start(2).unwrap();
    ensemble.leader().unwrap();
    write(ensemble.host(2), "/last").await;
    let mut queues = Vec::new();
    for host in ensemble.servers().map(|server| ensemble.host(server)) {
        assert_eq!(read(host, "/last").await, b"new");
        queues.push(connect(host).await.check_stat("/queue").await.unwrap().unwrap());
    }
    assert_eq!(queues, [queues[0]; 3]);
    assert!(!ensemble.output(2).contains("giving up the role"));
}
