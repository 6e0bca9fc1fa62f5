//! The phases of a run: faults and work, healing, peace, and a read-back after power loss.

use std::fmt::Display;
use std::future::poll_fn;
use std::time::Duration;

use zoosim_check::Property;
use zoosim_player::Client;
use zoosim_server::config::ServerId;

use crate::FIRST_PROBE;
use crate::agenda::{Due, Input, Node};
use crate::clock::{Nanos, nanos};
use crate::story::{Happening, Phase};
use crate::world::{Shared, World};

/// The run was cut short, for the reason in `World::cut`.
pub struct Stopped;

pub type Step<T = ()> = Result<T, Stopped>;

pub struct Director(pub Shared);

impl Director {
    pub async fn direct(&self) -> Step {
        let duration = self.0.borrow_mut().begin();
        self.sleep_until(duration).await?;
        let mut healed = self.heal().await?;
        if self.with(|world| world.plan.application.is_some()) {
            self.finish_application().await?;
            healed = self.with(|world| world.now());
        }
        self.keep_quiet(healed).await?;
        self.read_back().await
    }

    /// Servers that are up stay up, since a restart would hide one that is stuck. Those that are
    /// down stay down at first, since their return would hide a quorum that waits for them.
    /// Returns when all were up.
    async fn heal(&self) -> Step<Duration> {
        let probe = self.with(|world| {
            world.tell(None, || Happening::Phase { phase: Phase::Healing });
            world.lift_all();
            world.settle();
            world.wind_down_guests();
            world.add_probe(Client::probe)
        });
        let wrote = |world: &World| !world.is_running(probe);
        let down = self.with(|world| std::mem::take(&mut world.faults.still_down));
        if !down.is_empty() {
            let failure = "A quorum was up, but completed no write";
            self.expect(Property::L1, failure, |world| {
                wrote(world) || !world.can_do_without(&down)
            })
            .await?;
            self.with(|world| {
                down.iter().for_each(|&node| world.release(node));
                world.settle();
            });
        }
        let healed = self.0.borrow().now();
        self.expect(Property::L1, "No write completed", wrote).await?;
        self.expect(Property::L3, "A client was still waiting", World::guests_are_done).await?;
        self.expect_settled().await.map(|()| healed)
    }

    /// Long enough for the faults' timers to run out, and then for a silent leader to be missed.
    async fn keep_quiet(&self, healed: Duration) -> Step {
        let end = self.with(|world| {
            world.tell(None, || Happening::Phase { phase: Phase::Quiet });
            let timing = world.timing;
            world.add_probe(|id, servers| Client::idle(id, servers, 4 * timing.tick));
            nanos(healed + timing.tick * (timing.init_limit + 2 * timing.sync_limit + 4))
        });
        self.sleep_until(end).await?;
        self.with(World::wind_down_guests);
        let all_ended =
            |world: &World| world.guests_are_done() && world.checker.open_sessions() == 0;
        self.expect(Property::L5, "A session outlived its client", all_ended).await
    }

    async fn read_back(&self) -> Step {
        self.with(|world| {
            world.tell(None, || Happening::Phase { phase: Phase::ReadBack });
            world.unsettle();
            (0..world.servers.len()).for_each(|node| world.cut_power(node));
            (0..world.servers.len()).for_each(|node| world.revive(node));
            world.settle();
        });
        self.expect_settled().await?;
        self.with(|world| {
            for server in world.members() {
                world.add_probe(|id, _| Client::reader(id, server));
            }
        });
        self.expect(Property::L2, "A server's tree could not be read", World::guests_are_done).await
    }

    async fn expect_settled(&self) -> Step {
        let settled = |world: &World| world.checker.is_settled();
        self.expect(Property::L2, "The servers had not all joined one leader", settled).await
    }

    async fn expect(
        &self,
        property: Property,
        failure: &str,
        goal: impl Fn(&World) -> bool,
    ) -> Step {
        self.expect_that(property, |world| if goal(world) { Ok(()) } else { Err(failure) }).await
    }

    /// Waits for `goal`, for longer than the checker does, which can say more of what is wrong.
    pub async fn expect_that<E: Display>(
        &self,
        property: Property,
        goal: impl Fn(&mut World) -> Result<(), E>,
    ) -> Step {
        let (start, timing, sessions) = self
            .with(|world| (world.now(), world.timing, world.plan.ensemble.max_session_timeout()));
        let limit = 2 * (timing.settle_time() + sessions);
        while let Err(failure) = self.with(&goal) {
            let now = self.0.borrow().now();
            if now > start + limit {
                let message = format!("{failure}, after {limit:?} without a fault.");
                self.0.borrow_mut().fail(property, message);
            }
            self.sleep_until(nanos(now + timing.tick / 2)).await?;
        }
        Ok(())
    }

    async fn sleep_until(&self, time: Nanos) -> Step {
        let node = self.with(|world| {
            world.agenda.rest(world.director(), 0, time);
            world.pass_turn();
            world.director()
        });
        poll_fn(|context| self.0.borrow_mut().executor.poll_turn(node, 0, context)).await;
        if self.0.borrow().cut.is_some() { Err(Stopped) } else { Ok(()) }
    }

    pub fn with<T>(&self, act: impl FnOnce(&mut World) -> T) -> T {
        act(&mut self.0.borrow_mut())
    }
}

impl World {
    /// Returns when the faults end.
    fn begin(&mut self) -> Nanos {
        let plan = self.plan.clone();
        self.tell(None, || Happening::Phase { phase: Phase::Faults });
        for (node, server) in plan.ensemble.servers.iter().enumerate() {
            if server.start.is_zero() {
                self.release(node);
            } else {
                self.unsettle();
                self.agenda
                    .at(nanos(server.start.min(plan.duration)), Due::FirstStart(node as u32));
            }
        }
        let servers: Vec<ServerId> = self.servers.iter().map(|server| server.state.id).collect();
        self.add_actors();
        for client in &plan.clients {
            let max_request = plan.ensemble.limits.max_request;
            let player = Client::new(client, &servers).with_max_request(max_request);
            let node = self.add_guest(client.id, player);
            self.net.links.place(node, client.server);
        }
        if let Some(until) = self.options.until {
            self.agenda.at(nanos(until.saturating_add(Duration::from_nanos(1))), Due::Halt);
        }
        nanos(plan.duration)
    }

    /// Only members owe a client anything.
    fn members(&self) -> Vec<ServerId> {
        let ids = self.servers.iter().map(|server| server.state.id);
        ids.filter(|id| self.memberships.newest().members.contains_key(id)).collect()
    }

    fn add_probe(&mut self, make: impl FnOnce(u32, &[ServerId]) -> Client) -> Node {
        let id = FIRST_PROBE + (self.guests.len() - self.plan.clients.len()) as u32;
        self.add_guest(id, make(id, &self.members()))
    }

    fn wind_down_guests(&mut self) {
        for node in self.first_guest()..self.node_count() {
            if self.is_running(node) {
                self.agenda.post(node, Input::Stop);
            }
        }
    }

    fn guests_are_done(&self) -> bool {
        self.guests.iter().all(|guest| guest.done)
    }
}
