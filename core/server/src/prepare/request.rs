//! A client's write becomes exactly one transaction, whether it succeeds or not.

use zoosim_wire::{ErrorCode, OpCode, Raw, Request};

use super::leases::{Lease, Leases};
use super::reconfig::reconfigure;
use super::writer::{Operations, Writer, refuse_if};
use super::{Sequencer, propose};
use crate::access::{MAX_CHECKED, Who};
use crate::batch::BatchBuilder;
use crate::config::ServerId;
use crate::db::{Action, Database, Source, Steps, Txn};
use crate::env::Env;
use crate::hooks::{Bug, Cause, Hooks, Mark};

/// How far `auth` ACLs may blow a multi up beyond its request.
const MAX_MULTI_GROWTH: usize = 16 << 20;

pub struct Write<'a> {
    pub origin: ServerId,
    pub source: Source,
    pub who: Who<'a>,
    pub opcode: OpCode,
    pub body: &'a [u8],
    pub synced: &'a dyn Fn(ServerId) -> bool,
}

impl Sequencer {
    pub(super) fn write<H: Hooks>(
        &mut self,
        env: &Env<H>,
        db: &Database,
        write: &Write<'_>,
        batch: &mut BatchBuilder,
    ) {
        let Write { source, who, opcode, body, .. } = *write;
        let cause = Cause::Request { session: source.session, xid: source.xid, refused: None };
        let (zxid, time) = (batch.next_zxid(), env.now.wall_ms);
        let txn = |action| Txn { source, time, action };
        let admitted = admit(&mut self.leases, env, write)
            .and_then(|lease| Ok((lease, Request::decode(opcode, body)?)));
        let (lease, request) = match admitted {
            Ok((_, Request::CloseSession)) => {
                return self.close_session(env, db, source, cause, batch);
            }
            Ok(admitted) => admitted,
            Err(code) => {
                return propose(&env.hooks, batch, cause, |out| {
                    txn(Action::Refusal(code)).encode(out)
                });
            }
        };
        propose(&env.hooks, batch, cause, |out| {
            let start = out.len();
            let mut operations = Operations {
                writer: Writer { db, pending: &mut self.pending, zxid, out },
                config: &env.config,
                who,
                session: source.session,
                time,
                in_multi: opcode == OpCode::Multi,
                ephemerals: &mut lease.new_ephemerals,
                scratch: &mut self.scratch,
                checked: Default::default(),
            };
            let result = match &request {
                Request::Multi { ops } => multi(&env.hooks, &mut operations, write, ops),
                Request::Reconfig { .. } => {
                    let busy = self.owes_membership || self.reconfigured_at > db.zxid();
                    let result = reconfigure(&env.hooks, &mut operations, write, &request, busy);
                    result.inspect(|()| self.reconfigured_at = zxid)
                }
                _ => {
                    txn(Action::Write(Steps::NONE)).encode(operations.writer.out);
                    operations.run(&request)
                }
            };
            if let Err(code) = result {
                out.truncate(start);
                txn(Action::Refusal(code)).encode(out);
            }
        });
    }
}

/// Only a live session may write, and only through the connection that last took it up.
fn admit<'a, H: Hooks>(
    leases: &'a mut Leases,
    env: &Env<H>,
    write: &Write<'_>,
) -> Result<&'a mut Lease, ErrorCode> {
    let Source { session, route, .. } = write.source;
    let lease = leases.get_mut(session);
    let Some(lease) = lease.filter(|lease| !lease.closing || env.hooks.bug(Bug::Zk1208)) else {
        env.hooks.mark(Mark::WriteAfterClose);
        return Err(ErrorCode::SessionExpired);
    };
    if lease.owner != Some((write.origin, route)) && !env.hooks.bug(Bug::Zk417) {
        env.hooks.mark(Mark::SessionMoved);
        return Err(ErrorCode::SessionMoved);
    }
    lease.hear(env, session);
    Ok(lease)
}

/// A step's failure is part of the multi's reply. An error here refuses the request as a whole.
fn multi(
    hooks: &impl Hooks,
    operations: &mut Operations<'_>,
    write: &Write<'_>,
    ops: &[Request<Raw<'_>>],
) -> Result<(), ErrorCode> {
    let unreadable = |op: &Request<Raw<'_>>| match op {
        Request::Create(create) => create.mode().is_none() || create.acl.is_null(),
        _ => false,
    };
    refuse_if(ops.iter().any(unreadable), ErrorCode::MarshallingError)?;

    let (source, time, start) = (write.source, operations.time, operations.writer.out.len());
    Txn { source, time, action: Action::Multi(Steps::NONE) }.encode(operations.writer.out);
    let steps_start = operations.writer.out.len();
    let size_limit = steps_start + write.body.len() + MAX_MULTI_GROWTH;
    operations.writer.pending.begin_multi();
    let failure = ops.iter().enumerate().find_map(|(index, op)| {
        let result = operations.run(op);
        let too_big =
            operations.writer.out.len() > size_limit || operations.checked.get() > MAX_CHECKED;
        Some((index, result.and(refuse_if(too_big, ErrorCode::InvalidAcl)).err()?))
    });
    let Writer { pending, out, .. } = &mut operations.writer;
    let Some((culprit, code)) = failure else {
        pending.keep_multi();
        return Ok(());
    };
    if culprit > 0 {
        hooks.mark(Mark::MultiUndone);
    }
    pending.undo_multi(hooks);
    refuse_if(code == ErrorCode::MarshallingError, code)?;
    let tried = if hooks.bug(Bug::Keeper79247) { out[steps_start..].to_vec() } else { Vec::new() };
    let (culprit, total) = (culprit as i32, ops.len() as i32);
    let action = Action::MultiRefusal { code, culprit, total, tried: Steps(&tried) };
    out.truncate(start);
    Txn { source, time, action }.encode(*out);
    Ok(())
}
