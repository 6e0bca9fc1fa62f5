//! Where a queue's nodes are.

use crate::recipes::nodes::join;
use crate::{Client, Result, Zxid};

#[derive(Debug)]
pub(super) struct Layout {
    pub root: String,
    pub lanes: String,
    pub taken: String,
    pub claims: String,
    pub idle: String,
}

impl Layout {
    pub fn new(root: &str) -> Layout {
        let [lanes, taken, claims, idle] =
            ["lanes", "taken", "claims", "idle"].map(|name| join(root, name));
        Layout { root: root.into(), lanes, taken, claims, idle }
    }

    /// `lanes` comes last, so whoever finds it will find the others.
    pub async fn create(&self, zk: &Client) -> Result<()> {
        for dir in [&self.taken, &self.claims, &self.lanes] {
            zk.ensure_path(dir).await?;
        }
        Ok(())
    }

    pub fn lane(&self, priority: u8) -> String {
        format!("{}/{priority:03}", self.lanes)
    }

    pub fn bucket(&self, priority: u8, bucket: i32) -> String {
        format!("{}/{priority:03}/{bucket:010}", self.lanes)
    }
}

/// Ids sort in the order of delivery. `number` tells apart the messages of one transaction.
pub(super) fn id(priority: u8, offered: Zxid, number: i32) -> String {
    format!("{priority:03}-{:016x}-{number:010}", offered.0)
}

/// Of a lane's name, or of an id.
pub(super) fn priority_of(name: &str) -> Option<u8> {
    name.get(..3)?.parse().ok()
}

pub(super) fn claimed_id(claim: &str) -> &str {
    claim.rsplit_once('-').map_or(claim, |(id, _)| id)
}
