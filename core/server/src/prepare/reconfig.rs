//! Transactions that set the membership.

use zoosim_wire::ErrorCode::{
    self, BadArguments, BadVersion, NewConfigNoQuorum, ReconfigDisabled, ReconfigInProgress,
    Unimplemented,
};
use zoosim_wire::{Raw, Request, perms};

use super::pending::{Outline, Part};
use super::request::Write;
use super::writer::{Operations, Writer, refuse_if};
use super::{Sequencer, propose};
use crate::batch::BatchBuilder;
use crate::config::{Membership, Reconfig};
use crate::db::{Action, CONFIG, Database, Source, Txn};
use crate::env::Env;
use crate::hooks::{Cause, Hooks, Mark};

impl Sequencer {
    /// From here on the ensemble goes by one stored membership, whatever each server's file says.
    pub(super) fn record_first_membership<H: Hooks>(
        &mut self,
        env: &Env<H>,
        db: &Database,
        batch: &mut BatchBuilder,
    ) {
        if !self.owes_membership || batch.is_exhausted() {
            return;
        }
        let membership = env.config.membership.clone().expect("only an ensemble owes one");
        let zxid = batch.next_zxid();
        (self.owes_membership, self.reconfigured_at) = (false, zxid);
        propose(&env.hooks, batch, Cause::FirstMembership, |out| {
            let writer = &mut Writer { db, pending: &mut self.pending, zxid, out };
            put_membership(writer, Source::default(), env.now.wall_ms, membership);
        });
    }
}

/// `busy` says that an earlier change has not been applied yet.
pub fn reconfigure(
    hooks: &impl Hooks,
    operations: &mut Operations<'_>,
    write: &Write<'_>,
    request: &Request<Raw<'_>>,
    busy: bool,
) -> Result<(), ErrorCode> {
    let &Request::Reconfig { joining, leaving, members, version } = request else {
        unreachable!("called for a reconfig")
    };
    let config = operations.config;
    refuse_if(!config.reconfig_enabled, ReconfigDisabled)?;
    refuse_if(config.membership.is_none(), Unimplemented)?;
    if busy {
        hooks.mark(Mark::ReconfigInProgress);
        return Err(ReconfigInProgress);
    }
    let current = operations.writer.db.membership().expect("recorded by the first leader");
    refuse_if(version != -1 && version != current.version.0, BadVersion)?;
    let change =
        Reconfig { joining: text(joining)?, leaving: text(leaving)?, new_members: text(members)? };
    let next = current.apply(change, config).map_err(|error| {
        tracing::warn!(reason = ?error.to_string(), "refusing a reconfig");
        BadArguments
    })?;
    if !next.is_quorum(write.synced) {
        hooks.mark(Mark::NewConfigNoQuorum);
        return Err(NewConfigNoQuorum);
    }
    operations.open(CONFIG, perms::WRITE)?;
    put_membership(&mut operations.writer, write.source, operations.time, next);
    Ok(())
}

fn put_membership(writer: &mut Writer<'_>, source: Source, time: i64, membership: Membership) {
    let text = Membership { version: writer.zxid, ..membership }.to_string();
    Txn { source, time, action: Action::Membership(&text) }.encode(writer.out);
    let node = writer.get(CONFIG).expect("a system node");
    let node = Outline { version: -1, data_len: text.len() as u32, mtime: time, ..node };
    writer.pending.set(writer.zxid, CONFIG, Part::Named, Some(node));
}

fn text(raw: Raw<'_>) -> Result<Option<&str>, ErrorCode> {
    raw.map(str::from_utf8).transpose().map_err(|_| BadArguments)
}
