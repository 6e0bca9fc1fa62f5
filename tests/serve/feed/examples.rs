//! The examples of `docs/feed.md`.

use std::collections::BTreeMap;
use std::time::Duration;

use zoosim_client::feed::{Change, FeedError, Position};
use zoosim_client::{Bytes, Client, CreateMode};

use super::standalone;

/// Lists what was deleted under `/app` after `since`, and says where to go on next time.
async fn deleted_since(zk: &Client, since: Position) -> Result<(Vec<String>, Position), FeedError> {
    let mut feed = zk.feed("/app", since)?;
    let mut deleted = Vec::new();
    while let Some(transaction) = feed.poll().await? {
        for change in transaction.changes() {
            if let Change::Deleted(node) = change {
                deleted.push(node.path.clone());
            }
        }
    }
    Ok((deleted, feed.position()))
}

type Cache = BTreeMap<String, Option<Bytes>>;

/// Keeps a cache of `/app`, and hands it to `show` after each transaction.
async fn mirror(zk: &Client, mut show: impl FnMut(&Cache)) -> Result<(), FeedError> {
    loop {
        let copy = zk.copy("/app").await?;
        let mut cache: Cache = copy.nodes.into_iter().map(|node| (node.path, node.data)).collect();
        let mut feed = zk.feed("/app", copy.position)?;
        loop {
            show(&cache);
            let transaction = match feed.next().await {
                Err(FeedError::Purged { .. }) => break,
                other => other?,
            };
            for change in transaction.changes() {
                match change.clone() {
                    Change::Created(node) => _ = cache.insert(node.path, node.data),
                    Change::DataChanged(node) => _ = cache.insert(node.path, node.data),
                    Change::Deleted(node) => _ = cache.remove(&node.path),
                    Change::AclChanged(_) => {}
                }
            }
        }
    }
}

#[test]
fn the_manual_shows_this_code() {
    let manual = include_str!("../../../docs/feed.md");
    let blocks: Vec<_> = manual.split("```rust\n").skip(1).collect();
    assert_eq!(blocks.len(), 2);
    for block in blocks {
        let code = block.split("```").next().unwrap();
        assert!(include_str!("examples.rs").contains(code), "{code}");
    }
}

#[tokio::test]
async fn the_examples_work() {
    let (_server, zk) = standalone("").await;
    zk.create("/app", "1", CreateMode::Persistent).await.unwrap();
    let (shown, mut seen) = tokio::sync::mpsc::unbounded_channel();
    let reader = zk.new_session();
    tokio::spawn(async move { mirror(&reader, |cache| _ = shown.send(cache.clone())).await });
    let mut next =
        async || zk.timeout(Duration::from_secs(120), seen.recv()).await.unwrap().unwrap();
    assert_eq!(next().await.len(), 1);

    let owner = zk.new_session();
    owner.create("/app/owned", "2", CreateMode::Ephemeral).await.unwrap();
    assert_eq!(next().await["/app/owned"].as_deref(), Some(&b"2"[..]));
    zk.set("/app", "3", None).await.unwrap();
    assert_eq!(next().await["/app"].as_deref(), Some(&b"3"[..]));
    owner.close().await;
    assert_eq!(next().await.len(), 1);

    let (deleted, position) = deleted_since(&zk, Position::default()).await.unwrap();
    assert_eq!(deleted, ["/app/owned"]);
    assert_eq!(deleted_since(&zk, position).await.unwrap(), (vec![], position));
}
