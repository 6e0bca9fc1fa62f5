//! An admin's picture of all units, kept up by child and data watches.

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::task::Poll;

use futures::StreamExt;
use futures::future::poll_fn;
use zoosim_client::{Bytes, Client, Error, ErrorCode, Result, Stat, Watch};

use super::{Admin, Control, Kind, State, Unit, unless, word};

pub type View = BTreeMap<Unit, Entry>;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Entry {
    pub description: String,
    pub control: Control,
    /// `None` while no process runs the unit.
    pub status: Option<Status>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Status {
    pub state: State,
    /// That of the process. It changes when another takes over.
    pub session: i64,
}

impl Entry {
    /// It should be running and is not: its process has crashed, or has yet to start.
    pub fn is_missing(&self) -> bool {
        self.control == Control::Start && self.status.is_none()
    }
}

/// What one watch covers.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Subject {
    Units(Kind),
    Node(Unit, Node),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Node {
    Description,
    Control,
    Status,
}

struct Watcher<'a> {
    zk: &'a Client,
    view: View,
    watches: BTreeMap<Subject, Watch>,
}

/// The view as it is now.
pub async fn survey(zk: &Client) -> Result<View> {
    Ok(Watcher::start(zk).await?.view)
}

/// Calls `changed` with the view, and again after each change, until the session ends. A state
/// that lasts only a moment may be skipped.
pub async fn watch(zk: &Client, mut changed: impl FnMut(&View)) -> Error {
    let follow = async {
        let mut watcher = Watcher::start(zk).await?;
        loop {
            changed(&watcher.view);
            let subject = watcher.fired().await?;
            watcher.refresh(subject).await?;
        }
    };
    let Err(error): Result<Infallible> = follow.await;
    error
}

impl Watcher<'_> {
    async fn start(zk: &Client) -> Result<Watcher<'_>> {
        Admin::open(zk).await?;
        let mut watcher = Watcher { zk, view: View::new(), watches: BTreeMap::new() };
        for kind in Kind::ALL {
            watcher.refresh(Subject::Units(kind)).await?;
        }
        Ok(watcher)
    }

    async fn fired(&mut self) -> Result<Subject> {
        poll_fn(|context| {
            for (subject, watch) in &mut self.watches {
                if let Poll::Ready(Some(change)) = watch.poll_next_unpin(context) {
                    return Poll::Ready(change.map(|_| subject.clone()));
                }
            }
            Poll::Pending
        })
        .await
    }

    /// Reads what the subject's watch covers, and sets the watch again in the same request.
    async fn refresh(&mut self, subject: Subject) -> Result<()> {
        match subject {
            Subject::Units(kind) => self.refresh_units(kind).await,
            Subject::Node(unit, node) => self.refresh_node(unit, node).await,
        }
    }

    async fn refresh_units(&mut self, kind: Kind) -> Result<()> {
        let zk = self.zk;
        let (names, _, watch) = zk.retry(|| zk.children_and_watch(&kind.path())).await?;
        self.watches.insert(Subject::Units(kind), watch);
        let stays = |unit: &Unit| unit.kind != kind || names.binary_search(&unit.name).is_ok();
        self.view.retain(|unit, _| stays(unit));
        self.watches.retain(|subject, _| !matches!(subject, Subject::Node(it, _) if !stays(it)));
        for unit in names.into_iter().map(|name| Unit { kind, name }) {
            if !self.view.contains_key(&unit) {
                for node in [Node::Description, Node::Control, Node::Status] {
                    self.refresh_node(unit.clone(), node).await?;
                }
            }
        }
        Ok(())
    }

    async fn refresh_node(&mut self, unit: Unit, node: Node) -> Result<()> {
        let path = match node {
            Node::Description => unit.path(),
            Node::Control => unit.control(),
            Node::Status => unit.status(),
        };
        let (data, stat, watch) = read_and_watch(self.zk, &path).await?;
        let entry = self.view.entry(unit.clone()).or_default();
        match node {
            Node::Description => entry.description = String::from_utf8_lossy(&data).into(),
            Node::Control => entry.control = word(&data).unwrap_or_default(),
            Node::Status => {
                let session = stat.ephemeral_owner;
                entry.status = word(&data).map(|state| Status { state, session });
            }
        }
        self.watches.insert(Subject::Node(unit, node), watch);
        Ok(())
    }
}

/// A node that does not exist reads as empty, and is watched all the same.
async fn read_and_watch(zk: &Client, path: &str) -> Result<(Bytes, Stat, Watch)> {
    loop {
        let read = zk.retry(|| zk.get_and_watch(path)).await;
        if let Some(found) = unless(&[ErrorCode::NoNode], read)? {
            return Ok(found);
        }
        if let (None, watch) = zk.retry(|| zk.exists_and_watch(path)).await? {
            return Ok((Bytes::new(), Stat::default(), watch));
        }
    }
}
