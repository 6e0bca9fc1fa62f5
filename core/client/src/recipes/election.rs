//! Leader election.

use bytes::Bytes;

use super::nodes::{join, line, line_and_watch};
use super::{Guard, Subscription};
use crate::api::nodes::unless;
use crate::{Client, ErrorCode, Result, Watch, Zxid};

/// Picks one leader among candidates: the one that has stood for longest. When it resigns or its
/// session ends, only its successor is woken.
#[derive(Clone, Debug)]
pub struct Election {
    zk: Client,
    path: String,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Leader {
    /// What it passed to [`Election::campaign`].
    pub data: Bytes,
    /// Its [`Guard::token`], which grows from each leader to the next.
    pub token: Zxid,
}

impl Election {
    pub fn new(zk: &Client, path: &str) -> Election {
        Election { zk: zk.clone(), path: path.into() }
    }

    /// Stands as a candidate, and waits until it leads. `data` tells others who that is. Lead until
    /// [`Guard::lost`], and release the guard to resign.
    pub async fn campaign(&self, data: impl AsRef<[u8]>) -> Result<Guard> {
        let guard = Guard::line_up(&self.zk, &self.path, "candidate", data.as_ref()).await?;
        guard.wait_turn(|_| true).await?;
        Ok(guard)
    }

    /// The present leader, if there is any candidate.
    pub async fn leader(&self) -> Result<Option<Leader>> {
        let Election { zk, path } = self;
        zk.retry(|| zk.sync(path)).await?;
        while let Some(first) = line(zk, path).await?.first() {
            let read = zk.retry(|| zk.get(&join(path, first))).await;
            if let Some((data, stat)) = unless(ErrorCode::NoNode, read)? {
                return Ok(Some(Leader { data, token: stat.czxid }));
            }
        }
        Ok(None)
    }

    /// The leader, and then each change. A short term may be skipped.
    pub fn watch(&self) -> Subscription<Option<Leader>> {
        let election = self.clone();
        Subscription::of_changes(move |_| election.clone().look())
    }

    async fn look(self) -> Result<(Option<Leader>, Watch)> {
        let Election { zk, path } = &self;
        loop {
            // The line is watched only while it is empty, so further candidates wake nobody.
            let Some(first) = line(zk, path).await?.into_iter().next() else {
                match line_and_watch(zk, path).await? {
                    (names, watch) if names.is_empty() => return Ok((None, watch)),
                    _ => continue,
                }
            };
            let read = zk.retry(|| zk.get_and_watch(&join(path, &first))).await;
            if let Some((data, stat, watch)) = unless(ErrorCode::NoNode, read)? {
                return Ok((Some(Leader { data, token: stat.czxid }), watch));
            }
        }
    }
}
