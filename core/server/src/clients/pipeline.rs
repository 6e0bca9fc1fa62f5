//! A session's requests, from the frame to the reply.
//!
//! Writes and syncs go to the leader at once. A read that comes behind one waits in the queue,
//! and is served after that one and before the connection's next write is applied.

use zoosim_wire::{ErrorCode, OpCode, Reader, RequestHeader, Zxid};

use super::conn::{Close, Conn, LastReply};
use super::queue::Slot;
use super::read::{Read, reply, reply_size};
use super::{Mode, Shared, TURN, burst, is_local_session, is_swamped};
use crate::db::{Database, Source};
use crate::env::Env;
use crate::hooks::{Bug, Buggify, Hooks, Mark};
use crate::prepare::Submission;

/// A connection's queue may weigh this many times its limit on unsent bytes.
const QUEUE_BACKLOGS: usize = 4;

impl Conn {
    /// Whether another request may be taken in. A connection with none waiting is never held
    /// back for others' sake, so its own replies are enough to wake it.
    #[inline]
    pub(super) fn has_room<H: Hooks>(&self, env: &Env<H>, shared: &Shared) -> bool {
        let limits = &env.config.limits;
        if self.is_congested(env) {
            env.hooks.mark(Mark::SlowClient);
            return false;
        }
        if self.work > TURN {
            return false;
        }
        if self.queue.is_empty() {
            return true;
        }
        let within_share = shared.outstanding < limits.outstanding_requests
            || self.queue.len() * shared.busy < limits.outstanding_requests;
        if !within_share || self.queue.weight() / QUEUE_BACKLOGS >= limits.client_backlog {
            env.hooks.mark(Mark::ClientThrottled);
            return false;
        }
        self.parked.is_none() && !env.hooks.buggify(Buggify::ThrottleClient)
    }

    #[inline]
    pub(super) fn is_congested<H>(&self, env: &Env<H>) -> bool {
        env.net.backlog(self.id) >= env.config.limits.client_backlog.max(1)
    }

    pub(super) fn take_request<H: Hooks>(
        &mut self,
        env: &mut Env<H>,
        db: &Database,
        shared: &mut Shared,
        frame: &[u8],
    ) -> Result<(), Close> {
        let mut reader = Reader::new(frame);
        let RequestHeader { xid, opcode } =
            RequestHeader::decode(&mut reader).map_err(|_| Close("a frame has no header"))?;
        let opcode = OpCode::from_repr(opcode).filter(|&opcode| opcode != OpCode::Check);
        let must_wait = match opcode {
            // A login must not reach back to requests that came before it.
            None | Some(OpCode::Auth | OpCode::Sasl) => !self.queue.is_empty(),
            // This write could commit before the sync is answered, and overtake it.
            Some(opcode) => opcode.is_write() && self.queue.has_sync(),
        };
        if must_wait {
            env.hooks.mark(Mark::RequestParked);
            self.parked = Some(frame.into());
            return Ok(());
        }
        self.traffic.received += 1;
        shared.traffic.received += 1;
        let Some(opcode) = opcode else {
            reply(env.net.out(self.id), xid, Zxid(-1), |_| Err(ErrorCode::Unimplemented));
            return Err(Close("an unknown opcode"));
        };
        let slot = Slot { xid, opcode, arrived: env.now.steady, weight: frame.len(), body_len: 0 };
        if matches!(opcode, OpCode::Auth | OpCode::Sasl) {
            self.count_reply(env, shared, slot, Zxid::ZERO);
            return self.log_in(env, xid, opcode, reader.rest());
        }
        self.require_login(env, xid)?;
        self.touch(env, shared);
        self.dispatch(env, db, shared, slot, reader.rest())
    }

    fn dispatch<H: Hooks>(
        &mut self,
        env: &mut Env<H>,
        db: &Database,
        shared: &mut Shared,
        mut slot: Slot,
        body: &[u8],
    ) -> Result<(), Close> {
        let Slot { xid, opcode, .. } = slot;
        if shared.mode == Some(Mode::ReadOnly) && (opcode.is_write() || opcode == OpCode::Sync) {
            return self.refuse_as_read_only(env, db, shared, slot);
        }
        if opcode.is_write() {
            let (source, who) =
                (Source { route: self.route, session: self.session, xid }, self.identity.who());
            Submission::Write { source, who, opcode, body }.encode_frame(&mut shared.submissions);
            slot.weight += who.size();
        } else if opcode == OpCode::Sync {
            Submission::Sync { route: self.route }.encode_frame(&mut shared.submissions);
            slot.body_len = body.len();
        } else if opcode == OpCode::Feed {
            self.ask_feed(env, shared, slot, body, db.zxid());
            return Ok(());
        } else if self.queue.is_empty() {
            let (zxid, work) = self.read(env, db, shared, slot, body);
            self.work += work;
            self.count_reply(env, shared, slot, zxid);
            return Ok(());
        } else {
            slot.body_len = body.len();
            slot.weight += reply_size(db.tree(), opcode, body);
        }
        shared.busy += usize::from(self.queue.is_empty());
        shared.outstanding += 1;
        self.queue.push(slot, body);
        Ok(())
    }

    fn refuse_as_read_only<H: Hooks>(
        &mut self,
        env: &mut Env<H>,
        db: &Database,
        shared: &mut Shared,
        slot: Slot,
    ) -> Result<(), Close> {
        self.count_reply(env, shared, slot, db.zxid());
        let out = env.net.out(self.id);
        if slot.opcode == OpCode::CloseSession && is_local_session(self.session) {
            reply(out, slot.xid, db.zxid(), |_| Ok(()));
            return Err(Close("its session closed"));
        }
        reply(out, slot.xid, db.zxid(), |_| Err(ErrorCode::NotReadOnly));
        env.hooks.mark(Mark::ReadOnlyRefusal);
        Ok(())
    }

    /// Answers the reads and syncs at the head of the queue.
    pub(super) fn serve_queue<H: Hooks>(
        &mut self,
        env: &mut Env<H>,
        db: &Database,
        shared: &mut Shared,
    ) -> Result<(), Close> {
        while let Some((slot, body)) = self.queue.front() {
            let is_sync = slot.opcode == OpCode::Sync;
            // With a write behind them, reads cannot wait for a slow client: they would see it.
            let may_wait =
                || !self.queue.has_write() && (self.is_congested(env) || self.work > TURN);
            if slot.opcode.is_write() || is_sync && self.synced == 0 || may_wait() {
                break;
            }
            if is_swamped(&env.config.limits, &env.net, self.id) {
                return Err(Close("it does not take its replies"));
            }
            let (zxid, work) = self.read(env, db, shared, slot, body);
            self.work += work;
            self.synced -= usize::from(is_sync);
            self.finish_first(env, shared, zxid);
        }
        Ok(())
    }

    /// Replies to a read, and returns the zxid in the reply and the work that it took.
    #[inline]
    fn read<H: Hooks>(
        &self,
        env: &mut Env<H>,
        db: &Database,
        shared: &mut Shared,
        slot: Slot,
        body: &[u8],
    ) -> (Zxid, usize) {
        let untold = shared.mode == Some(Mode::Follower) && env.hooks.bug(Bug::Zk1412);
        let zxid = if untold { Zxid::ZERO } else { db.zxid() };
        let mut read = Read {
            tree: db.tree(),
            watches: &mut shared.watches,
            conn: self.id,
            session: self.session,
            who: self.identity.who(),
            max_reply: env.config.limits.max_reply,
            burst: burst(&env.config.limits, &env.net),
            work: 0,
        };
        env.net.append(self.id, |out| read.answer(slot.xid, slot.opcode, body, zxid, out));
        (zxid, read.work)
    }

    /// The first request in the queue has had its reply.
    #[inline]
    pub(super) fn finish_first<H>(&mut self, env: &Env<H>, shared: &mut Shared, zxid: Zxid) {
        let slot = self.queue.pop();
        shared.outstanding -= 1;
        shared.busy -= usize::from(self.queue.is_empty());
        self.count_reply(env, shared, slot, zxid);
    }

    #[inline]
    pub(super) fn count_reply<H>(
        &mut self,
        env: &Env<H>,
        shared: &mut Shared,
        slot: Slot,
        zxid: Zxid,
    ) {
        let latency = env.now.steady.saturating_sub(slot.arrived);
        self.traffic.count_reply(latency);
        shared.traffic.count_reply(latency);
        let timing = if slot.opcode.is_write() { &mut shared.updates } else { &mut shared.reads };
        timing.record(env.now.steady, latency);
        let (opcode, xid, wall_ms) = (slot.opcode, slot.xid, env.now.wall_ms);
        self.last_reply = Some(LastReply { opcode, xid, zxid, wall_ms });
    }

    /// The client has shown that it is alive.
    #[inline]
    pub(super) fn touch<H>(&mut self, env: &Env<H>, shared: &mut Shared) {
        self.heard_at = env.now.steady;
        if self.touched_in != shared.touch_round && shared.mode != Some(Mode::ReadOnly) {
            self.touched_in = shared.touch_round;
            shared.touched.push(self.session);
        }
    }
}
