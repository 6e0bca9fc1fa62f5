//! The testbed's side of the server's hooks.

use std::cell::{Cell, RefMut};

use zoosim_server::hooks::{Bug, Buggify, Event, Hooks, Mark};

use crate::agenda::Node;
use crate::world::{Shared, World};

/// Recovery applies a whole log in one batch, so this must be far above any run's writes.
const MOST_CALLS_IN_AN_INSTANT: u64 = 20_000_000;

pub struct SimHooks {
    world: Shared,
    node: Node,
    bug: Option<Bug>,
    /// The count of the world's events, and of calls since it last changed.
    calls: Cell<(u64, u64)>,
}

impl SimHooks {
    pub fn new(world: Shared, node: Node, bug: Option<Bug>) -> SimHooks {
        SimHooks { world, node, bug, calls: Cell::default() }
    }

    /// A hook is the only place from which a loop inside the server can be broken.
    fn world(&self) -> RefMut<'_, World> {
        let world = self.world.borrow_mut();
        let (events, calls) = self.calls.get();
        let calls = if events == world.events { calls + 1 } else { 0 };
        assert!(calls < MOST_CALLS_IN_AN_INSTANT, "one batch does not end");
        self.calls.set((world.events, calls));
        world
    }
}

impl Hooks for SimHooks {
    const OBSERVED: bool = true;

    fn mark(&self, mark: Mark) {
        tracing::debug!(target: "mark", "{}", mark.id());
        self.world().marks[mark as usize] += 1;
    }

    fn buggify(&self, point: Buggify) -> bool {
        let mut world = self.world();
        let draw = world.servers[self.node].buggify[point as usize].as_mut();
        draw.is_some_and(|(chance, random)| random.chance(*chance))
    }

    fn bug(&self, bug: Bug) -> bool {
        self.bug == Some(bug)
    }

    fn observe<'a>(&self, event: impl FnOnce() -> Event<'a>) {
        let event = event();
        self.world().witness(self.node, &event);
    }
}
