//! Work queues whose cost for each message does not depend on how many are pending.
//!
//! | Node | Meaning |
//! | --- | --- |
//! | `lanes/PRIORITY` | Exists while that priority has buckets. Its version numbers the last one. |
//! | `lanes/PRIORITY/BUCKET/MESSAGE` | Pending. Buckets are small and numbered without gaps. |
//! | `taken/ID` | Delivered and not yet acknowledged. Its version counts redeliveries. |
//! | `claims/ID-UNIQUE` | Ephemeral. Without one, a taken message is delivered again. |
//! | `idle/` | The line of waiting consumers. Only the first watches the queue. |
//!
//! So a lane's `Stat` gives its first and last bucket, and the `Stat`s of `taken` and `claims` tell
//! whether a message has come back. No lane is ever listed.

mod consume;
mod layout;
mod produce;

use std::collections::BTreeMap;
use std::sync::Arc;

use bytes::Bytes;
use futures::lock::Mutex;
use futures::stream;

use super::Subscription;
use super::once::Marker;
use crate::{Client, Error, ErrorCode, Op, Result};
use layout::Layout;
use produce::Tail;

/// The largest message, in bytes. The rest of a request's usual limit is left for paths.
pub const MAX_MESSAGE: usize = 1_000_000;

/// A first-in, first-out work queue.
///
/// Each message is held by one consumer at a time, and stays in the queue until it is acknowledged.
/// If its consumer requeues it, drops it or dies, it is delivered again before all that wait.
#[derive(Clone, Debug)]
pub struct Queue(PriorityQueue);

impl Queue {
    pub fn new(zk: &Client, path: &str) -> Queue {
        Queue(PriorityQueue::new(zk, path))
    }

    /// Adds a message, once.
    pub async fn offer(&self, data: impl AsRef<[u8]>) -> Result<()> {
        self.0.offer(0, data).await
    }

    /// Adds messages in order, many to a transaction. After an error, some of the first may be in
    /// the queue.
    pub async fn offer_all<D: AsRef<[u8]>>(&self, messages: &[D]) -> Result<()> {
        self.0.offer_all(0, messages).await
    }

    /// Waits for the next message.
    pub async fn take(&self) -> Result<Message> {
        self.0.take().await
    }

    /// The next message, unless there is none or all are held.
    pub async fn try_take(&self) -> Result<Option<Message>> {
        self.0.try_take().await
    }

    /// The messages, as [`take`](Self::take) gives them.
    pub fn subscribe(&self) -> Subscription<Message> {
        self.0.subscribe()
    }
}

/// A [`Queue`] that delivers the lowest priority number first, and the oldest message within that.
#[derive(Clone, Debug)]
pub struct PriorityQueue {
    zk: Client,
    layout: Arc<Layout>,
    /// Where each lane ended at the last offer. The lock also keeps a flood of concurrent offers
    /// from landing in one bucket.
    tails: Arc<Mutex<BTreeMap<u8, Tail>>>,
}

impl PriorityQueue {
    pub fn new(zk: &Client, path: &str) -> PriorityQueue {
        PriorityQueue { zk: zk.clone(), layout: Arc::new(Layout::new(path)), tails: Arc::default() }
    }

    /// Adds a message, once.
    pub async fn offer(&self, priority: u8, data: impl AsRef<[u8]>) -> Result<()> {
        self.offer_all(priority, &[data.as_ref()]).await
    }

    /// The messages, as [`take`](Self::take) gives them.
    ///
    /// A subscription that is left in the middle of a wait keeps its place among the idle
    /// consumers, and holds up those behind it. Read on, or drop it.
    pub fn subscribe(&self) -> Subscription<Message> {
        Subscription::new(stream::try_unfold(self.clone(), |queue| async move {
            let message = queue.take().await?;
            Ok(Some((message, queue)))
        }))
    }
}

/// A message that this session holds. Dropping it requeues it.
#[derive(Debug)]
#[must_use = "a message that is not acknowledged is delivered again"]
pub struct Message {
    data: Bytes,
    priority: u8,
    /// The node under `taken`, and its version.
    path: String,
    version: i32,
    claim: Marker,
}

impl Message {
    pub fn data(&self) -> &Bytes {
        &self.data
    }

    /// 0 in a plain [`Queue`].
    pub fn priority(&self) -> u8 {
        self.priority
    }

    /// Unique in the queue, and the same in every delivery.
    pub fn id(&self) -> &str {
        self.path.rsplit('/').next().unwrap_or_default()
    }

    /// How often it has been taken, this time included. Use it to give up on a message that kills
    /// its consumers, or as a fencing token for the work on this message.
    pub fn deliveries(&self) -> u32 {
        (self.version as u32).wrapping_add(1)
    }

    /// Removes the message from the queue. That succeeds for one delivery only.
    pub async fn ack(self) -> Result<()> {
        self.ack_with([]).await
    }

    /// Removes the message and does `ops` in one transaction, so that they take effect once for
    /// this message. If one of them is refused, the message is requeued.
    pub async fn ack_with(self, ops: impl IntoIterator<Item = Op>) -> Result<()> {
        let ops = ops.into_iter().chain([Op::delete(&self.path, self.version)]).collect();
        match self.claim.delete_with(ops).await {
            Err(Error::Refused(ErrorCode::NoNode)) => Err(super::RecipeError::Revoked.into()),
            result => result,
        }
    }

    /// Gives the message back. It keeps its place, and so is delivered next.
    pub async fn requeue(self) -> Result<()> {
        self.claim.delete().await
    }
}
