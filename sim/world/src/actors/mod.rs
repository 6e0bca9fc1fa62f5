//! Hosts an application. Each actor is a node, and a client to faults and checkers.

mod faults;
mod link;
mod phases;
mod platform;
mod process;

use std::collections::BTreeMap;
use std::error::Error;
use std::rc::Rc;

use zoosim_app::{ActorId, Breach, Instance, Lifecycle};
use zoosim_check::Property;
use zoosim_client::Settings;

use crate::agenda::Node;
use crate::clock::{NEVER, Nanos, nanos};
use crate::guest::CLIENT_NAMES;
use crate::random::{Purpose, Stream};
use crate::sandbox;
use crate::story::Happening;
use crate::world::{self, World};
use link::Links;
use platform::Simulated;
use process::{Process, Turn};

/// Of all actors in one run. An ordinary run takes a few thousand.
const MOST_TURNS: u64 = 1_000_000;

#[derive(Default)]
pub struct Troupe {
    /// The plan's actors and then the audits. Their nodes follow the director's.
    pub members: Vec<Member>,
    pub application: Option<Rc<dyn Instance>>,
    /// The sessions that have not ended, with their actors' places in `members`.
    sessions: BTreeMap<i64, usize>,
    /// How many of the checker's ended sessions have been passed on.
    endings_seen: usize,
    /// The `expire` faults that lasted until the sessions were gone.
    pub expiries: Vec<usize>,
    turns: u64,
}

pub struct Member {
    pub client: u32,
    pub is_audit: bool,
    id: ActorId,
    settings: Settings,
    lives: u32,
    /// By faults, and for an audit until its time has come.
    held_down: u32,
    starts_at: Nanos,
    finished: bool,
    /// Both are taken out for a turn.
    process: Option<Process>,
    links: Option<Links>,
}

impl Member {
    pub fn is_running(&self) -> bool {
        self.process.is_some() && !self.finished
    }
}

async fn run(node: Node) {
    world::take_turns(node, |shared| (0, shared.borrow_mut().actor_turn(node))).await
}

impl World {
    /// Before any guest is added.
    pub fn add_actors(&mut self) {
        let plan = self.plan.clone();
        let Some(application) = &plan.application else { return };
        let (cast, servers) = (application.cast(), plan.ensemble.servers.iter());
        let servers: Vec<_> = servers.map(|server| server.id).collect();
        for (place, &(client, id)) in cast.iter().enumerate() {
            let actor = application.actors.get(place);
            let settings = Settings {
                hosts: servers.len(),
                timeout: actor.map_or(plan.ensemble.max_session_timeout(), |actor| actor.timeout),
                max_request: plan.ensemble.limits.max_request,
                ..Settings::default()
            };
            self.troupe.members.push(Member {
                client,
                is_audit: actor.is_none(),
                id,
                settings,
                lives: 0,
                held_down: actor.is_none().into(),
                starts_at: 0,
                finished: false,
                process: None,
                links: Some(Links::new(client, servers.clone())),
            });
            let node = self.add_node(CLIENT_NAMES + u64::from(client), 0);
            self.executor.start(node, id.to_string(), run);
            self.agenda.wake(node);
        }
        let code = application.code.as_ref().expect("a valid plan has its application's code");
        let ids = cast.iter().map(|&(_, id)| id).collect();
        let takes_notes = self.options.story;
        let instance = self.guard("The first state", |_| code.instantiate(ids, takes_notes));
        self.troupe.application = instance.map(Rc::from);
    }

    pub fn actor(&self, node: Node) -> Option<&Member> {
        self.troupe.members.get(node.checked_sub(self.director() + 1)?)
    }

    fn place_of(&self, node: Node) -> usize {
        node - self.director() - 1
    }

    fn node_of(&self, place: usize) -> Node {
        self.director() + 1 + place
    }

    /// Returns the actor's next deadline.
    fn actor_turn(&mut self, node: Node) -> Nanos {
        let (place, now) = (self.place_of(node), self.agenda.now());
        let member = &self.troupe.members[place];
        if member.process.is_none() && (member.held_down > 0 || now < member.starts_at) {
            while self.agenda.take_input(node).is_some() {}
            let member = &self.troupe.members[place];
            return if member.held_down > 0 { NEVER } else { member.starts_at };
        }
        let name = self.name_of(place);
        let turn = self.play(place, &name);
        self.troupe.turns += 1;
        if self.troupe.turns > MOST_TURNS {
            let message = format!(
                "The actors run away: they have woken {MOST_TURNS} times. \
                 Let each loop sleep for some of a second."
            );
            self.fail(Property::A3, message);
        }
        let deadline = match turn {
            None => NEVER,
            Some(Turn::Rests { until }) => until.max(now + 1),
            Some(Turn::Spins) => {
                self.fail(Property::A3, format!("{name} spins: it never waits for anything."));
                NEVER
            }
            Some(Turn::Returned(Ok(()))) => {
                let member = &mut self.troupe.members[place];
                member.finished = true;
                self.guard(name, |world| {
                    world.troupe.members[place].process.as_mut().map(Process::exit)
                });
                self.befall(place, Lifecycle::Finished, "finishes");
                NEVER
            }
            Some(Turn::Returned(Err(error))) if is_of_the_session(&*error) => {
                self.end_actor(place, &format!("gives up: {error}"));
                let starts_at = now + nanos(self.plan.ensemble.tick) / 2;
                self.troupe.members[place].starts_at = starts_at;
                starts_at
            }
            Some(Turn::Returned(Err(error))) => {
                let property = if name.is_audit { Property::A1 } else { Property::A3 };
                self.fail(property, sentence(format!("{name} failed: {error}")));
                NEVER
            }
        };
        self.hear_actors();
        deadline
    }

    /// Starts the actor if it is down, and runs it. Returns nothing if it panicked.
    fn play(&mut self, place: usize, name: &Name) -> Option<Turn> {
        let node = self.node_of(place);
        let member = &mut self.troupe.members[place];
        let mut links = member.links.take().expect("an actor has one turn at a time");
        let (process, life, client) = (member.process.take(), member.lives, member.client);
        let is_new = process.is_none();
        let mut process = process.unwrap_or_else(|| {
            let random = Stream::new(self.plan.seed, Purpose::Actor, &[client.into(), life.into()]);
            Process::new(Simulated::new(self.agenda.now(), random))
        });
        if is_new {
            self.troupe.members[place].lives += 1;
            self.befall(
                place,
                Lifecycle::Started,
                if life == 0 { "starts" } else { "starts again" },
            );
        }
        let turn = self.guard(name, |world| {
            if is_new {
                let application = world.troupe.application.as_ref().expect("the run has begun");
                let settings = world.troupe.members[place].settings.clone();
                process.start(settings, |client| application.start(name.id, life, client));
            }
            process.run(world, node, &mut links)
        });
        // A paused actor may learn of a session after its end.
        let open = links.take_welcomed().into_iter().filter(|&it| self.checker.is_session_open(it));
        self.troupe.sessions.extend(open.map(|session| (session, place)));
        let member = &mut self.troupe.members[place];
        (member.process, member.links) = (Some(process), Some(links));
        turn
    }

    /// Kills the actor's process, and returns whether it had one.
    fn kill_actor(&mut self, place: usize) -> bool {
        let member = &mut self.troupe.members[place];
        let Some(process) = member.process.take() else { return false };
        let mut links = member.links.take().expect("no actor is killed in a turn");
        let node = self.node_of(place);
        links.abandon(self, node);
        self.troupe.members[place].links = Some(links);
        self.agenda.clear(node);
        self.drop_pauses(node);
        self.guard(self.name_of(place), |_| drop(process));
        true
    }

    fn end_actor(&mut self, place: usize, how: &str) {
        if self.kill_actor(place) {
            self.befall(place, Lifecycle::Crashed, how);
        }
    }

    pub fn dismiss_actors(&mut self) {
        for place in 0..self.troupe.members.len() {
            self.troupe.members[place].held_down += 1;
            self.kill_actor(place);
        }
        // Their destructors are of no interest, now that the application is over.
        self.troupe.sessions.clear();
        self.troupe.application.as_ref().map(|application| application.take_report());
    }

    /// Tells the application of its sessions that have ended.
    #[inline]
    pub fn pass_on_endings(&mut self) {
        while !self.troupe.sessions.is_empty()
            && let Some(&session) = self.checker.ended_sessions().get(self.troupe.endings_seen)
        {
            self.troupe.endings_seen += 1;
            if let Some(place) = self.troupe.sessions.remove(&session) {
                let text = format!("no longer has session {session:#x}");
                self.befall(place, Lifecycle::SessionEnded(session), &text);
            }
        }
    }

    fn befall(&mut self, place: usize, event: Lifecycle, text: &str) {
        self.hear_actors();
        let Member { client, id, .. } = self.troupe.members[place];
        self.tell(None, || Happening::Note { client, text: text.into() });
        self.consult(|application| application.observe(id, event));
    }

    /// Takes the application's notes and breaches, and gives a turn to each actor that has woken.
    fn hear_actors(&mut self) {
        let Some(application) = &self.troupe.application else { return };
        let report = application.take_report();
        self.digest.word(report.updates);
        for (id, text) in report.notes {
            if let Some(member) = self.troupe.members.iter().find(|member| member.id == id) {
                let client = member.client;
                self.tell(None, || Happening::Note { client, text });
            }
        }
        if let Some(breach) = report.breach {
            self.fail(Property::A1, sentence(describe(&breach, "does not hold")));
        }
        for place in 0..self.troupe.members.len() {
            if self.troupe.members[place].process.as_ref().is_some_and(Process::is_awake) {
                self.agenda.wake(self.node_of(place));
            }
        }
    }

    /// Runs some of the application's code outside an actor.
    fn consult<T>(&mut self, ask: impl FnOnce(&dyn Instance) -> T) -> Option<T> {
        let application = self.troupe.application.clone()?;
        let answer = self.guard("An invariant or observer", |_| ask(&*application));
        self.hear_actors();
        answer
    }

    /// Fails the run if the application's code panics.
    fn guard<T>(
        &mut self,
        who: impl std::fmt::Display,
        work: impl FnOnce(&mut World) -> T,
    ) -> Option<T> {
        let panic = match sandbox::catch(|| work(self)) {
            Ok(result) => return Some(result),
            Err(panic) => panic,
        };
        // What led up to it comes first, and a breach may be its cause.
        self.hear_actors();
        self.fail(Property::A3, sentence(format!("{who} {panic}")));
        None
    }

    fn name_of(&self, place: usize) -> Name {
        let Member { id, is_audit, .. } = self.troupe.members[place];
        Name { id, is_audit }
    }
}

#[derive(Clone, Copy)]
struct Name {
    id: ActorId,
    is_audit: bool,
}

impl std::fmt::Display for Name {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self.is_audit {
            true => write!(f, "The audit \"{}\"", self.id.role),
            false => write!(f, "Actor {}", self.id),
        }
    }
}

/// Whether a supervisor would start the process again.
fn is_of_the_session(error: &(dyn Error + 'static)) -> bool {
    use zoosim_client::Error::{ConnectionLoss, SessionExpired, TimedOut};
    std::iter::successors(Some(error), |&error| error.source())
        .any(|it| matches!(it.downcast_ref(), Some(ConnectionLoss | SessionExpired | TimedOut)))
}

fn describe(Breach { name, detail }: &Breach, what: &str) -> String {
    let colon = if detail.is_empty() { "" } else { ": " };
    format!("\"{name}\" {what}{colon}{detail}")
}

/// On one line, with a full stop.
fn sentence(text: String) -> String {
    let text = text.lines().map(str::trim).collect::<Vec<_>>().join(" ");
    if text.ends_with('.') { text } else { text + "." }
}
