//! The server as its host sees it. This file routes inputs and moves between roles.

pub mod admin;

use std::mem;
use std::time::Duration;

use rand::SeedableRng;
use rand::rngs::StdRng;
use zoosim_wire::Zxid;

use crate::clients::Mode;
use crate::config::Config;
use crate::db::ImageId;
use crate::env::Env;
use crate::hooks::{Bug, Event, Hooks, Standing, StepDown};
use crate::inspect::Contents;
use crate::io::{ConnId, DiskResult, Effect, Lane, Now, Port, Remote};
use crate::listeners::Listeners;
use crate::net::Net;
use crate::replica::Replica;
use crate::store::{LogLane, Progress, Recovery};
use crate::zab::{Election, Follower, Leader, Lobby, Outcome, State, Subscribers, pass};

/// One ZooKeeper server.
///
/// Give it a batch of inputs through the `handle_*` methods, then call [`Server::poll`] and carry
/// out the effects. Call `poll` also after `new`, and when the deadline that it returned comes.
pub struct Server<H> {
    env: Env<H>,
    replica: Replica,
    role: Role,
    election: Election,
    subscribers: Subscribers,
    lobby: Lobby,
    serving: Option<Mode>,
    /// When it last lost a role in which it served, until it serves writes again.
    unavailable_since: Option<Duration>,
    /// The image that an operator is being given.
    backup: Option<ImageId>,
    listeners: Listeners,
    /// The version of the membership last acted on.
    announced: Option<Zxid>,
    /// The highest epoch that another server is known to have accepted.
    epoch_floor: u32,
}

enum Role {
    Recovering(Box<Recovery>, LogLane),
    /// Waiting for the disk, so that the history that we offer in an election is the one on it.
    Draining,
    Looking,
    Leading(Leader),
    Following(Follower),
    /// Waiting for the disk before it exits.
    Stopping,
    Stopped,
}

impl<H: Hooks> Server<H> {
    /// `entropy` must be secret and new at each start, as session passwords come from it.
    pub fn new(config: Config, entropy: [u8; 32], hooks: H, now: Now) -> Self {
        if config.membership.is_some() && pass::is_public(&config) {
            tracing::warn!(
                "with skipACL and no superDigest, any server that reaches this one may join"
            );
        }
        let mut env = Env {
            config,
            now,
            net: Net::default(),
            counters: Default::default(),
            hooks,
            rng: StdRng::from_seed(entropy),
        };
        let mut listeners = Listeners::default();
        listeners.open(&mut env);
        let mut lane = LogLane::default();
        lane.start(&mut env, Recovery::first_job());
        Server {
            replica: Replica::new(&mut env),
            env,
            role: Role::Recovering(Box::default(), lane),
            election: Election::default(),
            subscribers: Subscribers::default(),
            lobby: Lobby::default(),
            serving: None,
            unavailable_since: None,
            backup: None,
            listeners,
            announced: None,
            epoch_floor: 0,
        }
    }

    /// Copies the whole tree, so it is for debugging.
    pub fn contents(&self) -> Contents {
        Contents::of(&self.replica)
    }

    pub fn handle_accept(&mut self, now: Now, port: Port, remote: Remote) -> ConnId {
        let env = self.env.at(now);
        let conn = env.net.open(port);
        match port {
            Port::Client | Port::SecureClient => self.replica.clients.accept(env, conn, remote),
            Port::Quorum => self.lobby.accept(env, conn, &remote),
            Port::Election => self.subscribers.accept(env, conn, &remote),
        }
        conn
    }

    pub fn handle_bytes(&mut self, now: Now, conn: ConnId, bytes: &[u8]) {
        let (env, replica) = (self.env.at(now), &mut self.replica);
        match (env.net.port(conn), &mut self.role) {
            (None, _) => {}
            (Some(Port::Client | Port::SecureClient), _) => {
                env.counters.bytes_received += bytes.len() as u64;
                replica.clients.receive(env, &replica.db, conn, bytes);
            }
            (Some(Port::Election), role) if self.subscribers.holds(conn) => {
                let knock = self.subscribers.receive(env, replica, conn, bytes, |env, secret| {
                    if let Role::Following(follower) = role {
                        follower.prove(env, secret);
                    }
                });
                if let (Some(knock), Role::Looking) = (knock, role) {
                    self.election.knocked(env, knock);
                }
            }
            (Some(Port::Election), _) => self.election.receive(env, replica, conn, bytes),
            (Some(Port::Quorum), Role::Following(follower)) if follower.conn() == conn => {
                if let Err(reason) = follower.receive(env, replica, bytes) {
                    self.step_down(reason);
                }
            }
            (Some(Port::Quorum), Role::Leading(leader)) if !self.lobby.holds(conn) => {
                leader.receive(env, replica, conn, bytes);
            }
            (Some(Port::Quorum), _) => self.lobby.receive(env, replica, conn, bytes),
        }
    }

    /// The network has taken `count` more of the bytes that were sent on `conn`.
    pub fn handle_sent(&mut self, now: Now, conn: ConnId, count: usize) {
        let env = self.env.at(now);
        env.net.sent(conn, count);
        if let Some(Port::Client | Port::SecureClient) = env.net.port(conn) {
            env.counters.bytes_sent += count as u64;
            self.replica.clients.sent(conn);
        }
    }

    /// The other end closed or reset the connection, or dialling failed.
    pub fn handle_closed(&mut self, now: Now, conn: ConnId) {
        let env = self.env.at(now);
        match (env.net.forget(conn), &mut self.role) {
            (None, _) => {}
            (Some(Port::Client | Port::SecureClient), _) => self.replica.clients.closed(env, conn),
            (Some(Port::Election), _) => {
                self.subscribers.closed(conn);
                self.election.closed(conn);
                self.lobby.closed(env, conn);
            }
            (Some(Port::Quorum), Role::Following(follower)) if follower.conn() == conn => {
                self.step_down(StepDown::LostLeader);
            }
            (Some(Port::Quorum), Role::Leading(leader)) if !self.lobby.holds(conn) => {
                leader.closed(env, &mut self.replica, conn);
            }
            (Some(Port::Quorum), _) => self.lobby.closed(env, conn),
        }
    }

    pub fn handle_disk(&mut self, now: Now, lane: Lane, result: DiskResult) {
        let (env, replica) = (self.env.at(now), &mut self.replica);
        replica.feed.disk_job_finished(env, lane, &result);
        match (&mut self.role, lane, result) {
            (Role::Stopped, ..) | (_, Lane::Feed, _) => {}
            (Role::Recovering(recovery, lane), _, result) => {
                let progress = match result {
                    Ok(output) => Some(recovery.advance(env, replica, output)),
                    Err(error) => {
                        lane.fail(env, &error);
                        lane.is_hopeless().then(|| recovery.unreadable(env, replica)).flatten()
                    }
                };
                let Some(progress) = progress else { return };
                lane.finish();
                match progress {
                    Progress::Next(ops) => lane.start(env, ops),
                    Progress::Done => self.role = Role::Draining,
                    Progress::Refused(reason) => self.exit(Err(reason)),
                }
            }
            (_, Lane::Log, result) => replica.store.log_job_finished(env, result),
            (_, Lane::Background, result) => {
                replica.store.background_job_finished(env, &mut replica.db, result);
            }
        }
    }

    /// Asks the server to stop. [`Effect::Exit`] follows.
    pub fn handle_shutdown(&mut self, now: Now) {
        self.env.at(now);
        match self.role {
            Role::Recovering(..) => self.exit(Ok(())),
            Role::Stopping | Role::Stopped => {}
            _ => {
                self.step_down(StepDown::Shutdown);
                self.replica.record_commit();
                self.role = Role::Stopping;
            }
        }
    }

    /// Ends a batch of inputs, and says by when to call again, on [`Now::steady`].
    pub fn poll(&mut self, now: Now, effects: &mut Vec<Effect>) -> Duration {
        self.env.at(now);
        self.poll_roles();
        if self.replica.clients.deadline() <= now.steady {
            // A commit makes room for more requests, which need not wait for another batch.
            self.poll_clients();
            if self.replica.clients.has_submissions() {
                self.poll_roles();
            }
        }
        if !matches!(self.role, Role::Recovering(..) | Role::Stopped) {
            self.announce_membership();
            self.replica.store.poll(&mut self.env, &mut self.replica.db, self.serving.is_some());
            let Replica { feed, db, history, store, clients, .. } = &mut self.replica;
            if feed.is_needed(clients) {
                feed.poll(&mut self.env, db, history, store, clients);
            }
        }

        let (env, replica) = (&mut self.env, &mut self.replica);
        let (state, deadline) = match &self.role {
            Role::Recovering(_, lane) => (State::Away, lane.deadline()),
            Role::Draining | Role::Stopping | Role::Stopped => (State::Away, Duration::MAX),
            Role::Looking => (State::Looking, self.election.deadline()),
            Role::Following(follower) => (State::Following, follower.deadline(env)),
            Role::Leading(leader) if leader.is_established() => {
                (State::Established, leader.deadline(env))
            }
            Role::Leading(leader) => (State::Leading, leader.deadline(env)),
        };
        self.subscribers.poll(env, |env| self.election.notice(env, replica, state));
        let may_wait = matches!(self.role, Role::Draining | Role::Looking | Role::Leading(_));
        self.lobby.close_until(env, if may_wait { now.steady } else { Duration::MAX });
        env.net.drain(effects);
        let others = [
            replica.store.deadline(),
            replica.clients.deadline(),
            replica.feed.deadline(),
            self.lobby.deadline(),
        ];
        let read_only = self.read_only_from().filter(|_| self.serving.is_none());
        others
            .into_iter()
            .chain(read_only)
            .fold(deadline.min(self.subscribers.deadline()), Duration::min)
    }

    fn poll_roles(&mut self) {
        while self.poll_role() {}
        self.update_service();
    }

    /// Lets the role act, and says whether it gave way to another.
    fn poll_role(&mut self) -> bool {
        let (env, replica) = (&mut self.env, &mut self.replica);
        let result = match &mut self.role {
            Role::Recovering(_, lane) => {
                lane.poll(env);
                Ok(())
            }
            Role::Draining if replica.store.is_drained() => {
                env.counters.elections_begun += 1;
                self.election.begin(env, replica);
                self.role = Role::Looking;
                return true;
            }
            Role::Looking => {
                let Some(outcome) = self.election.poll(env, replica) else { return false };
                env.counters.election.record_since(self.election.began(), env.now.steady);
                self.role = match outcome {
                    Outcome::Lead => Role::Leading(Leader::new(env, replica, self.epoch_floor)),
                    Outcome::Follow { leader, address } => {
                        tracing::info!("following server {leader}");
                        Role::Following(Follower::new(env, replica, leader, &address))
                    }
                };
                self.update_service();
                return true;
            }
            Role::Leading(leader) if leader.is_gathering() && self.election.has_rival(env) => {
                Err(StepDown::Outranked)
            }
            Role::Leading(leader) => leader.poll(env, replica, &mut self.lobby),
            Role::Following(follower) => follower.poll(env, replica),
            Role::Stopping if replica.store.is_drained() || replica.store.is_failing() => {
                self.exit(Ok(()));
                Ok(())
            }
            Role::Draining | Role::Stopping | Role::Stopped => Ok(()),
        };
        result.map_err(|reason| self.step_down(reason)).is_err()
    }

    fn step_down(&mut self, reason: StepDown) {
        // The next leader may replace the tree.
        self.abandon_backup();
        let (env, replica) = (&mut self.env, &mut self.replica);
        match mem::replace(&mut self.role, Role::Draining) {
            Role::Leading(leader) => self.epoch_floor = leader.leave(env, replica),
            Role::Following(follower) => follower.leave(env, replica),
            _ => return self.update_service(),
        }
        tracing::info!("giving up the role: {reason}");
        env.hooks.observe(|| Event::SteppedDown(reason));
        if env.hooks.bug(Bug::Zk2845) {
            replica.history.truncate(replica.db.zxid());
        }
        self.update_service();
    }

    fn exit(&mut self, result: Result<(), String>) {
        self.env.net.emit(Effect::Exit(result));
        self.replica.feed.reset();
        self.role = Role::Stopped;
    }

    /// When a server without a quorum starts to serve reads, if it ever does.
    fn read_only_from(&self) -> Option<Duration> {
        let may = self.env.config.read_only_mode
            && matches!(self.role, Role::Looking)
            && self.replica.store.epochs().standing == Standing::Intact;
        may.then(|| self.election.began() + self.env.config.tick)
    }

    /// Starts or stops serving clients, as the role allows.
    fn update_service(&mut self) {
        let config = &self.env.config;
        let mode = match &self.role {
            Role::Leading(leader) if leader.is_established() => {
                Some(if config.membership.is_some() { Mode::Leader } else { Mode::Standalone })
            }
            Role::Following(follower) if follower.is_up_to_date() => {
                let votes = self.replica.membership().is_voter(config.id);
                Some(if votes { Mode::Follower } else { Mode::Observer })
            }
            _ => self
                .read_only_from()
                .filter(|&from| from <= self.env.now.steady)
                .map(|_| Mode::ReadOnly),
        };
        if mem::replace(&mut self.serving, mode) == mode {
            return;
        }
        let now = self.env.now.steady;
        let Some(mode) = mode else {
            self.unavailable_since.get_or_insert(now);
            return self.replica.clients.stop_serving(&mut self.env);
        };
        let read_only = mode == Mode::ReadOnly;
        if !read_only {
            self.election.succeeded(&mut self.env);
            if let Some(since) = self.unavailable_since.take() {
                self.env.counters.unavailable.record_since(since, now);
            }
        }
        tracing::info!("serving clients as {mode:?}");
        self.env.hooks.observe(|| Event::Serving { read_only });
        self.replica.clients.start_serving(&mut self.env, mode);
    }

    /// Acts on a membership that recovery found or that has just committed.
    fn announce_membership(&mut self) {
        let membership = self.replica.membership();
        if self.announced == Some(membership.version) {
            return;
        }
        self.listeners.follow(&mut self.env, membership);
        let is_in_file = self.env.config.membership.as_ref() == Some(membership);
        if membership.version > Zxid::ZERO && !is_in_file {
            self.env.net.emit(Effect::Reconfigured(membership.clone()));
        }
        if self.announced.replace(membership.version).is_some() {
            // After a restart we must not look for a quorum of servers that may be gone by then.
            self.replica.record_commit();
        }
    }

    fn poll_clients(&mut self) {
        let membership =
            self.env.config.membership.is_some().then(|| self.replica.membership().clone());
        let (role, id, Replica { db, store, clients, .. }) =
            (&self.role, self.env.config.id, &mut self.replica);
        clients.poll(&mut self.env, db, &|| role.status(id, store, membership.clone()));
    }
}
