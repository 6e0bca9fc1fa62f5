//! Only the ensemble's own servers get in by the quorum and election ports.

use std::io::{Read, Write};
use std::net::TcpStream;

use super::http::SUPER;
use super::reconfig::reconfigure;
use super::*;

const SECRET: &[u8] = b"for the members alone";

const RECONFIG: &str = "reconfigEnabled=true\n";

/// The settings of an ensemble, and those of a stranger to it.
fn cases() -> [(String, String); 5] {
    let logins_only = "enforce.auth.enabled=true\nenforce.auth.schemes=ip";
    let guess = format!("{RECONFIG}DigestAuthenticationProvider.superDigest=super:guess");
    [
        (String::new(), String::new()),
        (RECONFIG.into(), format!("{RECONFIG}skipACL=yes")),
        (format!("{RECONFIG}skipACL=yes\n{logins_only}"), format!("{RECONFIG}skipACL=yes")),
        (format!("{RECONFIG}{SUPER}"), guess),
        (format!("{RECONFIG}{SUPER}\nskipACL=yes"), format!("{RECONFIG}skipACL=yes")),
    ]
}

async fn with_a_secret(settings: &str) -> Ensemble {
    let (ensemble, leader) = started(ensemble(3, settings));
    connect(ensemble.host(leader)).await.create("/secret", SECRET, &OPEN).await.unwrap();
    ensemble
}

/// An empty server that calls itself `server.ID` of `real`, but listens on ports of its own.
fn stranger(real: &Ensemble, id: usize, settings: &str) -> Ensemble {
    let mut stranger = ensemble(1, settings);
    let others = real.servers().filter(|server| server + 1 != id).map(|server| real.line(server));
    let lines: Vec<_> = others.chain([line(&stranger, id)]).collect();
    configure(&stranger, 0, |text| text + &lines.join("\n"));
    std::fs::write(stranger.home(0).join("myid"), id.to_string()).unwrap();
    stranger.start(0).unwrap();
    stranger
}

fn line(stranger: &Ensemble, id: usize) -> String {
    stranger.line(0).replace("server.1", &format!("server.{id}"))
}

fn has_the_secret(ensemble: &Ensemble, server: usize) -> bool {
    let files = std::fs::read_dir(ensemble.home(server).join("zoosim")).unwrap();
    let mut contents = files.filter_map(|file| std::fs::read(file.unwrap().path()).ok());
    contents.any(|bytes| bytes.windows(SECRET.len()).any(|window| window == SECRET))
}

fn said(ensemble: &Ensemble, words: &str) -> bool {
    ensemble.servers().any(|server| ensemble.output(server).contains(words))
}

#[tokio::test]
async fn a_server_that_is_not_named_gets_nothing() {
    for (ours, theirs) in cases() {
        let real = with_a_secret(&ours).await;
        let stranger = stranger(&real, 9, &theirs);
        wait_until("it is refused", || said(&real, "refusing server 9"));
        assert!(!has_the_secret(&stranger, 0), "{ours}");
    }
}

#[tokio::test]
async fn a_server_that_takes_a_member_s_id_gets_no_data_and_no_vote() {
    for (ours, theirs) in cases() {
        let mut real = with_a_secret(&ours).await;
        let leader = real.leader().unwrap();
        let (victim, third) = ((leader + 1) % 3, (leader + 2) % 3);
        real.kill(victim);
        let stranger = stranger(&real, victim + 1, &theirs);
        wait_until("it is refused", || said(&real, "does not vouch for it"));
        real.kill(third);
        wait_for_log(&real, leader, "giving up the role");
        assert!(has_the_secret(&real, leader) && !has_the_secret(&stranger, 0), "{ours}");
        real.start(victim).unwrap();
        real.leader().unwrap();
        assert_eq!(read(real.host(victim), "/secret").await, SECRET);
    }
}

#[tokio::test]
async fn a_server_with_the_same_super_digest_joins_before_it_is_listed() {
    let settings = format!("{RECONFIG}{SUPER}");
    let real = with_a_secret(&settings).await;
    assert_eq!(read(stranger(&real, 9, &settings).host(0), "/secret").await, SECRET);
}

#[tokio::test]
async fn any_other_joins_once_it_is_listed() {
    let real = with_a_secret(&format!("{RECONFIG}{SUPER}")).await;
    let newcomer = stranger(&real, 9, RECONFIG);
    wait_until("it is refused", || said(&real, "Add it as an observer first"));
    let voter = line(&newcomer, 9);
    reconfigure(real.host(0), &[&voter.replace("participant", "observer")], &[]).await;
    assert_eq!(read(newcomer.host(0), "/secret").await, SECRET);
    assert!(reconfigure(real.host(0), &[&voter], &[]).await.contains(&voter));
}

#[tokio::test]
async fn a_member_with_the_files_of_another_ensemble_is_refused() {
    let (mut ours, mut theirs) = (with_a_secret("").await, started(ensemble(3, "")).0);
    connect(theirs.host(0)).await.create("/other", b"", &OPEN).await.unwrap();
    stop_all(&mut theirs);
    ours.kill(0);
    std::fs::remove_dir_all(ours.home(0).join("zoosim")).unwrap();
    std::fs::rename(theirs.home(0).join("zoosim"), ours.home(0).join("zoosim")).unwrap();
    ours.start(0).unwrap();
    wait_until("it is refused", || said(&ours, "its data is from another ensemble"));
    assert!(!has_the_secret(&ours, 0));
    assert_eq!(read(ours.host(1), "/secret").await, SECRET);
}

#[tokio::test]
async fn noise_on_the_ports_is_answered_with_a_close() {
    let real = with_a_secret("").await;
    for port in real.ports.iter().flat_map(|ports| &ports.numbers[2..]) {
        for noise in [&b"GET / HTTP/1.1\r\n\r\n"[..], b"\x7f\xff\xff\xff", b"\0\0\0\x01\x0c"] {
            let mut socket = TcpStream::connect(("127.0.0.1", *port)).unwrap();
            let mut answer = Vec::new();
            drop(socket.write_all(noise).and_then(|()| socket.read_to_end(&mut answer)));
            assert_eq!(answer, b"");
        }
    }
    assert_eq!(read(real.host(0), "/secret").await, SECRET);
}
