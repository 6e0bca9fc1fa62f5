//! Handshakes against the write order: a session begins and ends where the order says (C1, C9),
//! and its client is told the truth about it (C12, C13).

use foldhash::HashMap;
use zoosim_wire::{ErrorCode, Request, Zxid};

use super::order::{Action, Step};
use super::replay::parts;
use super::traffic::{Connection, Op, Traffic};
use crate::Property::*;
use crate::{Cause, Violation};

/// `steps` hold nothing that was inferred.
pub fn check(traffic: &Traffic, steps: &[Step]) -> Result<(), Violation> {
    let ends = ends(traffic, steps)?;
    let transactions = traffic.history.transactions.as_deref();
    let opens: HashMap<i64, Zxid> = (transactions.into_iter().flatten())
        .filter_map(|transaction| match transaction.cause {
            Cause::OpenSession { session, .. } => Some((session, transaction.zxid)),
            _ => None,
        })
        .collect();
    for connection in traffic.connections.iter().filter(|connection| !connection.read_only) {
        let Some((record, answer)) = connection.answer else { continue };
        let (asked, given) = (connection.open.handshake.session_id, connection.session);
        let knows_password = knows_password(traffic, connection);
        let (property, message) = if answer.timeout_ms <= 0 {
            let ended = |zxid: &Zxid| {
                transactions
                    .into_iter()
                    .flatten()
                    .any(|t| t.zxid == *zxid && t.time <= traffic.time(record))
            };
            let known = opens.contains_key(&asked) && knows_password == Some(true);
            if !known || ends.get(&asked).is_some_and(ended) {
                continue;
            }
            (C13, format!("Session {asked:#x} was said to have expired, though it had not ended."))
        } else if asked == 0 {
            match opens.get(&given) {
                _ if first_grant(traffic, given)
                    .is_some_and(|first| first.opened != connection.opened) =>
                {
                    (C1, format!("Session id {given:#x} was given out twice."))
                }
                None if transactions.is_some() => {
                    (C9, format!("Session {given:#x} was granted, but is not in the write order."))
                }
                Some(&zxid) if zxid <= connection.floor.zxid => {
                    (C1, format!("A session was opened at {zxid}, which had been seen before."))
                }
                _ => continue,
            }
        } else if given != asked || knows_password == Some(false) {
            (C14, format!("Session {given:#x} was granted without its id and password."))
        } else {
            match ends.get(&given).filter(|&&end| knew_of(traffic, connection, end)) {
                Some(end) => {
                    (C13, format!("Session {given:#x} resumed, though it had ended at {end}."))
                }
                None => continue,
            }
        };
        return Err(traffic.violation(property, message, [connection.opened, record]));
    }
    Ok(())
}

fn first_grant<'t, 'h>(traffic: &'t Traffic<'h>, session: i64) -> Option<&'t Connection<'h>> {
    Some(&traffic.connections[*traffic.sessions.get(&session)?.first()?])
}

/// `None` unless the handshake asks for a session that was granted.
fn knows_password(traffic: &Traffic, connection: &Connection) -> Option<bool> {
    let handshake = &connection.open.handshake;
    let (_, grant) = first_grant(traffic, handshake.session_id)?.answer?;
    Some(grant.password == handshake.password)
}

/// Whether the leader that granted a resume must have known of `end`. A deposed one need not.
fn knew_of(traffic: &Traffic, connection: &Connection, end: Zxid) -> bool {
    let same_epoch = || traffic.first_place(connection).is_some_and(|z| z.epoch() >= end.epoch());
    end <= connection.open.handshake.last_zxid_seen || end <= connection.floor.zxid && same_epoch()
}

/// The sessions that clients were told had expired, each with a zxid that comes after its end.
pub fn reported_ends(traffic: &Traffic, steps: &[Step]) -> HashMap<i64, Zxid> {
    let refusal = |connection: &Connection| {
        let (record, answer) = connection.answer?;
        let session = connection.open.handshake.session_id;
        let first = first_grant(traffic, session).filter(|first| !first.read_only)?;
        let was_known = first.answer?.0 < connection.opened && knows_password(traffic, connection)?;
        // Apache tells of an expiry before it has proposed it.
        (answer.timeout_ms <= 0 && was_known && !traffic.history.settings.apache)
            .then_some((record, session))
    };
    let mut refusals: Vec<_> = traffic.connections.iter().filter_map(refusal).collect();
    refusals.sort_unstable();
    let (mut refusals, mut ends) = (refusals.into_iter().peekable(), HashMap::default());
    for &Step { zxid, action } in steps {
        let Action::Write { op, refused } = action else { continue };
        let op = &traffic.ops[op];
        while let Some((_, session)) = refusals.next_if(|&(record, _)| record < op.sent) {
            ends.entry(session).or_insert(zxid);
        }
        if refused == Some(ErrorCode::SessionExpired) {
            ends.entry(traffic.connection(op).session).or_insert(zxid);
        }
    }
    ends
}

/// The zxid by which each session is known to have ended. Nothing of it succeeds later.
fn ends(traffic: &Traffic, steps: &[Step]) -> Result<HashMap<i64, Zxid>, Violation> {
    let is_apache = traffic.history.settings.apache;
    let reported = match traffic.history.transactions {
        Some(_) => HashMap::default(),
        None => reported_ends(traffic, steps),
    };
    let mut ends = reported.clone();
    for &Step { zxid, action } in steps {
        let mut end = |session| {
            _ = ends.entry(session).and_modify(|end| *end = zxid.min(*end)).or_insert(zxid)
        };
        let (op, refused) = match action {
            Action::Expire { session } => {
                end(session);
                continue;
            }
            Action::Write { op, refused } => (&traffic.ops[op], refused),
            // Apache closes the connection some time after it applies the end.
            Action::Read { op } if !is_apache => (&traffic.ops[op], traffic.ops[op].refused()),
            _ => continue,
        };
        let connection = traffic.connection(op);
        let session = connection.session;
        match (op.request, refused) {
            (Request::CloseSession, None) => end(session),
            (Request::Ping, _) | (_, Some(_)) => {}
            (request, None) => {
                let end = ends.get(&session).filter(|&&end| end <= zxid && !connection.read_only);
                if let Some(end) = end {
                    let message = format!(
                        "{request} succeeded at {zxid}, though session {session:#x} had ended at {end}."
                    );
                    return Err(traffic.violation(C12, message, op.records()));
                }
            }
        }
        if !reported.is_empty() && !is_apache {
            check_owners_live(traffic, op, &reported)?;
        }
    }
    Ok(ends)
}

/// No `Stat` names an owner that has ended. The replay sees to that only where it is shown the end.
fn check_owners_live(
    traffic: &Traffic,
    op: &Op,
    ends: &HashMap<i64, Zxid>,
) -> Result<(), Violation> {
    let Some((_, reply)) = op.reply else { return Ok(()) };
    for (request, result) in parts(op.request, &reply.result) {
        if let Some(owner) = result.ok().and_then(|it| Some(it.stat()?.ephemeral_owner))
            && let Some(end) = ends.get(&owner).filter(|&&end| owner != 0 && end <= reply.zxid)
        {
            let message = format!(
                "{request} shows an ephemeral at {}, though its session {owner:#x} had ended by {end}.",
                reply.zxid
            );
            return Err(traffic.violation(C12, message, op.records()));
        }
    }
    Ok(())
}
