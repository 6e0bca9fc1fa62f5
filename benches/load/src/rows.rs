//! The named measurements.

use std::net::SocketAddr;

use zoosim_wire::{Container, Create, CreateMode, Request, Response};

use crate::fleet::Fleet;
use crate::requests::{Requests, delete};
use crate::{Measurement, Pace, Result, sessions, watchers};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Set,
    Create,
    /// Five setData in one multi.
    Multi,
    Get,
    /// Nine getData to one setData.
    Mixed,
    Children,
    Sessions,
    Watchers,
}

#[derive(Clone, Copy, Debug, serde::Serialize)]
pub struct Load {
    #[serde(skip)]
    pub kind: Kind,
    pub connections: usize,
    /// On each connection.
    pub in_flight: usize,
    /// At least 4.
    pub value_size: usize,
}

#[derive(Clone, Copy, Debug)]
pub enum Row {
    Load(Load),
    /// Milliseconds from starting the servers to the first write.
    Launch,
    /// Milliseconds from killing the leader to the next write.
    Failover,
    /// Milliseconds from starting servers that hold a million nodes to the first write.
    Restart,
    /// Resident MiB of the largest server, with a million nodes.
    Memory,
}

const fn load(kind: Kind, connections: usize, in_flight: usize) -> Row {
    Row::Load(Load { kind, connections, in_flight, value_size: 100 })
}

pub const ROWS: &[(&str, Row)] = &[
    ("set", load(Kind::Set, 12, 128)),
    ("create", load(Kind::Create, 12, 128)),
    ("multi", load(Kind::Multi, 12, 32)),
    ("get", load(Kind::Get, 12, 128)),
    ("mixed", load(Kind::Mixed, 12, 128)),
    ("children", load(Kind::Children, 12, 4)),
    ("set-64", load(Kind::Set, 64, 1)),
    ("sessions", load(Kind::Sessions, 12, 1)),
    ("watchers", load(Kind::Watchers, 1000, 1)),
    ("get-1", load(Kind::Get, 1, 1)),
    ("set-1", load(Kind::Set, 1, 1)),
    ("launch", Row::Launch),
    ("failover", Row::Failover),
    ("restart", Row::Restart),
    ("memory", Row::Memory),
];

impl Load {
    /// Works under a new node `/zoosim-bench-N`, which it removes in the end.
    pub fn run(self, hosts: &[SocketAddr], pace: Pace) -> Result<Measurement> {
        let mut fleet = Fleet::connect(hosts, self.connections)?;
        let (measured, made) = self.run_on(&mut fleet, pace)?;
        fleet.run(made.map(delete))?;
        fleet.each(Request::CloseSession)?;
        Ok(measured)
    }

    /// Also gives the paths that it made, children first.
    pub(crate) fn run_on(
        self,
        fleet: &mut Fleet,
        pace: Pace,
    ) -> Result<(Measurement, impl Iterator<Item = String> + use<>)> {
        let root = new_root(fleet)?;
        let mut requests = None;
        let measured = match self.kind {
            Kind::Sessions => sessions::run(fleet, pace),
            Kind::Watchers => watchers::run(fleet, self, &root, pace),
            _ => requests.insert(Requests::set_up(fleet, self, &root)?).run(fleet, pace),
        };
        Ok((measured?, requests.into_iter().flat_map(Requests::into_paths).chain([root])))
    }
}

pub(crate) fn new_root(fleet: &mut Fleet) -> Result<String> {
    let create = Create::new("/zoosim-bench-", "", CreateMode::Sequential);
    let mut root = String::new();
    fleet.call_all([(0, Request::Create(create))], |_, response| {
        if let Response::Created { path, .. } = response {
            root = String::from_utf8_lossy(path.bytes()).into();
        }
        Ok(())
    })?;
    Ok(root)
}
