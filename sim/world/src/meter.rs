//! Notes when each write passes each step of the protocol, and what is sent and synced meanwhile.

use std::time::Duration;

use zoosim_server::config::ServerId;
use zoosim_server::hooks::Event;
use zoosim_server::io::DiskOp;
use zoosim_wire::Zxid;

use crate::agenda::Node;
use crate::net::End;
use crate::world::World;

#[derive(Clone, Copy, Debug)]
pub struct Reading {
    pub at: Duration,
    /// For a message from a client, the server that it goes to.
    pub server: ServerId,
    pub what: Metered,
}

/// A zxid stands for all up to it, but for that of `Proposed`.
#[derive(Clone, Copy, Debug)]
pub enum Metered {
    Proposed(Zxid),
    /// One write and one sync of the log have begun.
    Logging {
        last: Zxid,
        bytes: u32,
    },
    Durable(Zxid),
    Committed(Zxid),
    Applied(Zxid),
    /// One write to a socket.
    Message {
        between_servers: bool,
        bytes: u32,
    },
    /// Of any file or folder.
    Synced,
}

impl World {
    #[inline]
    pub fn meter_event(&mut self, node: Node, event: &Event<'_>) {
        if !self.options.meter {
            return;
        }
        let what = match *event {
            Event::Proposed { zxid, .. } => Metered::Proposed(zxid),
            Event::Logging { last, start, end, .. } => {
                Metered::Logging { last, bytes: (end - start) as u32 }
            }
            Event::Acked { zxid } => Metered::Durable(zxid),
            Event::Committed { zxid, .. } => Metered::Committed(zxid),
            Event::Applied { zxid, .. } => Metered::Applied(zxid),
            _ => return,
        };
        self.meter(node, what);
    }

    #[inline]
    pub fn meter_send(&mut self, end: End, bytes: usize) {
        if self.options.meter
            && let (Some(from), Some(to)) = (self.net.peer(end.other()), self.net.peer(end))
        {
            let between_servers = from.max(to) < self.servers.len();
            let server = if between_servers { from } else { from.min(to) };
            self.meter(server, Metered::Message { between_servers, bytes: bytes as u32 });
        }
    }

    #[inline]
    pub fn meter_disk(&mut self, node: Node, op: &DiskOp) {
        if self.options.meter && matches!(op, DiskOp::Sync(_) | DiskOp::SyncDir(_)) {
            self.meter(node, Metered::Synced);
        }
    }

    fn meter(&mut self, node: Node, what: Metered) {
        self.readings.push(Reading { at: self.now(), server: self.servers[node].state.id, what });
    }
}
