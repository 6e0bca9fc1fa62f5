//! What `--trace` shows of a server beside its own logs. Raw bytes are never shown, as those of
//! transactions, frames and files hold session passwords and credentials.

use std::fmt::from_fn;

use tracing::{debug, trace};
use zoosim_server::hooks::Event;
use zoosim_server::inspect::transaction;
use zoosim_server::io::{ConnId, DiskOp, Effect};

use crate::disk::describe;
use crate::story::Party;

pub fn step(event: &Event<'_>) {
    debug!(target: "step", "{}", from_fn(|f| match event {
        Event::Proposed { zxid, body, .. } => write!(f, "Proposed {zxid}: {}", transaction(body)),
        Event::Applied { zxid, body, state } => {
            write!(f, "Applied {zxid}: {}; state {state:016x}", transaction(body))
        }
        Event::Loaded { zxid, state } => write!(f, "Loaded {zxid}; state {state:016x}"),
        Event::SessionHeard { session, .. } => write!(f, "SessionHeard {session:#x}"),
        other => write!(f, "{other:?}"),
    }));
}

/// Only those on the network. `peer` finds who is at the other end of a connection.
pub fn effect(effect: &Effect, peer: impl FnOnce(ConnId) -> Option<Party>) {
    if !tracing::enabled!(target: "net", tracing::Level::TRACE) {
        return;
    }
    let name = |conn| peer(conn).map_or("a closed connection".into(), |it| it.to_string());
    match *effect {
        Effect::Listen { ref address, .. } => trace!(target: "net", "listen at {address}"),
        Effect::Connect { ref address, .. } => trace!(target: "net", "dial {address}"),
        Effect::Send { conn, ref bytes } => {
            trace!(target: "net", "send {} bytes to {}", bytes.len(), name(conn));
        }
        Effect::Read { conn, enabled } => {
            let verb = if enabled { "resume" } else { "stop" };
            trace!(target: "net", "{verb} reading from {}", name(conn));
        }
        Effect::Close { conn } => trace!(target: "net", "hang up on {}", name(conn)),
        Effect::Disk { .. } | Effect::Reconfigured(_) | Effect::Exit(_) => {}
    }
}

pub fn disk(op: &DiskOp, failed: bool) {
    trace!(target: "disk", "{}{}", if failed { "FAILED to " } else { "" }, describe(op));
}
