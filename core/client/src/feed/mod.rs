//! The change feed: every committed change after a position, in order, with no gap and no repeat.
//!
//! Start at [`Client::feed`] or [`Client::copy`]. Apache ZooKeeper has no feed.

mod lines;
mod position;
mod reader;

use std::time::Duration;

pub use lines::{Lines, Start};
pub use position::{BadPosition, Position};
pub use reader::Feed;
pub use zoosim_wire::feed::{
    Acl, AclChanged, Change, DataChanged, Deleted, Event, Node, SCHEMA, Transaction,
};
use zoosim_wire::feed::{Message, Page, Query, Status};
use zoosim_wire::{ErrorCode, Reply, Response, Zxid, path};

use crate::{Call, Client, Error};

/// The pause when a session has more requests waiting than a server takes.
const THROTTLE_PAUSE: Duration = Duration::from_millis(100);

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum FeedError {
    /// No server that could be reached goes back so far. Start again from a copy.
    #[error("position {} has been purged; the oldest available is {}", .asked.zxid, .oldest.zxid)]
    Purged { asked: Position, oldest: Position },
    /// It comes from another ensemble, or from before this one was restored from a backup.
    #[error("position {asked} is not in this ensemble's history, which has reached {newest}")]
    UnknownPosition { asked: Position, newest: Position },
    #[error("the server has no change feed: it is Apache ZooKeeper, or an older zoosim")]
    NoFeed,
    /// See [`Lines::copy_limit`].
    #[error("the copy is larger than {} MiB: take it in parts, or with `zoosim feed --copy`", .limit >> 20)]
    CopyTooLarge { limit: usize },
    /// The session is over, or has had no server for a whole session timeout.
    #[error("{0}")]
    Client(#[from] Error),
}

/// A subtree as it was at one position.
#[derive(Clone, Debug, PartialEq)]
pub struct Subtree {
    pub position: Position,
    /// Sorted by path, so parents come first.
    pub nodes: Vec<Node>,
}

/// The change feed.
impl Client {
    /// Reads the changes after `since` to the node at `path` and its descendants.
    pub fn feed(&self, path: &str, since: impl Into<Position>) -> Result<Feed, FeedError> {
        Ok(Feed::new(self.clone(), self.outer_path(path)?, since.into()))
    }

    /// A position at or after every write that had been answered before this call.
    pub async fn newest_position(&self) -> Result<Position, FeedError> {
        let mut attempts = Attempts::new(self);
        let query = Query { since: i64::MAX, ..Query::default() };
        loop {
            let synced = self.sync("/");
            let asked = async { synced.await.map(|()| self.ask_feed(&query))?.await };
            if let Some(page) = attempts.judge(self, asked.await).await? {
                return Ok(Position::in_page(&page, page.newest));
            }
        }
    }

    /// Copies the node at `path` and its descendants, all as of one position, from which
    /// [`feed`](Self::feed) goes on. It holds what the reader may see, which may be nothing.
    pub async fn copy(&self, path: &str) -> Result<Subtree, FeedError> {
        self.copy_within(path, usize::MAX).await
    }

    async fn copy_within(&self, path: &str, limit: usize) -> Result<Subtree, FeedError> {
        let mut query = Query { path: self.outer_path(path)?, copy: true, ..Query::default() };
        let (mut attempts, mut nodes, mut bytes) = (Attempts::new(self), Vec::new(), 0);
        loop {
            let page = attempts.judge(self, self.ask_feed(&query).await).await?;
            let Some(mut page) = page.filter(|page| page.status() == Status::Ok) else {
                (query.copy_id, nodes, bytes) = (0, Vec::new(), 0);
                continue;
            };
            bytes += page.encoded_len() + size_of_val(&page.nodes[..]);
            if bytes > limit {
                return Err(FeedError::CopyTooLarge { limit });
            }
            nodes.append(&mut page.nodes);
            query.copy_id = page.copy_id;
            if page.copy_id == 0 {
                nodes.iter_mut().for_each(|node| self.make_inner(&mut node.path));
                nodes.sort_unstable_by(|a, b| a.path.cmp(&b.path));
                return Ok(Subtree { position: Position::in_page(&page, page.position), nodes });
            }
        }
    }

    fn ask_feed(&self, query: &Query) -> Call<Page> {
        self.call(query.request(), |reply: Reply| {
            let Response::Feed(encoded) = reply.result? else {
                return Err(ErrorCode::MarshallingError.into());
            };
            let page = Page::decode(encoded.0.unwrap_or_default()).ok();
            let page = page.filter(|page| Status::try_from(page.status).is_ok());
            page.ok_or(ErrorCode::MarshallingError.into())
        })
    }

    fn outer_path(&self, path: &str) -> Result<String, Error> {
        let outer = self.chroot.outer(path::validate(path.as_bytes())?.as_bytes());
        Ok(String::from_utf8(outer).expect("two valid paths"))
    }

    fn make_inner(&self, path: &mut String) {
        match self.chroot.strip(path.as_bytes()) {
            Some(inner) if inner.len() < path.len() => {
                *path = String::from_utf8_lossy(inner).into()
            }
            _ => {}
        }
    }
}

/// Decides whether a request that failed is sent again.
#[derive(Debug)]
struct Attempts {
    lost_since: Option<Duration>,
    /// Servers that may yet have what this one lacks.
    untried: usize,
}

impl Attempts {
    fn new(client: &Client) -> Attempts {
        Attempts { lost_since: None, untried: client.server_count() - 1 }
    }

    /// `None` if the request is to be sent again.
    async fn judge<T>(
        &mut self,
        client: &Client,
        result: Result<T, Error>,
    ) -> Result<Option<T>, FeedError> {
        let lost_since = self.lost_since.take().unwrap_or_else(|| client.now());
        match result {
            Ok(answer) => return Ok(Some(answer)),
            Err(Error::ConnectionLoss) if client.now() - lost_since < client.session_timeout() => {
                self.lost_since = Some(lost_since);
            }
            Err(Error::Refused(ErrorCode::Throttled)) => client.sleep(THROTTLE_PAUSE).await,
            Err(Error::Refused(ErrorCode::Unimplemented)) => {
                self.try_another_server(client, FeedError::NoFeed)?;
            }
            Err(error) => return Err(error.into()),
        }
        Ok(None)
    }

    fn try_another_server(&mut self, client: &Client, last: FeedError) -> Result<(), FeedError> {
        if self.untried == 0 {
            *self = Attempts::new(client);
            return Err(last);
        }
        self.untried -= 1;
        client.switch_server();
        Ok(())
    }
}

impl Position {
    fn in_page(page: &Page, zxid: i64) -> Position {
        Position { zxid: Zxid(zxid), history: page.history }
    }
}
