//! When sessions end: not early (C13) and not never (L5).

use std::collections::BTreeMap;
use std::time::Duration;

use foldhash::HashMap;
use zoosim_wire::Request;

use super::{At, Calm, Ledger};
use crate::Property::*;
use crate::{Cause, ConnectionId, Entry, Record, ServerEvent, ServerId, Timing, Violation};

pub struct Sessions {
    timing: Timing,
    /// Those that are open after the first `delivered` transactions.
    open: BTreeMap<i64, Session>,
    pub ended: Vec<i64>,
    delivered: usize,
    terms: BTreeMap<ServerId, Term>,
    connections: HashMap<ConnectionId, i64>,
    /// The session and xid of each closeSession that was sent.
    closes: Vec<(i64, i32)>,
}

struct Session {
    timeout: Duration,
    /// When its client last sent anything.
    spoke: Duration,
}

/// One leader's time in office. All but `began` is on its own clock.
struct Term {
    began: Duration,
    /// A new leader restarts all timers.
    since: Duration,
    /// When it last heard of each session, and the timeout that it then went by.
    heard: HashMap<i64, (Duration, Duration)>,
    next_check: Duration,
}

fn millis(ms: i32) -> Duration {
    Duration::from_millis(ms.max(0) as u64)
}

impl Sessions {
    pub fn new(timing: Timing) -> Sessions {
        Sessions {
            timing,
            open: BTreeMap::new(),
            ended: Vec::new(),
            delivered: 0,
            terms: BTreeMap::new(),
            connections: HashMap::default(),
            closes: Vec::new(),
        }
    }

    pub fn open_count(&self) -> usize {
        self.open.len()
    }

    pub fn is_open(&self, session: i64) -> bool {
        self.open.contains_key(&session)
    }

    pub fn keep_alive(&mut self, time: Duration, connection: ConnectionId) {
        if let Some(session) =
            self.connections.get(&connection).and_then(|it| self.open.get_mut(it))
        {
            session.spoke = time;
        }
    }

    fn end(&mut self, session: i64) {
        self.ended.extend(self.open.remove(&session).map(|_| session));
    }

    pub fn record(&mut self, record: &Record) {
        let session = match &record.entry {
            Entry::Open(open) => open.handshake.session_id,
            Entry::Connected(answer) => {
                self.connections.insert(record.connection, answer.session_id);
                return;
            }
            Entry::Request(sent) => {
                let Some(&session) = self.connections.get(&record.connection) else { return };
                if matches!(sent.body, Request::CloseSession) {
                    self.closes.push((session, sent.xid));
                }
                session
            }
            _ => return,
        };
        if let Some(session) = self.open.get_mut(&session) {
            session.spoke = record.time;
        }
    }

    pub fn observe(
        &mut self,
        at: At,
        event: ServerEvent,
        ledger: &Ledger,
        calm: &Calm,
    ) -> Result<(), Violation> {
        match event {
            ServerEvent::Established { .. } => {
                let (began, since, heard) = (at.time, at.clock, HashMap::default());
                self.terms.insert(at.server, Term { began, since, heard, next_check: since });
            }
            ServerEvent::SteppedDown(_) | ServerEvent::Stopped => {
                drop(self.terms.remove(&at.server))
            }
            ServerEvent::Applied { .. } if self.delivered < ledger.delivered() => {
                self.deliver(at.time, &ledger.transaction(self.delivered).cause);
            }
            ServerEvent::SessionHeard { session, timeout_ms }
            | ServerEvent::Proposed {
                cause:
                    &(Cause::OpenSession { session, timeout_ms }
                    | Cause::RenewSession { session, timeout_ms }),
                ..
            } => {
                if let Some(term) = self.terms.get_mut(&at.server) {
                    term.heard.insert(session, (at.clock, millis(timeout_ms)));
                }
            }
            ServerEvent::Proposed { cause: &Cause::ExpireSession { session }, .. } => {
                self.check_expiry(at, session)?;
            }
            ServerEvent::Polled { .. } => {
                if let Some(term) = self.terms.get_mut(&at.server)
                    && at.clock >= term.next_check
                {
                    term.next_check = at.clock + self.timing.tick;
                    self.check_overdue(at, calm)?;
                }
            }
            _ => {}
        }
        Ok(())
    }

    fn deliver(&mut self, time: Duration, cause: &Cause) {
        self.delivered += 1;
        match *cause {
            Cause::OpenSession { session, timeout_ms }
            | Cause::RenewSession { session, timeout_ms } => {
                self.open.insert(session, Session { timeout: millis(timeout_ms), spoke: time });
            }
            Cause::Request { session, xid, refused: None }
                if self.closes.contains(&(session, xid)) =>
            {
                self.end(session);
                self.closes.retain(|close| close.0 != session);
            }
            Cause::ExpireSession { session } => self.end(session),
            _ => {}
        }
    }

    fn check_expiry(&self, at: At, id: i64) -> Result<(), Violation> {
        let Some(term) = self.terms.get(&at.server) else { return Ok(()) };
        let agreed = self.open.get(&id).map(|session| (term.since, session.timeout));
        let Some((heard, timeout)) = term.heard.get(&id).copied().or(agreed) else { return Ok(()) };
        let silence = at.clock - heard;
        if silence >= timeout {
            return Ok(());
        }
        let what = format!(
            "expired session {id:#x} after {silence:?} of silence, though its timeout is {timeout:?}"
        );
        at.broke(C13, what)
    }

    fn check_overdue(&self, at: At, calm: &Calm) -> Result<(), Violation> {
        let (term, Some(healed)) = (&self.terms[&at.server], calm.since()) else { return Ok(()) };
        let slack = 3 * self.timing.tick + 20 * self.timing.lag;
        for (id, session) in &self.open {
            let (heard, timeout) =
                term.heard.get(id).copied().unwrap_or((term.since, session.timeout));
            let by_leader = (at.clock - heard).min(at.time - healed);
            // A leader that hears of a session whose client says nothing is no excuse.
            let by_client = calm.steady_since(at.time).map_or(Duration::ZERO, |steady| {
                (at.time - steady.max(term.began).max(session.spoke)).mul_f64(0.8)
            });
            let silence = by_leader.max(by_client);
            // Only a steady leader is sure to get an expiry committed.
            if silence > timeout + slack && calm.is_settled() {
                let what = format!(
                    "leads and keeps session {id:#x} after {silence:?} of silence, though its \
                     timeout is {timeout:?}"
                );
                return at.broke(L5, what);
            }
        }
        Ok(())
    }
}
