//! Servers join and leave while the ensemble runs.

use std::fs;

use zookeeper_client::EnsembleUpdate;

use super::*;

/// Gives the new text of `/zookeeper/config`.
pub async fn reconfigure(host: SocketAddr, joining: &[&str], leaving: &[&str]) -> String {
    let client = connect(host).await;
    client.auth("digest", b"super:secret").await.unwrap();
    let (joinings, leavings) = (joining.iter().copied(), leaving.iter().copied());
    let change = async || {
        let (joinings, leavings) = (joinings.clone(), leavings.clone());
        client.update_ensemble(EnsembleUpdate::Incremental { joinings, leavings }, None).await
    };
    String::from_utf8(answered(change).await.unwrap().0).unwrap()
}

#[tokio::test]
async fn a_new_server_replaces_the_leader_and_the_files_follow() {
    let mut ensemble = ensemble(4, "reconfigEnabled=true\nskipACL=yes\n# a comment");
    let newcomer = ensemble.line(3);
    let as_observer = newcomer.replace("participant", "observer");
    configure(&ensemble, 3, |text| text.replace(&newcomer, &as_observer));
    for server in 0..3 {
        configure(&ensemble, server, |text| text.replace(&newcomer, ""));
        ensemble.start(server).unwrap();
    }
    let leader = ensemble.leader().unwrap();
    connect(ensemble.host(leader)).await.create("/node", b"kept", &OPEN).await.unwrap();
    ensemble.start(3).unwrap();
    ensemble.leader().unwrap();

    let stayer = ensemble.host((leader + 1) % 3);
    reconfigure(stayer, &[&newcomer], &[]).await;
    let config = reconfigure(stayer, &[], &[&(leader + 1).to_string()]).await;
    let members: Vec<_> = ensemble.servers().filter(|&server| server != leader).collect();
    let lines: String = members.iter().map(|&server| ensemble.line(server) + "\n").collect();
    let version = config.strip_prefix(&format!("{lines}version=")).expect(&config);

    let name = format!("zoo.cfg.dynamic.{version}");
    for &server in &members {
        let file = |name| fs::read_to_string(ensemble.home(server).join(name)).unwrap();
        wait_until("zoo.cfg names the new file", || file("zoo.cfg").contains(&name));
        assert_eq!(file(&name), lines);
        assert!(file("zoo.cfg").contains("# a comment") && !file("zoo.cfg").contains("server."));
    }

    // The newcomer and one other are now a quorum.
    ensemble.kill_all();
    ensemble.start(members[0]).unwrap();
    ensemble.start(3).unwrap();
    ensemble.leader().unwrap();
    assert_eq!(read(ensemble.host(3), "/node").await, b"kept");
}

#[tokio::test]
async fn a_server_moves_to_new_ports() {
    let (mut ensemble, leader) = started(ensemble(3, "reconfigEnabled=true\nskipACL=yes"));
    let mover = (leader + 1) % 3;
    let old_host = ensemble.host(mover);
    let _old = std::mem::replace(&mut ensemble.ports[mover], zoosim_load::Ports::claim().unwrap());
    let config = reconfigure(ensemble.host(leader), &[&ensemble.line(mover)], &[]).await;
    ensemble.leader().unwrap();
    assert!(std::net::TcpStream::connect(old_host).is_err());

    ensemble.kill(leader);
    assert_eq!(read(ensemble.host(mover), "/zookeeper/config").await, config.as_bytes());
}
