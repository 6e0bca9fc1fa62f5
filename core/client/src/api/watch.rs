//! Watches as streams, and the operations that set them.

use std::fmt;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};

use bytes::Bytes;
use futures::channel::mpsc;
use futures::{Stream, StreamExt};
use zoosim_wire::{
    Container, ErrorCode, EventType, Reply, Request, Response, Stat, WatchMode, WatchType, Zxid,
};

use super::call::{text, unpack};
use super::driver::{Shared, Ticket};
use super::listeners::Key;
use super::nodes::{children_of, data_of, stat_if_any};
use super::{Call, Client, Error, Result};
use crate::Chroot;

/// What a watch saw.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Change {
    pub kind: EventType,
    pub path: String,
    /// That of the transaction. It is -1 for a change that was found on reconnecting, and from
    /// Apache ZooKeeper before 3.9.
    pub zxid: Zxid,
}

/// A stream of changes. Dropping it removes the watch. Changes that are not read pile up.
///
/// A one-shot watch gives one change and ends. It catches up after a reconnect, unless its node was
/// missing, and both came and went meanwhile. A persistent watch misses what happens while the
/// client has no server: it gives [`Error::ConnectionLoss`] once it is back, as the sign to read the
/// nodes again, and goes on. When the session ends, a watch gives the reason and ends.
#[must_use = "dropping a watch removes it"]
pub struct Watch {
    changes: mpsc::UnboundedReceiver<Result<Change>>,
    key: Key,
    chroot: Chroot,
    shared: Arc<Shared>,
    /// What `changed` says after the end of the stream.
    epitaph: Error,
}

impl Watch {
    /// The next item of the stream. Dropping the future loses nothing.
    pub async fn changed(&mut self) -> Result<Change> {
        self.next().await.unwrap_or(Err(self.epitaph))
    }
}

impl Stream for Watch {
    type Item = Result<Change>;

    fn poll_next(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        let mut item = ready!(self.changes.poll_next_unpin(context));
        match &mut item {
            Some(Ok(change)) => change.path = text(&self.chroot.strip(change.path.as_bytes())),
            Some(Err(error)) => self.epitaph = *error,
            None => {}
        }
        Poll::Ready(item)
    }
}

impl Drop for Watch {
    fn drop(&mut self) {
        let mut core = self.shared.lock();
        if let Some(kind) = core.listeners.leave(&self.key) {
            let request = Request::RemoveWatches { path: (*self.key.path).into(), kind };
            _ = core.enqueue(request, Ticket::default());
        }
    }
}

impl fmt::Debug for Watch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Watch({})", self.key.path.escape_ascii())
    }
}

/// Watches.
impl Client {
    /// Like [`get`](Self::get). The watch fires once, when the data changes or the node goes.
    pub fn get_and_watch(&self, path: &str) -> Call<(Bytes, Stat, Watch)> {
        let request = Request::GetData { path: path.into(), watch: true };
        self.watching(request, WatchType::Data, |reply, watch| {
            data_of(reply).map(|(data, stat)| (data, stat, watch))
        })
    }

    /// Like [`exists`](Self::exists). The watch fires once, when the node comes, changes or goes.
    pub fn exists_and_watch(&self, path: &str) -> Call<(Option<Stat>, Watch)> {
        let request = Request::Exists { path: path.into(), watch: true };
        self.watching(request, WatchType::Data, |reply, watch| Ok((stat_if_any(reply)?, watch)))
    }

    /// Like [`children`](Self::children). The watch fires once, when a child comes or goes, or the
    /// node does.
    pub fn children_and_watch(&self, path: &str) -> Call<(Vec<String>, Stat, Watch)> {
        let request = Request::GetChildren { path: path.into(), watch: true, stat: true };
        self.watching(request, WatchType::Children, |reply, watch| {
            children_of(reply).map(|(names, stat)| (names, stat, watch))
        })
    }

    /// Sets a persistent watch on a node, which need not exist, or on its whole subtree.
    pub fn watch(&self, path: &str, mode: WatchMode) -> Call<Watch> {
        let kind = match mode {
            WatchMode::Persistent => WatchType::Persistent,
            WatchMode::Recursive => WatchType::Recursive,
        };
        let request = Request::AddWatch { path: path.into(), mode };
        self.watching(request, kind, |reply, watch| Ok(reply.result.map(|_| watch)?))
    }

    /// Whether the server holds such a watch for this session.
    pub fn has_watch(&self, path: &str, kind: WatchType) -> Call<bool> {
        self.call(Request::CheckWatches { path: path.into(), kind }, |reply| match reply.result {
            Err(ErrorCode::NoWatcher) => Ok(false),
            _ => unpack!(Response::Empty => true)(reply),
        })
    }

    fn watching<T>(
        &self,
        request: Request,
        kind: WatchType,
        finish: impl FnOnce(Reply, Watch) -> Result<T> + Send + Sync + 'static,
    ) -> Call<T> {
        let path = request.path().expect("a watch has a path").bytes();
        if let Err(error) = zoosim_wire::path::validate(path) {
            return Call::failed(error.into());
        }
        let (shared, chroot) = (self.shared().clone(), self.chroot.clone());
        let (key, changes) = shared.lock().listeners.add(&chroot.outer(path), kind);
        let watch = Watch { changes, key: key.clone(), chroot, shared, epitaph: Error::WatchSpent };
        self.call_for(Some(key), request, |reply| finish(reply, watch))
    }
}
