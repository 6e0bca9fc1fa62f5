//! The layout of each request.

use super::{Create, CreateOp, Request, SetWatches, no_ttl};
use crate::{
    Container, List, Malformed, MultiHeader, OpCode, Put, Raw, Reader, RequestHeader, StrList,
    WatchMode, WatchType, write_frame,
};

impl<'a> Request<Raw<'a>> {
    /// Reads the body that follows a [`RequestHeader`], ignoring bytes left over. Only a multi
    /// and a setWatches allocate, once each.
    #[inline]
    pub fn decode(opcode: OpCode, body: &'a [u8]) -> Result<Self, Malformed> {
        Request::read(opcode, &mut Reader::new(body), &|raw| raw)
    }
}

impl<B: Container> Request<B> {
    /// Reads a body, putting each buffer in the container that `keep` makes.
    pub fn read<'a>(
        opcode: OpCode,
        r: &mut Reader<'a>,
        keep: &impl Fn(Raw<'a>) -> B,
    ) -> Result<Self, Malformed> {
        let buf = |r: &mut Reader<'a>| r.buf().map(keep);
        let create = |r: &mut Reader<'a>, via| {
            Ok(Request::Create(Create {
                path: buf(r)?,
                data: buf(r)?,
                acl: List::read(r, keep)?,
                flags: r.int()?,
                ttl: if via == CreateOp::CreateTtl { r.long()? } else { no_ttl() },
                via,
            }))
        };
        Ok(match opcode {
            OpCode::Create => create(r, CreateOp::Create)?,
            OpCode::Create2 => create(r, CreateOp::Create2)?,
            OpCode::CreateContainer => create(r, CreateOp::CreateContainer)?,
            OpCode::CreateTtl => create(r, CreateOp::CreateTtl)?,
            OpCode::Delete => Request::Delete { path: buf(r)?, version: r.int()? },
            OpCode::Exists => Request::Exists { path: buf(r)?, watch: r.bool()? },
            OpCode::GetData => Request::GetData { path: buf(r)?, watch: r.bool()? },
            OpCode::SetData => Request::SetData { path: buf(r)?, data: buf(r)?, version: r.int()? },
            OpCode::GetAcl => Request::GetAcl { path: buf(r)? },
            OpCode::SetAcl => {
                Request::SetAcl { path: buf(r)?, acl: List::read(r, keep)?, version: r.int()? }
            }
            OpCode::GetChildren | OpCode::GetChildren2 => {
                let stat = opcode == OpCode::GetChildren2;
                Request::GetChildren { path: buf(r)?, watch: r.bool()?, stat }
            }
            OpCode::Sync => Request::Sync { path: buf(r)? },
            OpCode::Ping => Request::Ping,
            OpCode::Check => Request::Check { path: buf(r)?, version: r.int()? },
            OpCode::Multi => Request::Multi { ops: read_steps(opcode, r, keep)? },
            OpCode::MultiRead => Request::MultiRead { ops: read_steps(opcode, r, keep)? },
            OpCode::Reconfig => Request::Reconfig {
                joining: buf(r)?,
                leaving: buf(r)?,
                members: buf(r)?,
                version: r.long()?,
            },
            OpCode::CheckWatches => {
                Request::CheckWatches { path: buf(r)?, kind: WatchType::decode(r)? }
            }
            OpCode::RemoveWatches => {
                Request::RemoveWatches { path: buf(r)?, kind: WatchType::decode(r)? }
            }
            OpCode::Auth => {
                let _unused_type = r.int()?;
                Request::Auth { scheme: buf(r)?, credentials: buf(r)? }
            }
            OpCode::SetWatches | OpCode::SetWatches2 => {
                Request::SetWatches(Box::new(read_watches(opcode, r, keep)?))
            }
            OpCode::Sasl => Request::Sasl { token: buf(r)? },
            OpCode::GetEphemerals => Request::GetEphemerals { prefix: buf(r)? },
            OpCode::GetAllChildrenNumber => Request::GetAllChildrenNumber { path: buf(r)? },
            OpCode::AddWatch => Request::AddWatch { path: buf(r)?, mode: WatchMode::decode(r)? },
            OpCode::WhoAmI => Request::WhoAmI,
            OpCode::Feed => Request::Feed { query: buf(r)? },
            OpCode::CloseSession => Request::CloseSession,
        })
    }

    /// Appends a whole frame: length, header and body.
    #[inline]
    pub fn encode_frame(&self, xid: i32, out: &mut impl Put) {
        write_frame(out, |out| {
            RequestHeader { xid, opcode: self.opcode() as i32 }.encode(out);
            self.encode(out);
        });
    }

    /// Appends the body.
    pub fn encode(&self, out: &mut impl Put) {
        if let Some(path) = self.path() {
            out.write_buf(path.raw());
        }
        match self {
            Request::Create(create) => {
                out.write_buf(create.data.raw());
                create.acl.encode(out);
                out.write_int(create.flags);
                if create.via == CreateOp::CreateTtl {
                    out.write_long(create.ttl);
                }
            }
            Request::Delete { version, .. } | Request::Check { version, .. } => {
                out.write_int(*version);
            }
            Request::Exists { watch, .. }
            | Request::GetData { watch, .. }
            | Request::GetChildren { watch, .. } => out.write_bool(*watch),
            Request::SetData { data, version, .. } => {
                out.write_buf(data.raw());
                out.write_int(*version);
            }
            Request::SetAcl { acl, version, .. } => {
                acl.encode(out);
                out.write_int(*version);
            }
            Request::Multi { ops } | Request::MultiRead { ops } => {
                for op in ops {
                    MultiHeader { kind: op.opcode() as i32, done: false, err: -1 }.encode(out);
                    op.encode(out);
                }
                MultiHeader::END.encode(out);
            }
            Request::Reconfig { joining, leaving, members, version } => {
                for text in [joining, leaving, members] {
                    out.write_buf(text.raw());
                }
                out.write_long(*version);
            }
            Request::CheckWatches { kind, .. } | Request::RemoveWatches { kind, .. } => {
                out.write_int(*kind as i32);
            }
            Request::Auth { scheme, credentials } => {
                out.write_int(0);
                out.write_buf(scheme.raw());
                out.write_buf(credentials.raw());
            }
            Request::SetWatches(set) => {
                out.write_zxid(set.relative_zxid);
                let count = if self.opcode() == OpCode::SetWatches2 { 5 } else { 3 };
                set.lists()[..count].iter().for_each(|list| list.encode(out));
            }
            Request::Sasl { token: only }
            | Request::Feed { query: only }
            | Request::GetEphemerals { prefix: only } => {
                out.write_buf(only.raw());
            }
            Request::AddWatch { mode, .. } => out.write_int(*mode as i32),
            Request::GetAcl { .. }
            | Request::Sync { .. }
            | Request::GetAllChildrenNumber { .. }
            | Request::Ping
            | Request::WhoAmI
            | Request::CloseSession => {}
        }
    }
}

fn read_steps<'a, B: Container>(
    multi: OpCode,
    reader: &mut Reader<'a>,
    keep: &impl Fn(Raw<'a>) -> B,
) -> Result<Vec<Request<B>>, Malformed> {
    let mut ops = Vec::with_capacity(8);
    while let Some(header) = MultiHeader::next(reader)? {
        ops.push(Request::read(header.step_of(multi)?, reader, keep)?);
    }
    Ok(ops)
}

fn read_watches<'a, B: Container>(
    opcode: OpCode,
    reader: &mut Reader<'a>,
    keep: &impl Fn(Raw<'a>) -> B,
) -> Result<SetWatches<B>, Malformed> {
    let relative_zxid = reader.zxid()?;
    let mut list = |present: bool| match present {
        true => StrList::read(reader, keep).ok().filter(|list| !list.is_null()).ok_or(Malformed),
        false => StrList::read(&mut Reader::new(&[0; 4]), keep),
    };
    let extended = opcode == OpCode::SetWatches2;
    Ok(SetWatches {
        relative_zxid,
        data: list(true)?,
        exist: list(true)?,
        child: list(true)?,
        persistent: list(extended)?,
        recursive: list(extended)?,
    })
}
