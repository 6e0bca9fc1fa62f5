//! Requests for the change feed. They may wait long, so they stand outside the connection's queue
//! and hold up nothing.

use std::time::Duration;

use zoosim_wire::feed::{Message, Page, Query};
use zoosim_wire::{ErrorCode, OpCode, Put, Reader, Zxid, path};

use super::conn::Conn;
use super::queue::Slot;
use super::read::reply;
use super::{Clients, Shared};
use crate::access::Who;
use crate::env::Env;
use crate::io::ConnId;

/// How many one connection may have unanswered.
const MAX_REQUESTS: usize = 64;
const MAX_QUERY: usize = 16 << 10;

pub struct FeedRequest {
    pub conn: ConnId,
    pub arrived: Duration,
    /// Its path is valid.
    pub query: Query,
    xid: i32,
}

impl Conn {
    pub(super) fn ask_feed<H>(
        &mut self,
        env: &mut Env<H>,
        shared: &mut Shared,
        slot: Slot,
        body: &[u8],
        zxid: Zxid,
    ) {
        let Slot { xid, arrived, .. } = slot;
        let has_room = self.feed_requests < MAX_REQUESTS;
        match if has_room { parse(body) } else { Err(ErrorCode::Throttled) } {
            Ok(query) => {
                self.feed_requests += 1;
                shared.feed_requests.push(FeedRequest { conn: self.id, arrived, query, xid });
            }
            Err(code) => {
                reply(env.net.out(self.id), xid, zxid, |_| Err(code));
                self.count_reply(env, shared, slot, zxid);
            }
        }
    }
}

fn parse(body: &[u8]) -> Result<Query, ErrorCode> {
    let encoded = Reader::new(body).buf()?.unwrap_or_default();
    if encoded.len() > MAX_QUERY {
        return Err(ErrorCode::BadArguments);
    }
    let mut query = Query::decode(encoded).map_err(|_| ErrorCode::MarshallingError)?;
    if query.path.is_empty() {
        query.path.push('/');
    }
    let is_valid = query.since >= 0 && path::validate(query.path.as_bytes()).is_ok();
    is_valid.then_some(query).ok_or(ErrorCode::BadArguments)
}

impl Clients {
    #[inline]
    pub fn has_feed_requests(&self) -> bool {
        !self.shared.feed_requests.is_empty()
    }

    pub fn take_feed_requests(&mut self) -> impl Iterator<Item = FeedRequest> {
        self.shared.feed_requests.drain(..)
    }

    /// Whether a connection has closed with requests unanswered since the last call.
    pub fn take_feed_departure(&mut self) -> bool {
        self.conns.take_feed_departure()
    }

    /// Who is on this connection, if it is open, and whether it has yet to take earlier replies.
    pub fn feed_reader<H>(&self, env: &Env<H>, id: ConnId) -> Option<(Who<'_>, bool)> {
        self.conns.get(id).map(|conn| (conn.identity.who(), conn.is_congested(env)))
    }

    pub fn answer_feed<H>(
        &mut self,
        env: &mut Env<H>,
        request: &FeedRequest,
        zxid: Zxid,
        page: &Page,
    ) {
        let conn = self.conns.get_mut(request.conn).expect("its reader has just had a turn");
        conn.feed_requests -= 1;
        reply(env.net.out(conn.id), request.xid, zxid, |out| {
            out.write_count(page.encoded_len());
            page.encode(out).expect("the buffer grows");
            Ok(())
        });
        // A wait that the reader asked for is no latency.
        let (xid, arrived) = (request.xid, env.now.steady);
        let slot = Slot { xid, opcode: OpCode::Feed, arrived, weight: 0, body_len: 0 };
        conn.count_reply(env, &mut self.shared, slot, zxid);
    }
}
