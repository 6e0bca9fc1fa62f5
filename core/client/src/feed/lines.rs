//! The feed as JSON Lines, for the command line and for HTTP.

use std::time::Duration;

use futures::FutureExt;
use serde::Serialize;
use zoosim_wire::Zxid;

use super::{Change, Event, Feed, FeedError, Position, Transaction};
use crate::Client;

/// After so many transactions without an event, a line tells how far the reader is.
const QUIET_STRETCH: u32 = 100;
const WAIT: Duration = Duration::from_secs(1);
/// Bytes after which a batch of lines is handed over.
const BATCH: usize = 64 << 10;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Start {
    Since(Position),
    /// With a line that holds a consistent copy.
    Copy,
    /// After the newest transaction.
    Now,
}

#[derive(Serialize)]
struct Line<'a> {
    zxid: i64,
    history: &'a str,
    #[serde(skip_serializing_if = "Option::is_none")]
    time_ms: Option<i64>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    copy: bool,
    events: &'a [Event],
}

/// One transaction a line. It outlives a session: after an error, go on with another client.
pub struct Lines {
    path: String,
    /// Moves on as lines are written.
    start: Start,
    follow: bool,
    copy_limit: usize,
    feed: Option<Feed>,
    history: String,
    /// Where a reader of the lines so far would resume.
    written: Zxid,
    /// Unless it follows: the newest transaction when it began.
    end: Option<Zxid>,
}

impl Lines {
    pub fn new(path: &str, start: Start, follow: bool) -> Lines {
        let written = if let Start::Since(since) = start { since.zxid } else { Zxid::ZERO };
        Lines {
            path: path.into(),
            start,
            follow,
            copy_limit: usize::MAX,
            feed: None,
            history: String::new(),
            written,
            end: None,
        }
    }

    /// A copy is whole in memory before it is written. This refuses one whose nodes take more.
    pub fn copy_limit(self, bytes: usize) -> Lines {
        Lines { copy_limit: bytes, ..self }
    }

    /// Appends whole lines to `out`, perhaps none, and tells whether more may follow. What it has
    /// appended counts even if it then fails.
    pub async fn read(&mut self, client: &Client, out: &mut Vec<u8>) -> Result<bool, FeedError> {
        // The first answer comes at once, so that a wrong position is soon known.
        let limit = if self.follow && self.feed.is_some() { WAIT } else { Duration::ZERO };
        let ends_with_copy = self.start == Start::Copy && !self.follow;
        let mut feed = match self.feed.take() {
            Some(feed) => feed,
            None => self.open(client, out).await?,
        };
        if ends_with_copy {
            return Ok(false);
        }
        let mut transaction = feed.wait(limit).await?;
        loop {
            self.start = Start::Since(feed.position());
            let reached = feed.position().zxid;
            let (is_last, is_quiet) =
                (self.end.is_some_and(|end| reached >= end), transaction.is_none());
            if let Some(Transaction { zxid, time_ms, events }) = transaction {
                self.write(Zxid(zxid), Some(time_ms), false, &events, out);
            }
            if (is_last || is_quiet) && self.passed_over(reached) >= QUIET_STRETCH {
                self.write(reached, None, false, &[], out);
            }
            let ready = (!is_last && out.len() < BATCH).then(|| feed.wait(limit).now_or_never());
            let Some(result) = ready.flatten() else {
                self.feed = Some(feed);
                return Ok(!is_last);
            };
            transaction = result?;
        }
    }

    async fn open(&mut self, client: &Client, out: &mut Vec<u8>) -> Result<Feed, FeedError> {
        let newest = client.newest_position().await?;
        self.history = format!("{:016x}", newest.history);
        if !self.follow {
            self.end.get_or_insert(newest.zxid);
        }
        let since = match self.start {
            Start::Since(since) => since,
            Start::Now => newest,
            Start::Copy => {
                let copy = client.copy_within(&self.path, self.copy_limit).await?;
                let events: Vec<Event> =
                    copy.nodes.into_iter().map(|n| Change::Created(n).into()).collect();
                self.write(copy.position.zxid, None, true, &events, out);
                copy.position
            }
        };
        self.start = Start::Since(since);
        client.feed(&self.path, since)
    }

    /// At least so many transactions lie between the last line and `reached`.
    fn passed_over(&self, reached: Zxid) -> u32 {
        let same_epoch = reached.epoch() == self.written.epoch();
        reached.counter() - if same_epoch { self.written.counter() } else { 0 }
    }

    fn write(
        &mut self,
        zxid: Zxid,
        time_ms: Option<i64>,
        copy: bool,
        events: &[Event],
        out: &mut Vec<u8>,
    ) {
        self.written = zxid;
        let line = Line { zxid: zxid.0, history: &self.history, time_ms, copy, events };
        serde_json::to_writer(&mut *out, &line).expect("writing to memory");
        out.push(b'\n');
    }
}
