//! What a server sends after the handshake: replies and watch events.

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::{
    AclList, Blob, Container, ErrorCode, EventType, IdentityList, List, Malformed, OpCode, Put,
    Raw, Reader, ReplyHeader, Stat, StrList, Zxid, write_frame, xid,
};

/// The body of a reply. Its layout follows from the request's opcode.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[serde(bound(
    serialize = "B: Serialize, AclList<B>: Serialize, StrList<B>: Serialize, \
                 IdentityList<B>: Serialize",
    deserialize = "B: DeserializeOwned, AclList<B>: DeserializeOwned, \
                   StrList<B>: DeserializeOwned, IdentityList<B>: DeserializeOwned"
))]
pub enum Response<B: Container = Blob> {
    Empty,
    /// For create and sync.
    Path(B),
    /// For create2, createContainer and createTtl.
    Created {
        path: B,
        stat: Stat,
    },
    /// For exists, setData and setAcl.
    Stat(Stat),
    /// For getData and reconfig.
    Data {
        data: B,
        stat: Stat,
    },
    Acl {
        acl: AclList<B>,
        stat: Stat,
    },
    /// Only getChildren2 gives the `Stat`.
    Children {
        names: StrList<B>,
        stat: Option<Stat>,
    },
    Ephemerals(StrList<B>),
    /// For getAllChildrenNumber; and for addWatch, which answers 0.
    Number(i32),
    Identities(IdentityList<B>),
    /// For sasl.
    Token(B),
    /// An encoded [`Page`](crate::feed::Page).
    Feed(B),
    /// For multi and multiRead: one result a step.
    Multi(Vec<OpResult<B>>),
}

/// The result of one step of a multi.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[serde(bound(
    serialize = "B: Serialize, AclList<B>: Serialize, StrList<B>: Serialize, \
                 IdentityList<B>: Serialize",
    deserialize = "B: DeserializeOwned, AclList<B>: DeserializeOwned, \
                   StrList<B>: DeserializeOwned, IdentityList<B>: DeserializeOwned"
))]
pub enum OpResult<B: Container = Blob> {
    /// The opcode is create2 for every create that returns a `Stat`.
    Ok(OpCode, Response<B>),
    Err(ErrorCode),
}

/// Stands before each step of a multi, in requests and replies, and after the last.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct MultiHeader {
    pub kind: i32,
    pub done: bool,
    pub err: i32,
}

impl MultiHeader {
    pub const END: MultiHeader = MultiHeader { kind: -1, done: true, err: -1 };
    const ERROR_KIND: i32 = -1;

    /// Stands before the body of a step that succeeded.
    pub const fn success(opcode: OpCode) -> MultiHeader {
        MultiHeader { kind: opcode as i32, done: false, err: 0 }
    }

    /// Appends the whole result of a step that failed.
    pub fn encode_failure(code: ErrorCode, out: &mut impl Put) {
        MultiHeader { kind: Self::ERROR_KIND, done: false, err: code as i32 }.encode(out);
        out.write_int(code as i32);
    }

    #[inline]
    pub fn encode(&self, out: &mut impl Put) {
        out.write_int(self.kind);
        out.write_bool(self.done);
        out.write_int(self.err);
    }

    /// The header of the next step, or `None` at the end.
    #[inline]
    pub(crate) fn next(reader: &mut Reader<'_>) -> Result<Option<MultiHeader>, Malformed> {
        let header = MultiHeader { kind: reader.int()?, done: reader.bool()?, err: reader.int()? };
        Ok((!header.done).then_some(header))
    }

    /// The step's opcode, if `multi` may hold it. No multi holds another.
    pub(crate) fn step_of(&self, multi: OpCode) -> Result<OpCode, Malformed> {
        use OpCode::*;
        let allowed = |step: &OpCode| match multi {
            MultiRead => matches!(step, GetData | GetChildren),
            _ => step.is_create() || matches!(step, Delete | SetData | Check),
        };
        OpCode::from_repr(self.kind).filter(allowed).ok_or(Malformed)
    }
}

impl<'a> Response<Raw<'a>> {
    /// Reads the body that follows a [`ReplyHeader`] without an error.
    #[inline]
    pub fn decode(opcode: OpCode, body: &'a [u8]) -> Result<Self, Malformed> {
        Response::read(opcode, &mut Reader::new(body), &|raw| raw)
    }
}

impl<B: Container> Response<B> {
    /// Reads a body, putting each buffer in the container that `keep` makes.
    pub fn read<'a>(
        opcode: OpCode,
        r: &mut Reader<'a>,
        keep: &impl Fn(Raw<'a>) -> B,
    ) -> Result<Self, Malformed> {
        use OpCode::*;
        Ok(match opcode {
            Delete | Check | Ping | CheckWatches | RemoveWatches | Auth | SetWatches
            | SetWatches2 | CloseSession => Response::Empty,
            Create | Sync => Response::Path(keep(r.buf()?)),
            Create2 | CreateContainer | CreateTtl => {
                Response::Created { path: keep(r.buf()?), stat: Stat::decode(r)? }
            }
            Exists | SetData | SetAcl => Response::Stat(Stat::decode(r)?),
            GetData | Reconfig => Response::Data { data: keep(r.buf()?), stat: Stat::decode(r)? },
            GetAcl => Response::Acl { acl: List::read(r, keep)?, stat: Stat::decode(r)? },
            GetChildren | GetChildren2 => Response::Children {
                names: List::read(r, keep)?,
                stat: (opcode == GetChildren2).then(|| Stat::decode(r)).transpose()?,
            },
            GetEphemerals => Response::Ephemerals(List::read(r, keep)?),
            GetAllChildrenNumber | AddWatch => Response::Number(r.int()?),
            WhoAmI => Response::Identities(List::read(r, keep)?),
            Sasl => Response::Token(keep(r.buf()?)),
            Feed => Response::Feed(keep(r.buf()?)),
            Multi | MultiRead => {
                let mut results = Vec::new();
                while let Some(header) = MultiHeader::next(r)? {
                    results.push(if header.kind == MultiHeader::ERROR_KIND {
                        OpResult::Err(ErrorCode::decode(r)?)
                    } else {
                        let step = header.step_of(opcode)?;
                        OpResult::Ok(step, Response::read(step, r, keep)?)
                    });
                }
                Response::Multi(results)
            }
        })
    }

    /// Appends the body.
    pub fn encode(&self, out: &mut impl Put) {
        match self {
            Response::Empty | Response::Stat(_) => {}
            Response::Path(bytes)
            | Response::Token(bytes)
            | Response::Feed(bytes)
            | Response::Created { path: bytes, .. }
            | Response::Data { data: bytes, .. } => out.write_buf(bytes.raw()),
            Response::Acl { acl, .. } => acl.encode(out),
            Response::Children { names: list, .. } | Response::Ephemerals(list) => list.encode(out),
            Response::Number(number) => out.write_int(*number),
            Response::Identities(identities) => identities.encode(out),
            Response::Multi(results) => {
                for result in results {
                    match result {
                        OpResult::Ok(opcode, response) => {
                            MultiHeader::success(*opcode).encode(out);
                            response.encode(out);
                        }
                        OpResult::Err(code) => MultiHeader::encode_failure(*code, out),
                    }
                }
                MultiHeader::END.encode(out);
            }
        }
        if let Some(stat) = self.stat() {
            stat.encode(out);
        }
    }

    #[inline]
    pub fn stat(&self) -> Option<&Stat> {
        match self {
            Response::Stat(stat)
            | Response::Created { stat, .. }
            | Response::Data { stat, .. }
            | Response::Acl { stat, .. } => Some(stat),
            Response::Children { stat, .. } => stat.as_ref(),
            _ => None,
        }
    }

    /// The first real error among the steps of a multi, whose header reports success regardless.
    pub fn failed_step(&self) -> Option<(usize, ErrorCode)> {
        let Response::Multi(results) = self else { return None };
        results.iter().enumerate().find_map(|(index, result)| match result {
            OpResult::Err(code) if *code != ErrorCode::Ok => Some((index, *code)),
            _ => None,
        })
    }
}

/// A reply's header and body together.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(bound(
    serialize = "Response<B>: Serialize",
    deserialize = "Response<B>: DeserializeOwned"
))]
pub struct Reply<B: Container = Blob> {
    pub xid: i32,
    pub zxid: Zxid,
    pub result: Result<Response<B>, ErrorCode>,
}

impl<B: Container> Reply<B> {
    /// Reads what follows `header`, for a request with `opcode`.
    #[inline]
    pub fn read<'a>(
        header: ReplyHeader,
        opcode: OpCode,
        reader: &mut Reader<'a>,
        keep: &impl Fn(Raw<'a>) -> B,
    ) -> Result<Self, Malformed> {
        let result = match header.err {
            ErrorCode::Ok => Ok(Response::read(opcode, reader, keep)?),
            code => Err(code),
        };
        Ok(Reply { xid: header.xid, zxid: header.zxid, result })
    }

    /// Appends a whole frame: length, header and body.
    #[inline]
    pub fn encode_frame(&self, out: &mut impl Put) {
        write_frame(out, |out| {
            let err = self.result.as_ref().err().copied().unwrap_or(ErrorCode::Ok);
            ReplyHeader { xid: self.xid, zxid: self.zxid, err }.encode(out);
            if let Ok(response) = &self.result {
                response.encode(out);
            }
        });
    }
}

/// A watch has fired.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct WatchEvent<B = Blob> {
    /// That of the change, or -1 for one found by setWatches. Before 3.9 it is always -1.
    pub zxid: Zxid,
    pub kind: EventType,
    pub path: B,
}

/// The only session state that servers put in an event.
const SYNC_CONNECTED: i32 = 3;

impl<B: Container> WatchEvent<B> {
    /// Reads what follows a header with [`xid::EVENT`].
    pub fn read<'a>(
        header: ReplyHeader,
        reader: &mut Reader<'a>,
        keep: &impl Fn(Raw<'a>) -> B,
    ) -> Result<Self, Malformed> {
        let kind = EventType::decode(reader)?;
        let _state = reader.int()?;
        Ok(WatchEvent { zxid: header.zxid, kind, path: keep(reader.buf()?) })
    }

    /// Appends a whole frame: length, header and body.
    #[inline]
    pub fn encode_frame(&self, out: &mut impl Put) {
        write_frame(out, |out| {
            ReplyHeader { xid: xid::EVENT, zxid: self.zxid, err: ErrorCode::Ok }.encode(out);
            out.write_int(self.kind as i32);
            out.write_int(SYNC_CONNECTED);
            out.write_buf(self.path.raw());
        });
    }
}
