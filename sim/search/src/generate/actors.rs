//! Picks how many actors an application has, and their session timeouts.

use std::time::Duration;

use zoosim_app::AnyApplication;
use zoosim_scenarios::Dice;
use zoosim_world::ApplicationPlan;

use super::Stream;
use crate::scenario::settings::Settings;

pub fn draw(
    code: &AnyApplication,
    settings: &Settings,
    tick: Duration,
    dice: &mut Stream,
) -> ApplicationPlan {
    let mut plan =
        ApplicationPlan { own: settings.application.is_none(), ..ApplicationPlan::of(code) };
    for role in code.roles() {
        for _ in 0..dice.between(*role.count.start() as u64, *role.count.end() as u64) {
            plan.add_actor(role.name, tick * settings.workload.timeout_ticks.draw(dice));
        }
    }
    plan
}
