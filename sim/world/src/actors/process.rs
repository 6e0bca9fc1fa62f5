//! One life of an actor: its main future, and the tasks that it has spawned.

use std::sync::Arc;
use std::task::{Context, Poll, Waker};
use std::time::Duration;

use futures::future::LocalBoxFuture;
use futures::stream::FuturesUnordered;
use futures::{FutureExt, StreamExt};
use zoosim_app::Outcome;
use zoosim_client::{Client, Platform, Settings};

use super::link::Links;
use super::platform::Simulated;
use crate::agenda::Node;
use crate::clock::Nanos;
use crate::world::World;

const BACKOFF: Duration = Duration::from_millis(50);
/// How often its tasks may wake each other while no time passes.
const MOST_ROUNDS: u32 = 100_000;

pub struct Process {
    platform: Simulated,
    waker: Waker,
    /// They are polled in the order in which they woke. Only the main one has an outcome.
    tasks: FuturesUnordered<LocalBoxFuture<'static, Option<Outcome>>>,
}

pub enum Turn {
    Rests { until: Nanos },
    Returned(Outcome),
    Spins,
}

impl Process {
    pub fn new(platform: Simulated) -> Process {
        Process { waker: platform.bell.clone().into(), platform, tasks: FuturesUnordered::new() }
    }

    /// Opens the first session, and hands it to `main`.
    pub fn start(
        &mut self,
        settings: Settings,
        main: impl FnOnce(Client) -> LocalBoxFuture<'static, Outcome>,
    ) {
        let seed = self.platform.random();
        let first_host = (seed % settings.hosts as u64) as usize;
        let settings = Settings { seed, first_host, backoff: BACKOFF, ..settings };
        let client = Client::open(Arc::new(self.platform.clone()), settings);
        self.tasks.push(main(client).map(Some).boxed_local());
    }

    pub fn is_awake(&self) -> bool {
        self.platform.bell.has_rung()
    }

    /// Runs until every task waits.
    pub fn run(&mut self, world: &mut World, node: Node, links: &mut Links) -> Turn {
        self.platform.advance(world.agenda.now());
        let mut context = Context::from_waker(&self.waker);
        for _ in 0..MOST_ROUNDS {
            self.platform.bell.set(false);
            let spawned = self.platform.new_tasks().into_iter();
            self.tasks.extend(spawned.map(|task| task.map(|()| None).boxed_local()));
            while let Poll::Ready(Some(ended)) = self.tasks.poll_next_unpin(&mut context) {
                if let Some(outcome) = ended {
                    return Turn::Returned(outcome);
                }
            }
            self.platform.new_drivers().into_iter().for_each(|driver| links.add(driver));
            // After the tasks, which at the end of a pause act on what they knew before it.
            links.receive(world, node);
            let deadline = links.send(world, node, &self.waker);
            if !self.is_awake() {
                return Turn::Rests { until: deadline.min(self.platform.deadline()) };
            }
        }
        Turn::Spins
    }

    /// Drops every task, as a return from `main` does. The sessions go on to close.
    pub fn exit(&mut self) {
        self.platform.refuse_tasks();
        self.tasks.clear();
        self.platform.bell.set(true);
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.platform.refuse_drivers();
        self.exit();
    }
}
