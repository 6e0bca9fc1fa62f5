//! The checks that watch servers while they run. Each costs little, so a violation ends a run
//! at once.

mod calm;
mod disks;
mod ledger;
mod quorums;
mod requests;
mod roles;
mod sessions;

use std::time::Duration;

use crate::clients::{self, Traffic};
use crate::{
    ConnectionId, Entry, History, Observation, Property, Record, ServerEvent, ServerId, Settings,
    Timing, Verdict, Violation,
};
use calm::Calm;
use disks::Disks;
use ledger::Ledger;
use quorums::Quorums;
use roles::Roles;
use sessions::Sessions;

/// Records one run and holds it to every guarantee. Times count from the start of the run, on a
/// clock that no fault touches, and never go back.
pub struct Checker {
    history: History,
    ledger: Ledger,
    disks: Disks,
    quorums: Quorums,
    roles: Roles,
    sessions: Sessions,
    calm: Calm,
}

/// Where and when a server event happened.
#[derive(Clone, Copy)]
struct At {
    server: ServerId,
    time: Duration,
    clock: Duration,
    wall_ms: i64,
}

impl At {
    /// `what` goes on from "Server N ".
    #[cold]
    fn broke<T>(self, property: Property, what: String) -> Result<T, Violation> {
        Err(Violation::new(property, self.time, format!("Server {} {what}.", self.server)))
    }
}

impl Checker {
    pub fn new(settings: Settings, timing: Timing) -> Checker {
        Checker {
            history: History { settings, records: Vec::new(), transactions: None },
            ledger: Ledger::default(),
            disks: Disks::default(),
            quorums: Quorums::default(),
            roles: Roles::new(timing),
            sessions: Sessions::new(timing),
            calm: Calm::new(timing),
        }
    }

    /// Notes what a client sent or received, in the order of its connection's bytes.
    pub fn record(&mut self, time: Duration, connection: ConnectionId, entry: Entry) {
        let record = Record { time, connection, entry };
        self.sessions.record(&record);
        self.history.records.push(record);
    }

    pub fn records(&self) -> &[Record] {
        &self.history.records
    }

    /// Checks the internal and liveness properties. After a violation, observe nothing more.
    pub fn observe(&mut self, time: Duration, observation: Observation) -> Result<(), Violation> {
        match observation {
            Observation::Fault => self.calm.fault(time),
            Observation::Healed => self.calm.heal(time),
            Observation::Server { id, clock, wall_ms, event } => {
                self.server(At { server: id, time, clock, wall_ms }, event)?;
            }
        }
        Ok(())
    }

    fn server(&mut self, at: At, event: ServerEvent) -> Result<(), Violation> {
        self.disks.observe(at, event, &self.ledger)?;
        self.quorums.observe(at, event, &self.ledger)?;
        self.ledger.observe(at, event)?;
        self.calm.observe(at, event, &self.roles, &self.quorums, &self.ledger)?;
        self.roles.observe(at, event, &self.quorums)?;
        self.sessions.observe(at, event, &self.ledger, &self.calm)
    }

    /// Whether, since the last fault healed, every member has joined one leader and caught up.
    /// If that takes longer than `Timing::settle_time`, `observe` reports L1 or L2.
    pub fn is_settled(&self) -> bool {
        self.calm.is_settled()
    }

    /// How many sessions have been opened and have not ended yet.
    pub fn open_sessions(&self) -> usize {
        self.sessions.open_count()
    }

    pub fn is_session_open(&self, session: i64) -> bool {
        self.sessions.is_open(session)
    }

    /// The sessions whose end has been committed, oldest first.
    pub fn ended_sessions(&self) -> &[i64] {
        &self.sessions.ended
    }

    /// Notes that a client sent something that is no part of the history.
    pub fn keep_alive(&mut self, time: Duration, connection: ConnectionId) {
        self.sessions.keep_alive(time, connection);
    }

    /// Ends the run and checks what clients saw.
    pub fn finish(mut self, time: Duration) -> (History, Option<Violation>) {
        let stuck = self.calm.check(time, &self.roles, &self.quorums, &self.ledger);
        let (timing, steady) = self.calm.finish(time);
        let history = History { transactions: Some(self.ledger.transactions()), ..self.history };
        let verdict = Traffic::pair(&history).and_then(|traffic| {
            if let Verdict::Broken(violation) = clients::check_traffic(&traffic) {
                return Err(violation);
            }
            stuck?;
            requests::check(&traffic, timing, &steady, time)
        });
        (history, verdict.err())
    }

    /// Ends a run that is already known to be broken.
    pub fn into_history(self) -> History {
        History { transactions: Some(self.ledger.transactions()), ..self.history }
    }
}
