//! The named measurements.

use crate::{Kind, Load};

#[derive(Clone, Copy, Debug)]
pub struct Row {
    pub name: &'static str,
    pub subject: Subject,
    pub setting: Setting,
}

#[derive(Clone, Copy, Debug)]
pub enum Subject {
    Load(Load),
    /// Milliseconds from starting the servers to the first write.
    Launch,
    /// Milliseconds from killing the leader to the next write.
    Failover,
    /// Milliseconds from starting the servers again to the first write.
    Restart,
    /// Milliseconds from starting a follower that has missed every node until it takes a write.
    CatchUp,
    /// Resident MiB of the largest server.
    Memory,
    /// The same, but a JVM is charged only with its live objects.
    Heap,
    /// Milliseconds of CPU that the servers use in a minute, with twelve idle sessions.
    Idle,
}

/// The ensemble that a row is measured on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Setting {
    pub servers: usize,
    /// Made beforehand, a thousand to a parent.
    pub nodes: usize,
    pub snap_count: usize,
    /// To clients and between servers.
    pub tls: bool,
}

const USUAL: Setting = Setting { servers: 3, nodes: 0, snap_count: 1_000_000, tls: false };
const FULL: Setting = Setting { nodes: 1_000_000, ..USUAL };

const SET: Load = load(Kind::Set, 12, 128);
const GET: Load = load(Kind::Get, 12, 128);
const MIXED: Load = load(Kind::Mixed, 12, 128);
const MEGABYTES: Load = Load { value_size: 1_000_000, nodes: 5, ..load(Kind::Set, 6, 2) };

/// The rows that run when none is named.
pub const MAIN_ROWS: &[Row] = &[
    usual("set", SET),
    usual("create", load(Kind::Create, 12, 128)),
    usual("multi", load(Kind::Multi, 12, 32)),
    usual("get", GET),
    usual("mixed", MIXED),
    usual("children", Load { nodes: 1000, ..load(Kind::Children, 12, 4) }),
    usual("set-64", load(Kind::Set, 64, 1)),
    usual("sessions", load(Kind::Sessions, 12, 1)),
    usual("watchers", Load { nodes: 1, ..load(Kind::Watchers, 1000, 1) }),
    usual("get-1", load(Kind::Get, 1, 1)),
    usual("set-1", load(Kind::Set, 1, 1)),
    row("launch", Subject::Launch, USUAL),
    row("failover", Subject::Failover, USUAL),
    row("restart", Subject::Restart, FULL),
    row("memory", Subject::Memory, FULL),
];

/// Other sizes and shapes.
pub const MORE_ROWS: &[Row] = &[
    row("heap", Subject::Heap, FULL),
    row("one-server", Subject::Load(SET), Setting { servers: 1, ..USUAL }),
    row("five-servers", Subject::Load(SET), Setting { servers: 5, ..USUAL }),
    usual("set-1kb", Load { value_size: 1000, ..SET }),
    usual("get-1kb", Load { value_size: 1000, ..GET }),
    usual("set-1mb", MEGABYTES),
    usual("get-1mb", Load { kind: Kind::Get, ..MEGABYTES }),
    usual("crowd", Load { nodes: 5, ..load(Kind::Mixed, 10_000, 1) }),
    usual("wide", Load { nodes: 100_000, ..load(Kind::ChangingChildren, 3, 2) }),
    usual("deep", Load { depth: 100, ..MIXED }),
    usual("watches", Load { nodes: 1000, ..load(Kind::Watchers, 100, 1) }),
    row("tls", Subject::Load(MIXED), Setting { tls: true, ..USUAL }),
    row("snapshot", Subject::Load(SET), Setting { snap_count: 100_000, ..FULL }),
    row("catch-up", Subject::CatchUp, FULL),
    row("idle", Subject::Idle, USUAL),
    row("ten-million", Subject::Restart, Setting { servers: 1, nodes: 10_000_000, ..USUAL }),
];

const fn load(kind: Kind, connections: usize, in_flight: usize) -> Load {
    Load { kind, connections, in_flight, value_size: 100, nodes: 100, depth: 0 }
}

const fn row(name: &'static str, subject: Subject, setting: Setting) -> Row {
    Row { name, subject, setting }
}

const fn usual(name: &'static str, load: Load) -> Row {
    row(name, Subject::Load(load), USUAL)
}

impl Row {
    /// Its load, if it needs no more than the addresses of some servers.
    pub fn plain_load(&self) -> Option<Load> {
        match self.subject {
            Subject::Load(load) if self.setting == USUAL => Some(load),
            _ => None,
        }
    }
}
