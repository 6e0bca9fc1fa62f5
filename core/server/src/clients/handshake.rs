//! From a connection's first bytes to its session.

use std::time::Duration;

use rand::RngExt;
use zoosim_wire::{Blob, ConnectRequest, ConnectResponse, Container, Frames, write_frame};

use super::conn::{Close, Conn, Phase};
use super::words::Word;
use super::{Clients, LOCAL_SESSIONS, Mode, is_local_session};
use crate::access::same_secret;
use crate::config::Config;
use crate::db::{Database, Session};
use crate::env::Env;
use crate::hooks::{Bug, Hooks, Mark};
use crate::io::ConnId;
use crate::prepare::Submission;

/// How long a handshake waits for an election to end. Most do in that time, and the client would
/// otherwise sleep before it tries again.
const HOLD: Duration = Duration::from_millis(200);

impl Conn {
    /// Reads a four-letter word or a handshake, once it is all there.
    pub(super) fn open(
        &mut self,
        config: &Config,
        frames: &mut Frames<'_>,
        new: &[u8],
    ) -> Result<(), Close> {
        let Phase::Opening(first) = &mut self.phase else { return Ok(()) };
        first.extend(new.iter().copied().take(first.inline_size() - first.len()));
        if Word::starts(first) {
            if let Some(word) = Word::parse(first) {
                self.phase = Phase::Word(word);
            }
            return Ok(());
        }
        let frame = frames.next_frame().map_err(|_| Close("its first frame has a bad length"))?;
        let Some(frame) = frame else { return Ok(()) };
        let ConnectRequest { last_zxid_seen, timeout_ms, session_id, password, read_only } =
            ConnectRequest::decode(frame).map_err(|_| Close("its handshake is malformed"))?;
        let ms = |limit: Duration| i32::try_from(limit.as_millis()).unwrap_or(i32::MAX);
        let timeout_ms =
            timeout_ms.max(ms(config.min_session_timeout)).min(ms(config.max_session_timeout));
        // One of another length cannot be right, so it need not be kept.
        let password = Blob::copy(password.filter(|password| password.len() == 16));
        let request =
            ConnectRequest { last_zxid_seen, timeout_ms, session_id, password, read_only };
        self.phase = Phase::Held(request);
        Ok(())
    }
}

impl Clients {
    /// Acts on a handshake that has just come, or holds it if this server cannot serve it yet.
    pub(super) fn greet_or_hold<H: Hooks>(&mut self, env: &mut Env<H>, db: &Database, id: ConnId) {
        self.shared.traffic.received += 1;
        if !self.greet(env, db, id) {
            env.hooks.mark(Mark::HandshakeHeld);
            self.held.push_back((env.now.steady + HOLD, id));
        }
    }

    /// Whether the handshake is dealt with.
    pub(super) fn greet<H: Hooks>(&mut self, env: &mut Env<H>, db: &Database, id: ConnId) -> bool {
        let Some(conn) = self.conns.get_mut(id) else { return true };
        let Phase::Held(request) = &conn.phase else { return true };
        let read_only = self.shared.mode == Some(Mode::ReadOnly);
        if self.shared.mode.is_none() || read_only && request.read_only != Some(true) {
            return false;
        }
        // Apache shows its clients the start of an epoch as a zxid, though no transaction has it.
        let saw_only_an_epoch = request.last_zxid_seen.counter() == 0
            && db.sessions().contains_key(&request.session_id);
        let is_ahead = request.last_zxid_seen > db.zxid() && !saw_only_an_epoch;
        if is_ahead && !env.hooks.bug(Bug::Keeper90016) {
            env.hooks.mark(Mark::ClientAhead);
            self.close(env, id, Close("it has seen a later zxid"));
            return true;
        }
        let (route, request) = (conn.route, request.clone());
        conn.phase = Phase::Asked(request.clone());
        let (session, timeout_ms, password) =
            (request.session_id, request.timeout_ms, request.password.bytes());
        if read_only {
            self.greet_without_leader(env, db, id, &request);
        } else if session == 0 {
            Submission::Open { route, timeout_ms }.encode_frame(&mut self.shared.submissions);
        } else {
            let resume = Submission::Resume { route, timeout_ms, session, password };
            resume.encode_frame(&mut self.shared.submissions);
        }
        true
    }

    fn greet_without_leader<H: Hooks>(
        &mut self,
        env: &mut Env<H>,
        db: &Database,
        id: ConnId,
        request: &ConnectRequest,
    ) {
        let known = db.sessions().get(&request.session_id);
        if request.session_id == 0 {
            env.hooks.mark(Mark::ReadOnlySession);
            let session = Session { timeout_ms: request.timeout_ms, password: env.rng.random() };
            let session_id = LOCAL_SESSIONS | env.rng.random_range(0..1 << 56);
            self.establish(env, id, session_id, session);
        } else if let Some(&known) =
            known.filter(|s| same_secret(&s.password, request.password.bytes()))
        {
            env.hooks.mark(Mark::ReadOnlyResume);
            self.establish(env, id, request.session_id, known);
        } else if is_local_session(request.session_id) {
            self.refuse_as_expired(env, id);
        } else {
            // This server may be behind, so it cannot say that the session is over.
            self.close(env, id, Close("its session is not known here"));
        }
    }

    /// The leader has given the session to this connection.
    pub(super) fn admit<H: Hooks>(
        &mut self,
        env: &mut Env<H>,
        db: &Database,
        id: ConnId,
        opened: Option<i64>,
    ) {
        let Some(Phase::Asked(request)) = self.conns.get(id).map(|conn| &conn.phase) else {
            return;
        };
        let session_id = opened.unwrap_or(request.session_id);
        match db.sessions().get(&session_id) {
            Some(&session) => {
                let session = Session { timeout_ms: request.timeout_ms, ..session };
                self.establish(env, id, session_id, session);
            }
            None => self.close(env, id, Close("its session is not known here")),
        }
    }

    fn establish<H: Hooks>(
        &mut self,
        env: &mut Env<H>,
        id: ConnId,
        session_id: i64,
        session: Session,
    ) {
        if let Some(old) = self.by_session.insert(session_id, id) {
            env.hooks.mark(Mark::ConnectionReplaced);
            self.close(env, old, Close("its session has a newer connection"));
        }
        let Session { timeout_ms, password } = session;
        let conn = self.respond(env, id, |read_only| ConnectResponse {
            timeout_ms,
            session_id,
            password: Some(&password[..]),
            read_only,
        });
        if let Some(conn) = conn {
            (conn.phase, conn.session, conn.timeout_ms) = (Phase::Serving, session_id, timeout_ms);
            conn.heard_at = env.now.steady;
            self.wake(id);
        }
    }

    pub(super) fn refuse_as_expired<H: Hooks>(&mut self, env: &mut Env<H>, id: ConnId) {
        if self.respond(env, id, ConnectResponse::expired).is_some() {
            self.close(env, id, Close("its session is over"));
        }
    }

    /// `response` is given the read-only byte, which only a client that sent one gets.
    fn respond<H, B: Container>(
        &mut self,
        env: &mut Env<H>,
        id: ConnId,
        response: impl FnOnce(Option<bool>) -> ConnectResponse<B>,
    ) -> Option<&mut Conn> {
        let conn = self.conns.get_mut(id)?;
        let Phase::Asked(request) = &conn.phase else { return None };
        let response =
            response(request.read_only.map(|_| self.shared.mode == Some(Mode::ReadOnly)));
        write_frame(env.net.out(id), |out| response.encode(out));
        (conn.traffic.received, conn.traffic.sent) = (1, 1);
        self.shared.traffic.sent += 1;
        Some(conn)
    }
}
