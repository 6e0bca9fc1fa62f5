//! The one order of all writes, with each read at the place that its reply names: C2, C8, C9, C14.

use foldhash::{HashMap, HashSet};
use zoosim_wire::{ErrorCode, Zxid};

use super::freshness::check_real_time;
use super::traffic::{Class, Op, OpId, Traffic};
use crate::Property::*;
use crate::{Cause, Transaction, Violation};

#[derive(Clone, Copy)]
pub struct Step<'h> {
    pub zxid: Zxid,
    pub action: Action<'h>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Action<'h> {
    Write {
        op: OpId,
        refused: Option<ErrorCode>,
    },
    Expire {
        session: i64,
    },
    Reap {
        path: &'h [u8],
    },
    FirstMembership,
    /// It comes after the transaction with its zxid.
    Read {
        op: OpId,
    },
}

impl Step<'_> {
    pub fn op(&self) -> Option<OpId> {
        match self.action {
            Action::Write { op, .. } | Action::Read { op } => Some(op),
            _ => None,
        }
    }

    fn key(&self) -> (Zxid, bool, Option<OpId>) {
        (self.zxid, self.is_read(), self.op())
    }

    pub fn is_read(&self) -> bool {
        matches!(self.action, Action::Read { .. })
    }
}

fn sort(steps: &mut [Step]) {
    steps.sort_unstable_by_key(Step::key);
}

/// All in order, given that `sorted` is.
pub fn merge<'h>(sorted: &[Step<'h>], mut more: Vec<Step<'h>>) -> Vec<Step<'h>> {
    sort(&mut more);
    let (mut steps, mut rest) = (Vec::with_capacity(sorted.len() + more.len()), sorted);
    for step in more {
        let earlier = rest.iter().take_while(|other| other.key() < step.key()).count();
        steps.extend(&rest[..earlier]);
        steps.push(step);
        rest = &rest[earlier..];
    }
    steps.extend(rest);
    steps
}

/// The requests that were answered, in order.
pub fn answered<'h>(traffic: &Traffic) -> Result<Vec<Step<'h>>, Violation> {
    let place = |(id, op): (OpId, &Op)| {
        let action = match op.class {
            Class::Write => Action::Write { op: id, refused: op.refused() },
            _ => Action::Read { op: id },
        };
        Some(Step { zxid: op.place()?.zxid, action })
    };
    let mut steps: Vec<Step> = traffic.ops.iter().enumerate().filter_map(place).collect();
    sort(&mut steps);
    let clash = steps.windows(2).find(|two| two[0].zxid == two[1].zxid && !two[1].is_read());
    if let Some(two) = clash {
        let records = two.iter().filter_map(Step::op).flat_map(|op| traffic.ops[op].records());
        return Err(traffic.violation(
            C2,
            format!("Two writes were given {}.", two[0].zxid),
            records,
        ));
    }
    Ok(steps)
}

/// Adds to the answered requests what only servers know, once it is clear that the two agree.
pub fn complete<'h>(
    traffic: &Traffic,
    steps: Vec<Step<'h>>,
    transactions: &'h [Transaction],
) -> Result<Vec<Step<'h>>, Violation> {
    check_delivered(traffic, &steps, transactions)?;
    let writes: HashMap<(i64, i32), OpId> = (traffic.ops.iter().enumerate())
        .filter(|(_, op)| op.request.is_write())
        .map(|(id, op)| ((traffic.connection(op).session, op.xid), id))
        .collect();
    let (mut done, mut more) = (HashSet::default(), Vec::new());
    for &Transaction { zxid, time, ref cause, .. } in transactions {
        let action = match *cause {
            Cause::OpenSession { .. } | Cause::RenewSession { .. } => continue,
            Cause::ExpireSession { session } => Action::Expire { session },
            Cause::Reap { ref path } => Action::Reap { path: path.as_bytes() },
            Cause::FirstMembership => Action::FirstMembership,
            Cause::Request { session, xid, refused } => {
                let Some(&id) = writes.get(&(session, xid)) else {
                    let message = format!(
                        "{zxid} is write #{xid} of session {session:#x}, which was never sent."
                    );
                    return Err(Violation::new(C1, time, message));
                };
                let op = &traffic.ops[id];
                match op.place() {
                    Some(place) if place.zxid == zxid => continue,
                    None if op.reply.is_some() && refused.is_some() => continue,
                    None if op.reply.is_none() && done.insert(id) => {
                        check_unanswered(traffic, op, zxid)?
                    }
                    _ => {
                        let message = format!("{} happened once more, as {zxid}.", op.request);
                        return Err(traffic.violation(C8, message, op.records()));
                    }
                }
                Action::Write { op: id, refused }
            }
        };
        more.push(Step { zxid, action });
    }
    Ok(merge(&steps, more))
}

/// An unanswered write comes after all that was seen before it was sent, and after all that its
/// connection sent before it.
fn check_unanswered(traffic: &Traffic, write: &Op, zxid: Zxid) -> Result<(), Violation> {
    check_real_time(traffic, write, zxid)?;
    let Some(earlier) = traffic.connection(write).last_place.filter(|it| it.zxid >= zxid) else {
        return Ok(());
    };
    let message = format!(
        "{} was given {zxid}, though an earlier request of its session was at {}.",
        write.request, earlier.zxid
    );
    Err(traffic.violation(C3, message, [write.sent, earlier.record]))
}

/// All that clients were shown is in the servers' order.
fn check_delivered(
    traffic: &Traffic,
    steps: &[Step],
    transactions: &[Transaction],
) -> Result<(), Violation> {
    let mut rest = transactions.iter().peekable();
    for &Step { zxid, action } in steps {
        while rest.next_if(|transaction| transaction.zxid < zxid).is_some() {}
        let cause = rest.peek().filter(|next| next.zxid == zxid).map(|next| &next.cause);
        let (op, property, what) = match (action, cause) {
            (Action::Read { op }, None) if zxid.counter() != 0 => {
                (op, C9, "is not in the write order")
            }
            (Action::Write { op, .. }, None) => (op, C9, "is not in the write order"),
            (Action::Write { op: id, refused }, Some(cause)) => {
                let op = &traffic.ops[id];
                let session = traffic.connection(op).session;
                if *cause == (Cause::Request { session, xid: op.xid, refused }) {
                    continue;
                }
                (id, C2, "is another request or another outcome in the write order")
            }
            _ => continue,
        };
        let op = &traffic.ops[op];
        let message = format!("{} was answered with {zxid}, which {what}.", op.request);
        return Err(traffic.violation(property, message, op.records()));
    }
    Ok(())
}

/// A session's writes take effect in the order of sending, and only through its latest connection.
pub fn check_owners(traffic: &Traffic, steps: &[Step]) -> Result<(), Violation> {
    let mut latest: HashMap<i64, (&Op, Zxid)> = HashMap::default();
    for step in steps {
        let (zxid, Action::Write { op, refused: None }) = (step.zxid, step.action) else {
            continue;
        };
        let op = &traffic.ops[op];
        let connection = traffic.connection(op);
        if let Some((before, its_zxid)) = latest.insert(connection.session, (op, zxid))
            && rank(traffic, before) > rank(traffic, op)
        {
            let (property, which) = match op.reply {
                _ if before.connection == op.connection => (C3, "which was sent later"),
                None => (C8, "which its session sent on a later connection"),
                Some(_) => (C14, "which its session sent on a later connection"),
            };
            let message = format!(
                "{} took effect at {zxid}, after {} at {its_zxid}, {which}.",
                op.request, before.request
            );
            return Err(traffic.violation(property, message, op.records().chain(before.records())));
        }

        // A deposed leader may grant a resume that its successor never hears of.
        let others = traffic.sessions.get(&connection.session).map_or(&[][..], Vec::as_slice);
        let granted = |index: &usize| traffic.connections[*index].answer.map(|(record, _)| record);
        let before_sending =
            &others[..others.partition_point(|other| granted(other) < Some(op.sent))];
        if let Some(index) = before_sending.last().filter(|&&index| index != op.connection)
            && let newer = &traffic.connections[*index]
            && !newer.read_only
            && Some(newer.opened) > granted(&op.connection)
            && traffic.first_place(newer).is_some_and(|first| first.epoch() == zxid.epoch())
        {
            let message = format!(
                "{} took effect at {zxid} through server {}, though its session had moved to \
                 server {} before it was sent.",
                op.request, connection.open.server, newer.open.server
            );
            return Err(traffic.violation(C14, message, op.records().chain(granted(index))));
        }
    }
    Ok(())
}

/// Orders the requests of one session.
pub fn rank(traffic: &Traffic, op: &Op) -> (usize, usize) {
    (traffic.connection(op).opened, op.sent)
}
