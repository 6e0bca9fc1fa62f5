//! What greedy and slow clients may cost.

use super::*;

#[test]
fn a_client_that_never_reads_costs_little_and_holds_up_nobody() {
    let mut rig = Rig::new();
    let (slow, other) = (rig.connect().0, rig.connect().0);
    let (big, backlog) = (vec![0; 500_000], rig.env.config.limits.client_backlog);
    rig.call(other, create("/big", CreateMode::Persistent)).unwrap();
    rig.call(other, set("/big", big)).unwrap();
    let pair = [set("/", ""), get("/big", false)];
    rig.send(slow, &pair.iter().cycle().take(10_000).cloned().collect::<Vec<_>>());
    rig.commit_all();
    assert!(rig.env.net.backlog(slow) < 6 * backlog);
    assert!(rig.unread.contains(&slow) && !rig.closed.contains(&slow));
    assert!(rig.call(other, set("/", "")).is_ok());
}

#[test]
fn a_client_that_fills_the_server_leaves_others_their_share() {
    let mut rig = Rig::with(|config| config.limits.outstanding_requests = 100);
    let (hog, other) = (rig.connect().0, rig.connect().0);
    rig.send(hog, &vec![set("/", ""); 5000]);
    assert_eq!(rig.clients.shared.outstanding, 100);
    rig.send(other, &vec![set("/", ""); 5000]);
    assert_eq!(rig.clients.shared.outstanding, 150);
}

#[test]
fn a_watcher_that_never_reads_is_closed() {
    let mut rig = Rig::new();
    let (watcher, writer) = (rig.connect().0, rig.connect().0);
    rig.call(watcher, Request::AddWatch { path: "/".into(), mode: WatchMode::Recursive }).unwrap();
    let path = format!("/{}", "n".repeat(1_000_000));
    rig.call(writer, create(&path, CreateMode::Persistent)).unwrap();
    (0..70).for_each(|_| drop(rig.call(writer, set(&path, ""))));
    assert_eq!((rig.closed, rig.clients.shared.watches.count()), ([watcher].into(), 0));
}

#[test]
fn a_multi_read_too_large_to_hold_is_refused() {
    let mut rig = Rig::new();
    let conn = rig.connect().0;
    rig.call(conn, set("/", vec![0; 1_000_000])).unwrap();
    let reads = Request::MultiRead { ops: vec![get("/", false); 50_000] };
    assert_eq!(rig.call(conn, reads), Err(ErrorCode::MarshallingError));
}

#[test]
fn connections_are_limited_and_must_shake_hands_in_time() {
    let mut rig = Rig::with(|config| {
        (config.limits.max_connections_per_address, config.limits.max_connections) = (2, 3);
    });
    let from = ["10.0.0.1:1", "[::ffff:10.0.0.1]:2", "10.0.0.1:3", "10.0.0.2:1", "10.0.0.3:1"];
    let conns = from.map(|address| rig.accept_from(address, None));
    rig.wait(9 * SECOND);
    assert_eq!(rig.closed, [conns[2], conns[4]].into());
    rig.wait(SWEEP_INTERVAL);
    assert_eq!(rig.closed, conns.into());
    assert!(rig.clients.per_address.is_empty());
    assert_eq!(rig.clients.deadline(), Duration::MAX);
}

#[test]
fn logins_and_acls_are_bounded() {
    let mut rig = Rig::new();
    let conn = rig.connect().0;
    let set_acl =
        |count| Request::SetAcl { path: "/zookeeper".into(), acl: digest_acl(count), version: -1 };
    assert_eq!(rig.call(conn, set_acl(3000)).err(), Some(ErrorCode::InvalidAcl));
    assert!(rig.call(conn, set_acl(1000)).is_ok());
    assert!((0..32).all(|n| rig.call(conn, login(&format!("user{n}:secret"))).is_ok()));
    assert_eq!(rig.call(conn, login("one:more")).err(), Some(ErrorCode::AuthFailed));
}

fn digest_acl(count: usize) -> AclList {
    let entry =
        |n| Acl { perms: perms::ALL, scheme: "digest".into(), id: format!("user{n}:x").into() };
    let anyone = Acl { perms: perms::ALL, scheme: "world".into(), id: "anyone".into() };
    AclList::new((0..count).map(entry).chain([anyone]).collect::<Vec<Acl>>())
}

#[test]
fn one_request_checks_only_so_much_acl() {
    let mut rig = Rig::new();
    let conn = rig.connect().0;
    rig.call(conn, Request::SetAcl { path: "/".into(), acl: digest_acl(2000), version: -1 })
        .unwrap();
    let checks =
        |n| Request::Multi { ops: vec![Request::Check { path: "/".into(), version: -1 }; n] };
    assert!(rig.call(conn, checks(100)).unwrap().failed_step().is_none());
    assert!(rig.call(conn, checks(50_000)).unwrap().failed_step().is_some());
    let reads = Request::MultiRead { ops: vec![get("/", false); 50_000] };
    assert_eq!(rig.call(conn, reads), Err(ErrorCode::MarshallingError));
}

#[test]
fn costly_reads_take_turns() {
    let mut rig = Rig::new();
    let conn = rig.connect().0;
    rig.call(conn, Request::SetAcl { path: "/".into(), acl: digest_acl(2000), version: -1 })
        .unwrap();
    let mut frames = Vec::new();
    (1..=200).for_each(|xid| get("/", false).encode_frame(xid, &mut frames));
    rig.clients.receive(&mut rig.env, &rig.db, conn, &frames);
    assert!(rig.clients.conns.get(conn).unwrap().traffic.sent < 30);
    while rig.clients.deadline() <= rig.env.now.steady {
        rig.poll();
    }
    assert_eq!(rig.clients.conns.get(conn).unwrap().traffic.sent, 202);
}

#[test]
fn a_server_full_of_watches_still_takes_a_few_from_each() {
    let mut rig = Rig::with(|config| config.limits.watch_bytes = 2 << 20);
    let (hog, other) = (rig.connect().0, rig.connect().0);
    let watch = |n| Request::AddWatch {
        path: format!("/{n}{}", "n".repeat(10_000)).into(),
        mode: WatchMode::Persistent,
    };
    let granted = (0..1000).take_while(|&n| rig.call(hog, watch(n)).is_ok()).count();
    assert!((200..210).contains(&granted), "{granted}");
    assert_eq!(rig.call(hog, watch(1000)), Err(ErrorCode::QuotaExceeded));
    assert!(rig.call(other, watch(0)).is_ok());
    rig.call(hog, Request::CloseSession).unwrap();
    assert!((1..100).all(|n| rig.call(other, watch(n)).is_ok()));
}

#[test]
fn watchers_that_never_read_share_one_allowance() {
    let mut rig = Rig::with(|config| config.limits.total_client_backlog = 20 << 20);
    let (writer, watchers) = (rig.connect().0, [(); 4].map(|()| rig.connect().0));
    for conn in watchers {
        rig.call(conn, Request::AddWatch { path: "/".into(), mode: WatchMode::Recursive }).unwrap();
    }
    let path = format!("/{}", "n".repeat(1_000_000));
    rig.call(writer, create(&path, CreateMode::Persistent)).unwrap();
    for _ in 0..10 {
        rig.call(writer, set(&path, "")).unwrap();
        assert!(rig.env.net.client_backlog() < 25 << 20);
    }
    assert!(!rig.closed.is_empty() && !rig.closed.contains(&writer));
}

#[test]
fn the_allowance_holds_within_one_batch() {
    let mut rig = Rig::with(|config| config.limits.total_client_backlog = 8 << 20);
    let (writers, watchers) =
        ([(); 3].map(|()| rig.connect().0), [(); 2].map(|()| rig.connect().0));
    let path = format!("/{}", "n".repeat(1_000_000));
    rig.call(writers[0], create(&path, CreateMode::Persistent)).unwrap();
    for conn in watchers {
        rig.call(conn, Request::AddWatch { path: "/".into(), mode: WatchMode::Recursive }).unwrap();
    }
    writers.into_iter().for_each(|conn| rig.send(conn, &vec![set(&path, ""); 4]));
    rig.commit(12);
    assert_eq!(rig.closed, watchers.into());
    assert!(watchers.into_iter().all(|conn| rig.take_frames(conn).len() == 6));
}

#[test]
fn a_large_multi_read_must_wait_while_others_leave_much_untaken() {
    let mut rig = Rig::with(|config| config.limits.total_client_backlog = 4 << 20);
    let (slow, other) = (rig.connect().0, rig.connect().0);
    rig.call(slow, set("/", vec![0; 1_000_000])).unwrap();
    let reads = |count| Request::MultiRead { ops: vec![get("/", false); count] };
    rig.send(slow, &[reads(6)]);
    assert_eq!(rig.call(other, reads(6)).err(), Some(ErrorCode::Throttled));
    assert!(rig.call(other, reads(2)).is_ok());
    rig.take_bytes(slow);
    assert!(rig.call(other, reads(6)).is_ok());
}

#[test]
fn a_reply_too_long_for_a_frame_is_refused_and_ends_the_turn() {
    let mut rig = Rig::with(|config| config.limits.max_reply = 500_000);
    let conn = rig.connect().0;
    rig.call(conn, create(&format!("/{}", "n".repeat(600_000)), CreateMode::Persistent)).unwrap();
    let list = Request::GetChildren { path: "/".into(), watch: false, stat: false };
    assert_eq!(rig.call(conn, list.clone()).err(), Some(ErrorCode::MarshallingError));

    let sent = |rig: &Rig| rig.clients.conns.get(conn).unwrap().traffic.sent;
    let (before, mut frames) = (sent(&rig), Vec::new());
    (1..=100).for_each(|xid| list.encode_frame(xid, &mut frames));
    rig.clients.receive(&mut rig.env, &rig.db, conn, &frames);
    assert_eq!(sent(&rig) - before, 2);
}
