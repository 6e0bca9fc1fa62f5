//! A place in a line of ephemeral sequential nodes.

use std::pin::pin;

use futures::future;

use super::RecipeError;
use super::nodes::{insist, join, line, remove, remove_soon, unique};
use crate::api::nodes::unless;
use crate::{Client, CreateMode, Error, ErrorCode, Op, Result, State, Zxid};

/// A lock, a term as leader or a place in a group. It lasts until it is released or dropped, or
/// its session ends.
///
/// A process that was paused or cut off may have lost it and not know. So send
/// [`token`](Self::token) with each write to another system, and put [`check`](Self::check) in
/// each write to ZooKeeper.
#[derive(Debug)]
#[must_use = "dropping a guard releases it"]
pub struct Guard {
    zk: Client,
    path: String,
    token: Zxid,
    released: bool,
}

impl Guard {
    /// The fencing token. It exceeds the token of everyone who held this before. A store that
    /// remembers the highest that it has seen, and refuses lower ones, is safe from past holders.
    pub fn token(&self) -> Zxid {
        self.token
    }

    /// The ephemeral node that stands for this guard.
    pub fn path(&self) -> &str {
        &self.path
    }

    /// A step that makes a [`Client::multi`] fail unless this is still held.
    pub fn check(&self) -> Op {
        Op::check(&self.path, None)
    }

    /// Asks a quorum whether this is still held. If not, fails with the session's end, or with
    /// [`RecipeError::Revoked`].
    pub async fn confirm(&self) -> Result<()> {
        if settled_exists(&self.zk, &self.path).await? {
            Ok(())
        } else {
            Err(RecipeError::Revoked.into())
        }
    }

    /// Waits until the holder should stop work: the node is gone, or the client has lost its server
    /// and the session may expire unnoticed. [`confirm`](Self::confirm) tells if it may go on.
    pub async fn lost(&self) {
        let mut states = self.zk.states();
        let cut_off = async { while states.changed().await == Ok(State::Connected) {} };
        let gone = async {
            while let Ok((_, _, mut watch)) = self.zk.get_and_watch(&self.path).await
                && watch.changed().await.is_ok()
            {}
        };
        future::select(pin!(cut_off), pin!(gone)).await;
    }

    /// Gives it up, and waits until that is done. Dropping the guard does not wait.
    pub async fn release(mut self) -> Result<()> {
        remove(&self.zk, &self.path).await?;
        self.released = true;
        Ok(())
    }

    /// Joins the end of the line under `dir`.
    pub(super) async fn line_up(zk: &Client, dir: &str, label: &str, data: &[u8]) -> Result<Guard> {
        let stem = unique(zk, label) + "_";
        let mut draft = Draft { zk, dir, stem: &stem, may_exist: true };
        let created = draft.create(data).await;
        draft.may_exist = created.is_err();
        created.map(|(path, token)| Guard { zk: zk.clone(), path, token, released: false })
    }

    /// The nearest node ahead of this one whose name `blocks` accepts.
    pub(super) async fn blocker(&self, blocks: fn(&str) -> bool) -> Result<Option<String>> {
        let (dir, own) = split(&self.path);
        let names = line(&self.zk, dir).await?;
        let Some(place) = names.iter().position(|name| name == own) else {
            return Err(self.why_gone().await);
        };
        Ok(names[..place].iter().rfind(|name| blocks(name)).map(|name| join(dir, name)))
    }

    /// Waits until nothing blocks it. It watches one node at a time, so there is no herd.
    pub(super) async fn wait_turn(&self, blocks: fn(&str) -> bool) -> Result<()> {
        while let Some(blocker) = self.blocker(blocks).await? {
            let watched = self.zk.retry(|| self.zk.get_and_watch(&blocker)).await;
            if let Some((_, _, mut watch)) = unless(ErrorCode::NoNode, watched)? {
                watch.changed().await?;
            }
        }
        Ok(())
    }

    /// A read can show the node gone before the client hears that its session has expired.
    pub(super) async fn why_gone(&self) -> Error {
        self.confirm().await.err().unwrap_or(RecipeError::Revoked.into())
    }
}

impl Drop for Guard {
    fn drop(&mut self) {
        if !self.released {
            remove_soon(&self.zk, &self.path);
        }
    }
}

/// A node whose full name is not known yet. Dropping it seeks the node out and deletes it.
struct Draft<'a> {
    zk: &'a Client,
    dir: &'a str,
    stem: &'a str,
    may_exist: bool,
}

impl Draft<'_> {
    async fn create(&self, data: &[u8]) -> Result<(String, Zxid)> {
        let Draft { zk, dir, stem, .. } = *self;
        loop {
            match zk.create(&join(dir, stem), data, CreateMode::EphemeralSequential).await {
                Ok((path, stat)) => return Ok((path, stat.czxid)),
                Err(Error::Refused(ErrorCode::NoNode)) => {
                    // The servers remove a container once it has become empty.
                    zk.ensure_path(split(dir).0).await?;
                    let made = zk.retry(|| zk.create(dir, "", CreateMode::Container)).await;
                    unless(ErrorCode::NodeExists, made)?;
                }
                Err(Error::ConnectionLoss) => {
                    if let Some(path) = seek(zk, dir, stem).await?
                        && let Some(stat) = zk.retry(|| zk.exists(&path)).await?
                    {
                        return Ok((path, stat.czxid));
                    }
                }
                Err(error) => return Err(error),
            }
        }
    }
}

impl Drop for Draft<'_> {
    fn drop(&mut self) {
        if self.may_exist {
            let (zk, dir, stem) = (self.zk.clone(), self.dir.to_owned(), self.stem.to_owned());
            let task = self.zk.spawn(async move {
                if let Ok(Some(path)) = seek(&zk, &dir, &stem).await {
                    _ = remove(&zk, &path).await;
                }
            });
            task.detach();
        }
    }
}

/// The node that an earlier create made, if it did or ever will.
async fn seek(zk: &Client, dir: &str, stem: &str) -> Result<Option<String>> {
    settled_exists(zk, dir).await?;
    Ok(line(zk, dir).await?.iter().find(|name| name.starts_with(stem)).map(|name| join(dir, name)))
}

/// Asks by way of a write. A create whose reply was lost can land after a read that missed it, but
/// not after a later write of its session. Nor can a deposed leader answer, as it can a sync.
async fn settled_exists(zk: &Client, path: &str) -> Result<bool> {
    let checked = insist(zk, || zk.multi([Op::check(path, None)])).await;
    Ok(unless(ErrorCode::NoNode, checked)?.is_some())
}

fn split(path: &str) -> (&str, &str) {
    match path.rsplit_once('/') {
        Some(("", name)) => ("/", name),
        parts => parts.unwrap_or(("/", path)),
    }
}
