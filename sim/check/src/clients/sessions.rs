//! Handshakes against the write order: a session begins and ends where the order says (C1, C9),
//! and its client is told the truth about it (C12, C13).

use foldhash::HashMap;
use zoosim_wire::{ErrorCode, Request, Zxid};

use super::order::{Action, Step};
use super::traffic::{Connection, Traffic};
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
        let first = |session| Some(&traffic.connections[*traffic.sessions.get(&session)?.first()?]);
        let knows_password = first(asked)
            .and_then(|first| first.answer)
            .map(|(_, first)| first.password == connection.open.handshake.password);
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
                _ if first(given).is_some_and(|first| first.opened != connection.opened) => {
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

/// Whether the leader that granted a resume must have known of `end`. A deposed one need not.
fn knew_of(traffic: &Traffic, connection: &Connection, end: Zxid) -> bool {
    let same_epoch = || traffic.first_place(connection).is_some_and(|z| z.epoch() >= end.epoch());
    end <= connection.open.handshake.last_zxid_seen || end <= connection.floor.zxid && same_epoch()
}

/// The zxid by which each session is known to have ended. Nothing of it succeeds later.
fn ends(traffic: &Traffic, steps: &[Step]) -> Result<HashMap<i64, Zxid>, Violation> {
    let (mut ends, history) = (HashMap::default(), traffic.history);
    for &Step { zxid, action } in steps {
        let (op, refused) = match action {
            Action::Expire { session } => {
                ends.entry(session).or_insert(zxid);
                continue;
            }
            Action::Write { op, refused } => (&traffic.ops[op], refused),
            // Apache closes the connection some time after it applies the end.
            Action::Read { op } if !history.settings.apache => {
                (&traffic.ops[op], traffic.ops[op].refused())
            }
            _ => continue,
        };
        let connection = traffic.connection(op);
        let session = connection.session;
        match (op.request, refused) {
            (Request::CloseSession, None) => drop(ends.entry(session).or_insert(zxid)),
            (_, Some(ErrorCode::SessionExpired))
                if history.transactions.is_none() && op.request.is_write() =>
            {
                ends.entry(session).or_insert(zxid);
            }
            (Request::Ping, _) | (_, Some(_)) => {}
            (request, None) => {
                if let Some(end) = ends.get(&session).filter(|_| !connection.read_only) {
                    let message = format!(
                        "{request} succeeded at {zxid}, though session {session:#x} had ended at {end}."
                    );
                    return Err(traffic.violation(C12, message, op.records()));
                }
            }
        }
    }
    Ok(ends)
}
