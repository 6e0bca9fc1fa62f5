//! All that a run's nodes share, and the loop that passes the turn among them.

use std::cell::{Cell, RefCell};
use std::future::poll_fn;
use std::rc::Rc;
use std::time::Duration;

use bytes::Bytes;
use zoosim_check::{Checker, Observation, Property, Settings, Timing, Violation};
use zoosim_server::hooks::Mark;
use zoosim_server::io::{File, Now};

use crate::actors::Troupe;
use crate::agenda::{Agenda, Due, Next, Node};
use crate::clock::{Nanos, nanos};
use crate::digest::Digest;
use crate::disk::Harm;
use crate::executor::Executor;
use crate::faults::{Faults, Memberships};
use crate::guest::Guest;
use crate::meter::Reading;
use crate::net::{End, Net};
use crate::outcome::Options;
use crate::plan::Plan;
use crate::sandbox::{self, Pulse};
use crate::server::{Effort, Machine};
use crate::service::Uptime;
use crate::story::{Activity, Beat, Happening, Party};

pub type Shared = Rc<RefCell<World>>;

thread_local! {
    /// How a task finds its world, since madsim starts tasks from closures that must be `Send`.
    pub static CURRENT: RefCell<Option<Shared>> = const { RefCell::new(None) };
    static STAMP: Cell<Option<(Nanos, Option<Party>)>> = const { Cell::new(None) };
}

/// The simulated time, and whose turn it is, if this thread is in a run. For stamping logs.
pub fn trace_stamp() -> Option<(Duration, Option<Party>)> {
    STAMP.get().map(|(now, party)| (Duration::from_nanos(now), party))
}

/// Why a run stops before its last phase is over.
pub enum Cut {
    Broken(Violation),
    /// The time asked for has come, or the faults were more than any ensemble survives.
    Halted,
}

pub struct World {
    pub plan: Rc<Plan>,
    pub options: Options,
    pub agenda: Agenda,
    pub executor: Executor,
    pub net: Net,
    pub servers: Vec<Machine>,
    pub troupe: Troupe,
    pub guests: Vec<Guest>,
    pub faults: Faults,
    pub memberships: Memberships,
    /// Damage has become more than the ensemble can repair, so that it owes safety alone.
    pub overtaxed: bool,
    pub checker: Checker,
    pub timing: Timing,
    pub cut: Option<Cut>,
    pub digest: Digest,
    pub events: u64,
    pub elections: u64,
    pub uptime: Uptime,
    pub marks: Vec<u64>,
    pub story: Vec<Beat>,
    pub readings: Vec<Reading>,
    pub effort: Effort,
    pulse: Pulse,
}

/// Gives `turn` each of the node's turns. It returns how long the node is busy, and its deadline.
pub async fn take_turns(node: Node, mut turn: impl FnMut(&Shared) -> (Nanos, Nanos)) {
    let shared = CURRENT.with_borrow(Clone::clone).expect("a task belongs to a run");
    let life = shared.borrow().executor.life(node);
    loop {
        poll_fn(|context| shared.borrow_mut().executor.poll_turn(node, life, context)).await;
        let rest = sandbox::catch(|| turn(&shared));
        let mut world = shared.borrow_mut();
        match rest {
            Ok((busy, deadline)) => world.agenda.rest(node, busy, deadline),
            Err(panic) => world.blame(node, Property::Panic, &panic),
        }
        world.pass_turn();
    }
}

/// Whether it is about something that only an ensemble with a sound quorum can do.
pub fn needs_a_quorum(violation: &Violation) -> bool {
    matches!(violation.property, Property::L1 | Property::L2 | Property::A2)
}

impl World {
    pub fn new(plan: Plan, options: Options, pulse: Pulse) -> World {
        let mut agenda = Agenda::default();
        let ensemble = &plan.ensemble;
        let config = ensemble.config(ensemble.servers[0].id);
        let settings = Settings {
            extended_types: config.extended_types,
            enforce_quota: config.enforce_quota,
            reconfig_enabled: config.reconfig_enabled,
            super_digest: config.super_digest,
            ..Settings::default()
        };
        let (tick, init_limit, sync_limit) = (config.tick, config.init_limit, config.sync_limit);
        let timing = Timing { tick, init_limit, sync_limit, lag: plan.lag() };
        let machines = ensemble.servers.iter().enumerate();
        let mut world = World {
            options,
            faults: Faults::new(&plan, &mut agenda),
            agenda,
            executor: Executor::new(),
            net: Net::new(&plan.network, plan.seed),
            servers: machines.map(|(node, server)| Machine::new(node, server, &plan)).collect(),
            troupe: Troupe::default(),
            guests: Vec::new(),
            memberships: Memberships::new(ensemble.first_membership()),
            overtaxed: false,
            checker: Checker::new(settings, timing),
            timing,
            cut: None,
            digest: Digest::default(),
            events: 0,
            elections: 0,
            uptime: Uptime::default(),
            marks: vec![0; Mark::ALL.len()],
            story: Vec::new(),
            readings: Vec::new(),
            effort: Effort::default(),
            pulse,
            plan: Rc::new(plan),
        };
        world.net.tap = world.options.messages.then(Box::default);
        for server in &world.plan.clone().ensemble.servers {
            let node = world.add_node(server.id, nanos(server.distance));
            world.net.links.place(node, server.id);
        }
        world.add_node(0, 0);
        world
    }

    pub fn add_node(&mut self, name: u64, distance: Nanos) -> Node {
        self.executor.add_node();
        self.net.add_node(name, distance);
        self.agenda.add_node()
    }

    pub fn director(&self) -> Node {
        self.servers.len()
    }

    pub fn first_guest(&self) -> Node {
        self.director() + 1 + self.troupe.members.len()
    }

    pub fn node_count(&self) -> usize {
        self.first_guest() + self.guests.len()
    }

    pub fn party(&self, node: Node) -> Option<Party> {
        match self.servers.get(node) {
            Some(server) => Some(Party::Server(server.state.id)),
            None => {
                let guest = self.guest(node).map(|guest| guest.id);
                guest.or_else(|| Some(self.actor(node)?.client)).map(Party::Client)
            }
        }
    }

    pub fn is_running(&self, node: Node) -> bool {
        match self.servers.get(node) {
            Some(server) => server.state.activity != Activity::Down,
            None => self.guest(node).is_some_and(|guest| !guest.done),
        }
    }

    pub fn now(&self) -> Duration {
        Duration::from_nanos(self.agenda.now())
    }

    pub fn clock_of(&self, node: Node) -> Now {
        self.servers[node].clock.read(self.agenda.now())
    }

    /// Lets things happen until it is some node's turn. A run that is cut goes to the director.
    pub fn pass_turn(&mut self) {
        let node = sandbox::catch(|| self.next_turn()).unwrap_or_else(|panic| {
            self.fail(Property::Panic, format!("The testbed {panic}"));
            self.director()
        });
        self.pulse.beat(self.agenda.now());
        STAMP.set(Some((self.agenda.now(), self.party(node))));
        self.executor.give_turn(node, self.agenda.now());
    }

    fn next_turn(&mut self) -> Node {
        self.pass_on_endings();
        while self.cut.is_none() {
            let due = match self.agenda.advance().expect("the director has a deadline") {
                Next::Turn(node) => {
                    self.events += 1;
                    self.effort.hook_calls = 0;
                    self.digest.word(self.agenda.now() ^ (node as u64) << 48);
                    return node;
                }
                Next::Due(due) => due,
            };
            let party = match due {
                Due::DiskStep(node, _) => self.party(node as Node),
                _ => None,
            };
            STAMP.set(Some((self.agenda.now(), party)));
            match due {
                Due::Arrival(end) => self.net.arrive(&mut self.agenda, end),
                Due::DiskStep(node, lane) => self.step_disk(node as Node, lane),
                Due::Strike(fault) => self.strike(fault as usize),
                Due::Flap(fault) => self.flap(fault as usize),
                Due::Lift(fault) => self.lift(fault as usize),
                Due::FirstStart(node) => {
                    self.release(node as Node);
                    self.settle();
                }
                Due::Halt => self.cut = Some(Cut::Halted),
            }
        }
        self.director()
    }

    pub fn send(&mut self, end: End, bytes: Bytes) -> usize {
        self.digest.bytes(&bytes);
        self.meter_send(end, bytes.len());
        self.net.send(&mut self.agenda, end, bytes)
    }

    pub fn observe(&mut self, observation: Observation<'_>) {
        if self.cut.is_none()
            && let Err(violation) = self.checker.observe(self.now(), observation)
        {
            self.stop(violation);
        }
    }

    /// Liveness is not owed from here on.
    pub fn unsettle(&mut self) {
        self.observe(Observation::Fault);
    }

    /// Liveness is owed again, if nothing is wrong any more.
    pub fn settle(&mut self) {
        let is_sound = |server: &Machine| {
            server.state.activity != Activity::Down
                && !server.stopping
                && !server.disk.has_trouble()
        };
        if !self.faults.any_in_force() && self.servers.iter().all(is_sound) {
            self.observe(Observation::Healed);
        }
    }

    /// `what` goes on from the node's name.
    pub fn blame(&mut self, node: Node, property: Property, what: &str) {
        let message = match self.party(node) {
            Some(Party::Server(id)) => format!("Server {id} {what}."),
            Some(Party::Client(id)) => format!("Client {id} {what}."),
            None => format!("The testbed {what}."),
        };
        self.fail(property, message);
    }

    pub fn fail(&mut self, property: Property, message: String) {
        self.stop(Violation::new(property, self.now(), message));
    }

    fn stop(&mut self, violation: Violation) {
        let excused = self.overtaxed && needs_a_quorum(&violation);
        self.cut.get_or_insert(if excused { Cut::Halted } else { Cut::Broken(violation) });
    }

    pub fn tell(&mut self, node: Option<Node>, what: impl FnOnce() -> Happening) {
        if self.options.story && self.cut.is_none() {
            let server = node.map(|node| self.servers[node].state.id);
            self.story.push(Beat { at: self.now(), server, what: what() });
        }
    }

    pub fn tell_harm(&mut self, node: Node, harms: impl IntoIterator<Item = (File, Harm)>) {
        for (file, harm) in harms {
            let what = || Happening::DiskHarmed { file: file.to_string(), harm: harm.to_string() };
            self.tell(Some(node), what);
        }
    }
}
