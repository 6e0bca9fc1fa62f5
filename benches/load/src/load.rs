//! A stream of operations of one kind.

use std::net::SocketAddr;

use zoosim_wire::{Container, Create, CreateMode, Request, Response};

use crate::fleet::Fleet;
use crate::requests::{Requests, create, delete};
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
    /// A create, then a getChildren of its parent, so that no two listings are alike.
    ChangingChildren,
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
    /// That each connection works on. For `Multi`, a multiple of five.
    pub nodes: usize,
    /// Levels added to every path.
    pub depth: usize,
}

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
        let levels =
            std::iter::successors(Some(new_root(fleet)?), |up| Some(format!("{up}/level")));
        let mut made: Vec<_> = levels.take(self.depth + 1).collect();
        let base = made[self.depth].clone();
        if self.kind == Kind::Watchers {
            made.extend((0..self.nodes).map(|node| format!("{base}/{node}")));
        }
        fleet.run(made[1..].iter().map(|path| create(path.as_str(), b"")))?;
        let mut requests = None;
        let measured = match self.kind {
            Kind::Sessions => sessions::run(fleet, pace),
            Kind::Watchers => watchers::run(fleet, self, &made[self.depth + 1..], pace),
            _ => requests.insert(Requests::set_up(fleet, self, &base)?).run(fleet, pace),
        };
        let paths = requests.into_iter().flat_map(Requests::into_paths);
        Ok((measured?, paths.chain(made.into_iter().rev())))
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
