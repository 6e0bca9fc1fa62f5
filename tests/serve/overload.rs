//! Clients that ask for too much, against a server whose memory is capped.

use std::io::{ErrorKind, Read, Write};
use std::net::TcpStream;

use zoosim_wire::{Blob, ConnectRequest, Request, Zxid, write_frame};

use super::*;

/// Far less than the tests below ask it to hold.
fn capped(settings: &str) -> Ensemble {
    capped_at(400, settings)
}

fn capped_at(megabytes: u32, settings: &str) -> Ensemble {
    let cap = format!("ulimit -d {megabytes}000 && exec \"$@\"");
    started(ensemble_of(&["sh", "-c", &cap, "sh", ZOOSIM, "serve"], 1, settings)).0
}

fn session(ensemble: &Ensemble) -> TcpStream {
    resume(ensemble, &mut [0; 40])
}

/// Opens the session of the last `welcome`, or a new one if that is all zeros.
fn resume(ensemble: &Ensemble, welcome: &mut [u8; 40]) -> TcpStream {
    let (mut socket, mut hello) = (TcpStream::connect(ensemble.host(0)).unwrap(), Vec::new());
    let request = ConnectRequest {
        last_zxid_seen: Zxid::ZERO,
        timeout_ms: 120_000,
        session_id: i64::from_be_bytes(welcome[12..20].try_into().unwrap()),
        password: Blob::from(welcome[24..].to_vec()),
        read_only: None,
    };
    write_frame(&mut hello, |out| request.encode(out));
    socket.write_all(&hello).unwrap();
    socket.read_exact(welcome).unwrap();
    socket
}

/// Sends the requests again and again, and reads nothing, until the server stops taking them.
fn flood(socket: &mut TcpStream, requests: &[Request]) {
    let mut frames = Vec::new();
    requests.iter().cycle().take(1000).for_each(|request| request.encode_frame(1, &mut frames));
    socket.set_write_timeout(Some(Duration::from_millis(50))).unwrap();
    let stop = (0..100_000).find_map(|_| socket.write_all(&frames).err()).expect("it pushes back");
    assert_eq!(stop.kind(), ErrorKind::WouldBlock);
}

async fn assert_serves(ensemble: &Ensemble) {
    connect(ensemble.host(0)).await.create("/after", b"served", &OPEN).await.unwrap();
    assert_eq!(read(ensemble.host(0), "/after").await, b"served");
}

#[tokio::test]
async fn clients_that_pipeline_without_end_and_never_read_harm_nobody() {
    let ensemble = capped("");
    connect(ensemble.host(0)).await.create("/big", &vec![1; 1_000_000], &OPEN).await.unwrap();
    let get = Request::GetData { path: "/big".into(), watch: false };
    let set = Request::SetData { path: "/".into(), data: "x".into(), version: -1 };
    let mut hogs: Vec<_> = (0..16).map(|_| session(&ensemble)).collect();
    for (index, hog) in hogs.iter_mut().enumerate() {
        flood(hog, &[get.clone(), set.clone()][..1 + index % 2]);
    }
    assert_serves(&ensemble).await;
}

#[tokio::test]
async fn closed_connections_that_never_read_hold_little() {
    let ensemble = capped_at(1000, "");
    connect(ensemble.host(0)).await.create("/big", &vec![1; 1_000_000], &OPEN).await.unwrap();
    let ops = vec![Request::<Blob>::GetData { path: "/big".into(), watch: false }; 60];
    let (mut frames, mut welcome, mut held) = (Vec::new(), [0; 40], Vec::new());
    Request::MultiRead { ops }.encode_frame(1, &mut frames);
    for _ in 0..24 {
        // This closes the session's last connection, with most of its reply unsent.
        let mut socket = resume(&ensemble, &mut welcome);
        socket.write_all(&frames).unwrap();
        socket.read_exact(&mut [0]).unwrap();
        held.push(socket);
    }
    assert_serves(&ensemble).await;
}

#[tokio::test]
async fn a_length_field_alone_costs_no_memory() {
    let ensemble = capped("maxClientCnxns=0\njute.maxbuffer=1000000000");
    let promise = |mut socket: TcpStream| {
        socket.write_all(&[&999_999_999i32.to_be_bytes()[..], &[0; 100]].concat()).unwrap();
        socket
    };
    let unfinished = (0..50).map(|_| TcpStream::connect(ensemble.host(0)).unwrap());
    let _held: Vec<_> = unfinished.chain([session(&ensemble)]).map(promise).collect();
    assert_serves(&ensemble).await;
}

#[tokio::test]
async fn a_frame_past_the_limit_is_refused_before_it_has_arrived() {
    let ensemble = capped("");
    for length in [0x10_0000, i32::MAX, -1] {
        let mut socket = session(&ensemble);
        socket.write_all(&length.to_be_bytes()).unwrap();
        assert_eq!(socket.read(&mut [0]).unwrap(), 0);
    }
    wait_for_log(&ensemble, 0, "jute.maxbuffer");
    assert_serves(&ensemble).await;
}

#[tokio::test]
async fn watches_past_the_limit_are_refused() {
    let ensemble = capped("maxWatchMemoryInMb=20");
    let (hog, name) = (connect(ensemble.host(0)).await, "n".repeat(500_000));
    let mut watchers = Vec::new();
    let refusal = loop {
        match hog.check_and_watch_stat(&format!("/{}{name}", watchers.len())).await {
            Ok((_, watcher)) => watchers.push(watcher),
            Err(error) => break error,
        }
    };
    assert_eq!((refusal, watchers.len()), (Error::QuotaExceeded, 42));
    connect(ensemble.host(0)).await.check_and_watch_stat("/few").await.unwrap();
}

#[tokio::test]
async fn a_deep_tree_overflows_no_stack() {
    let small_stack = ["sh", "-c", "ulimit -s 512 && exec \"$@\"", "sh", ZOOSIM, "serve"];
    let (mut ensemble, _) = started(ensemble_of(&small_stack, 1, "snapCount=1000"));
    let (client, deepest) = (connect(ensemble.host(0)).await, "/d".repeat(2000));
    let levels = (2..=deepest.len()).step_by(2);
    for created in
        levels.map(|len| client.create(&deepest[..len], b"deep", &OPEN)).collect::<Vec<_>>()
    {
        created.await.unwrap();
    }
    assert_eq!(client.count_descendants_number("/d").await.unwrap(), 1999);
    stop_all(&mut ensemble);
    let (ensemble, _) = started(ensemble);
    assert_eq!(read(ensemble.host(0), &deepest).await, b"deep");
}
