//! Hands out ticket numbers, no two alike. A ticket is a version of one node.

use zoosim_client::{Client, Error, Result};

const NODE: &str = "/tickets";

/// A lost connection may waste a number.
pub async fn take(zk: &Client) -> Result<i32> {
    zk.ensure_path(NODE).await?;
    Ok(zk.retry(|| zk.set(NODE, "", None)).await?.version)
}

/// Wrong: it tries to waste none, and takes for granted that a write without a reply was the last.
pub async fn take_thriftily(zk: &Client) -> Result<i32> {
    zk.ensure_path(NODE).await?;
    match zk.set(NODE, "", None).await {
        Err(Error::ConnectionLoss) => Ok(zk.retry(|| zk.get(NODE)).await?.1.version),
        stat => Ok(stat?.version),
    }
}
