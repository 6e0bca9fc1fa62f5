//! A server that must not start says why.

use std::io::{Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};

use super::*;

#[track_caller]
fn assert_refused(mut ensemble: Ensemble, words: &str) {
    ensemble.start(0).unwrap();
    assert_eq!(exit_status(&mut ensemble, 0).code(), Some(2));
    assert!(ensemble.output(0).contains(words), "expected {words:?}");
}

#[test]
fn a_bad_setting_stops_the_start() {
    assert_refused(ensemble(1, "maxCnxns=many"), "zoo.cfg:9: maxCnxns: expected a whole number");
    assert_refused(ensemble(1, "secureClientPort=1"), "ssl.keyStore.location is not set");
    assert_refused(ensemble(1, "dataDir=data # ours"), "no quotes or comment");
    let flags = "SERVER_JVMFLAGS=-Xmx1g -Dzookeeper.ssl.ocsp=true";
    let flagged = ensemble_of(&["env", flags, ZOOSIM, "serve"], 1, "");
    assert_refused(flagged, "$SERVER_JVMFLAGS: zookeeper.ssl.ocsp: this security setting");
}

#[test]
fn a_port_in_use_stops_the_start() {
    let ensemble = ensemble(1, "");
    let _taken = TcpListener::bind(ensemble.host(0)).unwrap();
    let words = format!("cannot listen on {}", ensemble.host(0));
    assert_refused(ensemble, &words);
}

#[test]
fn two_servers_cannot_share_a_folder() {
    let (first, _) = started(ensemble(1, ""));
    let second = ensemble(1, &format!("dataLogDir={}", first.home(0).display()));
    assert_refused(second, "another server is using it");
}

#[test]
fn an_unknown_key_is_named_and_a_word_is_answered_after_a_half_close() {
    let (ensemble, _) = started(ensemble(1, "4lw.commands.whitelist=ruok\nsnapCont=5"));
    wait_for_log(&ensemble, 0, "the nearest known one is snapCount");
    let mut socket = TcpStream::connect(ensemble.host(0)).unwrap();
    socket.write_all(b"ruok\n").unwrap();
    socket.shutdown(Shutdown::Write).unwrap();
    let mut answer = String::new();
    socket.read_to_string(&mut answer).unwrap();
    assert_eq!(answer, "imok");
}

#[tokio::test]
async fn a_server_whose_log_nobody_reads_serves_and_stops() {
    let fill = "dd if=/dev/zero of=pipe oflag=nonblock bs=4096 2>/dev/null";
    let script = format!("mkfifo pipe && exec 2<>pipe || exit; {fill}; exec \"$@\"");
    let (mut ensemble, _) =
        started(ensemble_of(&["sh", "-c", &script, "sh", ZOOSIM, "serve"], 1, ""));
    connect(ensemble.host(0)).await.create("/a", b"", &OPEN).await.unwrap();
    stop_all(&mut ensemble);
}
