//! What clients are owed while the ensemble is steady: an answer to every request (L3), and no
//! expiry of a session that keeps talking (L6).

use std::ops::Range;
use std::time::Duration;

use zoosim_wire::{ErrorCode, Request};

use crate::Property::*;
use crate::clients::{Class, Connection, Op, Traffic};
use crate::{Cause, ClosedBy, Timing, Transaction, Violation};

pub fn check(
    traffic: &Traffic,
    timing: Timing,
    steady: &[Range<Duration>],
    end: Duration,
) -> Result<(), Violation> {
    let transactions = traffic.history.transactions.iter().flatten();
    let expiries: Vec<(i64, &Transaction)> = transactions
        .filter_map(|transaction| match transaction.cause {
            Cause::ExpireSession { session } => Some((session, transaction)),
            _ => None,
        })
        .collect();
    for period in steady {
        for &(session, expiry) in
            expiries.iter().filter(|(_, expiry)| period.contains(&expiry.time))
        {
            check_expiry(traffic, timing, period, session, expiry)?;
        }
        for connection in traffic.connections.iter().filter(|c| c.session != 0 && !c.read_only) {
            let expired = expiries.iter().any(|(session, _)| *session == connection.session);
            check_answered(traffic, timing, period, end, connection, expired)?;
        }
    }
    Ok(())
}

fn check_expiry(
    traffic: &Traffic,
    timing: Timing,
    period: &Range<Duration>,
    session: i64,
    expiry: &Transaction,
) -> Result<(), Violation> {
    let connections =
        || traffic.sessions.get(&session).into_iter().flatten().map(|&c| &traffic.connections[c]);
    // A resume whose answer was lost may have shortened the timeout.
    let resumes =
        traffic.connections.iter().map(|c| &c.open.handshake).filter(|h| h.session_id == session);
    let granted = connections().filter_map(|connection| Some(connection.answer?.1.timeout_ms));
    let Some(timeout) = granted.chain(resumes.map(|resume| resume.timeout_ms)).min() else {
        return Ok(());
    };
    // Clocks drift, and a follower tells its leader only now and then whom it has heard from.
    let (timeout, relay) =
        (Duration::from_millis(timeout.max(0) as u64), timing.tick + 10 * timing.lag);
    let ops =
        connections().filter(|connection| !connection.read_only).flat_map(|c| traffic.ops_of(c));
    for op in ops.filter(|op| op.class != Class::Aside) {
        let (sent, Some((reply, _))) = (traffic.time(op.sent), op.reply) else { continue };
        if period.contains(&sent)
            && traffic.time(reply) + relay < expiry.time
            && expiry.time < sent + timeout.mul_f64(0.8)
        {
            let message = format!(
                "Session {session:#x} expired with no fault in force, {:?} after it sent a request \
                 that was answered, though its timeout is {timeout:?}.",
                expiry.time - sent
            );
            return Err(Violation { time: expiry.time, ..traffic.violation(L6, message, [reply]) });
        }
    }
    Ok(())
}

fn check_answered(
    traffic: &Traffic,
    timing: Timing,
    period: &Range<Duration>,
    end: Duration,
    connection: &Connection,
    expired: bool,
) -> Result<(), Violation> {
    let ops = || traffic.ops_of(connection);
    let Some(first) = ops().find(|op| op.reply.is_none()) else { return Ok(()) };
    let (closed, by) =
        connection.closed.map_or((end, None), |(id, by)| (traffic.time(id), Some(by)));
    // An older connection may have been broken by a fault without either end knowing.
    let worked = |op: &Op| op.reply.is_some() && period.contains(&traffic.time(op.sent));
    if !period.contains(&traffic.time(connection.opened)) && !ops().any(worked) {
        return Ok(());
    }
    let moved = |other: &Connection| {
        other.open.handshake.session_id == connection.session
            && other.opened != connection.opened
            && connection.closed.is_none_or(|(record, _)| other.opened < record)
            && (other.opened > connection.opened || other.answer.is_none())
    };
    let fatal = |op: &Op| {
        matches!(op.request, Request::CloseSession | Request::Check { .. }) && op.sent < first.sent
            || matches!(
                op.refused(),
                Some(ErrorCode::AuthFailed | ErrorCode::SessionExpired | ErrorCode::SessionMoved)
            )
    };
    let last_reply = ops().filter_map(|op| op.reply).map(|(record, _)| record).max();
    let waited = closed
        .min(period.end)
        .saturating_sub(traffic.time(first.sent.max(last_reply.unwrap_or(0))));
    let what = if waited > timing.tick.max(100 * timing.lag) {
        format!("got no reply in {waited:?}")
    } else if by == Some(ClosedBy::Server) && period.contains(&closed) {
        "lost its connection in place of a reply".into()
    } else {
        return Ok(());
    };
    if expired || ops().any(fatal) || traffic.connections.iter().any(moved) {
        return Ok(());
    }
    let records = [first.sent].into_iter().chain(connection.closed.map(|(record, _)| record));
    Err(traffic.violation(
        L3,
        format!("{} {what}, with no fault in force.", first.request),
        records,
    ))
}
