//! A reader of the feed.

use std::collections::VecDeque;
use std::future::poll_fn;
use std::task::Poll;
use std::time::Duration;

use futures::Stream;
use zoosim_wire::Zxid;
use zoosim_wire::feed::{MAX_WAIT, Page, Query, Status, Transaction};

use super::{Attempts, FeedError, Position};
use crate::{Call, Client};

/// How long [`Feed::next`] lets a server wait with one request.
const WAIT: Duration = Duration::from_secs(5);

/// Gives the transactions that have an event for this reader, each once and in order.
///
/// It goes on at another server after a lost connection. If its server's log begins too late, it
/// moves the session to each of the others before it reports [`FeedError::Purged`]. Nothing is
/// lost by an error or by dropping one of its futures: [`position`](Self::position) stays right.
pub struct Feed {
    client: Client,
    path: String,
    /// After all that has been given out.
    position: Position,
    /// After all that has been received whole.
    received: Zxid,
    transactions: VecDeque<Transaction>,
    /// Where the last page ended within the next transaction, and what it has shown so far.
    step: u32,
    unfinished: Option<Transaction>,
    /// The request for what follows, and how long it lets the server wait.
    asked: Option<(Call<Page>, Duration)>,
    attempts: Attempts,
    /// The lowest that any server has offered since the last good page.
    oldest: Option<Zxid>,
    /// Whether a sync has shown that no server is behind `received` by chance.
    synced: bool,
}

impl Feed {
    pub(super) fn new(client: Client, path: String, since: Position) -> Feed {
        Feed {
            attempts: Attempts::new(&client),
            client,
            path,
            position: since,
            received: since.zxid,
            transactions: VecDeque::new(),
            step: 0,
            unfinished: None,
            asked: None,
            oldest: None,
            synced: false,
        }
    }

    /// Where to resume. It also moves past transactions that have no event for this reader.
    pub fn position(&self) -> Position {
        self.position
    }

    /// The next transaction, or `None` if the reader's server has no more for now.
    pub async fn poll(&mut self) -> Result<Option<Transaction>, FeedError> {
        loop {
            if let Some(transaction) = self.take() {
                return Ok(Some(transaction));
            }
            // The answer to an earlier request may be out of date.
            let is_fresh = self.asked.is_none();
            if self.receive(Duration::ZERO).await? && is_fresh && self.transactions.is_empty() {
                return Ok(None);
            }
        }
    }

    /// Waits for the next transaction.
    pub async fn next(&mut self) -> Result<Transaction, FeedError> {
        loop {
            if let Some(transaction) = self.wait(WAIT).await? {
                return Ok(transaction);
            }
        }
    }

    /// The next transaction, or `None` after `limit` (a minute at most) or after a long stretch of
    /// transactions without events. Save the position then too, so that it is not purged.
    pub async fn wait(&mut self, limit: Duration) -> Result<Option<Transaction>, FeedError> {
        while self.transactions.is_empty() {
            if self.receive(limit).await? || self.unfinished.is_none() {
                break;
            }
        }
        Ok(self.take())
    }

    /// Each transaction with the position after it. The stream ends after an error.
    pub fn into_stream(
        self,
    ) -> impl Stream<Item = Result<(Transaction, Position), FeedError>> + Send {
        futures::stream::try_unfold(self, async |mut feed| {
            Ok(Some(((feed.next().await?, feed.position), feed)))
        })
    }

    fn take(&mut self) -> Option<Transaction> {
        let mut transaction = self.transactions.pop_front()?;
        let changes = transaction.events.iter_mut().filter_map(|event| event.change.as_mut());
        changes.for_each(|change| self.client.make_inner(change.path_mut()));
        let is_last = self.transactions.is_empty();
        self.position.zxid = if is_last { self.received } else { Zxid(transaction.zxid) };
        Some(transaction)
    }

    fn ask(&self, wait: Duration) -> (Call<Page>, Duration) {
        let query = Query {
            since: self.received.0,
            step: self.step,
            history: self.position.history,
            path: self.path.clone(),
            wait_ms: wait.min(MAX_WAIT).as_millis() as u32,
            ..Query::default()
        };
        (self.client.ask_feed(&query), wait)
    }

    /// Takes in one page, and tells whether it reaches the server's newest transaction.
    async fn receive(&mut self, wait: Duration) -> Result<bool, FeedError> {
        let page = self.next_page(wait).await?;
        (self.attempts, self.oldest) = (Attempts::new(&self.client), None);
        (self.received, self.position.history) = (Zxid(page.position), page.history);
        (self.transactions, self.step) = (page.transactions.into(), page.step);
        if let Some(mut begun) = self.unfinished.take() {
            let more = self.transactions.pop_front_if(|next| next.zxid == begun.zxid);
            begun.events.extend(more.into_iter().flat_map(|more| more.events));
            self.transactions.push_front(begun);
        }
        self.unfinished = self.transactions.pop_back_if(|last| last.zxid > page.position);
        if self.transactions.is_empty() {
            self.position.zxid = self.received;
        }
        let is_level = page.position >= page.newest;
        if !is_level {
            // The server makes the next page while the application works through this one.
            self.asked = Some(self.ask(Duration::ZERO));
            let_others_run().await;
        }
        Ok(is_level)
    }

    async fn next_page(&mut self, wait: Duration) -> Result<Page, FeedError> {
        self.asked.take_if(|(_, allowed)| *allowed > wait);
        loop {
            if self.asked.is_none() {
                self.asked = Some(self.ask(wait));
            }
            let result = (&mut self.asked.as_mut().expect("just asked").0).await;
            self.asked = None;
            let Some(page) = self.attempts.judge(&self.client, result).await? else { continue };
            let (asked, newest) = (self.position, Position::in_page(&page, page.newest));
            match page.status() {
                Status::Ok if page.newest >= self.received.0 => return Ok(page),
                Status::Ok if !self.synced => {
                    let synced = self.client.sync("/").await;
                    self.synced = self.attempts.judge(&self.client, synced).await?.is_some();
                }
                Status::Purged => {
                    let zxid = self.oldest.map_or(page.oldest, |other| page.oldest.min(other.0));
                    let purged =
                        FeedError::Purged { asked, oldest: Position::in_page(&page, zxid) };
                    self.oldest = None;
                    self.attempts.try_another_server(&self.client, purged)?;
                    self.oldest = Some(Zxid(zxid));
                }
                _ => return Err(FeedError::UnknownPosition { asked, newest }),
            }
        }
    }
}

/// Gives the session's task a turn, in which it sends what is queued.
async fn let_others_run() {
    let mut has_yielded = false;
    poll_fn(|context| {
        if std::mem::replace(&mut has_yielded, true) {
            return Poll::Ready(());
        }
        context.waker().wake_by_ref();
        Poll::Pending
    })
    .await
}
