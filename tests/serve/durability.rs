//! What was acknowledged stays, however the servers end.

use std::collections::{BTreeSet, VecDeque};

use zookeeper_client::EventType;

use super::*;

#[tokio::test]
async fn a_signal_ends_the_server_cleanly_and_sessions_go_on() {
    let (mut ensemble, _) = started(ensemble(1, "dataLogDir=logs"));
    let client = connect(ensemble.host(0)).await;
    let ephemeral = CreateMode::Ephemeral.with_acls(Acls::anyone_all());
    for name in ["TERM", "INT"] {
        let path = format!("/{name}");
        client.create(&path, name.as_bytes(), &ephemeral).await.unwrap();
        signal(&mut ensemble, 0, name);
        assert_eq!(exit_status(&mut ensemble, 0).code(), Some(0));
        ensemble.start(0).unwrap();
        let (data, stat) = answered(async || client.get_data(&path).await).await.unwrap();
        assert_eq!((&data[..], stat.ephemeral_owner), (name.as_bytes(), client.session_id().0));
    }
}

#[tokio::test]
async fn a_session_and_its_watch_outlive_the_leader() {
    let (mut ensemble, leader) = started(ensemble(3, ""));
    let client = connector().connect(&all_hosts(&ensemble)).await.unwrap();
    client.create("/node", b"old", &OPEN).await.unwrap();
    let (_, _, watcher) = client.get_and_watch_data("/node").await.unwrap();

    ensemble.kill(leader);
    let large = vec![7; 1_000_000];
    let writer = connect(ensemble.host((leader + 1) % 3)).await;
    answered(async || writer.set_data("/node", &large, None).await).await.unwrap();
    let event = tokio::time::timeout(PATIENCE, watcher.changed()).await.unwrap();
    assert_eq!(event.event_type, EventType::NodeDataChanged);

    ensemble.start(leader).unwrap();
    ensemble.leader().unwrap();
    assert!(read(ensemble.host(leader), "/node").await == large);
}

#[tokio::test]
async fn a_wiped_server_is_filled_again() {
    let (mut ensemble, leader) = started(ensemble(3, "snapCount=10"));
    let client = connect(ensemble.host(leader)).await;
    for index in 0..50 {
        client.create(&format!("/{index}"), &[index; 100_000], &OPEN).await.unwrap();
    }
    let wiped = (leader + 1) % 3;
    ensemble.kill(wiped);
    std::fs::remove_dir_all(ensemble.home(wiped).join("zoosim")).unwrap();
    ensemble.start(wiped).unwrap();
    ensemble.leader().unwrap();
    assert!(read(ensemble.host(wiped), "/17").await == [17; 100_000]);
}

#[tokio::test]
async fn empty_servers_vote_only_on_the_operator_s_word() {
    let (mut ensemble, _) = started(ensemble(3, ""));
    connect(ensemble.host(0)).await.create("/node", b"kept", &OPEN).await.unwrap();
    stop_all(&mut ensemble);
    for wiped in [1, 2] {
        std::fs::remove_dir_all(ensemble.home(wiped).join("zoosim")).unwrap();
    }
    ensemble.start(0).unwrap();
    wait_until("it has recovered", || ensemble.output(0).matches("recovered").count() == 2);
    ensemble.start(1).unwrap();
    wait_for_log(&ensemble, 1, "has no vote");

    ensemble.kill(1);
    let marker = ensemble.home(1).join("initialize");
    std::fs::write(&marker, "").unwrap();
    ensemble.start(1).unwrap();
    assert_eq!(read(ensemble.host(1), "/node").await, b"kept");
    assert!(!marker.exists());
}

/// Kills all servers with writes in flight, several times, across snapshots and new log files.
async fn kill_9_loses_no_acknowledged_write(size: usize) {
    let mut ensemble = ensemble(size, "snapCount=300\npreAllocSize=64");
    let mut acknowledged = BTreeSet::new();
    for round in 0..5 {
        ensemble.start_all().unwrap();
        ensemble.leader().unwrap();
        for server in ensemble.servers() {
            let client = connect(ensemble.host(server)).await;
            client.sync("/").await.unwrap();
            let found: BTreeSet<_> = client.list_children("/").await.unwrap().into_iter().collect();
            let lost: Vec<_> = acknowledged.difference(&found).collect();
            assert!(lost.is_empty(), "server {server} lost {lost:?}");
        }
        let client = connect(ensemble.host(round % size)).await;
        let paths: Vec<_> =
            (0..500 + 77 * round).map(|index| format!("/{round}-{index}")).collect();
        let mut in_flight = VecDeque::new();
        for path in &paths {
            in_flight.push_back((path, client.create(path, &[0; 200], &OPEN)));
            if in_flight.len() > 50 {
                let (path, reply) = in_flight.pop_front().unwrap();
                reply.await.unwrap();
                acknowledged.insert(path[1..].to_owned());
            }
        }
        ensemble.kill_all();
    }
}

#[tokio::test]
async fn kill_9_loses_nothing_standalone() {
    kill_9_loses_no_acknowledged_write(1).await;
}

#[tokio::test]
async fn kill_9_loses_nothing_on_three_servers() {
    kill_9_loses_no_acknowledged_write(3).await;
}

/// Each cycle kills the leader, a follower or all three with writes in flight. The next begins by
/// reading back its writes, and the last reads back all.
#[tokio::test]
#[ignore = "takes about two minutes"]
async fn a_thousand_kills_lose_no_acknowledged_write() {
    const CYCLES: usize = 1000;
    let mut ensemble = ensemble(3, "snapCount=2000\npreAllocSize=256");
    ensemble.start_all().unwrap();
    let mut acknowledged: Vec<Vec<String>> = Vec::new();
    for cycle in 0..=CYCLES {
        let leader = ensemble.leader().unwrap();
        let client = connect(ensemble.host(cycle % 3)).await;
        client.sync("/").await.unwrap();
        let unchecked = if cycle == CYCLES { 0 } else { cycle.saturating_sub(1) };
        for paths in &acknowledged[unchecked..] {
            for (path, found) in
                paths.iter().map(|it| (it, client.get_data(it))).collect::<Vec<_>>()
            {
                assert_eq!(found.await.expect(path).0, path.as_bytes());
            }
        }
        let paths: Vec<_> = (0..100 + cycle % 37).map(|n| format!("/{cycle}-{n}")).collect();
        let (mut in_flight, mut done) = (VecDeque::new(), Vec::new());
        for path in &paths {
            in_flight.push_back((path, client.create(path, path.as_bytes(), &OPEN)));
            if in_flight.len() > 40 {
                let (path, reply) = in_flight.pop_front().unwrap();
                reply.await.unwrap();
                done.push(path.clone());
            }
        }
        acknowledged.push(done);
        match cycle / 3 % 3 {
            0 => ensemble.start(leader).unwrap(),
            1 => ensemble.start((leader + 1) % 3).unwrap(),
            _ => {
                ensemble.kill_all();
                ensemble.start_all().unwrap();
            }
        }
    }
}
