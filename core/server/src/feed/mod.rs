//! The change feed: committed transactions as events, from memory or else from the log.
//!
//! A reader is one request, and the server keeps nothing of it afterwards, but for a copy under
//! way. Readers take turns, and between two batches of input they get one page of work in all.
//! Until the first request, and again long after the last, the feed does nothing.

mod acls;
mod changes;
mod copies;
mod survey;
mod view;

use std::collections::VecDeque;
use std::time::Duration;

use zoosim_wire::Zxid;
use zoosim_wire::feed::{Page, Status};

use self::acls::AclHistory;
use self::copies::Copies;
use self::survey::Survey;
use crate::access::Who;
use crate::batch::Record;
use crate::clients::{Clients, FeedRequest};
use crate::db::Database;
use crate::env::Env;
use crate::history::History;
use crate::hooks::Hooks;
use crate::io::{DiskResult, Lane};
use crate::store::{Archive, Store};

/// Work is counted in bytes of log, image and ACL that are looked at.
const PAGE_WORK: usize = 64 << 10;
const TURN_WORK: usize = 256;
/// How often a reader that does not take its replies is looked at.
const CONGESTION_PAUSE: Duration = Duration::from_millis(20);
/// So long after the last request, all that was kept for readers is let go.
const LINGER: Duration = Duration::from_secs(600);

struct Reader {
    request: FeedRequest,
    /// The work done for it so far.
    spent: usize,
}

/// What comes of a reader's turn.
enum Turn {
    Reply(Page),
    /// It has more to do.
    Again,
    /// It waits for a commit, but no longer than this.
    Idle(Duration),
    /// It waits for the disk, or for another's copy to end.
    Stuck,
}

/// What a turn works with.
struct Context<'a, H> {
    env: &'a mut Env<H>,
    db: &'a mut Database,
    history: &'a History,
    store: &'a Store,
    who: Who<'a>,
    /// The work done in this turn.
    spent: usize,
}

#[derive(Default)]
pub struct Feed {
    /// `None` while the feed is not in use.
    state: Option<Box<State>>,
    archive: Archive,
}

struct State {
    acls: AclHistory,
    survey: Option<Survey>,
    copies: Copies,
    /// The files have failed below this zxid. They are tried again from this time on.
    unreadable: (Zxid, Duration),
    ready: VecDeque<Reader>,
    idle: Vec<Reader>,
    stuck: Vec<Reader>,
    /// The idle readers have seen this zxid, and the first of them runs out of time then.
    idle_at: Zxid,
    idle_until: Duration,
    last_request: Duration,
}

impl Feed {
    /// To be called before each transaction is applied.
    #[inline]
    pub fn note(&mut self, db: &Database, record: Record<'_>) {
        if let Some(state) = &mut self.state {
            state.acls.note(record, |path| acls::in_tree(db.tree(), path));
        }
    }

    /// The tree has been replaced, which happens only while no client is served.
    pub fn reset(&mut self) {
        self.state = None;
        self.archive.clear();
    }

    pub fn disk_job_finished<H: Hooks>(&mut self, env: &Env<H>, lane: Lane, result: &DiskResult) {
        if lane == Lane::Feed {
            self.archive.job_finished(env, result.clone());
        }
        if let Some(state) = &mut self.state {
            state.ready.extend(state.stuck.drain(..));
        }
    }

    pub fn deadline(&self) -> Duration {
        match &self.state {
            None => Duration::MAX,
            Some(state) if !state.ready.is_empty() => Duration::ZERO,
            Some(state) => {
                let others = [state.copies.deadline(), self.archive.deadline()];
                others.into_iter().fold(state.idle_until, Duration::min)
            }
        }
    }

    #[inline]
    pub fn is_needed(&self, clients: &Clients) -> bool {
        self.state.is_some() || clients.has_feed_requests()
    }

    pub fn poll<H: Hooks>(
        &mut self,
        env: &mut Env<H>,
        db: &mut Database,
        history: &History,
        store: &Store,
        clients: &mut Clients,
    ) {
        let now = env.now.steady;
        let state = self.state.get_or_insert_with(|| Box::new(State::new(db.zxid())));
        state.forget_the_purged(history, store);
        if clients.take_feed_departure() {
            let is_there =
                |reader: &Reader| clients.feed_reader(env, reader.request.conn).is_some();
            state.idle.retain(is_there);
            state.stuck.retain(is_there);
        }
        if state.idle_at != db.zxid() || state.idle_until <= now {
            state.ready.extend(state.idle.drain(..));
            (state.idle_at, state.idle_until) = (db.zxid(), Duration::MAX);
        }
        for request in clients.take_feed_requests() {
            state.ready.push_back(Reader { request, spent: 0 });
            state.last_request = now;
        }

        let mut spent = 0;
        while spent < page_work(env)
            && let Some(mut reader) = state.ready.pop_front()
        {
            let conn = reader.request.conn;
            let Some((who, congested)) = clients.feed_reader(env, conn) else { continue };
            let mut context = Context { env, db, history, store, who, spent: TURN_WORK };
            let turn = match reader.request.query.copy {
                _ if congested => Turn::Idle(now + CONGESTION_PAUSE),
                true => state.copies.turn(&mut context, &state.acls, &mut reader),
                false => state.changes(&mut context, &mut self.archive, &mut reader),
            };
            spent += context.spent;
            reader.spent += context.spent;
            match turn {
                Turn::Reply(page) => {
                    let (newest, oldest) = (db.zxid().0, state.oldest(now, history, store).0);
                    let page = Page { history: store.epochs().ensemble, newest, oldest, ..page };
                    clients.answer_feed(env, &reader.request, db.zxid(), &page);
                }
                Turn::Again => state.ready.push_back(reader),
                Turn::Idle(until) => {
                    state.idle_until = state.idle_until.min(until);
                    state.idle.push(reader);
                }
                Turn::Stuck => state.stuck.push(reader),
            }
        }

        let has_room = state.copies.tidy(env, db, clients);
        if self.archive.resume(now) || has_room {
            state.ready.extend(state.stuck.drain(..));
        }
        let has_readers = state.ready.len() + state.idle.len() + state.stuck.len() > 0;
        if now > state.last_request + LINGER && !has_readers && state.copies.oldest().is_none() {
            self.reset();
        }
    }
}

impl State {
    fn new(zxid: Zxid) -> State {
        State {
            acls: AclHistory::new(zxid),
            survey: None,
            copies: Copies::default(),
            unreadable: (Zxid::ZERO, Duration::ZERO),
            ready: VecDeque::new(),
            idle: Vec::new(),
            stuck: Vec::new(),
            idle_at: zxid,
            idle_until: Duration::MAX,
            last_request: Duration::ZERO,
        }
    }

    /// The lowest position for which both the transactions and their ACLs can be had.
    fn oldest(&self, now: Duration, history: &History, store: &Store) -> Zxid {
        let unreadable = if now < self.unreadable.1 { self.unreadable.0 } else { Zxid::ZERO };
        let floor = self.acls.floor().max(unreadable);
        let at_once = self.acls.from().max(reach(history, store)).max(floor);
        let by_survey = store.starts().map(|(zxid, _)| zxid).find(|&zxid| zxid >= floor);
        by_survey.map_or(at_once, |start| start.min(at_once))
    }

    fn forget_the_purged(&mut self, history: &History, store: &Store) {
        self.survey.take_if(|survey| store.starts().all(|(zxid, _)| zxid != survey.start()));
        if self.survey.is_none() {
            let reach = reach(history, store);
            self.acls.forget_up_to(self.copies.oldest().map_or(reach, |copy| copy.min(reach)));
        }
    }
}

/// The lowest position after which every transaction is in memory or in the files.
fn reach(history: &History, store: &Store) -> Zxid {
    store.starts().map(|(zxid, _)| zxid).fold(history.recent().base, Zxid::min)
}

fn page_work<H>(env: &Env<H>) -> usize {
    env.config.limits.snapshot_slice.clamp(2 * TURN_WORK, PAGE_WORK)
}

fn refusal(status: Status) -> Turn {
    Turn::Reply(Page { status: status as i32, ..Page::default() })
}
