//! What a server holds and what servers say to each other, in words, for debugging.
//! No password or credential is ever shown.

mod frames;

use std::collections::BTreeMap;

use serde::Serialize;
use zoosim_wire::{Blob, Raw, Stat, Zxid};

pub use frames::{election_frame, is_heartbeat, quorum_frame};

use crate::access::Acl;
use crate::db::{Action, Lifetime, ROOT, Step, Steps, Txn};
use crate::replica::Replica;

/// A server's memory.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct Contents {
    /// What comes just before `log`. Older transactions are only in the tree and on disk.
    pub log_after: Zxid,
    /// Committed or not.
    pub log: BTreeMap<Zxid, String>,
    /// By path.
    pub nodes: BTreeMap<String, NodeContents>,
    pub sessions: Vec<i64>,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct NodeContents {
    /// Quoted unless it is a plain word, and cut short if it is long.
    pub data: String,
    pub acl: String,
    pub stat: Stat,
}

impl Contents {
    pub(crate) fn of(Replica { db, history, .. }: &Replica) -> Contents {
        let mut log = BTreeMap::new();
        for batch in history.after(Zxid::ZERO) {
            log.extend(batch.records().map(|record| (record.zxid, transaction(record.body))));
        }
        let tree = db.tree();
        let nodes = tree.get(ROOT).into_iter().flat_map(|root| tree.subtree(root)).map(|node| {
            let (data, acl) = (word(node.data()), acl(tree.acl(node.acl())));
            let path = String::from_utf8_lossy(&tree.path(node)).into_owned();
            (path, NodeContents { data, acl, stat: node.stat() })
        });
        let sessions = db.sessions().keys().copied().collect();
        Contents { log_after: history.base(), log, nodes: nodes.collect(), sessions }
    }
}

/// The body of a transaction, such as `create /a = v1`.
pub fn transaction(body: &[u8]) -> String {
    let Ok(txn) = Txn::decode(body) else { return "a malformed transaction".into() };
    let session = txn.source.session;
    match txn.action {
        Action::OpenSession { .. } => format!("open session {session:#x}"),
        Action::RenewSession { timeout_ms } => {
            format!("renew session {session:#x} with timeout {timeout_ms}ms")
        }
        Action::CloseSession(Steps::NONE) => format!("end session {session:#x}"),
        Action::CloseSession(deletes) => format!("end session {session:#x} [{}]", steps(deletes)),
        Action::Write(write) => steps(write),
        Action::Multi(multi) => format!("multi [{}]", steps(multi)),
        Action::Refusal(code) | Action::MultiRefusal { code, .. } => {
            format!("refuse a write with {code}")
        }
        Action::Membership(text) => format!("set the membership {}", word(Some(text.as_bytes()))),
    }
}

fn steps(steps: Steps<'_>) -> String {
    some_of(steps.flatten().map(|step| {
        let path = word(Some(step.path()));
        match step {
            Step::Create { data, lifetime: Lifetime::Ephemeral { .. }, .. } => {
                format!("create {path} = {} ephemeral", word(data))
            }
            Step::Create { data, .. } => format!("create {path} = {}", word(data)),
            Step::Delete { .. } => format!("delete {path}"),
            Step::SetData { data, .. } => format!("setData {path} = {}", word(data)),
            Step::SetAcl { acl: new, .. } => format!("setACL {path} {}", acl(new)),
            Step::Check { .. } => format!("check {path}"),
        }
    }))
}

fn acl(acl: Acl<'_>) -> String {
    if acl.is_open() {
        return "open".into();
    }
    format!("[{}]", some_of(acl.entries().map(|entry| entry.to_string())))
}

fn word(bytes: Raw<'_>) -> String {
    Blob::copy(bytes).to_string()
}

fn some_of(mut items: impl Iterator<Item = String>) -> String {
    const MOST: usize = 8;
    let shown = items.by_ref().take(MOST).collect::<Vec<_>>().join(", ");
    match items.count() {
        0 => shown,
        more => format!("{shown}, and {more} more"),
    }
}
