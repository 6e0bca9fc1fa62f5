//! Readers keep caches from the change feed alone, while writers change nodes and their ACLs.
//!
//! A reader's cache and position outlive its crashes, as they would on its disk. Alice may read
//! every node, and Bob only some.

mod review;
mod writer;

use std::collections::BTreeMap;
use std::time::Duration;

use zoosim_app::{Actor, AnyApplication, Application, Outcome};
use zoosim_client::feed::{Change, FeedError, Node, Position, Transaction};
use zoosim_client::{Bytes, Client, Zxid};

use crate::identities::USERS;

const ALICE: (&str, &str) = USERS[0];
const BOB: (&str, &str) = USERS[1];

/// The login and subtree of each reader.
const READERS: [((&str, &str), &str); 4] = [(ALICE, "/"), (BOB, "/"), (BOB, "/a"), (ALICE, "/a/a")];

#[derive(Default)]
struct State {
    readers: [Reader; READERS.len()],
    transactions: u64,
}

#[derive(Default)]
struct Reader {
    started: bool,
    cache: BTreeMap<String, Cached>,
    /// It begins another after each purge. In the first it may have no copy.
    stretches: Vec<Stretch>,
}

#[derive(Clone, Debug, PartialEq)]
struct Cached {
    data: Bytes,
    version: i32,
    acl: Vec<zoosim_client::feed::Acl>,
}

/// What a reader was given between two positions.
#[derive(Default)]
struct Stretch {
    from: Zxid,
    copy: Option<Vec<Node>>,
    transactions: Vec<Transaction>,
    to: Position,
}

pub fn application() -> AnyApplication {
    Application::<State>::new("feed")
        .actors("writer", 1..=3, writer::write)
        .actors("reader", 1..=READERS.len(), read)
        .must_finish("writer")
        .progress("transactions read", |state| state.transactions)
        .audit("each cache equals the tree", audit)
        .review("the feed has no gap, no repeat and no secret", review::review)
        .into()
}

impl Reader {
    fn position(&self) -> Option<Position> {
        self.stretches.last().map(|stretch| stretch.to)
    }

    fn take(&mut self, transaction: Option<Transaction>, position: Position) {
        for change in transaction.iter().flat_map(Transaction::changes) {
            match (change, self.cache.get_mut(change.path())) {
                (Change::Created(node), _) => _ = self.cache.insert(node.path.clone(), node.into()),
                (Change::Deleted(node), _) => _ = self.cache.remove(&node.path),
                (Change::DataChanged(set), Some(cached)) => {
                    (cached.data, cached.version) =
                        (set.data.clone().unwrap_or_default(), set.version);
                }
                (Change::AclChanged(set), Some(cached)) => cached.acl = set.acl.clone(),
                (_, None) => {}
            }
        }
        let stretch = self.stretches.last_mut().expect("it has a position");
        stretch.transactions.extend(transaction);
        stretch.to = position;
    }
}

impl From<&Node> for Cached {
    fn from(node: &Node) -> Cached {
        let data = node.data.clone().unwrap_or_default();
        Cached { data, version: node.version, acl: node.acl.clone() }
    }
}

async fn read(zk: Client, actor: Actor<State>) -> Outcome {
    let me = actor.id().index;
    let ((login, _), top) = READERS[me];
    zk.add_auth("digest", login).await?;
    actor.update(|state| {
        let reader = &mut state.readers[me];
        if !std::mem::replace(&mut reader.started, true) && zk.random_below(2) == 0 {
            reader.stretches.push(Stretch::default());
        }
    });
    let mut position = actor.read(|state| state.readers[me].position());
    loop {
        let since = match position.take() {
            Some(since) => since,
            None => start_from_copy(&zk, &actor).await?,
        };
        let mut feed = zk.feed(top, since)?;
        loop {
            let result = match zk.random_below(40) {
                // Naps leave it behind what servers hold in memory, and sometimes on disk.
                0..3 if actor.running() => {
                    zk.sleep(Duration::from_millis(zk.random_below(4000))).await;
                    continue;
                }
                3 if actor.running() => {
                    zk.switch_server();
                    continue;
                }
                4..8 => feed.poll().await,
                _ => feed.wait(Duration::from_millis(500)).await,
            };
            match result {
                Ok(transaction) => actor.update(|state| {
                    state.transactions += u64::from(transaction.is_some());
                    state.readers[me].take(transaction, feed.position());
                }),
                Err(purged @ FeedError::Purged { asked, oldest }) if asked.zxid < oldest.zxid => {
                    break actor.note(purged);
                }
                Err(error) => return Err(error.into()),
            }
        }
    }
}

async fn start_from_copy(zk: &Client, actor: &Actor<State>) -> Result<Position, FeedError> {
    let me = actor.id().index;
    let copy = zk.copy(READERS[me].1).await?;
    let (to, nodes) = (copy.position, copy.nodes);
    actor.note(format_args!("has a copy of {} nodes at {}", nodes.len(), to.zxid));
    actor.update(|state| {
        let reader = &mut state.readers[me];
        reader.cache = nodes.iter().map(|node| (node.path.clone(), node.into())).collect();
        reader.stretches.push(Stretch {
            from: to.zxid,
            copy: Some(nodes),
            transactions: vec![],
            to,
        });
    });
    Ok(to)
}

/// Waits for every reader to catch up, and holds Alice's caches against ordinary reads.
async fn audit(zk: Client, actor: Actor<State>) -> Outcome {
    zk.add_auth("digest", ALICE.0).await?;
    let readers = actor.count("reader");
    let (tree, caches) = loop {
        let newest = zk.newest_position().await?.zxid;
        let tree = writer::read_all(&zk).await?;
        let is_level = |reader: &Reader| reader.position().is_some_and(|at| at.zxid >= newest);
        while !actor.read(|state| state.readers[..readers].iter().all(is_level)) {
            zk.sleep(Duration::from_millis(100)).await;
        }
        let caches = actor.read(|state| state.readers.each_ref().map(|it| it.cache.clone()));
        // A session that has expired meanwhile may have taken nodes with it.
        if zk.newest_position().await?.zxid == newest {
            break (tree, caches);
        }
    };
    for (mut cache, (login, top)) in caches.into_iter().zip(READERS).take(readers) {
        cache.retain(|path, _| writer::PATHS.contains(&path.as_str()));
        let mut tree = tree.clone();
        tree.retain(|path, _| path.starts_with(top));
        if login == ALICE && cache != tree {
            return Err(format!("the cache of {top} holds {cache:?}, and the tree {tree:?}").into());
        }
    }
    Ok(())
}
