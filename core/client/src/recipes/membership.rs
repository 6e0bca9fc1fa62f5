//! A group whose members come and go.

use std::collections::BTreeMap;

use bytes::Bytes;
use futures::future::try_join_all;

use super::nodes::{join, label, line, line_and_watch};
use super::{Guard, RecipeError, Subscription};
use crate::api::nodes::unless;
use crate::{Client, ErrorCode, Result, Watch, Zxid};

/// Who is alive, as for service discovery. A member leaves when its session ends.
#[derive(Clone, Debug)]
pub struct Membership {
    zk: Client,
    path: String,
}

/// By name.
pub type Members = BTreeMap<String, Member>;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Member {
    /// What it passed to [`Membership::join`].
    pub data: Bytes,
    /// Its [`Guard::token`], which tells a process from its successor of the same name.
    pub token: Zxid,
    node: String,
}

impl Membership {
    pub fn new(zk: &Client, path: &str) -> Membership {
        Membership { zk: zk.clone(), path: path.into() }
    }

    /// Joins, for as long as the guard is held. The newest member of a name hides the others, so a
    /// restarted process need not wait for its old session to expire. To change `data`, join again
    /// and drop the old guard.
    pub async fn join(&self, name: &str, data: impl AsRef<[u8]>) -> Result<Guard> {
        if name.is_empty() || name.contains('/') {
            return Err(RecipeError::BadName.into());
        }
        Guard::line_up(&self.zk, &self.path, name, data.as_ref()).await
    }

    /// The members, with every join and leave that had finished before the call.
    pub async fn members(&self) -> Result<Members> {
        let Membership { zk, path } = self;
        zk.retry(|| zk.sync(path)).await?;
        let mut known = Members::new();
        loop {
            if self.learn(&mut known, &line(zk, path).await?).await? {
                return Ok(known);
            }
        }
    }

    /// The members, and then each change. It may skip states, but always comes to the newest.
    pub fn watch(&self) -> Subscription<Members> {
        let group = self.clone();
        Subscription::of_changes(move |known| group.clone().look(known.unwrap_or_default()))
    }

    async fn look(self, mut known: Members) -> Result<(Members, Watch)> {
        loop {
            let (nodes, watch) = line_and_watch(&self.zk, &self.path).await?;
            if self.learn(&mut known, &nodes).await? {
                return Ok((known, watch));
            }
        }
    }

    /// Brings `known` in line with a listing, reading only the nodes that are new to it. Returns
    /// false if one has gone since, for its name may live on in another node.
    async fn learn(&self, known: &mut Members, nodes: &[String]) -> Result<bool> {
        let mut newest: BTreeMap<&str, &str> = BTreeMap::new();
        newest.extend(nodes.iter().filter_map(|node| Some((label(node)?, node.as_str()))));
        known.retain(|name, member| newest.get(name.as_str()) == Some(&member.node.as_str()));
        let mut reads = Vec::new();
        for (name, node) in &newest {
            if !known.contains_key(*name) {
                reads.push(self.read(name, node));
            }
        }
        known.extend(try_join_all(reads).await?.into_iter().flatten());
        Ok(known.len() == newest.len())
    }

    async fn read(&self, name: &str, node: &str) -> Result<Option<(String, Member)>> {
        let read = self.zk.retry(|| self.zk.get(&join(&self.path, node))).await;
        Ok(unless(ErrorCode::NoNode, read)?.map(|(data, stat)| {
            (name.into(), Member { data, token: stat.czxid, node: node.into() })
        }))
    }
}
