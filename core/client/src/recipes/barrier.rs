//! A meeting point for a fixed number of parties.

use super::Guard;
use super::nodes::{join, line, number};
use crate::api::nodes::unless;
use crate::{Client, Error, ErrorCode, Op, Result, Zxid};

/// Holds parties back until enough have come, and then lets exactly that many through together.
///
/// It can be used again at once, so two waits around a piece of work make a double barrier. A party
/// that gives up, or whose session ends, no longer counts.
#[derive(Clone, Debug)]
pub struct Barrier {
    zk: Client,
    path: String,
    parties: usize,
}

impl Barrier {
    /// All who use `path` must agree on `parties`. With 0 or 1, nobody waits.
    pub fn new(zk: &Client, path: &str, parties: usize) -> Barrier {
        Barrier { zk: zk.clone(), path: path.into(), parties: parties.max(1) }
    }

    /// Waits for the others. Returns the round: a zxid that is the same for all who passed
    /// together, and greater for later rounds.
    pub async fn wait(&self) -> Result<Zxid> {
        let zk = &self.zk;
        let place = Guard::line_up(zk, &self.path, "party", b"").await?;
        loop {
            let own = zk.retry(|| zk.get_and_watch(place.path())).await;
            let Some((_, stat, mut watch)) = unless(ErrorCode::NoNode, own)? else {
                return Err(place.why_gone().await);
            };
            if stat.version > 0 {
                return Ok(stat.mzxid);
            }
            match self.next_group().await? {
                Some(group) => self.let_through(&group).await?,
                None => _ = watch.changed().await?,
            }
        }
    }

    /// The parties that have waited longest, if there are enough.
    async fn next_group(&self) -> Result<Option<Vec<String>>> {
        let Barrier { zk, path, parties } = self;
        // Nodes of earlier rounds may still be there. The barrier's data names the last of them.
        let read = unless(ErrorCode::NoNode, zk.retry(|| zk.get(path)).await)?;
        let (last, stat) = read.unwrap_or_default();
        if (stat.num_children as usize) < *parties {
            return Ok(None);
        }
        let last = str::from_utf8(&last).ok().and_then(number);
        let mut waiting = line(zk, path).await?;
        waiting.retain(|name| number(name).zip(last).is_none_or(|(a, b)| a.wrapping_sub(b) > 0));
        waiting.truncate(*parties);
        Ok((waiting.len() == *parties).then_some(waiting))
    }

    /// Marks all of their nodes in one transaction, unless one has left or has been let through.
    async fn let_through(&self, group: &[String]) -> Result<()> {
        let marks = group.iter().map(|name| Op::set(&join(&self.path, name), "", 0));
        let last = group.last().map(|name| Op::set(&self.path, name, None));
        match self.zk.multi(marks.chain(last)).await {
            Ok(_) | Err(Error::ConnectionLoss) => Ok(()),
            Err(Error::StepRefused { code: ErrorCode::NoNode | ErrorCode::BadVersion, .. }) => {
                Ok(())
            }
            Err(error) => Err(error),
        }
    }
}
