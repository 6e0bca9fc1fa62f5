//! The admin server, metrics and health.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};

use serde_json::{Value, json};
use zookeeper_client::{Acl, AuthId, Permission};
use zoosim_load::four_letters;

use super::*;

pub const HTTP: &str = "admin.enableServer=true\nadmin.serverPort=0\n";

/// The login `super:secret`.
pub const SUPER: &str =
    "DigestAuthenticationProvider.superDigest=super:lK75jTNcA+U9vtVEw5vB51mj/w4=";

/// The address that a log gives after these words.
pub fn logged_address(words: &str, log: impl Fn() -> String) -> SocketAddr {
    let find =
        || log().rsplit_once(words)?.1.split_once("://")?.1.split(['\n', '"']).next()?.parse().ok();
    wait_until(words, || find().is_some());
    find().unwrap()
}

pub fn admin(ensemble: &Ensemble, server: usize) -> SocketAddr {
    logged_address("the admin server is at", || ensemble.output(server))
}

/// In HTTP/1.0, so that the body comes as it is. Each header ends with its line break.
pub fn request(host: SocketAddr, target: &str, headers: &str) -> TcpStream {
    let mut socket = TcpStream::connect(host).unwrap();
    socket.set_read_timeout(Some(PATIENCE)).unwrap();
    socket.write_all(format!("GET {target} HTTP/1.0\r\n{headers}\r\n").as_bytes()).unwrap();
    socket
}

pub fn get(host: SocketAddr, target: &str, headers: &str) -> (u16, String) {
    let mut answer = Vec::new();
    // A refusal may be followed by a reset.
    _ = request(host, target, headers).read_to_end(&mut answer);
    let answer = String::from_utf8(answer).unwrap();
    (answer[9..12].parse().unwrap(), answer.split_once("\r\n\r\n").unwrap().1.into())
}

fn command(host: SocketAddr, name: &str, headers: &str) -> Value {
    serde_json::from_str(&get(host, &format!("/commands/{name}"), headers).1).unwrap()
}

pub fn metric(host: SocketAddr, name: &str) -> Option<f64> {
    let (_, text) = get(host, "/metrics", "");
    text.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(' ')?.parse().ok())
}

#[tokio::test]
async fn metrics_commands_and_readiness_follow_the_ensemble() {
    let settings = format!("{HTTP}metricsProvider.httpPort=0\n4lw.commands.whitelist=mntr");
    let (mut ensemble, leader) = started(ensemble(3, &settings));
    let (http, follower) = (admin(&ensemble, leader), admin(&ensemble, (leader + 1) % 3));
    let port = logged_address("the metrics port is at", || ensemble.output(leader));
    assert!(http.ip().is_loopback() && port.ip().is_loopback());
    let client = connect(ensemble.host(leader)).await;
    for path in ["/a", "/b", "/c"] {
        client.create(path, b"", &OPEN).await.unwrap();
    }
    for (name, value) in [
        ("znode_count", 8.0),
        ("updatelatency_count", 3.0),
        ("global_sessions", 1.0),
        ("quorum_size", 3.0),
    ] {
        assert_eq!(metric(port, name), Some(value), "{name}");
    }
    for name in
        ["fsynctime_sum", "updatelatency{quantile=\"0.99\"}", "looking_count", "response_bytes"]
    {
        assert!(metric(http, name) > Some(0.0), "{name}");
    }
    wait_until("mntr counts descriptors", || {
        four_letters(ensemble.host(leader), "mntr")
            .unwrap()
            .contains("zk_open_file_descriptor_count\t")
    });
    assert_eq!(get(port, "/commands/ruok", "").0, 404);

    let index = get(http, "/commands", "").1;
    let names: Vec<_> = index
        .split("href=\"/commands/")
        .skip(1)
        .filter_map(|rest| rest.split('"').next())
        .collect();
    assert_eq!(names.len(), 27);
    for name in names {
        let answer = command(http, name, "");
        assert_eq!(answer["command"], name);
        assert_eq!(
            answer["error"].is_null(),
            !["hash", "set_trace_mask", "snapshot"].contains(&name),
            "{answer}"
        );
    }
    let expected = json!({ "is_leader": false, "leader_id": leader + 1, "leader_ip": "127.0.0.1", "command": "leader", "error": null });
    assert_eq!(command(follower, "lead", ""), expected);
    assert_eq!(command(http, "cons", "")["connections"][0]["session_id"], client.session_id().0);
    assert_eq!(command(http, "stmk?traceMask=7", "")["tracemask"], 7);
    assert_eq!(command(http, "nope", "")["error"], "Unknown command: nope");

    assert_eq!(get(http, "/ready", "").0, 200);
    [1, 2].into_iter().for_each(|after| ensemble.kill((leader + after) % 3));
    wait_until("it is not ready", || get(http, "/ready", "").0 == 503);
    assert_eq!((get(http, "/health", "").0, metric(http, "zoosim_ready")), (200, Some(0.0)));
    assert!(command(http, "ruok", "")["error"].as_str().unwrap().contains("not currently serving"));
}

#[tokio::test]
async fn listings_show_what_the_caller_could_read() {
    let (ensemble, _) = started(ensemble(1, HTTP));
    let (http, client) = (admin(&ensemble, 0), connect(ensemble.host(0)).await);
    client.auth("digest", b"ann:secret").await.unwrap();
    let local = [Acl::new(Permission::ALL, AuthId::new("ip", "127.0.0.1"))];
    client
        .create("/private", b"", &CreateMode::Persistent.with_acls(Acls::creator_all()))
        .await
        .unwrap();
    let mut watches = Vec::new();
    for (path, acls) in [
        ("/open", Acls::anyone_all()),
        ("/own", Acls::creator_all()),
        ("/private/open", Acls::anyone_all()),
        ("/local", Acls::new(&local)),
    ] {
        client.create(path, b"", &CreateMode::Ephemeral.with_acls(acls)).await.unwrap();
        watches.push(client.get_and_watch_data(path).await.unwrap());
    }
    let session = client.session_id().0.to_string();
    for (headers, paths) in [
        ("", json!(["/open"])),
        ("Authorization: digest ann:wrong\r\n", json!(["/open"])),
        ("Authorization: digest ann:secret\r\n", json!(["/open", "/own", "/private/open"])),
        ("Authorization: Basic YW5uOnNlY3JldA==\r\n", json!(["/open", "/own", "/private/open"])),
    ] {
        assert_eq!(
            command(http, "dump", headers)["session_id_to_ephemeral_paths"][&session],
            paths
        );
        assert_eq!(command(http, "wchc", headers)["session_id_to_watched_paths"][&session], paths);
        let by_path = command(http, "wchp", headers)["path_to_session_ids"].take();
        assert_eq!(json!(Vec::from_iter(by_path.as_object().unwrap().keys())), paths);
    }
    assert_eq!(get(http, "/commands/hash", "").0, 403);
}

#[tokio::test]
async fn the_feed_shows_what_the_caller_could_read() {
    let (ensemble, _) = started(ensemble(1, HTTP));
    let (http, client) = (admin(&ensemble, 0), connect(ensemble.host(0)).await);
    client.auth("digest", b"ann:secret").await.unwrap();
    let local = [Acl::new(Permission::ALL, AuthId::new("ip", "127.0.0.1"))];
    for (path, data, acls) in [
        ("/a", "plain", Acls::anyone_all()),
        ("/b", "private", Acls::creator_all()),
        ("/c", "nearby", Acls::new(&local)),
    ] {
        client
            .create(path, data.as_bytes(), &CreateMode::Persistent.with_acls(acls))
            .await
            .unwrap();
    }
    for target in ["/feed?since=0", "/feed?copy=true"] {
        let shown = |headers| {
            ["plain", "private", "nearby"].map(|data| get(http, target, headers).1.contains(data))
        };
        assert_eq!(shown(""), [true, false, false]);
        assert_eq!(shown("Authorization: digest ann:secret\r\n"), [true, true, false]);
    }
    for (query, status) in
        [("", 400), ("since=x", 400), ("since=0&path=a", 400), ("since=1@1", 409)]
    {
        assert_eq!(get(http, &format!("/feed?{query}"), "").0, status, "{query}");
    }

    let mut lines =
        BufReader::new(request(http, "/feed?since=now&follow=true&path=/a", "")).lines();
    lines.by_ref().map(Result::unwrap).find(String::is_empty);
    let stat = client.set_data("/a", b"later", None).await.unwrap();
    let line: Value = serde_json::from_str(&lines.next().unwrap().unwrap()).unwrap();
    assert_eq!((&line["zxid"], &line["events"][0]["data"]), (&json!(stat.mzxid), &json!("later")));
    drop(lines);
    wait_until("each reader's session is closed", || metric(http, "global_sessions") == Some(1.0));

    for (setting, target) in [
        ("admin.feed.enabled=false", "since=0"),
        ("enforce.auth.enabled=true\nenforce.auth.schemes=digest", "copy=true"),
    ] {
        let (guarded, _) = started(super::ensemble(1, &format!("{HTTP}{setting}")));
        assert_eq!(get(admin(&guarded, 0), &format!("/feed?{target}"), "").0, 403, "{setting}");
    }
}

#[tokio::test]
async fn a_copy_that_would_take_too_much_memory_is_refused() {
    let (ensemble, _) = started(ensemble(1, HTTP));
    let (http, client) = (admin(&ensemble, 0), connect(ensemble.host(0)).await);
    for index in 0..70 {
        client.create(&format!("/{index}"), &vec![b'x'; 1_000_000], &OPEN).await.unwrap();
    }
    let (status, text) = get(http, "/feed?copy=true", "");
    assert!(status == 422 && text.contains("64 MiB"), "{status} {text:.100}");
    let (status, text) = get(http, "/feed?copy=true&path=/7", "");
    assert!(status == 200 && text.len() > 1_000_000, "{status} {text:.100}");
}

#[test]
fn only_the_super_user_gets_a_snapshot_and_only_if_it_is_enabled() {
    let login = "Authorization: digest super:secret\r\n";
    let (unchecked, _) = started(ensemble(1, &format!("{HTTP}{SUPER}\nskipACL=yes")));
    for target in ["/commands/snapshot", "/commands/hash"] {
        assert_eq!(get(admin(&unchecked, 0), target, "").0, 403, "{target}");
    }
    assert_eq!(get(admin(&unchecked, 0), "/commands/hash", login).0, 200);

    let settings = format!("{HTTP}{SUPER}\nadmin.snapshot.enabled=false\nadmin.needClientAut=true");
    let (disabled, _) = started(ensemble(1, &settings));
    assert_eq!(get(admin(&disabled, 0), "/commands/snapshot", login).0, 403);
    wait_for_log(&disabled, 0, "the nearest known one is admin.needClientAuth");
}

#[test]
fn browsers_and_oversize_requests_are_refused() {
    let (ensemble, _) = started(ensemble(1, &format!("{HTTP}admin.allowedHosts=proxy.example")));
    let (http, padding) = (admin(&ensemble, 0), format!("X: {}\r\n", "x".repeat(40_000)));
    for (headers, status) in [
        ("Host: localhost:8080\r\nSec-Fetch-Site: none\r\n", 200),
        ("Host: proxy.example\r\n", 200),
        ("Host: rebound.example:8080\r\n", 403),
        ("Sec-Fetch-Site: cross-site\r\n", 403),
        ("Origin: http://other.example\r\n", 403),
        ("Authorization: Bearer x\r\n", 401),
        (&padding, 431),
    ] {
        assert_eq!(get(http, "/commands/stat_reset", headers).0, status, "{headers:.60}");
    }
}

#[test]
fn idle_connections_do_not_hold_off_a_health_probe() {
    let (ensemble, _) = started(ensemble(1, &format!("{HTTP}admin.idleTimeout=3600000")));
    let http = admin(&ensemble, 0);
    for greeting in ["", "GET /health HTTP/1.1\r\nHost: localhost\r\n\r\n"] {
        let idle: Vec<_> = (0..100).map(|_| TcpStream::connect(http).unwrap()).collect();
        idle.iter().for_each(|mut socket| drop(socket.write_all(greeting.as_bytes())));
        assert_eq!(get(http, "/health", "").0, 200);
    }
}

#[test]
fn trouble_with_http_never_stops_a_server() {
    let taken = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = taken.local_addr().unwrap();
    let (waiting, _) = started(ensemble(1, &format!("{HTTP}admin.serverPort={}", address.port())));
    wait_for_log(&waiting, 0, "will keep trying");
    drop(taken);
    assert_eq!(admin(&waiting, 0), address);

    for (setting, words) in
        [("admin.serverPort=http", "admin.serverPort"), ("admin.forceHttps=true", "keyStore")]
    {
        let (mistaken, _) = started(ensemble(1, &format!("{HTTP}{setting}")));
        wait_for_log(&mistaken, 0, "going on without the admin server");
        wait_for_log(&mistaken, 0, words);
    }
}

#[test]
fn a_json_log_is_json_to_its_last_line() {
    let mut ensemble = ensemble_of(&[ZOOSIM, "serve", "--log-format", "json"], 1, "snapCont=5");
    let _taken = TcpListener::bind(ensemble.host(0)).unwrap();
    ensemble.start(0).unwrap();
    assert_eq!(exit_status(&mut ensemble, 0).code(), Some(2));
    let lines: Vec<Value> =
        ensemble.output(0).lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    assert_eq!(
        (&lines[0]["level"], &lines[lines.len() - 1]["level"]),
        (&json!("WARN"), &json!("ERROR"))
    );
    assert!(lines[lines.len() - 1]["message"].as_str().unwrap().starts_with("cannot listen"));
}
