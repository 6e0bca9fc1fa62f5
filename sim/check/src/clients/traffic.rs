//! A history sorted into connections and operations. Pairing replies with requests checks the half
//! of C3 that is about the order of replies.

use std::collections::{BTreeMap, VecDeque};
use std::time::Duration;

use foldhash::{HashMap, HashSet};
use zoosim_wire::{
    ConnectResponse, Container, ErrorCode, Reply, Request, Response, WatchEvent, Zxid,
};

use crate::model::{Credentials, Login};
use crate::{ClosedBy, Entry, Evidence, History, Open, Property, Sent, Violation};

/// An index into `History::records`.
pub type RecordId = usize;
/// An index into `Traffic::ops`, which are in the order of their sending.
pub type OpId = usize;

pub struct Traffic<'h> {
    pub history: &'h History,
    pub connections: Vec<Connection<'h>>,
    pub ops: Vec<Op<'h>>,
    /// The connections that each session was granted on, in the order of the grants.
    pub sessions: BTreeMap<i64, Vec<usize>>,
    /// The sessions that some handshake asked to resume.
    pub resumed: HashSet<i64>,
}

pub struct Connection<'h> {
    pub open: &'h Open,
    pub opened: RecordId,
    /// The most that any client had seen by then.
    pub floor: Seen,
    pub answer: Option<(RecordId, &'h ConnectResponse)>,
    /// Zero unless the handshake succeeded.
    pub session: i64,
    pub read_only: bool,
    pub logins: Vec<Login>,
    pub ops: Vec<OpId>,
    /// That of its last reply which has one. Its unanswered writes were all sent later.
    pub last_place: Option<Seen>,
    pub events: Vec<(RecordId, &'h WatchEvent)>,
    pub closed: Option<(RecordId, ClosedBy)>,
    /// Requests that await a reply.
    waiting: VecDeque<OpId>,
}

pub struct Op<'h> {
    /// An index into `Traffic::connections`.
    pub connection: usize,
    pub sent: RecordId,
    pub xid: i32,
    pub request: &'h Request,
    pub reply: Option<(RecordId, &'h Reply)>,
    pub class: Class,
    /// The most that any client had seen when it was sent.
    pub floor: Seen,
    /// How many of its connection's logins came before it.
    pub logins: usize,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Class {
    /// It is, or may have become, a transaction. Its reply carries its own zxid.
    Write,
    /// Its reply carries the zxid of the state that it saw.
    Read,
    /// It has no place in the write order.
    Aside,
}

/// A zxid that some client was shown, which is therefore committed.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Seen {
    pub zxid: Zxid,
    pub record: RecordId,
}

/// The error that a request ended in; for a multi, the culprit's.
pub fn refusal(result: &Result<Response, ErrorCode>) -> Option<ErrorCode> {
    match result {
        Ok(response) => response.failed_step().map(|(_, code)| code),
        Err(code) => Some(*code),
    }
}

impl<'h> Op<'h> {
    /// Its place in the write order, if its reply gives one.
    pub fn place(&self) -> Option<Seen> {
        let (record, reply) = self.reply.filter(|_| self.class != Class::Aside)?;
        Some(Seen { zxid: reply.zxid, record })
    }

    pub fn response(&self) -> Option<&'h Response> {
        self.reply?.1.result.as_ref().ok()
    }

    pub fn refused(&self) -> Option<ErrorCode> {
        refusal(&self.reply?.1.result)
    }

    pub fn records(&self) -> impl Iterator<Item = RecordId> + use<> {
        [self.sent].into_iter().chain(self.reply.map(|(record, _)| record))
    }

    /// Servers answer these on arrival.
    fn may_overtake(&self) -> bool {
        matches!(self.request, Request::Auth { .. } | Request::Sasl { .. } | Request::Check { .. })
    }
}

impl Connection<'_> {
    pub fn credentials(&self, logins: usize) -> Credentials<'_> {
        Credentials { address: self.open.address, logins: &self.logins[..logins] }
    }
}

impl<'h> Traffic<'h> {
    pub fn pair(history: &'h History) -> Result<Traffic<'h>, Violation> {
        let ops = Vec::with_capacity(history.records.len() / 2);
        let mut traffic = Traffic {
            history,
            connections: Vec::new(),
            ops,
            sessions: BTreeMap::new(),
            resumed: HashSet::default(),
        };
        let (mut indexes, mut floor) = (HashMap::default(), Seen::default());
        for (id, record) in history.records.iter().enumerate() {
            if let Entry::Open(open) = &record.entry {
                indexes.insert(record.connection, traffic.connections.len());
                traffic.open(id, open, floor);
            }
            let index = *indexes.get(&record.connection).expect("connections start with `Open`");
            let connection = &mut traffic.connections[index];
            let mut shown = None;
            match &record.entry {
                Entry::Open(_) => {}
                Entry::Connected(answer) => {
                    connection.answer = Some((id, answer));
                    if answer.timeout_ms > 0 {
                        connection.session = answer.session_id;
                        connection.read_only = answer.read_only == Some(true);
                        traffic.sessions.entry(answer.session_id).or_default().push(index);
                    }
                }
                Entry::Request(sent) => traffic.send(index, id, sent, floor),
                Entry::Reply(reply) => shown = traffic.answer(index, id, reply)?,
                Entry::Event(event) if !(connection.read_only && history.settings.apache) => {
                    connection.events.push((id, event));
                    shown = Some(Seen { zxid: event.zxid, record: id });
                }
                Entry::Event(_) => {}
                Entry::Closed(by) => connection.closed = Some((id, *by)),
            }
            floor = shown.filter(|shown| shown.zxid > floor.zxid).unwrap_or(floor);
        }
        Ok(traffic)
    }

    fn open(&mut self, opened: RecordId, open: &'h Open, floor: Seen) {
        self.resumed.insert(open.handshake.session_id);
        self.connections.push(Connection {
            open,
            opened,
            floor,
            answer: None,
            session: 0,
            read_only: false,
            logins: Vec::new(),
            ops: Vec::new(),
            last_place: None,
            events: Vec::new(),
            closed: None,
            waiting: VecDeque::new(),
        });
    }

    fn send(&mut self, index: usize, sent: RecordId, Sent { xid, body }: &'h Sent, floor: Seen) {
        let (connection, settings) = (&mut self.connections[index], &self.history.settings);
        if let Request::Auth { scheme, credentials } = body
            && scheme.bytes() == b"digest"
            && let Some(secret) = credentials.raw()
        {
            let login = Login::new(secret, settings.super_digest.as_deref());
            if !connection.logins.contains(&login) {
                connection.logins.push(login);
            }
        }
        let class = if body.is_write() { Class::Write } else { Class::Read };
        let logins = connection.logins.len();
        let mut op = Op {
            connection: index,
            sent,
            xid: *xid,
            request: body,
            reply: None,
            class,
            floor,
            logins,
        };
        let local = connection.read_only && (settings.apache || needs_quorum(body));
        if local || op.may_overtake() {
            op.class = Class::Aside;
        }
        connection.ops.push(self.ops.len());
        connection.waiting.push_back(self.ops.len());
        self.ops.push(op);
    }

    fn answer(
        &mut self,
        index: usize,
        id: RecordId,
        reply: &'h Reply,
    ) -> Result<Option<Seen>, Violation> {
        let (waiting, ops) = (&self.connections[index].waiting, &self.ops);
        let Some(position) = waiting.iter().position(|&op| ops[op].xid == reply.xid) else {
            let message =
                format!("A reply came for #{}, and no such request was waiting.", reply.xid);
            return Err(self.violation(Property::C3, message, [id]));
        };
        let op = &ops[waiting[position]];
        let skipped = waiting.range(..position).map(|&op| &ops[op]).find(|op| !op.may_overtake());
        if let Some(skipped) = skipped.filter(|_| !op.may_overtake()) {
            if self.may_have_hung_up(skipped) {
                return Ok(None);
            }
            let message =
                format!("#{} was answered before #{}, which was sent first.", op.xid, skipped.xid);
            return Err(self.violation(Property::C3, message, [skipped.sent, op.sent, id]));
        }
        let connection = &mut self.connections[index];
        let op = &mut self.ops[connection.waiting.remove(position).expect("it was just found")];
        op.reply = Some((id, reply));
        match reply.result {
            Err(ErrorCode::Throttled | ErrorCode::SessionClosedRequireAuth) => {
                op.class = Class::Aside
            }
            Err(ErrorCode::MarshallingError) if self.history.settings.apache => {
                op.class = Class::Aside
            }
            Ok(_)
                if connection.read_only
                    && needs_quorum(op.request)
                    && *op.request != Request::CloseSession =>
            {
                let (message, records) =
                    (format!("A read-only server carried out {}.", op.request), op.records());
                return Err(self.violation(Property::C1, message, records));
            }
            _ => {}
        }
        connection.last_place = op.place().or(connection.last_place);
        Ok(op.place())
    }

    /// Apache answers a write whose session has moved by queueing a close, and still sends the
    /// replies that are queued behind that. A client discards them.
    fn may_have_hung_up(&self, skipped: &Op) -> bool {
        let own = self.connection(skipped);
        let may_have_moved_it = |other: &Connection| {
            other.open.handshake.session_id == own.session
                && other.open.server != own.open.server
                && other.answer.is_none_or(|(answered, _)| answered > own.opened)
        };
        self.history.settings.apache
            && skipped.class == Class::Write
            && self.connections.iter().any(may_have_moved_it)
    }

    pub fn time(&self, record: RecordId) -> Duration {
        self.history.records[record].time
    }

    pub fn connection(&self, op: &Op) -> &Connection<'h> {
        &self.connections[op.connection]
    }

    pub fn ops_of(&self, connection: &Connection) -> impl DoubleEndedIterator<Item = &Op<'h>> {
        connection.ops.iter().map(|&op| &self.ops[op])
    }

    /// The zxid in the connection's first reply.
    pub fn first_place(&self, connection: &Connection) -> Option<Zxid> {
        self.ops_of(connection).find_map(Op::place).map(|seen| seen.zxid)
    }

    /// A violation that shows at the last of `records`. Replies bring their requests along.
    #[cold]
    pub fn violation(
        &self,
        property: Property,
        message: String,
        records: impl IntoIterator<Item = RecordId>,
    ) -> Violation {
        let asked =
            |record| self.ops.iter().find(|op| op.reply.is_some_and(|(id, _)| id == record));
        let records = records.into_iter().flat_map(|id| [Some(id), asked(id).map(|op| op.sent)]);
        let evidence: Vec<Evidence> =
            records.flatten().map(|id| self.history.describe(id)).collect();
        let time = evidence.iter().map(|evidence| evidence.time).max().unwrap_or_default();
        Violation::new(property, time, message).with(evidence)
    }
}

fn needs_quorum(request: &Request) -> bool {
    request.is_write() || matches!(request, Request::Sync { .. })
}
