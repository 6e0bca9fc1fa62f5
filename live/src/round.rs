//! The phases of a round: faults and work, healing, and a read-back from the least that survives.

use std::cell::Cell;
use std::path::Path;
use std::rc::Rc;
use std::time::Duration;
use std::{fs, io};

use zoosim_check::{Property, ServerId};
use zoosim_player::Client;
use zoosim_scenarios::{Action, ClientPlan, Step};
use zoosim_wire::{CreateMode, Request};
use zoosim_world::{FIRST_PROBE, Party, Plan, Seat};

use crate::clients::{Guest, Order};
use crate::faults::{self, dispensable};
use crate::stage::{Halt, Stage};

/// In ticks: how long clients may go on with their plans once the ensemble has healed.
const GRACE: u32 = 60;
/// This client, plus N, watches the whole tree from server N. Its events tell the checker about
/// expiries, the reaper's deletes, and writes whose replies were lost.
pub const WITNESS: u32 = FIRST_PROBE - 1000;
/// In ticks. A client with a short timeout is soon back after an election.
const WITNESS_TIMEOUT: u32 = 6;
const PLANTER_TIMEOUT: Duration = Duration::from_secs(60);

pub struct Round<'a> {
    stage: &'a Rc<Stage>,
    plan: &'a Plan,
    probes: Cell<u32>,
}

impl<'a> Round<'a> {
    pub fn new(stage: &'a Rc<Stage>, plan: &'a Plan) -> Self {
        Round { stage, plan, probes: Cell::new(FIRST_PROBE) }
    }

    pub async fn play(&self, seed: u64, roll_back: bool) -> Result<(), Halt> {
        for server in self.stage.ids() {
            let id = WITNESS + server as u32;
            let witness = Client::witness(id, server, WITNESS_TIMEOUT * self.stage.plan.tick);
            Guest::start(self.stage, id, witness);
        }
        self.plant().await?;
        self.work().await?;
        self.read_back(&self.stage.ids()).await?;
        self.hand_over(seed, roll_back).await
    }

    /// A workload begins by making the nodes that it works on. Were those requests lost while the
    /// servers warm up, most others would only be refused. So they are also sent ahead.
    async fn plant(&self) -> Result<(), Halt> {
        let steps = self.plan.clients.iter().flat_map(|client| &client.steps);
        let is_seedling = |step: &&Step| match &step.action {
            Action::Send(Request::Create(create)) => {
                step.at.is_zero() && create.mode() == Some(CreateMode::Persistent)
            }
            _ => false,
        };
        let steps = steps.filter(is_seedling).cloned().collect();
        let plan = ClientPlan { steps, timeout: PLANTER_TIMEOUT, ..ClientPlan::default() };
        let planter = self.errand(|id| Client::new(&ClientPlan { id, ..plan }, &self.stage.ids()));
        planter.tell(Order::Finish);
        self.stage.expect(Property::L1, "No write had completed", || planter.is_done()).await
    }

    async fn work(&self) -> Result<(), Halt> {
        let (stage, plan, servers) = (self.stage, self.plan, self.stage.ids());
        stage.phase("faults and workload begin");
        let start = |plan: &ClientPlan| {
            let mut client = Client::new(plan, &servers);
            client.postpone(stage.now());
            Guest::start(stage, plan.id, client)
        };
        let guests: Vec<_> = plan.clients.iter().map(start).collect();
        let ids: Vec<u32> = plan.clients.iter().map(|client| client.id).collect();
        let postpone = |span| guests.iter().for_each(|guest| guest.tell(Order::Postpone(span)));
        faults::play(stage, &plan.faults, &ids, plan.duration, postpone).await?;

        stage.phase("all faults are healed");
        stage.settle().await?;
        let are_done = || guests.iter().all(Guest::is_done);
        guests.iter().for_each(|guest| guest.tell(Order::Finish));
        stage.wait(GRACE * plan.ensemble.tick, are_done).await?;
        guests.iter().for_each(|guest| guest.tell(Order::WindDown));
        stage.expect(Property::L3, "A client was still waiting", are_done).await
    }

    /// A bare quorum takes a write, and is killed. Then a quorum that shares as few servers with it
    /// as can be must have that write, as must all in the end. A plain restart of all would let one
    /// server's loss hide behind the others.
    async fn hand_over(&self, seed: u64, roll_back: bool) -> Result<(), Halt> {
        let (stage, all) = (self.stage, self.stage.ids());
        let mut voters: Vec<_> = stage.plan.ids(Seat::Voter).collect();
        let turn = seed % voters.len() as u64;
        voters.rotate_left(turn as usize);
        let without = |gone: &[ServerId]| -> Vec<_> {
            voters.iter().copied().filter(|id| !gone.contains(id)).collect()
        };
        let behind = dispensable(stage, Vec::new(), &voters);
        let writers = without(&behind);
        let late = dispensable(stage, Vec::new(), &writers);
        let heirs = without(&late);
        let rolled_back: Vec<_> =
            writers.iter().copied().filter(|id| roll_back && heirs.contains(id)).collect();

        stage.phase("a bare quorum takes a last write");
        for &id in &rolled_back {
            let server = &mut stage.server(id);
            server.pause();
            copy_folder(&server.data(), &server.home.join("backup"))?;
            server.resume();
        }
        self.kill(&behind).await?;
        stage.settle().await?;
        let probe = self.errand(|id| Client::probe(id, &writers));
        stage.expect(Property::L1, "No write had completed", || probe.is_done()).await?;

        stage.phase("all servers are killed, and another bare quorum is read back");
        self.kill(&Vec::from_iter(all.iter().copied().filter(|id| !behind.contains(id)))).await?;
        for &id in &rolled_back {
            let server = stage.server(id);
            fs::remove_dir_all(server.data())?;
            fs::rename(server.home.join("backup"), server.data())?;
            let text = format!("roll-back puts an old copy in place of the data of server {id}");
            faults::note(stage, "roll-back", text, vec![Party::Server(id)]);
        }
        heirs.iter().for_each(|&id| stage.server(id).release());
        self.read_back(&heirs).await?;
        // The loss has been read. A server that still has the write may rightly refuse to rejoin.
        if roll_back {
            return Ok(());
        }

        stage.phase("the other servers return, and are read back");
        let rest: Vec<_> = all.into_iter().filter(|id| !heirs.contains(id)).collect();
        rest.iter().for_each(|&id| stage.server(id).release());
        self.read_back(&rest).await
    }

    async fn kill(&self, ids: &[ServerId]) -> Result<(), Halt> {
        ids.iter().for_each(|&id| self.stage.server(id).kill());
        let are_gone = || ids.iter().all(|&id| self.stage.server(id).is_gone());
        self.stage.expect(Property::Panic, "A killed server had not ended", are_gone).await
    }

    async fn read_back(&self, servers: &[ServerId]) -> Result<(), Halt> {
        self.stage.settle().await?;
        let read = |&server| (server, self.errand(|id| Client::reader(id, server)));
        for (server, reader) in servers.iter().map(read).collect::<Vec<_>>() {
            let failure = format!("The tree of server {server} could not be read");
            self.stage.expect(Property::L2, &failure, || reader.is_done()).await?;
        }
        Ok(())
    }

    fn errand(&self, make: impl FnOnce(u32) -> Client) -> Guest {
        let id = self.probes.replace(self.probes.get() + 1);
        Guest::start(self.stage, id, make(id))
    }
}

fn copy_folder(from: &Path, to: &Path) -> io::Result<()> {
    fs::create_dir(to)?;
    for entry in fs::read_dir(from)? {
        let entry = entry?;
        match entry.file_type()?.is_dir() {
            true => copy_folder(&entry.path(), &to.join(entry.file_name()))?,
            false => drop(fs::copy(entry.path(), to.join(entry.file_name()))?),
        }
    }
    Ok(())
}
