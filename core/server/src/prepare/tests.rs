use std::time::Duration;

use proptest::prelude::*;
use zoosim_wire::{ConnectResponse, CreateMode, ErrorCode, Request, Response, perms};

use crate::batch::Record;
use crate::db::{Action, Txn, is_well_formed, membership_in};
use crate::hooks::Bug;
use crate::rig::{Frame, Rig, TIMEOUT_MS, any_write, create, delete, get, seeded, set};

/// The transactions that these writes become, when `lag` says how many commit after each.
fn transactions(writes: &[(usize, Request, usize)], lag: impl Fn(usize) -> usize) -> Vec<Vec<u8>> {
    let mut rig = Rig::new();
    let (conns, mut left) = ([(); 3].map(|()| rig.connect().0), Vec::new());
    for (client, write, commits) in writes {
        // A closed connection would send nothing more, but one whose close is pending could.
        if left.contains(client) {
            continue;
        }
        left.extend((*write == Request::CloseSession).then_some(*client));
        rig.send(conns[*client], std::slice::from_ref(write));
        rig.commit(lag(*commits));
    }
    rig.commit_all();
    rig.log.into_iter().map(|(_, body)| body).collect()
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn a_write_fares_the_same_whether_those_before_it_are_pending_or_applied(
        writes in prop::collection::vec((0..3usize, any_write(), prop_oneof![5 => Just(0), 1 => 1..8usize]), 1..80)
    ) {
        let applied = transactions(&writes, |_| usize::MAX);
        prop_assert!(applied.iter().all(|body| is_well_formed(body)));
        prop_assert_eq!(&transactions(&writes, |commits| commits), &applied);
        prop_assert_eq!(&transactions(&writes, |_| 0), &applied);
    }

    #[test]
    fn any_submission_gives_at_most_one_sound_transaction(
        tag in prop::sample::select(b"ORSWx".as_slice()), rest in prop::collection::vec(0..3u8, 0..70)
    ) {
        let mut rig = Rig::new();
        rig.submit(&[&[tag][..], &rest].concat());
        prop_assert!(rig.log.len() <= 1 && rig.log.iter().all(|(_, body)| is_well_formed(body)));
        rig.commit_all();
    }
}

fn last_refusal(rig: &Rig) -> Option<ErrorCode> {
    Txn::decode(&rig.log.last().unwrap().1).unwrap().refusal()
}

#[test]
fn a_failed_multi_keeps_the_sequence_numbers_of_earlier_proposals() {
    for (bug, refusal) in [(None, None), (Some(Bug::Zk1624), Some(ErrorCode::NodeExists))] {
        let mut rig = Rig::new();
        rig.env.hooks.0 = bug;
        let (conn, numbered) = (rig.connect().0, create("/s", CreateMode::Sequential));
        let multi = Request::Multi { ops: vec![numbered.clone(), delete("/none")] };
        rig.send(conn, &[numbered.clone(), multi, numbered]);
        assert_eq!(last_refusal(&rig), refusal);
    }
}

#[test]
fn a_session_expires_after_its_timeout_and_writes_no_more() {
    let mut rig = Rig::new();
    let (conn, _) = rig.connect();
    rig.call(conn, create("/e", CreateMode::Ephemeral)).unwrap();
    let proposed = rig.log.len();
    rig.wait(Duration::from_millis(TIMEOUT_MS as u64));
    assert_eq!(rig.log.len(), proposed);

    rig.wait(rig.env.config.tick);
    rig.send(conn, &[create("/late", CreateMode::Ephemeral)]);
    assert_eq!(last_refusal(&rig), Some(ErrorCode::SessionExpired));
    rig.commit_all();
    assert_eq!((rig.db.tree().ephemeral_count(), rig.db.sessions().len()), (0, 0));
    assert!(rig.closed.contains(&conn));
}

#[test]
fn a_session_owns_no_more_ephemerals_than_one_transaction_can_name() {
    let mut rig = Rig::with(|config| config.limits.client_backlog = usize::MAX);
    let (conn, other) = (rig.connect().0, rig.connect().0);
    let long = |n: usize| format!("/{n:02}{}", "n".repeat(1_000_000));
    let mut refusal = |conn, request, commits| {
        rig.send(conn, &[request]);
        rig.commit(commits);
        last_refusal(&rig)
    };
    let ephemeral = |n| create(&long(n), CreateMode::Ephemeral);
    // The first half is in the tree, and the rest only proposed.
    let granted =
        (0..99).take_while(|&n| refusal(conn, ephemeral(n), usize::from(n < 33)).is_none());
    assert_eq!(granted.count(), 67);
    assert_eq!(refusal(conn, ephemeral(67), usize::MAX), Some(ErrorCode::QuotaExceeded));
    assert_eq!(refusal(other, ephemeral(67), 1), None);
    assert_eq!(refusal(other, delete(&long(0)), 1), None);
    assert_eq!(refusal(conn, ephemeral(68), 1), None);
}

#[test]
fn a_close_takes_many_ephemerals_in_one_transaction() {
    let mut rig = Rig::new();
    let (conn, numbered) = (rig.connect().0, create("/e", CreateMode::EphemeralSequential));
    let thousand = Request::Multi { ops: vec![numbered; 1000] };
    (0..70).for_each(|_| drop(rig.call(conn, thousand.clone())));
    rig.send(conn, &[thousand, Request::CloseSession]);
    assert_eq!(Txn::decode(&rig.log.last().unwrap().1).unwrap().steps().count(), 71_000);
    rig.commit_all();
    assert_eq!(rig.db.tree().node_count(), 4);
}

#[test]
fn a_new_timeout_is_promised_only_once_it_is_committed() {
    let mut rig = Rig::new();
    let (old, session) = rig.connect();
    let longer = ConnectResponse { timeout_ms: 2 * TIMEOUT_MS, ..session };
    let (first, second) = (rig.accept(), rig.accept());
    rig.greet(first, Some(&longer), false);
    rig.greet(second, Some(&longer), false);
    assert_eq!(rig.greeting(second), None);

    rig.send(old, &[set("/", "through the old connection")]);
    assert_eq!(last_refusal(&rig), Some(ErrorCode::SessionMoved));
    rig.commit_all();
    assert_eq!(rig.greeting(second).as_ref(), Some(&longer));
    assert_eq!(rig.db.sessions()[&longer.session_id].timeout_ms, longer.timeout_ms);
    assert_eq!(rig.closed, [old, first].into());
}

#[test]
fn a_wrong_password_leaves_the_live_connection_alone() {
    let mut rig = Rig::new();
    let (conn, session) = rig.connect();
    let stranger = rig.accept();
    rig.greet(stranger, Some(&ConnectResponse { password: vec![7; 16].into(), ..session }), false);
    rig.commit_all();
    assert!(rig.greeting(stranger).unwrap().is_expired());
    assert!(rig.call(conn, set("/", "still mine")).is_ok());
}

#[test]
fn the_reaper_goes_by_pending_state_and_reaches_every_node() {
    let mut rig = Rig::with(|config| config.reap_interval = Duration::from_secs(2));
    let conn = rig.connect().0;
    let child = |path| create(path, CreateMode::Persistent);
    let mut ops = vec![create("/t", CreateMode::TtlSequential); 2500];
    ops.extend(
        ["/unused", "/emptied", "/refilled"].map(|path| create(path, CreateMode::Container)),
    );
    ops.extend([
        child("/emptied/c"),
        delete("/emptied/c"),
        child("/refilled/c"),
        delete("/refilled/c"),
    ]);
    rig.call(conn, Request::Multi { ops }).unwrap();
    rig.send(conn, &[child("/refilled/c")]);
    (0..3).for_each(|_| rig.wait(Duration::from_secs(2)));
    rig.commit_all();
    let exists = |path: &str| rig.db.tree().get(path.as_bytes()).is_some();
    assert_eq!(["/unused", "/emptied", "/refilled"].map(exists), [true, false, true]);
    assert_eq!(rig.db.tree().node_count(), 4 + 3);
}

#[test]
fn reconfigs_are_checked_in_order_and_run_one_at_a_time() {
    let mut rig = Rig::with(|config| {
        config.membership = Some("server.1=a:1:2;3\nserver.2=b:1:2;3".parse().unwrap());
        config.reconfig_enabled = true;
    });
    rig.wait(Duration::ZERO);
    let conn = rig.connect().0;
    let first = rig.db.membership().unwrap().version;
    let join = |line: &str, version| {
        let null = zoosim_wire::Blob::NULL;
        Request::Reconfig { joining: line.into(), leaving: null.clone(), members: null, version }
    };
    let line = "server.3=c:1:2:observer;0.0.0.0:3";
    assert_eq!(rig.call(conn, join("junk", first.0 + 1)), Err(ErrorCode::BadVersion));
    assert_eq!(rig.call(conn, join("junk", first.0)), Err(ErrorCode::BadArguments));
    assert_eq!(rig.call(conn, join(line, -1)), Err(ErrorCode::NoAuth));

    rig.env.config.skip_acl = true;
    let admin = rig.connect().0;
    rig.send(admin, &[join(line, first.0), join(line, -1), get("/zookeeper/config", false)]);
    rig.commit_all();
    let [changed, busy, read] = &rig.take_frames(admin)[..] else { panic!("three replies") };
    assert!(matches!(changed, Frame::Reply(Ok(Response::Data { .. }))));
    assert_eq!((busy, read), (&Frame::Reply(Err(ErrorCode::ReconfigInProgress)), changed));
    let (zxid, body) = &rig.log[rig.log.len() - 2];
    let membership = membership_in(Record { zxid: *zxid, body }).unwrap();
    assert_eq!((membership.version, membership.members.len()), (*zxid, 3));
    assert_eq!(rig.db.membership().map(|m| &**m), Some(&membership));
}

#[test]
fn a_write_is_checked_against_an_acl_that_is_only_proposed() {
    let mut rig = Rig::new();
    let conn = rig.connect().0;
    let acl = zoosim_wire::AclList::new([zoosim_wire::Acl::anyone(perms::READ)]);
    rig.send(conn, &[Request::SetAcl { path: "/".into(), acl, version: -1 }, set("/", "x")]);
    let body = &rig.log.last().unwrap().1;
    assert_eq!(Txn::decode(body).unwrap().action, Action::Refusal(ErrorCode::NoAuth));
}
