//! The ensemble to measure, and the plan of one load on it.

use std::time::Duration;

use zoosim_check::{Property, Violation};
use zoosim_scenarios::{Action, ClientPlan, Step};
use zoosim_server::config::Limits;
use zoosim_wire::{ANY_VERSION, Blob, Create, CreateMode, Request};
use zoosim_world::{
    Fault, FaultKind, NetworkPlan, Options, Plan, PlanError, Seat, ServerPlan, Target, Who,
};

use crate::profile::milliseconds;
use crate::{Load, Setup, measure};

pub const USUAL_LOADS: [usize; 8] = [1, 4, 16, 64, 256, 1024, 4096, 8192];
pub const MOST_IN_FLIGHT: usize = 50_000;

/// A load has about so many writes, in no more and no fewer rounds than this.
const WRITES: usize = 65_536;
const ROUNDS: (usize, usize) = (16, 500);
/// Of all values of one load, times the servers that hold them.
const MOST_BYTES: usize = 2 << 30;
/// Time for the load, far more than it takes on hardware that the timeouts allow.
const TICKS: u32 = 2000;

/// What a server's processor takes to propose or to apply a small write.
const WRITE_TIME: Duration = Duration::from_nanos(300);
/// What Linux lets a connection's buffer grow to.
const SOCKET_BUFFER: usize = 4 << 20;

/// Changes to a plan. What is `None` stays as the plan has it.
#[derive(Clone, Debug)]
pub struct WhatIf {
    pub voters: Option<u8>,
    pub observers: Option<u8>,
    pub regions: Option<u8>,
    pub region_rtt: Option<Duration>,
    /// One way.
    pub link: Option<Duration>,
    pub fsync: Option<Duration>,
    /// Each operation of these servers' disks takes this much longer.
    pub slow_disks: Vec<(Who, Duration)>,
    pub value_size: u16,
    pub connections: usize,
}

impl Default for WhatIf {
    fn default() -> WhatIf {
        WhatIf {
            voters: None,
            observers: None,
            regions: None,
            region_rtt: None,
            link: None,
            fsync: None,
            slow_disks: Vec::new(),
            value_size: 100,
            connections: 64,
        }
    }
}

#[derive(Debug, thiserror::Error)]
pub enum RigError {
    #[error("{0}")]
    Plan(#[from] PlanError),
    #[error("expected from 1 to {MOST_IN_FLIGHT} writes in flight, not {0}")]
    InFlight(usize),
    #[error(
        "{0} writes in flight would put over {gib} GiB on the simulated disks; \
         take fewer with --in-flight, or smaller values",
        gib = MOST_BYTES >> 30
    )]
    TooLarge(usize),
    #[error("there is no server for \"{0}\"")]
    NobodyToSlow(String),
    #[error("with {0} in flight too few writes succeeded to measure; is the tick too short?")]
    Stalled(usize),
    #[error("the ensemble made no progress; are its disks or links too slow for its tick? {0}")]
    Stuck(Box<Violation>),
    #[error("with {0} in flight a guarantee broke: {1}")]
    Broken(usize, Box<Violation>),
}

pub struct Rig {
    /// It has no clients.
    plan: Plan,
    value_size: u16,
    connections: usize,
    /// How many of the first plan's faults do not apply to a steady load.
    pub faults_left_out: usize,
}

impl Rig {
    /// Keeps the plan's servers, limits and hardware, and its faults that only slow things for good.
    pub fn new(mut plan: Plan, what_if: &WhatIf) -> Result<Rig, RigError> {
        let faults = plan.faults.len();
        plan.faults.retain(is_standing);
        (plan.clients, plan.application) = (Vec::new(), None);
        plan.forget_absent_clients();
        for spare in plan.ensemble.ids(Seat::Spare).collect::<Vec<_>>() {
            plan.remove_server(spare);
        }
        let faults_left_out = faults - plan.faults.len();
        plan.buggify.clear();
        plan.ensemble.servers.iter_mut().for_each(|server| server.start = Duration::ZERO);
        make_lifelike(&mut plan);
        what_if.change(&mut plan);

        let ensemble = &plan.ensemble;
        let elected = ensemble.tick * ensemble.init_limit;
        plan.duration = elected + ensemble.tick * TICKS;
        plan.faults.iter_mut().for_each(|fault| fault.at = elected);
        plan.validate()?;
        let WhatIf { value_size, connections, .. } = *what_if;
        Ok(Rig { plan, value_size, connections, faults_left_out })
    }

    pub fn setup(&self) -> Setup {
        let Plan { ensemble, network, disk, faults, .. } = &self.plan;
        let is_spread = network.regions > 1;
        Setup {
            voters: ensemble.ids(Seat::Voter).count(),
            observers: ensemble.ids(Seat::Observer).count(),
            regions: network.regions,
            region_rtt_ms: if is_spread { milliseconds(network.region_rtt) } else { 0.0 },
            link_ms: milliseconds(network.latency + (network.spread + network.jitter) / 2),
            fsync_ms: milliseconds(disk.sync_latency),
            slowed: faults.iter().map(describe).collect(),
            value_size: self.value_size,
            connections: self.connections,
        }
    }

    /// Refuses a load that cannot be measured.
    pub fn check(&self, in_flight: usize) -> Result<(), RigError> {
        if !(1..=MOST_IN_FLIGHT).contains(&in_flight) {
            return Err(RigError::InFlight(in_flight));
        }
        // The history holds each value too.
        let copies = self.plan.ensemble.servers.len() + 1;
        let bytes = in_flight * rounds(in_flight) * usize::from(self.value_size) * copies;
        if bytes > MOST_BYTES { Err(RigError::TooLarge(in_flight)) } else { Ok(()) }
    }

    pub fn measure(&self, in_flight: usize) -> Result<Load, RigError> {
        self.check(in_flight)?;
        let connections = self.connections.min(in_flight);
        let clients = (0..connections).map(|index| {
            let window = (in_flight + connections - 1 - index) / connections;
            self.client(index, window, window * rounds(in_flight))
        });
        let plan = Plan { clients: clients.collect(), ..self.plan.clone() };
        let options = Options { history: true, meter: true, ..Options::default() };
        let mut outcome = zoosim_world::run(&plan, &options);
        if let Some(violation) = outcome.violation.take() {
            return Err(match violation.property {
                Property::L1 | Property::L2 | Property::L3 => RigError::Stuck(violation.into()),
                _ => RigError::Broken(in_flight, violation.into()),
            });
        }
        if let Some(index) = outcome.struck.iter().position(Option::is_none) {
            return Err(RigError::NobodyToSlow(describe(&plan.faults[index])));
        }
        measure::load(&plan.ensemble, &outcome, in_flight).ok_or(RigError::Stalled(in_flight))
    }

    /// Makes a node of its own, and a little later sets it as fast as it can.
    fn client(&self, index: usize, window: usize, writes: usize) -> ClientPlan {
        let ensemble = &self.plan.ensemble;
        let at = |ticks| ensemble.tick * (ensemble.init_limit + ticks);
        let id = index as u32 + 1;
        let path = Blob::from(format!("/load-{id:04}"));
        let create = Request::Create(Create::new(path.clone(), "", CreateMode::Persistent));
        let set = Request::SetData { path, data: "v".into(), version: ANY_VERSION };
        let set = Step { pad: self.value_size, ..Step::new(at(5), Action::Send(set)) };
        let close = Step { wait: true, ..Step::new(at(5), Action::Send(Request::CloseSession)) };
        let mut steps = vec![Step::new(at(1), Action::Send(create))];
        steps.extend(std::iter::repeat_n(set, writes).chain([close]));
        ClientPlan {
            id,
            server: ensemble.servers[index % ensemble.servers.len()].id,
            timeout: ensemble.max_session_timeout(),
            window,
            steps,
            ..ClientPlan::default()
        }
    }
}

fn rounds(in_flight: usize) -> usize {
    (WRITES / in_flight).clamp(ROUNDS.0, ROUNDS.1)
}

fn is_standing(fault: &Fault) -> bool {
    matches!(fault.kind, FaultKind::SlowDisk | FaultKind::SlowLink)
        && fault.on.is_none()
        && fault.lasts.is_none()
}

fn describe(fault: &Fault) -> String {
    let target = match &fault.target {
        Target::Role(who) => who.to_string(),
        Target::Server(id) => format!("server {id}"),
        Target::Servers(ids) => format!("servers {ids:?}"),
        Target::Client { client } => format!("client {client}"),
    };
    format!("{} of {target} by {:?}", fault.kind, fault.by)
}

/// The simulator's defaults are there to provoke bugs. Where a plan has kept one that would
/// distort the figures, a real server's value takes its place.
fn make_lifelike(plan: &mut Plan) {
    fn replace<T: PartialEq>(value: &mut T, usual: T, lifelike: T) {
        if *value == usual {
            *value = lifelike;
        }
    }
    let (usual, Plan { ensemble, network, .. }) = (Plan::default(), plan);
    let log_size = Limits::default().log_size;
    replace(&mut ensemble.limits.log_size, usual.ensemble.limits.log_size, log_size);
    replace(&mut ensemble.write_time, usual.ensemble.write_time, WRITE_TIME);
    replace(&mut network.buffer, usual.network.buffer, SOCKET_BUFFER);
    replace(&mut network.fragmentation, usual.network.fragmentation, 0.0);
    // Which links happen to be slow would outweigh most what-ifs.
    if network.spread == usual.network.spread {
        network.latency += std::mem::take(&mut network.spread) / 2;
    }
}

impl WhatIf {
    fn change(&self, plan: &mut Plan) {
        let Plan { ensemble, network, disk, faults, .. } = plan;
        if self.voters.is_some() || self.observers.is_some() {
            let seats = [(Seat::Voter, self.voters), (Seat::Observer, self.observers)];
            let seats = seats.map(|(seat, count)| {
                vec![seat; count.map_or(ensemble.ids(seat).count(), usize::from)]
            });
            let server = |(id, seat)| ServerPlan { id, seat, ..ServerPlan::default() };
            ensemble.servers = (1..).zip(seats.concat()).map(server).collect();
            ensemble.standalone &= ensemble.servers.len() == 1;
        }
        network.regions = self.regions.map_or(network.regions, u64::from);
        network.region_rtt = self.region_rtt.unwrap_or(network.region_rtt);
        if let Some(mean) = self.link {
            let (latency, spread, jitter) = (mean - mean / 10, Duration::ZERO, mean / 5);
            *network = NetworkPlan { latency, spread, jitter, ..*network };
        }
        disk.sync_latency = self.fsync.unwrap_or(disk.sync_latency);
        for &(who, by) in &self.slow_disks {
            faults.push(Fault { by, ..Fault::new(FaultKind::SlowDisk, Target::Role(who)) });
        }
    }
}
