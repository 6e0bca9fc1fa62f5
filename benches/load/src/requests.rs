//! The loads that are streams of requests. Each client works on nodes of its own, so it knows
//! what every reply must say.

use std::fmt::Write;

use zoosim_client::Event;
use zoosim_wire::{
    ANY_VERSION, AclList, Blob, Container, Create, CreateMode, CreateOp, OpResult, Raw, Request,
    Response,
};

use crate::fleet::{Fleet, Tag, response};
use crate::meter::{Measurement, Meter, Pace};
use crate::{Kind, Load, Result, check};

/// Of this many created nodes, one is read back.
const SAMPLE: usize = 100;
const MULTI_STEPS: usize = 5;

pub fn create(path: impl Into<Blob>, data: &[u8]) -> Request {
    Request::Create(Create::new(path, data, CreateMode::Persistent))
}

pub fn delete(path: impl Into<Blob>) -> Request {
    Request::Delete { path: path.into(), version: ANY_VERSION }
}

struct Lane {
    parent: String,
    paths: Vec<String>,
    /// Each node's version, counting the writes still in flight. Its data starts with that number.
    versions: Vec<u32>,
    requests: usize,
    writes: usize,
    created: usize,
}

pub struct Requests {
    load: Load,
    lanes: Vec<Lane>,
    value: Vec<u8>,
    scratch: String,
}

impl Requests {
    pub fn set_up(fleet: &mut Fleet, load: Load, root: &str) -> Result<Requests> {
        let nodes = load.nodes;
        let lane = |client| {
            let parent = format!("{root}/{client}");
            let paths = (0..nodes).map(|node| format!("{parent}/node-{node:04}")).collect();
            Lane { parent, paths, versions: vec![0; nodes], requests: 0, writes: 0, created: 0 }
        };
        let lanes: Vec<_> = (0..fleet.len()).map(lane).collect();
        let value = vec![0; load.value_size];
        let paths = lanes.iter().flat_map(|lane| [&lane.parent].into_iter().chain(&lane.paths));
        fleet.run(paths.map(|path| create(path.as_str(), &value)))?;
        fleet.sync()?;
        Ok(Requests { load, lanes, value, scratch: String::new() })
    }

    pub fn run(&mut self, fleet: &mut Fleet, pace: Pace) -> Result<Measurement> {
        let mut meter = Meter::new(pace, fleet.len(), fleet.now());
        loop {
            let (now, mut waiting) = (fleet.now(), 0);
            for client in 0..fleet.len() {
                while fleet.session(client).in_flight() < self.load.in_flight
                    && let Some(started) = meter.start(client, now)
                {
                    self.submit(fleet, client, Tag { started, expected: 0 });
                }
                waiting += fleet.session(client).in_flight();
            }
            if waiting == 0 && meter.is_over(now) {
                self.read_back(fleet)?;
                return Ok(meter.finish());
            }
            fleet.turn(meter.patience(now), |_, now, event| {
                let Event::Reply { tag: Some(tag), answer } = event else { return Ok(()) };
                meter.record(tag.started, now);
                self.judge(&response(&answer)?, tag.expected)
            })?;
        }
    }

    fn submit(&mut self, fleet: &mut Fleet, client: usize, mut tag: Tag) {
        let lane = &mut self.lanes[client];
        lane.requests += 1;
        let steps = match self.load.kind {
            Kind::Set => 1,
            Kind::Multi => MULTI_STEPS,
            Kind::Mixed => usize::from(lane.requests.is_multiple_of(10)),
            _ => 0,
        };
        let node = if steps > 0 { lane.writes } else { lane.requests } % self.load.nodes;
        lane.writes += steps;
        lane.versions[node..node + steps].iter_mut().for_each(|version| *version += 1);
        self.value[..4].copy_from_slice(&lane.versions[node].to_be_bytes());
        tag.expected = lane.versions[node] as usize;

        let (data, path) = (Some(&self.value[..]), |node: usize| Some(lane.paths[node].as_bytes()));
        let set = |node| Request::SetData { path: path(node), data, version: ANY_VERSION };
        let open = AclList::OPEN;
        let kind = match self.load.kind {
            Kind::ChangingChildren if lane.requests.is_multiple_of(2) => Kind::Children,
            Kind::ChangingChildren => Kind::Create,
            kind => kind,
        };
        let request = match kind {
            Kind::Create => {
                tag.expected = lane.created;
                lane.created += 1;
                self.scratch.clear();
                write!(self.scratch, "{}/{}", lane.parent, tag.expected).expect("it is a string");
                let (path, acl) = (Some(self.scratch.as_bytes()), open.borrowed());
                Request::Create(Create {
                    path,
                    data,
                    acl,
                    flags: 0,
                    ttl: -1,
                    via: CreateOp::Create,
                })
            }
            Kind::Children => {
                tag.expected = lane.paths.len() + lane.created;
                Request::GetChildren {
                    path: Some(lane.parent.as_bytes()),
                    watch: false,
                    stat: false,
                }
            }
            Kind::Multi => Request::Multi { ops: (node..node + steps).map(set).collect() },
            _ if steps > 0 => set(node),
            _ => Request::GetData { path: path(node), watch: false },
        };
        fleet.submit(client, &request, tag);
    }

    /// `expected` is a version, the name of a new node, or a number of children.
    fn judge(&self, response: &Response<Raw<'_>>, expected: usize) -> Result<()> {
        let right = match response {
            Response::Stat(stat) => stat.version as usize == expected,
            Response::Data { data, stat } => {
                stat.version as usize == expected
                    && data.bytes().strip_prefix(&(expected as u32).to_be_bytes())
                        == Some(&self.value[4..])
            }
            Response::Path(path) => {
                let name = path.bytes().rsplit(|&byte| byte == b'/').next().unwrap_or_default();
                str::from_utf8(name).is_ok_and(|name| name.parse() == Ok(expected))
            }
            Response::Children { names, .. } => names.len() == expected,
            Response::Multi(steps) => {
                let right = |step: &OpResult<_>| match step {
                    OpResult::Ok(_, response) => self.judge(response, expected).is_ok(),
                    OpResult::Err(_) => false,
                };
                steps.len() == MULTI_STEPS && steps.iter().all(right)
            }
            _ => false,
        };
        check(right, || {
            format!("the reply {response} does not follow from {expected} earlier writes")
        })
    }

    /// Reads each client's nodes through the next client, and so through another server.
    fn read_back(&self, fleet: &mut Fleet) -> Result<()> {
        fleet.sync()?;
        for (client, lane) in self.lanes.iter().enumerate() {
            let reader = (client + 1) % fleet.len();
            let get = |path: &str| (reader, Request::GetData { path: path.into(), watch: false });
            fleet.call_all(lane.paths.iter().map(|path| get(path)), |node, response| {
                self.judge(&response, lane.versions[node] as usize)
            })?;
            fleet.call_all([get(&lane.parent)], |_, response| {
                let found = response.stat().map(|stat| stat.num_children as usize);
                let expected = lane.paths.len() + lane.created;
                check(found == Some(expected), || {
                    format!("expected {expected} children: {response}")
                })
            })?;
            let sample = (0..lane.created).rev().step_by(SAMPLE);
            let sample = sample.map(|name| get(&format!("{}/{name}", lane.parent)));
            fleet.call_all(sample, |_, response| self.judge(&response, 0))?;
        }
        Ok(())
    }

    /// Every node that it made, children first.
    pub fn into_paths(self) -> impl Iterator<Item = String> {
        self.lanes.into_iter().flat_map(|Lane { parent, paths, created, .. }| {
            let last = parent.clone();
            (0..created).map(move |name| format!("{parent}/{name}")).chain(paths).chain([last])
        })
    }
}
