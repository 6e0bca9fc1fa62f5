//! Runs a user's command while the ensemble loses leaders, drops connections and expires sessions.

mod sessions;

use std::cell::RefCell;
use std::ffi::OsString;
use std::io;
use std::rc::Rc;
use std::time::Duration;

use nix::sys::signal::Signal;
use rand::SeedableRng;
use rand_xoshiro::Xoshiro256PlusPlus;
use tokio::time::{sleep, timeout};
use zoosim_scenarios::Dice;
use zoosim_world::{Fault, FaultKind, Party, Plan, Who};

use crate::network::{Hindrance, listen};
use crate::process::Process;
use crate::stage::{Halt, Stage};
use crate::{Keep, faults};
use sessions::{SessionTap, Sessions};

/// All of the program's connections count as this client's.
pub const CLIENT: u32 = 1;
const LOOK: Duration = Duration::from_millis(20);
/// How long an interrupted program has to clean up.
const LAST_RITES: Duration = Duration::from_secs(3);
/// How long the ensemble has to end a session.
const ENDING_TIME: Duration = Duration::from_secs(10);

#[derive(Clone, Copy, Debug, PartialEq, strum::EnumString)]
#[strum(serialize_all = "kebab-case", ascii_case_insensitive)]
pub enum Harm {
    /// The leader is killed, paused or cut off.
    Leaders,
    Connections,
    Sessions,
}

pub struct Program {
    pub command: Vec<OsString>,
    /// Each comes once in every lap, in an order that the seed picks.
    pub harms: Vec<Harm>,
    /// The mean time between a recovery and the next harm.
    pub pause: Duration,
    /// Leave standard output to the report.
    pub stdout_to_stderr: bool,
}

/// A program at work.
pub struct Running {
    process: RefCell<Process>,
    sessions: Sessions,
}

impl Program {
    pub(crate) async fn start(&self, stage: &Rc<Stage>) -> io::Result<Running> {
        let (sessions, mut hosts) = (Sessions::default(), Vec::new());
        for id in stage.ids() {
            let shared = (Rc::clone(stage), Rc::clone(&sessions));
            let tap = move || SessionTap::new(Rc::clone(&shared.0), Rc::clone(&shared.1));
            hosts.push(
                listen(&stage.network, stage.client_dial(CLIENT, id), tap).await?.to_string(),
            );
        }
        let process = Process::start(Keep::Program, &self.command, |command| {
            if self.stdout_to_stderr {
                command.stdout(io::stderr());
            }
            command.env("ZK_HOSTS", hosts.join(","))
        })?;
        Ok(Running { process: process.into(), sessions })
    }

    /// Ends only if the ensemble breaks. Each lap has the faults of `plan`, after the harms. No
    /// fault begins after `limit`.
    pub(crate) async fn harass(
        &self,
        stage: &Stage,
        running: &Running,
        plan: &Plan,
        limit: Duration,
    ) -> Result<(), Halt> {
        let (mut dice, began) = (Xoshiro256PlusPlus::seed_from_u64(plan.seed), stage.now());
        let left = || limit.saturating_sub(stage.now() - began);
        while !left().is_zero() {
            let mut harms = self.harms.clone();
            while !harms.is_empty() {
                let harm = harms.remove(dice.between(0, harms.len() as u64 - 1) as usize);
                let pause = self.pause.mul_f64(dice.between(50, 150) as f64 / 100.0);
                let is_connected = || !running.sessions.borrow().is_empty();
                stage.wait(left(), is_connected).await?;
                stage.wait(pause, || false).await?;
                if stage.wait(left(), is_connected).await? && !left().is_zero() {
                    inflict(stage, harm, &running.sessions, &mut dice).await?;
                    stage.settle().await?;
                }
            }
            if !plan.faults.is_empty() {
                faults::play(stage, &plan.faults, &[CLIENT], plan.duration.min(left()), drop)
                    .await?;
                stage.settle().await?;
            }
            stage.pulse().await?;
        }
        stage.wait(Duration::MAX, || false).await.map(drop)
    }
}

async fn inflict(
    stage: &Stage,
    harm: Harm,
    sessions: &Sessions,
    dice: &mut impl Dice,
) -> Result<(), Halt> {
    use FaultKind::*;
    let (kind, who) = match harm {
        Harm::Leaders => (*dice.one_of(&[Crash, Crash, Pause, Partition]), Who::Leader),
        Harm::Connections => (Reset, Who::Clients),
        Harm::Sessions => {
            expire(stage, sessions).await;
            return Ok(());
        }
    };
    // The others miss a silent leader only after `syncLimit`.
    let ticks = if matches!(kind, Crash | Reset) { 1 } else { stage.plan.sync_limit + 3 };
    faults::play(stage, &[Fault::new(kind, who)], &[CLIENT], ticks * stage.plan.tick, drop).await
}

async fn expire(stage: &Stage, sessions: &Sessions) {
    let Some(leader) = stage.leader() else { return };
    let (program, address) = ([Party::Client(CLIENT)], stage.server(leader).client_address());
    let servers: Vec<_> = stage.ids().into_iter().map(Party::Server).collect();
    // The program is kept away meanwhile, or it might take a session back.
    let rule = usize::MAX;
    stage.network.obstruct_both_ways(rule, &program, &servers, Hindrance::Blocked);
    for (id, resume) in sessions.take() {
        if let Ok(Ok(())) = timeout(ENDING_TIME, sessions::end(address, &resume)).await {
            faults::note(stage, "expire", format!("session {id:#x} is ended"), program.into());
        }
    }
    stage.network.reset(&program, &servers);
    stage.network.lift(rule);
}

impl Running {
    /// Its exit status.
    pub async fn ended(&self) -> u8 {
        loop {
            if let Some(status) = self.process.borrow_mut().status() {
                return status;
            }
            sleep(LOOK).await;
        }
    }

    pub async fn interrupt(&self) {
        self.process.borrow_mut().signal(Signal::SIGTERM);
        _ = timeout(LAST_RITES, self.ended()).await;
    }
}
