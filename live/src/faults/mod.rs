//! Carries out a plan's faults with signals and relays.

mod aim;

use std::cell::Cell;
use std::time::Duration;

use zoosim_check::Property;
use zoosim_reports::timeline::Strike;
use zoosim_world::{Fault, FaultKind, Happening, Party, Target, Who};

use crate::ensemble::{Mode, Server};
use crate::network::Hindrance;
use crate::stage::{Halt, Stage};
use aim::aim;
pub use aim::dispensable;

/// A fault in force.
struct Active<'a> {
    fault: &'a Fault,
    /// Its place in the journal, which also names its rules in the network.
    number: usize,
    targets: Vec<Party>,
    peers: Vec<Party>,
    since: Duration,
}

/// Strikes each fault when it is due and someone has the role that it aims at, and heals all at
/// `duration`.
///
/// The plan's clock stands still while a server's process starts, and `stalled` is told for how
/// long. Otherwise a slow start would use up the time for work and for the faults that follow.
pub async fn play(
    stage: &Stage,
    faults: &[Fault],
    clients: &[u32],
    duration: Duration,
    stalled: impl Fn(Duration),
) -> Result<(), Halt> {
    let (mut waiting, mut active) = (Vec::from_iter(faults), Vec::<Active>::new());
    let mut origin = stage.now();
    loop {
        let clock = stage.now() - origin;
        let is_over = |it: &mut Active| {
            clock >= duration || it.fault.lasts.is_some_and(|lasts| clock - it.since >= lasts)
        };
        active.extract_if(.., is_over).for_each(|over| over.undo(stage));
        if clock >= duration {
            return Ok(());
        }
        waiting.retain(|fault| {
            let Some(aimed) = Active::aim(stage, clients, fault, clock) else { return true };
            active.extend(aimed.inflict(stage));
            false
        });
        active.iter().for_each(|it| it.flap(stage, clock));
        stage.pulse().await?;
        origin += await_starts(stage, &stalled).await?;
    }
}

/// Returns how long it took.
async fn await_starts(stage: &Stage, stalled: impl Fn(Duration)) -> Result<Duration, Halt> {
    let (began, told) = (stage.now(), Cell::new(stage.now()));
    for id in stage.ids() {
        let has_started = || {
            let server = stage.server(id);
            let is_starting = server.mode == Mode::Starting && !server.is_paused();
            if is_starting {
                let now = stage.now();
                stalled(now - told.replace(now));
            }
            !is_starting
        };
        stage.expect(Property::L2, &format!("Server {id} had not started"), has_started).await?;
    }
    Ok(told.get() - began)
}

/// Notes a fault that has struck, and returns its place in the journal.
pub fn note(stage: &Stage, kind: &str, text: String, lanes: Vec<Party>) -> usize {
    let (from, faults) = (stage.now(), &mut stage.journal.borrow_mut().faults);
    faults.push(Strike { kind: kind.into(), text, lanes, from, until: Some(from) });
    faults.len() - 1
}

impl<'a> Active<'a> {
    fn aim(stage: &Stage, clients: &[u32], fault: &'a Fault, clock: Duration) -> Option<Self> {
        if clock < fault.at {
            return None;
        }
        let (everyone, pick) = (Target::Role(Who::All), fault.pick);
        let targets = aim(stage, clients, &fault.target, pick);
        let mut peers = aim(stage, clients, fault.peer.as_ref().unwrap_or(&everyone), pick);
        // With every server as the target, the fault is between each two of them.
        if peers != targets {
            peers.retain(|peer| !targets.contains(peer));
        }
        let number = stage.journal.borrow().faults.len();
        let is_aimed = !(targets.is_empty() || fault.kind.is_network() && peers.is_empty());
        is_aimed.then_some(Active { fault, number, targets, peers, since: clock })
    }

    /// Returns itself if it has to be undone.
    fn inflict(mut self, stage: &Stage) -> Option<Self> {
        use FaultKind::*;
        let (&Fault { kind, by, .. }, number, network) = (self.fault, self.number, &stage.network);
        let (targets, peers) = (&self.targets[..], &self.peers[..]);
        let between = |a, b, hindrance| network.obstruct_both_ways(number, a, b, hindrance);
        match kind {
            // A paused client neither sends nor hears.
            Pause if matches!(targets[0], Party::Client(_)) => {
                between(targets, peers, Hindrance::Blocked);
            }
            Partition | Flap => between(targets, peers, Hindrance::Blocked),
            OneWayOut => network.obstruct(number, targets, peers, Hindrance::Blocked),
            OneWayIn => network.obstruct(number, peers, targets, Hindrance::Blocked),
            SlowLink => between(targets, peers, Hindrance::Slower(by)),
            Refuse => between(targets, peers, Hindrance::RefusesDials),
            Bridge => {
                let (left, right) = peers.split_at(peers.len() / 2);
                between(left, right, Hindrance::Blocked);
            }
            Reset => network.reset(targets, peers).then_some(())?,
            _ => {
                self.targets
                    .retain(|it| matches!(*it, Party::Server(id) if stage.server(id).is_up()));
                self.targets.first()?;
                self.on_servers(stage, [Server::kill, Server::stop, Server::pause]);
            }
        }
        let peers = if kind.is_network() { self.peers.clone() } else { Vec::new() };
        let began = Happening::FaultBegan { fault: 0, kind, targets: self.targets.clone(), peers };
        note(stage, kind.id(), began.to_string(), self.targets.clone());
        if kind.is_instant() {
            return None;
        }
        stage.journal.borrow_mut().faults[number].until = None;
        Some(self)
    }

    fn flap(&self, stage: &Stage, clock: Duration) {
        if self.fault.kind == FaultKind::Flap {
            stage.network.lift(self.number);
            let turns = (clock - self.since).as_nanos() / self.fault.by.as_nanos().max(1);
            if turns.is_multiple_of(2) {
                let Active { number, targets, peers, .. } = self;
                stage.network.obstruct_both_ways(*number, targets, peers, Hindrance::Blocked);
            }
        }
    }

    fn undo(self, stage: &Stage) {
        stage.network.lift(self.number);
        self.on_servers(stage, [Server::release, Server::release, Server::resume]);
        stage.journal.borrow_mut().faults[self.number].until = Some(stage.now());
    }

    /// Does to each target what goes with this kind of fault.
    fn on_servers(&self, stage: &Stage, [crash, stop, pause]: [fn(&mut Server); 3]) {
        let act = match self.fault.kind {
            FaultKind::Crash => crash,
            FaultKind::Stop => stop,
            FaultKind::Pause => pause,
            _ => return,
        };
        for target in &self.targets {
            if let Party::Server(id) = *target {
                act(&mut stage.server(id));
            }
        }
    }
}
