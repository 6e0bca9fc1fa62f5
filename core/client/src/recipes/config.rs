//! A shared value with versions.

use bytes::Bytes;

use super::{Subscription, multi_once};
use crate::api::nodes::unless;
use crate::{Call, Client, ErrorCode, Op, Result, Watch};

/// A value that many read and change. Each update takes effect once, on the version that it was
/// made for. It is the plain data of one node, which the first use creates, empty and at version 0.
#[derive(Clone, Debug)]
pub struct Config {
    zk: Client,
    path: String,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Versioned {
    pub data: Bytes,
    /// One more after each update.
    pub version: i32,
}

impl Config {
    pub fn new(zk: &Client, path: &str) -> Config {
        Config { zk: zk.clone(), path: path.into() }
    }

    /// The value, with every update that had finished before the call.
    pub async fn get(&self) -> Result<Versioned> {
        self.zk.retry(|| self.zk.sync(&self.path)).await?;
        self.get_local().await
    }

    /// Replaces the value if it still has this `version`. Returns `None` if it has not.
    pub async fn set(&self, data: impl AsRef<[u8]>, version: i32) -> Result<Option<Versioned>> {
        // To the server, -1 would match any version.
        if version == -1 {
            return Ok(None);
        }
        let Config { zk, path } = self;
        let data = Bytes::copy_from_slice(data.as_ref());
        loop {
            match multi_once(zk, path, [Op::set(path, &data, version)]).await {
                Ok(_) => return Ok(Some(Versioned { data, version: version.wrapping_add(1) })),
                Err(error) => match error.code() {
                    Some(ErrorCode::BadVersion) => return Ok(None),
                    Some(ErrorCode::NoNode) => zk.ensure_path(path).await?,
                    _ => return Err(error),
                },
            }
        }
    }

    /// Replaces the value with what `change` makes of it, and returns the new one. `change` is
    /// called again whenever another update came first.
    pub async fn update<D: AsRef<[u8]>>(
        &self,
        mut change: impl FnMut(&[u8]) -> D,
    ) -> Result<Versioned> {
        self.try_update(|data| Ok(change(data))).await
    }

    /// Like [`update`](Self::update), but `change` may give up with an error.
    pub async fn try_update<D: AsRef<[u8]>, E: From<crate::Error>>(
        &self,
        mut change: impl FnMut(&[u8]) -> Result<D, E>,
    ) -> Result<Versioned, E> {
        loop {
            let old = self.get_local().await?;
            let data = change(&old.data)?;
            if let Some(new) = self.set(data, old.version).await? {
                return Ok(new);
            }
        }
    }

    /// The value, and then newer ones. It may skip versions, but always comes to the newest.
    pub fn watch(&self) -> Subscription<Versioned> {
        let config = self.clone();
        Subscription::of_changes(move |_| config.clone().look())
    }

    async fn look(self) -> Result<(Versioned, Watch)> {
        let (data, stat, watch) = self.read(Client::get_and_watch).await?;
        Ok((Versioned { data, version: stat.version }, watch))
    }

    async fn get_local(&self) -> Result<Versioned> {
        let (data, stat) = self.read(Client::get).await?;
        Ok(Versioned { data, version: stat.version })
    }

    async fn read<T>(&self, get: fn(&Client, &str) -> Call<T>) -> Result<T> {
        let Config { zk, path } = self;
        loop {
            if let Some(found) = unless(ErrorCode::NoNode, zk.retry(|| get(zk, path)).await)? {
                return Ok(found);
            }
            zk.ensure_path(path).await?;
        }
    }
}
