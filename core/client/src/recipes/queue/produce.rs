//! Adding messages to the last bucket of a lane.

use super::{MAX_MESSAGE, PriorityQueue};
use crate::recipes::multi_once;
use crate::recipes::nodes::{join, number, unique};
use crate::{CreateMode, Error, ErrorCode, Op, OpOutcome, Result};

/// A bucket that has had this many messages is followed by a new one. Each producer can add one
/// more batch before it finds out.
const BUCKET: usize = 64;
/// A batch ends before it passes this many bytes, or `BUCKET` messages.
const BATCH_BYTES: usize = 256 << 10;

/// A lane's last bucket.
#[derive(Clone, Copy, Debug)]
pub(super) struct Tail {
    bucket: i32,
    filled: usize,
}

impl PriorityQueue {
    /// Adds messages in order, many to a transaction. After an error, some of the first may be in
    /// the queue.
    pub async fn offer_all<D: AsRef<[u8]>>(&self, priority: u8, messages: &[D]) -> Result<()> {
        let size = messages.iter().map(|data| data.as_ref().len()).max().unwrap_or(0);
        if size > MAX_MESSAGE {
            return Err(Error::TooLarge { size, limit: MAX_MESSAGE });
        }
        let mut rest = messages;
        while !rest.is_empty() {
            let batch;
            (batch, rest) = rest.split_at(batch_len(rest));
            let mut tails = self.tails.lock().await;
            if let Some(tail) = self.append(priority, tails.remove(&priority), batch).await? {
                tails.insert(priority, tail);
            }
        }
        Ok(())
    }

    /// `guess` may be out of date. Returns the tail afterwards, unless the reply was lost.
    async fn append<D: AsRef<[u8]>>(
        &self,
        priority: u8,
        mut guess: Option<Tail>,
        batch: &[D],
    ) -> Result<Option<Tail>> {
        let (zk, layout) = (&self.zk, &*self.layout);
        let lane = layout.lane(priority);
        let create = |path: &str| Op::create(path, "", CreateMode::Persistent);
        loop {
            let tail = match guess.take() {
                Some(tail) => Some(tail),
                None => zk.retry(|| self.find_tail(priority)).await?,
            };
            // A bucket is made together with its first message, so only a lane's first is ever empty.
            let (bucket, mut ops) = match tail {
                None => (0, vec![create(&lane), create(&layout.bucket(priority, 0))]),
                Some(Tail { bucket, filled: ..BUCKET }) => (bucket, vec![Op::check(&lane, bucket)]),
                Some(Tail { bucket, .. }) => {
                    let next = create(&layout.bucket(priority, bucket + 1));
                    (bucket + 1, vec![Op::set(&lane, "", bucket), next])
                }
            };
            // A lane that is made again reuses its numbers, so they alone would not name a message.
            let stem = join(&layout.bucket(priority, bucket), &unique(zk, "m")) + "_";
            ops.extend(batch.iter().map(|data| Op::create(&stem, data, CreateMode::Sequential)));
            match multi_once(zk, &layout.root, ops).await {
                Ok(outcomes) => {
                    let last = match outcomes.as_deref() {
                        Some([.., OpOutcome::Created { path, .. }]) => number(path),
                        _ => None,
                    };
                    return Ok(last.map(|last| Tail { bucket, filled: last as usize + 1 }));
                }
                Err(error) => match error.code() {
                    Some(ErrorCode::NoNode) if tail.is_none() => layout.create(zk).await?,
                    Some(ErrorCode::NoNode | ErrorCode::BadVersion) => {}
                    Some(ErrorCode::NodeExists) if tail.is_none() => {}
                    _ => return Err(error),
                },
            }
        }
    }

    async fn find_tail(&self, priority: u8) -> Result<Option<Tail>> {
        let Some(lane) = self.zk.exists(&self.layout.lane(priority)).await? else {
            return Ok(None);
        };
        let last = self.zk.exists(&self.layout.bucket(priority, lane.version)).await?;
        // `cversion` counts both the creations and the deletions.
        let filled = last.map_or(BUCKET, |stat| (stat.cversion + stat.num_children) as usize / 2);
        Ok(Some(Tail { bucket: lane.version, filled }))
    }
}

fn batch_len(messages: &[impl AsRef<[u8]>]) -> usize {
    let mut bytes = 0;
    let fitting = messages.iter().take(BUCKET).take_while(|data| {
        bytes += data.as_ref().len();
        bytes <= BATCH_BYTES
    });
    fitting.count().max(1)
}
