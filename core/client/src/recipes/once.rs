//! Writes that take effect once, however often their reply is lost.

use super::nodes::{insist, join, remove, remove_soon, unique};
use crate::{Client, CreateMode, Error, ErrorCode, Op, OpOutcome, Result};

/// Like [`Client::multi`], but carries on through connection loss and takes effect once.
///
/// The transaction also creates a receipt under `dir`, which must exist, so that a second try is
/// refused if the first worked. The receipt is ephemeral, and is deleted straight afterwards.
/// Returns `None` if the transaction took effect and the reply with its outcomes was lost.
///
/// Fails with [`Error::ConnectionLoss`] if the session ends while the outcome is unknown.
pub async fn multi_once(
    zk: &Client,
    dir: &str,
    ops: impl IntoIterator<Item = Op>,
) -> Result<Option<Vec<OpOutcome>>> {
    let mut receipt = Marker::new(zk, dir, "receipt");
    receipt.create_with(ops.into_iter().collect()).await
}

/// An ephemeral node that comes and goes together with other writes, and so shows whether they
/// took effect. Dropping it deletes the node.
#[derive(Debug)]
pub(super) struct Marker {
    zk: Client,
    path: String,
    may_exist: bool,
}

impl Marker {
    pub fn new(zk: &Client, dir: &str, label: &str) -> Marker {
        Marker { zk: zk.clone(), path: join(dir, &unique(zk, label)), may_exist: false }
    }

    pub async fn create_with(&mut self, ops: Vec<Op>) -> Result<Option<Vec<OpOutcome>>> {
        self.may_exist = true;
        let create = Op::create(&self.path, "", CreateMode::Ephemeral);
        let result = self.commit(create, ErrorCode::NodeExists, ops).await;
        self.may_exist = matches!(result, Ok(_) | Err(Error::ConnectionLoss));
        result
    }

    pub async fn delete_with(mut self, ops: Vec<Op>) -> Result<()> {
        self.commit(Op::delete(&self.path, None), ErrorCode::NoNode, ops).await?;
        self.may_exist = false;
        Ok(())
    }

    pub async fn delete(mut self) -> Result<()> {
        remove(&self.zk, &self.path).await?;
        self.may_exist = false;
        Ok(())
    }

    /// Does `own` and `ops` together. The server refuses `own` with `proof` if it was done before.
    async fn commit(
        &self,
        own: Op,
        proof: ErrorCode,
        ops: Vec<Op>,
    ) -> Result<Option<Vec<OpOutcome>>> {
        let mut tries = 0;
        let result = insist(&self.zk, || {
            tries += 1;
            self.zk.multi(std::iter::once(&own).chain(&ops).cloned())
        })
        .await;
        match result {
            Ok(mut outcomes) => Ok(Some(outcomes.split_off(1))),
            Err(Error::StepRefused { step: 0, code }) if tries > 1 && code == proof => Ok(None),
            Err(Error::StepRefused { step: step @ 1.., code }) => {
                Err(Error::StepRefused { step: step - 1, code })
            }
            Err(Error::StepRefused { code, .. }) if tries == 1 || code == ErrorCode::NoNode => {
                Err(Error::Refused(code))
            }
            Err(_) if tries > 1 => Err(Error::ConnectionLoss),
            Err(error) => Err(error),
        }
    }
}

impl Drop for Marker {
    fn drop(&mut self) {
        if self.may_exist {
            remove_soon(&self.zk, &self.path);
        }
    }
}
