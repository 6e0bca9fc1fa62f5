//! A client that plays a plan on a real `Session`, in real bytes, and records all that it sends
//! and receives. Like the server it does no IO and is told the time, so the simulator and
//! `zoosim live` both run it.

#![warn(clippy::disallowed_macros, clippy::disallowed_methods, clippy::iter_over_hash_type)]

mod errand;
mod line;
mod memory;
mod recorder;

use std::collections::VecDeque;
use std::time::Duration;

use bytes::Bytes;
use zoosim_check::ServerId;
use zoosim_client::{Event, Session, Settings, State};
use zoosim_scenarios::{Action, ClientPlan, SUPER_LOGIN, Step};
use zoosim_wire::{Blob, Request, RequestHeader};

use errand::Errand;
pub use line::Line;
use memory::Memory;
pub use recorder::Recorder;

/// So small that watches are often set again in several requests.
const WATCH_BATCH: usize = 48;
const BACKOFF: Duration = Duration::from_millis(50);

/// Names one of a client's connections, and is never used for another.
pub type Conn = u32;

#[derive(Debug)]
pub enum Effect {
    Connect {
        conn: Conn,
        server: ServerId,
    },
    Send {
        conn: Conn,
        bytes: Bytes,
    },
    /// What was sent is delivered first.
    Close {
        conn: Conn,
    },
}

/// A request's path, or null.
type Tag = Blob;

/// Call [`poll`](Self::poll) after `new`, after each batch of other calls, and at its deadline.
pub struct Client {
    session: Option<Session<Tag>>,
    line: Line,
    work: Work,
    settings: Settings,
    logins: Vec<String>,
    window: usize,
    max_request: Option<usize>,
    silent_until: Duration,
}

/// What is left to do, and all that replies can change about it.
struct Work {
    steps: VecDeque<Step>,
    errand: Errand,
    memory: Memory,
    /// Once nothing is in flight, the client leaves.
    winding_down: bool,
}

impl Client {
    pub fn new(plan: &ClientPlan, servers: &[ServerId]) -> Client {
        Client {
            session: None,
            line: Line::new(plan.id, servers, plan.server),
            work: Work {
                steps: plan.steps.iter().cloned().collect(),
                errand: Errand::Plan,
                memory: Memory::default(),
                winding_down: false,
            },
            settings: Settings {
                hosts: servers.len(),
                timeout: plan.timeout,
                read_only: plan.read_only,
                backoff: BACKOFF,
                seed: plan.id.into(),
                watch_batch: WATCH_BATCH,
                ..Settings::default()
            },
            logins: plan.logins.clone(),
            window: plan.window.max(1),
            max_request: None,
            silent_until: Duration::ZERO,
        }
    }

    /// Skips each request that is larger, since a server would rightly hang up on it.
    pub fn with_max_request(self, bytes: usize) -> Client {
        // No workload comes near the usual limit, and measuring takes time.
        Client { max_request: (bytes < self.settings.max_request).then_some(bytes), ..self }
    }

    /// Done once a write has succeeded.
    pub fn probe(id: u32, servers: &[ServerId]) -> Client {
        Client::on_errand(Errand::Write, ClientPlan { id, ..ClientPlan::default() }, servers)
    }

    /// Holds a session open until it is wound down.
    pub fn idle(id: u32, servers: &[ServerId], timeout: Duration) -> Client {
        Client::on_errand(
            Errand::Idle,
            ClientPlan { id, timeout, ..ClientPlan::default() },
            servers,
        )
    }

    /// Done once it has synced and read the whole tree from `server`.
    pub fn reader(id: u32, server: ServerId) -> Client {
        Client::on_errand(Errand::ReadTree, ClientPlan { id, ..ClientPlan::default() }, &[server])
    }

    /// Watches the whole tree from `server` until it is wound down.
    pub fn witness(id: u32, server: ServerId, timeout: Duration) -> Client {
        let plan = ClientPlan { id, timeout, ..ClientPlan::default() };
        Client::on_errand(Errand::WatchTree, plan, &[server])
    }

    fn on_errand(errand: Errand, mut plan: ClientPlan, servers: &[ServerId]) -> Client {
        plan.logins.push(SUPER_LOGIN.into());
        plan.server = servers[plan.id as usize % servers.len()];
        let mut client = Client::new(&plan, servers);
        client.work.errand = errand;
        errand.start(Duration::ZERO, &mut client.work.steps);
        client
    }

    /// Takes no more steps, and leaves once its requests have ended. A client with a plan lets its
    /// session expire.
    pub fn wind_down(&mut self) {
        self.work.steps.clear();
        self.work.winding_down = true;
        self.silent_until = Duration::ZERO;
    }

    /// Makes every step that is left so much later.
    pub fn postpone(&mut self, span: Duration) {
        self.work.steps.iter_mut().for_each(|step| step.at += span);
    }

    pub fn has_steps(&self) -> bool {
        !self.work.steps.is_empty()
    }

    pub fn is_done(&self) -> bool {
        self.work.winding_down && self.session.is_none() && self.line.deadline().is_none()
    }

    pub fn handle_bytes(
        &mut self,
        now: Duration,
        conn: Conn,
        bytes: &[u8],
        log: &mut impl Recorder,
    ) {
        if self.line.is_current(conn) {
            self.drive(now, log, |session, mut emit| session.handle_bytes(now, bytes, &mut emit));
        }
    }

    pub fn handle_closed(&mut self, now: Duration, conn: Conn, log: &mut impl Recorder) {
        if self.line.is_current(conn) {
            self.drive(now, log, |session, mut emit| session.handle_closed(now, &mut emit));
        }
    }

    /// Takes the steps that are due, and returns the next deadline.
    pub fn poll(
        &mut self,
        now: Duration,
        log: &mut impl Recorder,
        effects: &mut Vec<Effect>,
    ) -> Option<Duration> {
        let deadline = loop {
            while let Some(step) = self.next_step(now) {
                self.take(step, now, log);
            }
            if now < self.silent_until {
                break Some(self.silent_until);
            }
            if self.work.winding_down && self.in_flight() == 0 {
                self.leave(now, log);
            }
            let before = (self.in_flight(), self.session.is_some());
            let timer = self.poll_session(now, log);
            // A timeout that lost requests, or ended the session, may have freed the next step.
            if before == (self.in_flight(), self.session.is_some()) {
                let step = self.work.steps.front().map(|step| step.at).filter(|&at| at > now);
                break timer.into_iter().chain(step).min();
            }
        };
        self.line.take_effects(now, effects);
        deadline.into_iter().chain(self.line.deadline()).min()
    }

    fn in_flight(&self) -> usize {
        self.session.as_ref().map_or(0, Session::in_flight)
    }

    /// The next step, if it can be taken now. Opens a session if that is what it waits for.
    fn next_step(&mut self, now: Duration) -> Option<Step> {
        let step = self.work.steps.front().filter(|step| step.at.max(self.silent_until) <= now)?;
        let session = self.session.get_or_insert_with(|| {
            let settings = Settings { first_host: self.line.host(), ..self.settings.clone() };
            self.logins.iter().fold(Session::new(settings), |session, login| {
                session.with_login(Blob::from_static("digest"), login.as_str().into())
            })
        });
        let is_request = step.action.request().is_some();
        let room = match (step.wait, is_request) {
            (true, _) => 1,
            (false, true) => self.window,
            (false, false) => usize::MAX,
        };
        let open = session.is_connected() || is_request && session.state() == State::Closing;
        (open && session.in_flight() < room).then(|| self.work.steps.pop_front())?
    }

    fn take(&mut self, step: Step, now: Duration, log: &mut impl Recorder) {
        match step.action {
            Action::Send(mut request) => {
                self.work.memory.complete(&mut request, step.pad);
                self.send(request, now, log);
            }
            Action::Cas(mut request) => {
                self.work.memory.complete(&mut request, step.pad);
                self.work.memory.put_versions(&mut request);
                self.send(request, now, log);
            }
            Action::Hop { to, linger } => {
                let host = to.and_then(|server| self.line.host_of(server));
                self.line.delay_until(now + linger);
                self.drive(now, log, |session, mut emit| session.hop(now, host, &mut emit));
            }
            Action::Silence(span) => {
                self.poll_session(now, log);
                self.silent_until = step.at.saturating_add(span);
            }
            Action::Abandon {} => self.abandon(now, log),
        }
    }

    fn send(&mut self, request: Request, now: Duration, log: &mut impl Recorder) {
        if self.max_request.is_some_and(|most| frame_size(&request) > most) {
            return;
        }
        let session = self.session.as_mut().expect("steps are taken in a session");
        let tag = request.path().cloned().unwrap_or_default();
        let xid = session.submit(&request, tag).expect("steps are taken while connected");
        self.line.record_request(now, xid, request, log);
    }

    fn abandon(&mut self, now: Duration, log: &mut impl Recorder) {
        self.drive(now, log, |session, mut emit| session.hop(now, None, &mut emit));
        self.session = None;
    }

    fn leave(&mut self, now: Duration, log: &mut impl Recorder) {
        let connected = self.session.as_ref().is_some_and(Session::is_connected);
        if connected && self.work.errand != Errand::Plan {
            self.send(Request::CloseSession, now, log);
        } else {
            self.abandon(now, log);
        }
    }

    fn poll_session(&mut self, now: Duration, log: &mut impl Recorder) -> Option<Duration> {
        self.drive(now, log, |session, mut emit| session.poll(now, &mut emit))?
    }

    /// Makes a call on the session, if there is one, and deals with its events.
    fn drive<T>(
        &mut self,
        now: Duration,
        log: &mut impl Recorder,
        call: impl FnOnce(&mut Session<Tag>, &mut dyn FnMut(Event<Tag>)) -> T,
    ) -> Option<T> {
        let session = self.session.as_mut()?;
        let result = call(session, &mut |event| {
            self.work.learn(now, &event);
            self.line.carry(now, event, log);
        });
        if let State::Ended(_) = session.state() {
            self.session = None;
        } else if session.in_flight() == 0 && self.work.steps.is_empty() {
            self.work.winding_down |= self.work.errand.ends_with_its_steps();
        }
        Some(result)
    }
}

fn frame_size(request: &Request) -> usize {
    let mut body = Vec::new();
    request.encode(&mut body);
    RequestHeader::SIZE + body.len()
}

impl Work {
    fn learn(&mut self, now: Duration, event: &Event<Tag>) {
        match event {
            _ if self.winding_down => {}
            Event::Reply { tag: Some(path), answer } => {
                // The line reports a reply that cannot be read.
                let Ok(reply) = answer.decode() else { return };
                match self.errand {
                    Errand::Plan => self.memory.learn(path, &reply),
                    errand => errand.answered(now, path, &reply, &mut self.steps),
                }
            }
            Event::Lost(_) | Event::Ended(_) if self.errand != Errand::Plan => {
                self.errand.start(now, &mut self.steps);
            }
            _ => {}
        }
    }
}
