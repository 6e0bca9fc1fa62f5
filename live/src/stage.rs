//! What the tasks of one run share: the servers, the network, the clock and the journal.

use std::cell::{RefCell, RefMut};
use std::io;
use std::rc::Rc;
use std::time::{Duration, Instant};

use tempfile::TempDir;
use tokio::task::spawn_local;
use tokio::time::{sleep, timeout};
use zoosim_check::{Evidence, Property, ServerId, Violation};
use zoosim_reports::timeline::{Band, Role};
use zoosim_world::{Ensemble, Party};

use crate::ensemble::{self, Mode, Server};
use crate::journal::Journal;
use crate::network::{Dial, Network};
use crate::{Error, Live};

/// How often the director looks at what it waits for.
pub const PULSE: Duration = Duration::from_millis(10);
/// In a longer pulse this process stood still, as after Ctrl-Z, and with it the relays. The servers
/// are not to blame for that time.
const LONGEST_PULSE: Duration = Duration::from_millis(500);
/// A server that does not answer `srvr` in this time is asked again.
const ANSWER_TIME: Duration = Duration::from_secs(5);

/// Why a run cannot go on.
pub enum Halt {
    Broken(Violation),
    Failed(Error),
}

impl From<io::Error> for Halt {
    fn from(error: io::Error) -> Halt {
        Halt::Failed(error.into())
    }
}

pub struct Stage {
    pub plan: Ensemble,
    pub network: Rc<Network>,
    pub journal: RefCell<Journal>,
    pub servers: RefCell<Vec<Server>>,
    pub patience: Duration,
    began: Instant,
    /// After the servers, so that it is removed once they have ended.
    _root: TempDir,
}

impl Stage {
    pub async fn new(live: &Live, plan: &Ensemble) -> io::Result<Rc<Stage>> {
        let root = TempDir::with_prefix("zoosim-live-")?;
        let network = Rc::default();
        let servers = ensemble::prepare(plan, &live.launch, &network, root.path()).await?;
        let stage = Rc::new(Stage {
            plan: plan.clone(),
            network,
            journal: RefCell::default(),
            servers: RefCell::new(servers),
            patience: live.patience,
            began: Instant::now(),
            _root: root,
        });
        for id in stage.ids() {
            spawn_local(Rc::clone(&stage).follow(id));
        }
        Ok(stage)
    }

    pub fn now(&self) -> Duration {
        self.began.elapsed()
    }

    pub fn ids(&self) -> Vec<ServerId> {
        self.plan.servers.iter().map(|server| server.id).collect()
    }

    pub fn server(&self, id: ServerId) -> RefMut<'_, Server> {
        RefMut::map(self.servers.borrow_mut(), |servers| {
            servers.iter_mut().find(|server| server.id == id).expect("the id is from the plan")
        })
    }

    /// Of those that say that they lead, the one that is furthest on.
    pub fn leader(&self) -> Option<ServerId> {
        let servers = self.servers.borrow();
        let leaders = servers.iter().filter(|it| it.mode == Mode::Leading && !it.is_paused());
        leaders.max_by_key(|server| server.zxid).map(|server| server.id)
    }

    pub fn client_dial(&self, client: u32, server: ServerId) -> Dial {
        let address = self.server(server).client_address();
        Dial { from: Party::Client(client), to: Party::Server(server), address, retries: 0 }
    }

    pub fn phase(&self, text: &'static str) {
        self.journal.borrow_mut().phases.push((self.now(), text));
    }

    /// Starts the servers. If they never serve, the fault is with their command.
    pub async fn open(&self) -> Result<(), Halt> {
        self.settle().await.map_err(|halt| match halt {
            Halt::Broken(Violation { message, evidence, .. }) => {
                let output: String = evidence.iter().map(|it| format!("\n  {}", it.text)).collect();
                Halt::Failed(Error::Other(format!("the ensemble did not start. {message}{output}")))
            }
            failed => failed,
        })
    }

    /// Waits until there is a leader, and every server that no fault keeps down is serving.
    pub async fn settle(&self) -> Result<(), Halt> {
        self.expect(Property::L1, "No server was leading", || self.leader().is_some()).await?;
        for id in self.ids() {
            self.expect(Property::L2, &format!("Server {id} was not serving"), || {
                let server = self.server(id);
                server.is_held() || matches!(server.mode, Mode::Leading | Mode::Following)
            })
            .await?;
        }
        Ok(())
    }

    /// `failure` says what is wrong if `goal` stays out of reach.
    pub async fn expect(
        &self,
        property: Property,
        failure: &str,
        goal: impl Fn() -> bool,
    ) -> Result<(), Halt> {
        if self.wait(self.patience, goal).await? {
            return Ok(());
        }
        let message = format!("{failure} after {:?}.", self.patience);
        Err(Halt::Broken(Violation::new(property, self.now(), message)))
    }

    /// Returns whether `goal` was reached within `limit`.
    pub async fn wait(&self, limit: Duration, goal: impl Fn() -> bool) -> Result<bool, Halt> {
        let (mut waited, mut last) = (Duration::ZERO, self.now());
        while !goal() {
            if waited >= limit {
                return Ok(false);
            }
            self.pulse().await?;
            let before = std::mem::replace(&mut last, self.now());
            waited += LONGEST_PULSE.min(last - before);
        }
        Ok(true)
    }

    /// Looks after the processes, and lets the other tasks run for a moment.
    pub async fn pulse(&self) -> Result<(), Halt> {
        for id in self.ids() {
            let (time, mut server) = (self.now(), self.server(id));
            let ended = server.tend()?;
            self.note_role(&server);
            if let Some(status) = ended {
                let message = format!("Server {id} ended by itself, with status {status}.");
                let mut violation = Violation::new(Property::Panic, time, message);
                let line = |text| Evidence { time, record: None, text };
                violation.evidence = server.last_words().into_iter().map(line).collect();
                return Err(Halt::Broken(violation));
            }
        }
        sleep(PULSE).await;
        self.journal.borrow_mut().garbled.take().map_or(Ok(()), |it| Err(Halt::Broken(it)))
    }

    fn note_role(&self, server: &Server) {
        let (role, label) = match server.mode {
            Mode::Down => (Role::Down, "is down"),
            Mode::Starting => (Role::Recovering, "starts"),
            Mode::Looking => (Role::Looking, "has no leader"),
            Mode::Following => (Role::Following, "follows"),
            Mode::Leading => (Role::Leading, "leads"),
        };
        let (lane, roles) = (Party::Server(server.id), &mut self.journal.borrow_mut().roles);
        if roles.iter().rfind(|band| band.lane == lane).is_none_or(|band| band.role != role) {
            roles.push(Band { lane, from: self.now(), role, label: label.into() });
        }
    }

    /// Keeps asking a server for its role, past the relays.
    async fn follow(self: Rc<Self>, id: ServerId) {
        let address = self.server(id).client_address();
        loop {
            let life = self.server(id).life;
            let answer = timeout(ANSWER_TIME, ensemble::ask(address)).await;
            let is_serving = {
                let (mut server, mut journal) = (self.server(id), self.journal.borrow_mut());
                if let Some(status) = answer.ok().and_then(Result::ok)
                    && server.is_up()
                    && server.life == life
                {
                    (server.mode, server.zxid) = (status.mode, status.zxid);
                    journal.saw(status.zxid);
                    if status.mode == Mode::Leading {
                        journal.leaders.entry(status.zxid.epoch()).or_insert(id);
                    }
                    journal.version = journal.version.take().or(status.version);
                }
                matches!(server.mode, Mode::Leading | Mode::Following)
            };
            sleep(if is_serving { self.plan.tick / 2 } else { 3 * PULSE }).await;
        }
    }
}
