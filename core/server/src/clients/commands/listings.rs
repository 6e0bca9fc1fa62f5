//! The commands that list connections, ephemeral nodes and watches.
//!
//! Each does a bounded amount of work on the server's thread, and says if it was cut short.

use std::collections::BTreeMap;
use std::net::SocketAddr;

use serde_json::{Value, json};
use zoosim_wire::{path, perms};

use super::Answer;
use crate::access::Who;
use crate::clients::conn::LastReply;
use crate::clients::traffic::Traffic;
use crate::clients::words::{Report, abbreviation, grouped};
use crate::db::ROOT;
use crate::io::Port;

/// The most entries that one listing looks at.
const MAX_ENTRIES: usize = 20_000;
/// The most bytes of paths and ACLs that it reads for them.
const MAX_BYTES: usize = 8 << 20;

/// Paths that the caller may know of, each with a session.
#[derive(Default)]
struct Visible {
    entries: Vec<(i64, Vec<u8>)>,
    truncated: bool,
}

impl Visible {
    fn texts(&self) -> impl Iterator<Item = (i64, String)> {
        self.entries.iter().map(|(id, path)| (*id, String::from_utf8_lossy(path).into()))
    }
}

struct Connection {
    address: SocketAddr,
    secure: bool,
    reading: bool,
    queued: usize,
    traffic: Traffic,
    session: i64,
    timeout_ms: i32,
    opened_ms: i64,
    last: Option<LastReply>,
}

impl Connection {
    fn describe(&self, with_session: bool) -> Value {
        let mut fields = json!({
            "remote_socket_address": self.address.to_string(),
            "interest_ops": u8::from(self.reading),
            "outstanding_requests": self.queued,
            "packets_received": self.traffic.received,
            "packets_sent": self.traffic.sent,
        });
        if with_session {
            let ((min, mean, max), last) = (self.traffic.latency(), self.last);
            fields["session_id"] = json!(self.session);
            fields["last_operation"] = json!(last.map_or("SESS", |last| abbreviation(last.opcode)));
            fields["established"] = json!(self.opened_ms);
            fields["session_timeout"] = json!(self.timeout_ms);
            fields["last_cxid"] = json!(last.map_or(0, |last| last.xid.max(0)));
            fields["last_zxid"] = json!(last.map_or(-1, |last| last.zxid.0));
            fields["last_response_time"] = json!(last.map_or(self.opened_ms, |last| last.wall_ms));
            fields["last_latency"] = json!(self.traffic.last.as_millis());
            fields["min_latency"] = json!(min);
            fields["avg_latency"] = json!(mean as u64);
            fields["max_latency"] = json!(max);
        }
        fields
    }
}

impl Report<'_> {
    pub(super) fn connection_list(&self, mut fields: Value, with_sessions: bool) -> Answer {
        let copies = self.clients.conns.iter().take(MAX_ENTRIES).map(|conn| Connection {
            address: conn.address,
            secure: self.net.port(conn.id) == Some(Port::SecureClient),
            reading: !conn.stalled,
            queued: conn.queue.len(),
            traffic: conn.traffic,
            session: conn.session,
            timeout_ms: conn.timeout_ms,
            opened_ms: conn.opened_wall_ms,
            last: conn.last_reply,
        });
        let copies: Vec<_> = copies.collect();
        fields["truncated"] = json!(copies.len() < self.clients.conns.count());
        Box::new(move || {
            for (key, secure) in [("connections", false), ("secure_connections", true)] {
                let wanted = copies.iter().filter(|copy| copy.secure == secure);
                fields[key] = wanted.map(|copy| copy.describe(with_sessions)).collect();
            }
            fields
        })
    }

    /// Only the leader knows when a session is due, so each is listed with its timeout instead.
    pub(super) fn ephemeral_list(&self, who: Who<'_>) -> Answer {
        let (sessions, tree) = (self.db.sessions(), self.db.tree());
        let timeouts: Vec<_> =
            sessions.iter().take(MAX_ENTRIES).map(|(&id, s)| (id, s.timeout_ms)).collect();
        let owned = self.visible(who, tree.ephemerals().map(|(id, node)| (id, tree.path(node))));
        let truncated = owned.truncated || timeouts.len() < sessions.len();
        Box::new(move || {
            json!({
                "session_id_to_timeout": BTreeMap::from_iter(timeouts),
                "session_id_to_ephemeral_paths": grouped(owned.texts()),
                "truncated": truncated,
            })
        })
    }

    pub(super) fn watch_counts(&self) -> Value {
        let watches = &self.clients.shared.watches;
        let (connections, paths, total) = watches.listed_counts();
        json!({ "num_connections": connections, "num_paths": paths, "num_total_watches": total })
    }

    pub(super) fn watched_paths(&self, who: Who<'_>) -> Answer {
        let found = self.visible(who, self.watches());
        Box::new(move || {
            let by_session = grouped(found.texts());
            json!({ "session_id_to_watched_paths": by_session, "truncated": found.truncated })
        })
    }

    pub(super) fn watching_sessions(&self, who: Who<'_>) -> Answer {
        let found = self.visible(who, self.watches());
        Box::new(move || {
            let by_path = grouped(found.texts().map(|(session, path)| (path, session)));
            json!({ "path_to_session_ids": by_path, "truncated": found.truncated })
        })
    }

    /// Keeps the paths that a client with this login could find by listing from the root down,
    /// and could read.
    fn visible(&self, who: Who<'_>, all: impl Iterator<Item = (i64, impl AsRef<[u8]>)>) -> Visible {
        let (config, tree) = (self.config, self.db.tree());
        let mut found = Visible::default();
        // Behind a secure port alone, even an open node needs a certificate.
        let has_door = self.client_address().is_some() || who.is_super();
        if !has_door || !who.meets(&config.required_auth) {
            return found;
        }
        let mut spent = 0;
        for (index, (session, path)) in all.enumerate() {
            let path = path.as_ref();
            let mut steps = path::ancestors(path).chain([ROOT]);
            let is_readable = steps.all(|step| {
                let acl = tree.get(step).map(|node| tree.acl(node.acl()));
                spent += step.len() + acl.map_or(0, |acl| acl.0.len());
                spent <= MAX_BYTES && acl.is_none_or(|acl| acl.allows(who, perms::READ))
            });
            if index == MAX_ENTRIES || spent > MAX_BYTES {
                return Visible { truncated: true, ..found };
            }
            if is_readable {
                found.entries.push((session, path.into()));
            }
        }
        found
    }
}
