//! What a run's history says, whatever the actors believe.

use std::collections::BTreeMap;

use zoosim_check::{Cause, Entry, History, Sent};
use zoosim_wire::{Blob, Container, Request, Zxid};

/// A write that took effect, or one step of it.
pub struct Write<'a> {
    pub zxid: Zxid,
    pub request: &'a Request,
}

/// Each write that was sent, by session and xid.
pub fn sent_writes(history: &History) -> BTreeMap<(i64, i32), &Request> {
    let (mut sessions, mut sent) = (BTreeMap::new(), BTreeMap::new());
    for record in &history.records {
        match &record.entry {
            Entry::Connected(welcome) => _ = sessions.insert(record.connection, welcome.session_id),
            Entry::Request(Sent { xid, body }) if body.is_write() => {
                sent.extend(sessions.get(&record.connection).map(|id| ((*id, *xid), body)));
            }
            _ => {}
        }
    }
    sent
}

/// In the servers' order, with those whose replies were lost.
pub fn writes(history: &History) -> Vec<Write<'_>> {
    let sent = sent_writes(history);
    let mut writes = Vec::new();
    for transaction in history.transactions.iter().flatten() {
        if let Cause::Request { session, xid, refused: None } = transaction.cause {
            let steps = match sent.get(&(session, xid)) {
                Some(Request::Multi { ops }) => &ops[..],
                Some(request) => std::slice::from_ref(*request),
                None => &[],
            };
            writes.extend(steps.iter().map(|request| Write { zxid: transaction.zxid, request }));
        }
    }
    writes
}

/// Each value that the node was set to, in the servers' order.
pub fn values<'a>(history: &'a History, node: &str) -> Vec<(Zxid, &'a str)> {
    let values = writes(history).into_iter().filter_map(|write| match write.request {
        Request::SetData { path, data, .. } if text(path) == node => Some((write.zxid, text(data))),
        _ => None,
    });
    values.collect()
}

pub fn text(blob: &Blob) -> &str {
    str::from_utf8(blob.bytes()).unwrap_or("")
}

/// Fails if one change of one node woke more than `limit` rivals: sessions whose last sequential
/// node has a path that starts with `rival`. A session that has reconnected is left out, as it may
/// have lost the request that was to remove a watch.
pub fn no_herd(history: &History, rival: &str, limit: usize) -> Result<(), String> {
    let (mut is_rival, mut woken) = (BTreeMap::new(), BTreeMap::new());
    for record in &history.records {
        match &record.entry {
            Entry::Open(open) if open.handshake.session_id == 0 => {
                is_rival.insert(record.connection, false);
            }
            Entry::Request(Sent { body: Request::Create(create), .. })
                if create.mode().is_some_and(|mode| mode.is_sequential()) =>
            {
                let competes = text(&create.path).starts_with(rival);
                is_rival.entry(record.connection).and_modify(|is_rival| *is_rival = competes);
            }
            Entry::Event(event) if is_rival.get(&record.connection) == Some(&true) => {
                let path = text(&event.path);
                let count = woken.entry((event.zxid, path)).or_insert(0);
                *count += 1;
                if *count > limit {
                    return Err(format!("the change of {path} at {} woke {count}", event.zxid));
                }
            }
            _ => {}
        }
    }
    Ok(())
}
