//! Fails a run whose servers are busy and get nowhere. `sandbox` catches one that blocks.

use zoosim_check::Property;

use crate::agenda::Node;
use crate::clock::nanos;
use crate::world::World;

/// Recovery applies a whole log in one batch, so this must be far above any run's writes.
const MOST_HOOK_CALLS: u64 = 20_000_000;
/// Batches in a row that may ask for the next at once, with nothing coming in or going out.
const MOST_SPINS: u32 = 10_000;
/// Effects that servers may cause before any of them counts as a runaway.
const FIRST_ALLOWANCE: u64 = 200_000;
/// What each server may add to that for each write of a client to its socket, and for each
/// server and tick. An ordinary run uses about a hundredth.
const ALLOWANCE: u64 = 200;

#[derive(Default)]
pub struct Effort {
    pub client_sends: u64,
    /// In the turn that is under way.
    pub hook_calls: u64,
    server_effects: u64,
}

impl World {
    /// A panic in a hook is the only way to break a loop inside the server.
    #[inline]
    pub(super) fn count_hook_call(&mut self) {
        self.effort.hook_calls += 1;
        assert!(self.effort.hook_calls < MOST_HOOK_CALLS, "one batch does not end");
    }

    #[inline]
    pub(super) fn count_batch(&mut self, node: Node, is_a_spin: bool) {
        let spins = &mut self.servers[node].spins;
        *spins = if is_a_spin { *spins + 1 } else { 0 };
        if *spins > MOST_SPINS {
            self.blame(node, Property::Panic, "spins: its deadline is always in the past");
        }
    }

    /// Holds a server's effects against what the work so far can explain.
    pub(super) fn count_effects(&mut self, node: Node, effects: usize) {
        self.effort.server_effects += effects as u64;
        let Effort { client_sends, server_effects, .. } = self.effort;
        if server_effects < FIRST_ALLOWANCE {
            return;
        }
        let (servers, ticks) =
            (self.servers.len() as u64, self.agenda.now() / nanos(self.timing.tick));
        let allowed = FIRST_ALLOWANCE + ALLOWANCE * servers * (client_sends + servers * ticks);
        if server_effects > allowed {
            let what = format!("runs away: the servers have sent or stored {allowed} times");
            self.blame(node, Property::Panic, &what);
        }
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use madsim::runtime::Runtime;
    use zoosim_server::hooks::{Buggify, Hooks};

    use super::*;
    use crate::run::{conclude, simulate};
    use crate::sandbox::Pulse;
    use crate::server::hooks::SimHooks;
    use crate::world::{Shared, take_turns};
    use crate::{Options, Plan};

    /// What a run reports when `stand_in` is the process of server 2.
    fn failure_with<F: Future + 'static>(stand_in: fn(Node) -> F) -> String {
        let plan = Plan { duration: Duration::from_secs(1), ..Plan::default() };
        let world = Runtime::new().block_on(async {
            let mut world = World::new(plan, Options::default(), Pulse::new());
            world.executor.start(1, "stand-in".into(), stand_in);
            simulate(world).await
        });
        let violation = conclude(world).violation.expect("a failure");
        assert_eq!(violation.property, Property::Panic);
        violation.message
    }

    /// Each batch asks for the next at once.
    async fn restless(node: Node, batch: fn(&Shared, Node)) {
        take_turns(node, |shared| {
            batch(shared, node);
            (1000, 0)
        })
        .await
    }

    #[test]
    fn a_batch_that_does_not_end_is_broken_off() {
        let message = failure_with(|node| {
            restless(node, |shared, node| {
                let hooks = SimHooks::new(shared.clone(), node, None);
                while !hooks.buggify(Buggify::ALL[0]) {}
            })
        });
        assert!(message.starts_with("Server 2 panicked at "), "{message}");
        assert!(message.ends_with(": one batch does not end."), "{message}");
    }

    #[test]
    fn a_server_that_spins_is_named() {
        let message =
            failure_with(|node| restless(node, |it, node| it.borrow_mut().count_batch(node, true)));
        assert_eq!(message, "Server 2 spins: its deadline is always in the past.");
    }

    #[test]
    fn a_server_that_sends_without_cause_is_named() {
        let message = failure_with(|node| {
            restless(node, |it, node| it.borrow_mut().count_effects(node, 999))
        });
        assert!(message.starts_with("Server 2 runs away"), "{message}");
    }
}
