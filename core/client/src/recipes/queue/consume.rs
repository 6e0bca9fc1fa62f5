//! Finding the next message, and claiming it.

use std::collections::BTreeSet;
use std::pin::pin;

use bytes::Bytes;
use futures::future;

use super::layout::{self, claimed_id, priority_of};
use super::{Message, PriorityQueue};
use crate::api::nodes::unless;
use crate::recipes::nodes::{in_order, join, number};
use crate::recipes::once::Marker;
use crate::recipes::{Guard, RecipeError};
use crate::{CreateMode, ErrorCode, Op, Result, Watch};

enum Attempt {
    Taken(Message),
    Empty,
    /// Another consumer was quicker.
    Beaten,
}

impl PriorityQueue {
    /// Waits for the next message.
    pub async fn take(&self) -> Result<Message> {
        let zk = &self.zk;
        if let Attempt::Taken(message) = self.attempt().await? {
            return Ok(message);
        }
        // Consumers that find nothing, or get in each other's way, take turns.
        let turn = Guard::line_up(zk, &self.layout.idle, "consumer", b"").await?;
        turn.wait_turn(|_| true).await?;
        let mut watches: Option<[Watch; 2]> = None;
        loop {
            if let Some(message) = self.try_take().await? {
                return Ok(message);
            }
            // The queue is looked at once more between setting the watches and waiting for them.
            match watches.take() {
                None => watches = Some(zk.retry(|| self.watch()).await?),
                Some([mut offers, mut returns]) => {
                    let (offer, back) = (pin!(offers.changed()), pin!(returns.changed()));
                    future::select(offer, back).await.factor_first().0?;
                }
            }
        }
    }

    /// The next message, unless there is none or all are held.
    pub async fn try_take(&self) -> Result<Option<Message>> {
        loop {
            match self.attempt().await? {
                Attempt::Taken(message) => return Ok(Some(message)),
                Attempt::Empty => return Ok(None),
                Attempt::Beaten => {}
            }
        }
    }

    /// An empty queue has no lanes, so the next offer makes one.
    async fn watch(&self) -> Result<[Watch; 2]> {
        let (zk, layout) = (&self.zk, &*self.layout);
        loop {
            let lanes = zk.children_and_watch(&layout.lanes);
            let both = future::try_join(lanes, zk.children_and_watch(&layout.claims)).await;
            match unless(ErrorCode::NoNode, both)? {
                Some((lanes, claims)) => return Ok([lanes.2, claims.2]),
                None => layout.create(zk).await?,
            }
        }
    }

    async fn attempt(&self) -> Result<Attempt> {
        self.zk.retry(|| self.attempt_while_connected()).await
    }

    async fn attempt_while_connected(&self) -> Result<Attempt> {
        loop {
            match self.survey().await? {
                (lane, Some((priority, id))) if lane.is_none_or(|lane| priority <= lane) => {
                    return self.take_again(priority, &id).await;
                }
                (Some(priority), _) => {
                    if let Some(path) = self.first_pending(priority).await? {
                        return self.take_pending(priority, &path).await;
                    }
                }
                (None, _) => return Ok(Attempt::Empty),
            }
        }
    }

    /// The first lane, and the first message that has come back, with its priority.
    async fn survey(&self) -> Result<(Option<u8>, Option<(u8, String)>)> {
        let (zk, layout) = (&self.zk, &*self.layout);
        let (synced, lanes) = (zk.sync(&layout.root), zk.children(&layout.lanes));
        let (claims, taken) = (zk.exists(&layout.claims), zk.exists(&layout.taken));
        synced.await?;
        let Some((lanes, _)) = unless(ErrorCode::NoNode, lanes.await)? else {
            return Ok((None, None));
        };
        let lane = lanes.iter().find_map(|name| priority_of(name));
        let (claims, taken) = claims.await?.zip(taken.await?).ok_or(RecipeError::Damaged)?;
        // Whatever changes `taken` changes `claims`, so a newer `pzxid` means a change in between.
        if taken.num_children <= claims.num_children && taken.pzxid <= claims.pzxid {
            return Ok((lane, None));
        }
        let (taken, claims) = (zk.children(&layout.taken), zk.children(&layout.claims));
        let (taken, claims) = (taken.await?.0, claims.await?.0);
        let claimed: BTreeSet<_> = claims.iter().map(|claim| claimed_id(claim)).collect();
        let mut returned = taken.into_iter().filter(|id| !claimed.contains(id.as_str()));
        Ok((lane, returned.find_map(|id| Some((priority_of(&id)?, id)))))
    }

    /// The lane's oldest message. `None` means that the lane has changed, perhaps because this has
    /// cleared away an empty bucket.
    async fn first_pending(&self, priority: u8) -> Result<Option<String>> {
        let (zk, path) = (&self.zk, self.layout.lane(priority));
        let Some(lane) = zk.exists(&path).await? else { return Ok(None) };
        let bucket = self.layout.bucket(priority, lane.version - lane.num_children + 1);
        let names = match unless(ErrorCode::NoNode, zk.children(&bucket).await)? {
            // Otherwise the lane was made again meanwhile, and this need not be its first bucket.
            Some((names, stat)) if stat.czxid <= lane.pzxid => names,
            _ if zk.exists(&path).await? == Some(lane) => return Err(RecipeError::Damaged.into()),
            _ => return Ok(None),
        };
        if !names.is_empty() {
            let names = in_order(names);
            return Ok(Some(join(&bucket, names.first().ok_or(RecipeError::Damaged)?)));
        }
        let with_lane = match lane.num_children {
            1 => Op::delete(&path, lane.version),
            _ => Op::check(&path, lane.version),
        };
        unless_beaten(zk.multi([Op::delete(&bucket, None), with_lane]).await)?;
        Ok(None)
    }

    async fn take_pending(&self, priority: u8, pending: &str) -> Result<Attempt> {
        let Some((data, stat)) = unless_beaten(self.zk.get(pending).await)? else {
            return Ok(Attempt::Beaten);
        };
        let id = layout::id(priority, stat.czxid, number(pending).unwrap_or(0));
        let message = self.message(priority, &id, data, 0);
        let create = Op::create(&message.path, &message.data, CreateMode::Persistent);
        claim(message, vec![Op::delete(pending, None), create]).await
    }

    async fn take_again(&self, priority: u8, id: &str) -> Result<Attempt> {
        let (zk, layout) = (&self.zk, &*self.layout);
        // The version is read first: any claim that the listing misses will have changed it.
        let (read, claims) = (zk.get(&join(&layout.taken, id)), zk.children(&layout.claims));
        let Some((data, stat)) = unless_beaten(read.await)? else { return Ok(Attempt::Beaten) };
        if claims.await?.0.iter().any(|claim| claimed_id(claim) == id) {
            return Ok(Attempt::Beaten);
        }
        let message = self.message(priority, id, data, stat.version.wrapping_add(1));
        let count = Op::set(&message.path, &message.data, stat.version);
        claim(message, vec![count]).await
    }

    fn message(&self, priority: u8, id: &str, data: Bytes, version: i32) -> Message {
        let claim = Marker::new(&self.zk, &self.layout.claims, id);
        Message { data, priority, path: join(&self.layout.taken, id), version, claim }
    }
}

async fn claim(mut message: Message, ops: Vec<Op>) -> Result<Attempt> {
    let claimed = unless_beaten(message.claim.create_with(ops).await)?;
    Ok(claimed.map_or(Attempt::Beaten, |_| Attempt::Taken(message)))
}

/// Turns the refusals that come of a race into `None`.
fn unless_beaten<T>(result: Result<T>) -> Result<Option<T>> {
    use ErrorCode::{BadVersion, NoNode, NotEmpty};
    match result {
        Err(error) if matches!(error.code(), Some(NoNode | BadVersion | NotEmpty)) => Ok(None),
        result => result.map(Some),
    }
}
