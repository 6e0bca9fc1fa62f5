//! Follows the jobs under a path with one recursive watch.

use std::collections::BTreeSet;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::SystemTime;

use futures::future::join_all;
use futures::{Stream, StreamExt};
use zoosim_client::{Change, Client, Connector, Error, ErrorCode, EventType, WatchMode};

use super::tally::{JobReport, MAX_JOBS, Tally};
use crate::JobPath;
use crate::hub::News;
use crate::supervisor::{Ended, Shift};

/// Requests in flight.
const BATCH: usize = 128;

/// `tally` outlives the collector, so that a restart counts no job twice.
pub async fn jobs(
    connector: Connector,
    path: JobPath,
    tally: Arc<Mutex<Tally>>,
    shift: Shift,
) -> Ended {
    let client = connector.connect().await.map_err(|error| error.to_string())?;
    Follower { client, path, tally, shift }.run().await.map_err(|error| error.to_string())
}

pub fn report(tally: &Mutex<Tally>) -> JobReport {
    lock(tally).report(now_ms())
}

fn lock(tally: &Mutex<Tally>) -> MutexGuard<'_, Tally> {
    tally.lock().unwrap_or_else(PoisonError::into_inner)
}

fn now_ms() -> i64 {
    SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_millis() as i64
}

struct Follower {
    client: Client,
    path: JobPath,
    tally: Arc<Mutex<Tally>>,
    shift: Shift,
}

impl Follower {
    async fn run(&self) -> Result<std::convert::Infallible, Error> {
        let root = self.path.root();
        let mut changes = self.client.watch(&root, WatchMode::Recursive).await?.ready_chunks(BATCH);
        self.scan().await?;
        loop {
            // The reply also shows that the server is alive.
            match self.client.exists(&root).await {
                Ok(Some(_)) => {}
                Ok(None) => self.warn(format!("{root} does not exist yet")).await,
                Err(error) => self.pass_over(error).await?,
            }
            self.shift.send(News::Jobs(report(&self.tally))).await;
            self.follow_for_a_round(&mut changes).await?;
        }
    }

    async fn follow_for_a_round(
        &self,
        changes: &mut (impl Stream<Item = Vec<Result<Change, Error>>> + Unpin),
    ) -> Result<(), Error> {
        loop {
            let batch = tokio::select! {
                biased;
                () = self.shift.next_round() => return Ok(()),
                batch = changes.next() => batch.ok_or(Error::Closed)?,
            };
            self.shift.still_working();
            let mut changed = BTreeSet::new();
            for change in batch {
                match change {
                    Ok(change) if !self.path.is_job(&change.path) => {}
                    Ok(Change { kind: EventType::NodeDeleted, path, zxid }) => {
                        lock(&self.tally).removed(&path, zxid, now_ms());
                        changed.insert(path);
                    }
                    Ok(change) => _ = changed.insert(change.path),
                    // The client has a server again, and the watch missed what came between.
                    Err(Error::ConnectionLoss) => self.scan().await?,
                    Err(error) => return Err(error),
                }
            }
            self.read(&Vec::from_iter(changed)).await?;
        }
    }

    /// Reads every job, and forgets those that are gone.
    async fn scan(&self) -> Result<(), Error> {
        let (root, mut paths) = (self.path.root(), vec![String::new()]);
        for segment in self.path.segments() {
            if segment != "*" {
                paths.iter_mut().for_each(|path| *path = format!("{path}/{segment}"));
                continue;
            }
            let mut found = Vec::new();
            for parents in paths.chunks(BATCH) {
                let list = |parent: &String| {
                    self.client.children(if parent.is_empty() { &root } else { parent })
                };
                for (parent, listing) in
                    parents.iter().zip(join_all(parents.iter().map(list)).await)
                {
                    match listing {
                        Ok((names, _)) => {
                            found.extend(names.iter().map(|name| format!("{parent}/{name}")))
                        }
                        Err(error) => self.pass_over(error).await?,
                    }
                    // One more than fits, so that the tally knows that it is full.
                    found.truncate(MAX_JOBS + 1);
                }
                self.shift.still_working();
            }
            paths = found;
        }
        lock(&self.tally).keep_only(&paths.iter().map(String::as_str).collect());
        for batch in paths.chunks(BATCH) {
            self.read(batch).await?;
        }
        lock(&self.tally).start_counting();
        Ok(())
    }

    async fn read(&self, paths: &[String]) -> Result<(), Error> {
        let replies = join_all(paths.iter().map(|path| self.client.get(path))).await;
        self.shift.still_working();
        for (path, reply) in paths.iter().zip(replies) {
            match reply {
                Ok((data, stat)) => {
                    if !lock(&self.tally).saw(path, &data, &stat) {
                        self.warn(format!("jobs past the first {MAX_JOBS} are not followed")).await;
                    }
                }
                Err(error) => self.pass_over(error).await?,
            }
        }
        Ok(())
    }

    async fn pass_over(&self, error: Error) -> Result<(), Error> {
        match error.code() {
            Some(ErrorCode::NoNode) => {}
            Some(ErrorCode::NoAuth) => {
                self.warn("an ACL hides some of the jobs; see --auth".into()).await
            }
            _ => return Err(error),
        }
        Ok(())
    }

    async fn warn(&self, text: String) {
        self.shift.send(News::Warning(text)).await;
    }
}
