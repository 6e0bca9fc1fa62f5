//! The testbed's side of the server's hooks.

use std::cell::RefMut;

use zoosim_server::hooks::{Bug, Buggify, Event, Hooks, Mark};

use crate::agenda::Node;
use crate::world::{Shared, World};

pub struct SimHooks {
    world: Shared,
    node: Node,
    bug: Option<Bug>,
}

impl SimHooks {
    pub fn new(world: Shared, node: Node, bug: Option<Bug>) -> SimHooks {
        SimHooks { world, node, bug }
    }

    fn world(&self) -> RefMut<'_, World> {
        let mut world = self.world.borrow_mut();
        world.count_hook_call();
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
