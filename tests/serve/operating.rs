//! The procedures of `docs/operating.md`.

use std::fs;
use std::io::Read;

use super::http::{HTTP, SUPER, admin, get, request};
use super::*;

async fn write(host: SocketAddr, path: &str) {
    connect(host).await.create(path, path.as_bytes(), &OPEN).await.unwrap();
}

/// Every server has what was backed up and nothing later, and takes writes.
async fn assert_restored(ensemble: Ensemble) {
    let (ensemble, leader) = started(ensemble);
    write(ensemble.host(leader), "/later").await;
    for server in ensemble.servers() {
        assert_eq!(read(ensemble.host(server), "/kept").await, b"/kept");
    }
}

#[tokio::test]
async fn a_snapshot_over_http_restores_an_ensemble() {
    let (old, leader) = started(ensemble(3, &format!("{HTTP}{SUPER}\nreconfigEnabled=true")));
    let http = admin(&old, leader);
    write(old.host(leader), "/kept").await;
    // The file goes out in more than one piece.
    connect(old.host(leader)).await.create("/big", &[7; 600_000], &OPEN).await.unwrap();
    assert_eq!(get(http, "/commands/snapshot", "Authorization: digest super:wrong\r\n").0, 403);
    let mut answer = Vec::new();
    let login = "Authorization: digest super:secret\r\n";
    request(http, "/commands/snapshot", login).read_to_end(&mut answer).unwrap();
    write(old.host(leader), "/later").await;
    drop(old);

    let (head, file) =
        answer.split_at(answer.windows(4).position(|w| w == b"\r\n\r\n").unwrap() + 4);
    let name = str::from_utf8(head).unwrap().split('"').nth(1).unwrap();
    let new = ensemble(3, "reconfigEnabled=true");
    for folder in new.servers().map(|server| new.home(server).join("version-2")) {
        fs::create_dir(&folder).and_then(|()| fs::write(folder.join(name), file)).unwrap();
    }
    assert_restored(new).await;
}

#[tokio::test]
async fn a_copy_of_a_stopped_server_restores_an_ensemble() {
    let (mut old, leader) = started(ensemble(3, ""));
    let (stopped, new) = ((leader + 1) % 3, ensemble(3, ""));
    write(old.host(stopped), "/kept").await;
    signal(&mut old, stopped, "TERM");
    assert!(exit_status(&mut old, stopped).success());
    write(old.host(leader), "/later").await;
    for server in new.servers() {
        let mut copy = Command::new("cp");
        assert!(
            copy.arg("-R")
                .args([old.home(stopped).join("zoosim"), new.home(server)])
                .status()
                .unwrap()
                .success()
        );
    }
    drop(old);
    assert_restored(new).await;
}

#[tokio::test]
async fn a_replaced_server_counts_once_it_is_ready() {
    let (mut ensemble, leader) = started(ensemble(3, HTTP));
    let replaced = (leader + 1) % 3;
    write(ensemble.host(leader), "/kept").await;
    ensemble.kill(replaced);
    fs::remove_dir_all(ensemble.home(replaced).join("zoosim")).unwrap();
    fs::remove_file(ensemble.home(replaced).join("output")).unwrap();
    ensemble.start(replaced).unwrap();
    let http = admin(&ensemble, replaced);
    wait_until("it is ready", || get(http, "/ready", "").0 == 200);
    assert!(get(http, "/ready", "").1.contains("\"intact\":true"));
    ensemble.kill(leader);
    assert_eq!(read(ensemble.host(replaced), "/kept").await, b"/kept");
}
