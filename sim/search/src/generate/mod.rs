//! One seed picks a whole plan. Nothing here knows which known bug will be on.

mod actors;
mod faults;
mod world;

use std::time::Duration;

use rand::{Rng, SeedableRng};
use rand_xoshiro::Xoshiro256PlusPlus;
use zoosim_scenarios::{Dice, Facts};
use zoosim_world::{Plan, Seat};

use crate::Scenario;

type Stream = Xoshiro256PlusPlus;

impl Scenario {
    pub fn plan(&self, seed: u64) -> Plan {
        let mut root = Stream::seed_from_u64(seed);
        // With a stream each, a change to one table of a scenario does not move the others.
        let [mut for_world, mut for_faults, mut for_work] = [(); 3].map(|()| root.fork());
        let settings = root.weighted(&self.variants).expect("every variant has some weight");

        let mut plan = world::draw(settings, &mut for_world);
        plan.seed = root.next_u64() >> 16;
        plan.application = settings
            .code
            .as_ref()
            .map(|code| actors::draw(code, settings, plan.ensemble.tick, &mut for_work));
        let mut random = faults::draw(&settings.faults, &plan, &mut for_faults);
        plan.faults = [&settings.script[..], &random].concat();
        plan.clients = zoosim_scenarios::generate(
            &settings.workload,
            &facts(&plan),
            plan.duration,
            &mut for_work,
        );
        faults::single_out_clients(&mut random, &plan.clients, &mut for_faults);
        plan.faults.splice(settings.script.len().., random);
        // A client that got no work is left out, though the script may name it.
        plan.forget_absent_clients();
        plan
    }
}

fn facts(plan: &Plan) -> Facts {
    let ensemble = &plan.ensemble;
    Facts {
        voters: ensemble.ids(Seat::Voter).collect(),
        observers: ensemble.ids(Seat::Observer).collect(),
        spares: ensemble.ids(Seat::Spare).collect(),
        tick: ensemble.tick,
        reconfig: ensemble.reconfig,
        read_only_mode: ensemble.read_only_mode,
        enforce_quota: ensemble.enforce_quota,
        reap_interval: ensemble.reap_interval,
        fault_times: fault_times(plan),
    }
}

/// Work matters most as a fault begins, while a server misses it, and as that server returns.
fn fault_times(plan: &Plan) -> Vec<Duration> {
    let mut times = Vec::new();
    for fault in &plan.faults {
        let lasts = fault.lasts.unwrap_or_default();
        times.extend([fault.at, fault.at + lasts * 3 / 4, fault.at + lasts]);
    }
    times.retain(|&time| time < plan.duration);
    times.sort();
    times.dedup();
    times
}
