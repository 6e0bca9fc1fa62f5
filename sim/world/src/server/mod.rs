//! The machine under a server: what outlasts its process, and how that process starts and ends.

mod hooks;
mod ledger;
mod process;
mod runaway;
mod trace;
mod witness;

use std::cell::Cell;
use std::rc::Rc;

use zoosim_check::ServerEvent;
use zoosim_server::Audit;
use zoosim_server::hooks::{Buggify, Standing};
use zoosim_server::inspect::Contents;
use zoosim_server::io::Lane;
use zoosim_wire::Zxid;

use crate::agenda::Node;
use crate::clock::{Clock, Nanos};
use crate::disk::{self, Disk, Files};
use crate::faults::disk_moment;
use crate::plan::{Plan, ServerPlan};
use crate::random::{Purpose, Stream};
use crate::story::{Activity, DiskState, Happening, ServerState};
use crate::world::World;
use ledger::Ledger;
pub use runaway::Effort;

pub struct Machine {
    pub state: ServerState,
    pub clock: Clock,
    pub disk: Disk,
    pub powered: bool,
    /// How many things keep its process from starting: faults, and a late start.
    pub held_down: u32,
    /// Its process has been asked to shut down.
    pub stopping: bool,
    pub elected_at: Nanos,
    pub membership_version: Zxid,
    /// It was wiped or had bit rot at some time.
    pub was_harmed: bool,
    /// Since it was new or last wiped, it has stored that it is intact, or a file has rotted.
    pub may_have_lost: bool,
    /// Where its newest process leaves what it holds as it ends, if the story is wanted.
    remains: Option<Rc<Cell<Contents>>>,
    /// Transactions proposed or applied in this batch.
    handled: u64,
    /// Batches in a row that did nothing but ask for the next.
    spins: u32,
    ledger: Ledger,
    entropy: Stream,
    /// For each buggify point that is on, its chance.
    buggify: Vec<Option<(f64, Stream)>>,
}

impl Machine {
    pub fn new(node: Node, server: &ServerPlan, plan: &Plan) -> Machine {
        let (id, seed) = (server.id, plan.seed);
        let buggify = |point: &Buggify| {
            let chance = *plan.buggify.get(point)?;
            // Named by id, so that a new point in the catalogue moves no other.
            let name: Vec<u64> = point.id().bytes().map(u64::from).chain([id]).collect();
            Some((chance, Stream::new(seed, Purpose::Buggify, &name)))
        };
        Machine {
            state: ServerState { id, ..ServerState::default() },
            clock: Clock::new(server.drift_ppm, Stream::new(seed, Purpose::Clock, &[id])),
            disk: Disk::new(node, &plan.disk, seed, id),
            powered: false,
            held_down: 1,
            stopping: false,
            elected_at: 0,
            membership_version: Zxid::ZERO,
            was_harmed: false,
            may_have_lost: false,
            remains: None,
            handled: 0,
            spins: 0,
            ledger: Ledger::default(),
            entropy: Stream::new(seed, Purpose::Server, &[id]),
            buggify: Buggify::ALL.iter().map(buggify).collect(),
        }
    }

    pub fn wipe(&mut self) {
        (self.disk.files, self.was_harmed, self.may_have_lost) = (Files::default(), true, false);
    }

    /// A blank server calls itself damaged until it has been synced, though it has lost nothing.
    fn admits_damage(&self, standing: Standing) -> bool {
        standing == Standing::Damaged && self.may_have_lost
    }

    /// All that is known of the server, once the run has ended its process.
    pub fn portrait(&self) -> ServerState {
        let audit = self.audit();
        let disk = audit.as_ref().map(|audit| DiskState {
            accepted_epoch: audit.accepted,
            current_epoch: audit.current,
            standing: format!("{:?}", audit.standing).to_lowercase(),
        });
        ServerState {
            durable: audit.as_ref().ok().map(|audit| audit.last),
            disk: disk.as_ref().ok().cloned(),
            unreadable: disk.err().cloned(),
            contents: self.remains.as_ref().map(|remains| remains.take()).unwrap_or_default(),
            ..self.state.clone()
        }
    }

    /// What recovery would find if all that is not synced were lost.
    pub fn audit(&self) -> Result<Audit, String> {
        zoosim_server::audit(|file| self.disk.files.durable(file))
    }
}

impl World {
    /// Starts the server's process, unless it runs or something holds it down.
    pub fn revive(&mut self, node: Node) {
        let machine = &mut self.servers[node];
        if machine.held_down > 0 || machine.state.activity != Activity::Down {
            return;
        }
        machine.powered = true;
        machine.state.activity = Activity::Recovering;
        self.executor.start(node, format!("server-{}", machine.state.id), process::run);
        self.net.power_on(&mut self.agenda, node);
        self.agenda.wake(node);
        self.report(node, ServerEvent::Started);
        self.tell(Some(node), || Happening::Started);
    }

    /// Takes away one of the things that hold the server down.
    pub fn release(&mut self, node: Node) {
        self.servers[node].held_down -= 1;
        self.revive(node);
    }

    pub fn crash(&mut self, node: Node) {
        self.net.kill(&mut self.agenda, node);
        self.end_process(node);
    }

    pub fn cut_power(&mut self, node: Node) {
        self.net.power_off(&mut self.agenda, node);
        self.end_process(node);
        self.servers[node].powered = false;
        let harm = self.servers[node].disk.lose_power();
        self.tell_harm(node, harm);
    }

    pub fn step_disk(&mut self, node: Node, lane: Lane) {
        let machine = &mut self.servers[node];
        let Some(step) = machine.disk.step(&mut self.agenda, lane) else { return };
        trace::disk(&step.op, step.failed);
        let kind = disk_moment(&step.op) as u64;
        self.digest
            .words(&[self.agenda.now(), (node as u64) << 16 | kind << 1 | u64::from(step.failed)]);
        if step.failed {
            machine.ledger = Ledger::default();
            self.tell(Some(node), || Happening::DiskFailed { op: disk::describe(&step.op) });
            self.tell_harm(node, step.harm);
            self.settle();
        } else {
            machine.ledger.note(&step.op);
            self.meter_disk(node, &step.op);
            self.note_disk_step(node, &step.op);
        }
    }

    fn end_process(&mut self, node: Node) {
        let machine = &mut self.servers[node];
        if std::mem::take(&mut machine.state.activity) == Activity::Down {
            return;
        }
        (machine.state.serving, machine.stopping) = (false, false);
        machine.ledger = Ledger::default();
        machine.disk.abandon_jobs();
        self.note_uptime();
        self.executor.kill(node);
        self.agenda.clear(node);
        self.drop_pauses(node);
        self.report(node, ServerEvent::Stopped);
        let (durable, logged) = (self.report_durable(node), self.servers[node].state.logged);
        self.tell(Some(node), || Happening::Down { logged, durable });
    }
}
