//! From a plan to its outcome.

use std::cell::RefCell;
use std::rc::Rc;
use std::time::Duration;

use madsim::runtime::Runtime;
use zoosim_check::{Property, Violation};
use zoosim_server::hooks::Mark;

use crate::director::Director;
use crate::outcome::{Options, Outcome};
use crate::plan::{FaultKind, Plan};
use crate::sandbox::{self, Pulse};
use crate::server::Machine;
use crate::service::Service;
use crate::world::{CURRENT, Cut, World, needs_a_quorum};

/// Of real time, in which simulated time stands still.
const SECONDS_TO_HANG: u32 = 20;

/// Simulates and checks a plan that has passed [`Plan::validate`]. The same plan and bug always
/// give the same outcome. Logs go to the global tracing subscriber, if there is one.
pub fn run(plan: &Plan, options: &Options) -> Outcome {
    let (copy, options) = (plan.clone(), options.clone());
    sandbox::isolate(SECONDS_TO_HANG, move |pulse| {
        pulse.beat(0);
        let world = async { simulate(World::new(copy, options, pulse.clone())).await };
        let world = Runtime::new().block_on(world);
        pulse.beat(Pulse::TRUSTED);
        conclude(world)
    })
    .unwrap_or_else(|stuck_at| {
        let sim_time = Duration::from_nanos(stuck_at);
        let message = match plan.application {
            None => "A node hangs: it took its turn and never gave it back.",
            Some(_) => "A node hangs. An actor does that if it blocks, or loops with no `await`.",
        };
        Outcome {
            violation: Some(Violation::new(Property::Panic, sim_time, message)),
            hung: true,
            sim_time,
            faults: vec![0; FaultKind::ALL.len()],
            struck: vec![None; plan.faults.len()],
            marks: vec![0; Mark::ALL.len()],
            ..Outcome::default()
        }
    })
}

pub async fn simulate(world: World) -> World {
    let director = Director(Rc::new(RefCell::new(world)));
    CURRENT.set(Some(director.0.clone()));
    _ = director.direct().await;
    director.with(World::dismiss_actors);
    // madsim drops a killed task the next time that it runs, and leaks one that never does.
    director.0.borrow_mut().executor.kill_all();
    madsim::time::sleep(Duration::ZERO).await;
    CURRENT.set(None);
    Rc::into_inner(director.0).expect("every task is gone").into_inner()
}

pub fn conclude(mut world: World) -> Outcome {
    let (sim_time, struck) = (world.now(), world.struck());
    let mut faults = vec![0; FaultKind::ALL.len()];
    for (fault, began) in world.plan.faults.iter().zip(&struck) {
        faults[fault.kind as usize] += u64::from(began.is_some());
    }
    let availability = world.availability();
    let service = Service::of(world.checker.records(), availability);
    let told = world.servers.iter().filter(|_| world.options.story);
    let servers = told.map(Machine::portrait).collect();
    let messages = world.net.tap.as_ref().map(|tap| world.messages(tap)).unwrap_or_default();

    let overtaxed = world.overtaxed;
    let verdict = sandbox::catch(|| match world.cut {
        Some(Cut::Broken(violation)) => (world.checker.into_history(), Some(violation)),
        cut @ (Some(Cut::Halted) | None) => {
            let (history, found) = world.checker.finish(sim_time);
            let review = || cut.is_none().then(|| world.troupe.review(&history, sim_time))?;
            let found = found.or_else(review);
            (history, found.filter(|violation| !(overtaxed && needs_a_quorum(violation))))
        }
    });
    let (history, violation) =
        verdict.map(|(history, found)| (Some(history), found)).unwrap_or_else(|panic| {
            (None, Some(Violation::new(Property::Panic, sim_time, format!("The checker {panic}."))))
        });
    Outcome {
        violation,
        overtaxed,
        hung: false,
        ops: service.reads.count() + service.writes.count(),
        writes: service.successful_writes,
        service,
        elections: world.elections,
        sim_time,
        events: world.events,
        faults,
        struck,
        marks: world.marks,
        digest: world.digest.value(),
        history: history.filter(|_| world.options.history),
        story: world.story,
        messages,
        readings: world.readings,
        servers,
    }
}
