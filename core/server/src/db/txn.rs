//! The body of a transaction. It states results, not requests: applying one decides nothing,
//! and the log alone tells all that changed.

use zoosim_wire::{ErrorCode, EventType, Malformed, Put, Raw, Reader};

use super::node::Lifetime;
use crate::access::Acl;

pub type Password = [u8; 16];

/// Names a connection in a way that only the process that holds it can read. A transaction from
/// another server, or from before a restart, thus matches no connection here.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Route(pub i64);

/// Who asked for a transaction. What does not apply is zero.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Source {
    pub route: Route,
    pub session: i64,
    pub xid: i32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Txn<'a> {
    pub source: Source,
    /// The leader's wall clock, in milliseconds.
    pub time: i64,
    pub action: Action<'a>,
}

/// Steps come last, so a leader encodes an action with none and appends them as it goes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Action<'a> {
    OpenSession {
        timeout_ms: i32,
        password: Password,
    },
    RenewSession {
        timeout_ms: i32,
    },
    /// The steps delete the session's ephemerals.
    CloseSession(Steps<'a>),
    /// One step.
    Write(Steps<'a>),
    Multi(Steps<'a>),
    Refusal(ErrorCode),
    /// Step number `culprit`, of `total`, failed. Nothing is applied.
    MultiRefusal {
        code: ErrorCode,
        culprit: i32,
        total: i32,
        tried: Steps<'a>,
    },
    /// The text of the new membership.
    Membership(&'a str),
}

mod tag {
    pub const OPEN_SESSION: u8 = 1;
    pub const RENEW_SESSION: u8 = 2;
    pub const CLOSE_SESSION: u8 = 3;
    pub const WRITE: u8 = 4;
    pub const MULTI: u8 = 5;
    pub const REFUSAL: u8 = 6;
    pub const MULTI_REFUSAL: u8 = 7;
    pub const MEMBERSHIP: u8 = 8;

    pub const CREATE: u8 = 1;
    pub const DELETE: u8 = 2;
    pub const SET_DATA: u8 = 3;
    pub const SET_ACL: u8 = 4;
    pub const CHECK: u8 = 5;
}

impl<'a> Txn<'a> {
    pub(super) fn sets_membership(body: &[u8]) -> bool {
        body.first() == Some(&tag::MEMBERSHIP)
    }

    #[inline]
    pub fn encode(&self, out: &mut impl Put) {
        let start = out.len();
        out.write_raw(&[0]);
        out.write_long(self.source.route.0);
        out.write_long(self.source.session);
        out.write_int(self.source.xid);
        out.write_long(self.time);
        let (tag, rest): (_, &[u8]) = match &self.action {
            Action::OpenSession { timeout_ms, password } => {
                out.write_int(*timeout_ms);
                (tag::OPEN_SESSION, password)
            }
            Action::RenewSession { timeout_ms } => (tag::RENEW_SESSION, &timeout_ms.to_be_bytes()),
            Action::CloseSession(steps) => (tag::CLOSE_SESSION, steps.0),
            Action::Write(steps) => (tag::WRITE, steps.0),
            Action::Multi(steps) => (tag::MULTI, steps.0),
            Action::Refusal(code) => (tag::REFUSAL, &(*code as i32).to_be_bytes()),
            Action::MultiRefusal { code, culprit, total, tried } => {
                [*code as i32, *culprit, *total].into_iter().for_each(|int| out.write_int(int));
                (tag::MULTI_REFUSAL, tried.0)
            }
            Action::Membership(text) => (tag::MEMBERSHIP, text.as_bytes()),
        };
        out.write_raw(rest);
        out[start] = tag;
    }

    /// Leaves the steps unread.
    #[inline]
    pub fn decode(body: &'a [u8]) -> Result<Txn<'a>, Malformed> {
        let r = &mut Reader::new(body);
        let tag = r.byte()?;
        let source = Source { route: Route(r.long()?), session: r.long()?, xid: r.int()? };
        let time = r.long()?;
        let action = match tag {
            tag::OPEN_SESSION => Action::OpenSession { timeout_ms: r.int()?, password: r.array()? },
            tag::RENEW_SESSION => Action::RenewSession { timeout_ms: r.int()? },
            tag::CLOSE_SESSION => Action::CloseSession(Steps(r.rest())),
            tag::WRITE => Action::Write(Steps(r.rest())),
            tag::MULTI => Action::Multi(Steps(r.rest())),
            tag::REFUSAL => Action::Refusal(ErrorCode::decode(r)?),
            tag::MULTI_REFUSAL => Action::MultiRefusal {
                code: ErrorCode::decode(r)?,
                culprit: r.int()?,
                total: r.int()?,
                tried: Steps(r.rest()),
            },
            tag::MEMBERSHIP => Action::Membership(str::from_utf8(r.rest()).map_err(|_| Malformed)?),
            _ => return Err(Malformed),
        };
        Ok(Txn { source, time, action })
    }

    pub fn refusal(&self) -> Option<ErrorCode> {
        match self.action {
            Action::Refusal(code) | Action::MultiRefusal { code, .. } => Some(code),
            _ => None,
        }
    }

    /// The steps that it applies.
    pub fn steps(&self) -> Steps<'a> {
        match self.action {
            Action::CloseSession(steps) | Action::Write(steps) | Action::Multi(steps) => steps,
            _ => Steps::NONE,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Step<'a> {
    /// `with_stat` is how the client wants its reply.
    Create {
        path: &'a [u8],
        data: Raw<'a>,
        acl: Acl<'a>,
        lifetime: Lifetime,
        with_stat: bool,
    },
    Delete {
        path: &'a [u8],
    },
    SetData {
        path: &'a [u8],
        data: Raw<'a>,
        version: i32,
    },
    SetAcl {
        path: &'a [u8],
        acl: Acl<'a>,
        aversion: i32,
    },
    /// Changes nothing, but has its place in the reply to a multi.
    Check {
        path: &'a [u8],
    },
}

impl<'a> Step<'a> {
    pub fn path(&self) -> &'a [u8] {
        let (Step::Create { path, .. }
        | Step::Delete { path }
        | Step::SetData { path, .. }
        | Step::SetAcl { path, .. }
        | Step::Check { path }) = self;
        path
    }

    /// What a watch on its path is told.
    pub fn event(&self) -> Option<EventType> {
        match self {
            Step::Create { .. } => Some(EventType::NodeCreated),
            Step::Delete { .. } => Some(EventType::NodeDeleted),
            Step::SetData { .. } => Some(EventType::NodeDataChanged),
            Step::SetAcl { .. } | Step::Check { .. } => None,
        }
    }

    #[inline]
    pub fn encode(&self, out: &mut impl Put) {
        let mut start = |tag| {
            out.write_raw(&[tag]);
            out.write_bytes(self.path());
        };
        match *self {
            Step::Create { data, acl, lifetime, with_stat, .. } => {
                start(tag::CREATE);
                out.write_buf(data);
                out.write_bytes(acl.0);
                lifetime.encode(out);
                out.write_bool(with_stat);
            }
            Step::Delete { .. } => start(tag::DELETE),
            Step::SetData { data, version, .. } => {
                start(tag::SET_DATA);
                out.write_buf(data);
                out.write_int(version);
            }
            Step::SetAcl { acl, aversion, .. } => {
                start(tag::SET_ACL);
                out.write_bytes(acl.0);
                out.write_int(aversion);
            }
            Step::Check { .. } => start(tag::CHECK),
        }
    }

    #[inline]
    fn decode(r: &mut Reader<'a>) -> Result<Step<'a>, Malformed> {
        let (tag, path) = (r.byte()?, r.bytes()?);
        Ok(match tag {
            tag::CREATE => Step::Create {
                path,
                data: r.buf()?,
                acl: Acl(r.bytes()?),
                lifetime: Lifetime::decode(r)?,
                with_stat: r.bool()?,
            },
            tag::DELETE => Step::Delete { path },
            tag::SET_DATA => Step::SetData { path, data: r.buf()?, version: r.int()? },
            tag::SET_ACL => Step::SetAcl { path, acl: Acl(r.bytes()?), aversion: r.int()? },
            tag::CHECK => Step::Check { path },
            _ => return Err(Malformed),
        })
    }
}

/// Encoded steps, back to back.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Steps<'a>(pub &'a [u8]);

impl Steps<'_> {
    pub const NONE: Steps<'static> = Steps(&[]);
}

impl<'a> Iterator for Steps<'a> {
    type Item = Result<Step<'a>, Malformed>;

    #[inline]
    fn next(&mut self) -> Option<Self::Item> {
        let mut reader = Reader::new(self.0);
        let step = (!reader.is_empty()).then(|| Step::decode(&mut reader))?;
        self.0 = if step.is_ok() { reader.rest() } else { &[] };
        Some(step)
    }
}
