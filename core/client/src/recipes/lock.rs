//! Exclusive and shared locks.

use super::Guard;
use crate::{Client, Result};

/// A lock that one holder has at a time, in the order of asking. It is freed when its holder's
/// session ends. It is not reentrant: two calls in one session wait for each other.
#[derive(Clone, Debug)]
pub struct Lock(RwLock);

impl Lock {
    pub fn new(zk: &Client, path: &str) -> Lock {
        Lock(RwLock::new(zk, path))
    }

    /// Waits for the lock. To give up, drop the future, as [`Client::timeout`] does.
    pub async fn lock(&self) -> Result<Guard> {
        self.0.write().await
    }

    /// Takes the lock unless someone holds it or waits for it.
    pub async fn try_lock(&self) -> Result<Option<Guard>> {
        self.0.try_write().await
    }
}

/// A lock that one writer or any number of readers have at a time. A reader waits for writers that
/// asked before it, so neither kind starves. A reader that asks to write waits for itself.
#[derive(Clone, Debug)]
pub struct RwLock {
    zk: Client,
    path: String,
}

struct Access {
    label: &'static str,
    waits_for: fn(&str) -> bool,
}

const READ: Access = Access { label: "read", waits_for: |name| !name.starts_with("read-") };
const WRITE: Access = Access { label: "write", waits_for: |_| true };

impl RwLock {
    pub fn new(zk: &Client, path: &str) -> RwLock {
        RwLock { zk: zk.clone(), path: path.into() }
    }

    /// Waits for shared access. The token exceeds those of all earlier writers.
    pub async fn read(&self) -> Result<Guard> {
        self.acquire(READ).await
    }

    /// Waits for sole access. The token exceeds those of all earlier readers and writers.
    pub async fn write(&self) -> Result<Guard> {
        self.acquire(WRITE).await
    }

    /// Takes shared access unless a writer holds the lock or waits for it.
    pub async fn try_read(&self) -> Result<Option<Guard>> {
        self.try_acquire(READ).await
    }

    /// Takes sole access unless someone holds the lock or waits for it.
    pub async fn try_write(&self) -> Result<Option<Guard>> {
        self.try_acquire(WRITE).await
    }

    async fn acquire(&self, access: Access) -> Result<Guard> {
        let guard = Guard::line_up(&self.zk, &self.path, access.label, b"").await?;
        guard.wait_turn(access.waits_for).await?;
        Ok(guard)
    }

    async fn try_acquire(&self, access: Access) -> Result<Option<Guard>> {
        let guard = Guard::line_up(&self.zk, &self.path, access.label, b"").await?;
        match guard.blocker(access.waits_for).await? {
            Some(_) => guard.release().await.map(|()| None),
            None => Ok(Some(guard)),
        }
    }
}
