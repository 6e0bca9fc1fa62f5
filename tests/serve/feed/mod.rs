//! The change feed, through our own client and through `zoosim feed`.

mod command;
mod examples;

use std::time::Duration;

use futures::future::try_join_all;
use futures::{FutureExt, StreamExt};
use zoosim_client::feed::{Change, Feed, FeedError, Position};
use zoosim_client::{Acl, Client, Connector, CreateMode, CreateOptions, Op, Zxid, perms};
use zoosim_load::Ensemble;
use zoosim_wire::feed::MAX_WAIT;

use crate::{PATIENCE, ensemble, started, wait_for_log};

const ALICE: (&str, &str) = ("alice:secret", "alice:aYXlLOpEooaV1cRAvUL1fp9Qt7E=");

async fn connect(hosts: impl ToString) -> Client {
    Connector::new(&hosts.to_string()).session_timeout(PATIENCE).connect().await.unwrap()
}

async fn standalone(settings: &str) -> (Ensemble, Client) {
    let (server, _) = started(ensemble(1, settings));
    let zk = connect(server.host(0)).await;
    (server, zk)
}

fn private() -> [Acl; 1] {
    [Acl::new(perms::ALL, "digest", ALICE.1)]
}

async fn drain(feed: &mut Feed) -> Vec<Change> {
    let mut changes = Vec::new();
    while let Some(transaction) = feed.poll().await.unwrap() {
        changes.extend(transaction.changes().cloned());
    }
    changes
}

/// Writes to `/busy` until `count` more snapshots are done, which shows when the next is begun.
async fn write_past_snapshots(zk: &Client, server: &Ensemble, index: usize, count: usize) {
    let folder = server.home(index).join("zoosim");
    let newest = || {
        let names = std::fs::read_dir(&folder).unwrap().map(|entry| entry.unwrap().file_name());
        names.filter(|name| name.to_string_lossy().starts_with("snapshot")).max()
    };
    zk.ensure_path("/busy").await.unwrap();
    for _ in 0..=count {
        let before = newest();
        while newest() == before {
            try_join_all((0..20).map(|_| zk.set("/busy", [b'x'; 100], None))).await.unwrap();
        }
    }
}

#[tokio::test]
async fn the_acls_of_the_time_decide_even_after_a_restart() {
    let (mut server, zk) = standalone("snapCount=100\nautopurge.snapRetainCount=100").await;
    zk.add_auth("digest", ALICE.0).await.unwrap();
    let guarded = || CreateOptions::new(CreateMode::Persistent).acl(private());
    zk.create("/vault", "secret", guarded()).await.unwrap();
    write_past_snapshots(&zk, &server, 0, 1).await;
    let since = zk.newest_position().await.unwrap();
    zk.create("/vault/hidden", "secret", guarded()).await.unwrap();
    zk.delete("/vault/hidden", None).await.unwrap();
    zk.set("/vault", "secret", None).await.unwrap();
    zk.set("/vault", "", None).await.unwrap();
    let readable = [private()[0].clone(), Acl::anyone(perms::READ)];
    zk.set_acl("/vault", readable, None).await.unwrap();
    zk.set("/vault", "public", None).await.unwrap();
    zk.set_acl("/vault", private(), None).await.unwrap();
    zk.set("/vault", "secret", None).await.unwrap();
    zk.set_acl("/vault", [Acl::anyone(perms::ALL)], None).await.unwrap();
    write_past_snapshots(&zk, &server, 0, 1).await;
    server.kill_all();
    let (server, _) = started(server);

    let guest = connect(server.host(0)).await;
    let changes = drain(&mut guest.feed("/vault", since).unwrap()).await;
    use Change::*;
    let [AclChanged(opened), DataChanged(set), AclChanged(shut), AclChanged(_)] = &changes[..]
    else {
        panic!("{changes:?}");
    };
    assert_eq!(
        (opened.was_readable, opened.readable, &*opened.acl[0].id),
        (false, true, "alice:x")
    );
    assert_eq!(set.data.as_deref(), Some(&b"public"[..]));
    assert_eq!((shut.was_readable, shut.readable, shut.acl.len()), (true, false, 0));

    let all = drain(&mut guest.feed("/vault", Zxid::ZERO).unwrap()).await;
    assert!(matches!(&all[0], Created(node) if node.data.is_none() && node.acl.is_empty()));
    assert_eq!(all[1..], changes);
    guest.add_auth("digest", ALICE.0).await.unwrap();
    assert_eq!(drain(&mut guest.feed("/vault", since).unwrap()).await.len(), 9);
}

#[tokio::test]
async fn a_reader_leaves_a_server_whose_log_begins_too_late() {
    let (mut servers, leader) = started(ensemble(3, ""));
    let (late, zk) = ((leader + 1) % 3, connect(servers.host(leader)).await);
    servers.kill(late);
    zk.ensure_path("/big").await.unwrap();
    for _ in 0..20 {
        zk.set("/big", vec![0; 1_000_000], None).await.unwrap();
    }
    zk.ensure_path("/last").await.unwrap();
    servers.start(late).unwrap();

    let alone = connect(servers.host(late)).await.feed("/", Zxid::ZERO).unwrap().poll().await;
    assert!(matches!(alone, Err(FeedError::Purged { oldest, .. }) if oldest.zxid > Zxid::ZERO));
    for _ in 0..4 {
        let both = connect(format!("{},{}", servers.host(late), servers.host(leader))).await;
        assert_eq!(drain(&mut both.feed("/last", Zxid::ZERO).unwrap()).await.len(), 1);
        both.switch_server();
        assert_eq!(drain(&mut both.feed("/last", Zxid::ZERO).unwrap()).await.len(), 1);
    }
}

#[tokio::test]
async fn a_copy_of_many_pages_is_exact_while_writes_go_on() {
    let (_server, zk) = standalone("").await;
    zk.ensure_path("/root/app").await.unwrap();
    let zk = zk.chroot("/root").unwrap();
    let paths: Vec<_> = (0..300).map(|n| format!("/app/{n:03}")).collect();
    let creates = paths.iter().map(|path| zk.create(path, [0; 10_000], CreateMode::Persistent));
    try_join_all(creates).await.unwrap();

    let writer = zk.new_session();
    let write = async {
        for path in paths.iter().rev() {
            writer.delete(path, None).await.unwrap();
        }
    };
    let (copy, ()) = tokio::join!(zk.copy("/app").map(Result::unwrap), write);
    let deleted = drain(&mut zk.feed("/app", copy.position).unwrap()).await;
    let copied: Vec<_> = copy.nodes[1..].iter().map(|node| node.path.as_str()).collect();
    assert_eq!(copied, deleted.iter().rev().map(Change::path).collect::<Vec<_>>());
    assert_eq!(copy.nodes[0].path, "/app");
}

#[tokio::test]
async fn a_reader_moves_on_while_nothing_matches_and_its_wait_holds_up_nothing() {
    let (server, zk) = standalone("snapCount=100").await;
    let mut feed = zk.feed("/quiet", Zxid::ZERO).unwrap();
    write_past_snapshots(&zk, &server, 0, 0).await;
    assert_eq!(feed.poll().await, Ok(None));
    assert_eq!(feed.position(), zk.newest_position().await.unwrap());
    // A long wait that was given up does not lengthen the next.
    assert_eq!(feed.wait(Duration::MAX).now_or_never(), None);
    let short = zk.timeout(MAX_WAIT - Duration::from_secs(5), feed.wait(Duration::from_millis(1)));
    assert_eq!(short.await.unwrap(), Ok(None));
    let mut stream = Box::pin(feed.into_stream());
    let (item, created) =
        tokio::join!(stream.next(), zk.create("/quiet", "", CreateMode::Persistent));
    let ((transaction, position), czxid) = (item.unwrap().unwrap(), created.unwrap().1.czxid);
    assert_eq!((transaction.zxid, position.zxid), (czxid.0, czxid));
}

#[tokio::test]
async fn a_transaction_larger_than_any_reply_arrives_whole() {
    let (server, owner) = standalone("").await;
    let reader = Connector::new(&server.host(0).to_string()).session_timeout(PATIENCE);
    let zk = reader.max_reply(8 << 20).connect().await.unwrap();
    let paths: Vec<_> = (0..20).map(|n| format!("/{n:02}{}", "x".repeat(1_000_000))).collect();
    for path in &paths {
        owner.create(path, "", CreateMode::Ephemeral).await.unwrap();
    }
    let mut feed = zk.feed("/", zk.newest_position().await.unwrap()).unwrap();
    owner.close().await;
    let closed = feed.next().await.unwrap();
    let mut deleted: Vec<_> = closed.changes().map(Change::path).collect();
    deleted.sort_unstable();
    assert!(deleted == paths, "{} deletes", deleted.len());
    assert_eq!(feed.position().zxid.0, closed.zxid);
}

#[tokio::test]
async fn the_parts_of_a_transaction_are_joined_whichever_of_them_have_events() {
    let (_server, zk) = standalone("").await;
    let paths = ["/a", "/b", "/c", "/d"];
    for path in paths {
        zk.ensure_path(path).await.unwrap();
    }
    let since = zk.newest_position().await.unwrap();
    zk.multi(paths.map(|path| Op::set(path, vec![0; 100_000], None))).await.unwrap();
    zk.multi(paths.map(|path| Op::delete(path, None))).await.unwrap();
    for (top, count) in [("/", 4), ("/a", 1), ("/b", 1), ("/d", 1)] {
        let mut feed = zk.feed(top, since).unwrap();
        for zxid in [since.zxid.0 + 1, since.zxid.0 + 2] {
            let transaction = feed.next().await.unwrap();
            assert_eq!((transaction.zxid, transaction.events.len()), (zxid, count), "{top}");
            assert_eq!(feed.position().zxid.0, zxid);
        }
        assert_eq!(feed.poll().await, Ok(None));
    }
}

#[tokio::test]
async fn a_position_from_another_history_is_refused() {
    let (mut server, zk) = standalone("").await;
    let first = zk.newest_position().await.unwrap();
    server.kill_all();
    let (server, _) = started(server);
    let zk = connect(server.host(0)).await;
    let never = Zxid(first.zxid.0 + 50);
    let foreign = Position { history: !first.history, ..first };
    for wrong in [never.into(), Zxid::new(99, 1).into(), foreign] {
        let refusal = zk.feed("/", wrong).unwrap().poll().await;
        assert!(matches!(refusal, Err(FeedError::UnknownPosition { .. })), "{refusal:?}");
    }
    assert_eq!(zk.feed("/", first).unwrap().poll().await, Ok(None));
}

#[tokio::test]
async fn a_damaged_log_counts_as_purged() {
    let settings = "snapCount=100\npreAllocSize=8\nautopurge.snapRetainCount=100";
    let (mut server, zk) = standalone(settings).await;
    write_past_snapshots(&zk, &server, 0, 3).await;
    server.kill_all();
    let log = server.home(0).join("zoosim/log.0000000001");
    let mut bytes = std::fs::read(&log).unwrap();
    bytes[60] ^= 1;
    std::fs::write(&log, bytes).unwrap();
    let (server, _) = started(server);

    let zk = connect(server.host(0)).await;
    let refusal = zk.feed("/", Zxid::ZERO).unwrap().poll().await;
    let Err(FeedError::Purged { oldest, .. }) = refusal else { panic!("{refusal:?}") };
    assert!(!drain(&mut zk.feed("/", oldest).unwrap()).await.is_empty());
    wait_for_log(&server, 0, "the files cannot be read");
}
