//! Some clients' excess does not harm the others.

use std::net::TcpStream;

use super::*;

#[tokio::test]
async fn more_connections_than_descriptors_leave_the_disk_working() {
    let limited = ["sh", "-c", "ulimit -n 128 && exec \"$@\"", "sh", ZOOSIM, "serve"];
    let settings = "maxClientCnxns=0\nsnapCount=5\npreAllocSize=4";
    let (mut ensemble, _) = started(ensemble_of(&limited, 1, settings));
    let client = connect(ensemble.host(0)).await;
    let crowd: Vec<_> = (0..200).map(|_| TcpStream::connect(ensemble.host(0)).unwrap()).collect();
    wait_for_log(&ensemble, 0, "limit on open files");
    for index in 0..50 {
        client.create(&format!("/{index}"), &[index; 2000], &OPEN).await.unwrap();
    }
    drop(crowd);
    ensemble.leader().unwrap();
    assert_eq!(read(ensemble.host(0), "/49").await, [49; 2000]);
}

#[tokio::test]
async fn refused_connections_use_up_no_descriptors() {
    let limited = ["sh", "-c", "ulimit -n 128 && exec \"$@\"", "sh", ZOOSIM, "serve"];
    let (ensemble, _) = started(ensemble_of(&limited, 1, "maxClientCnxns=5"));
    let crowd: Vec<_> = (0..200).map(|_| TcpStream::connect(ensemble.host(0)).unwrap()).collect();
    wait_for_log(&ensemble, 0, "turning connections away");
    assert!(!ensemble.output(0).contains("limit on open files"));
    drop(crowd);
}

#[tokio::test]
async fn a_stopped_follower_holds_up_no_write() {
    let (mut ensemble, leader) = started(ensemble(3, ""));
    let client = connect(ensemble.host(leader)).await;
    client.create("/node", b"", &OPEN).await.unwrap();
    let stopped = (leader + 1) % 3;
    signal(&mut ensemble, stopped, "STOP");
    // Far more than the socket's buffers take.
    for round in 0..30 {
        client.set_data("/node", &vec![round; 1_000_000], None).await.unwrap();
    }
    signal(&mut ensemble, stopped, "CONT");
    assert!(read(ensemble.host(stopped), "/node").await == vec![29; 1_000_000]);
}
