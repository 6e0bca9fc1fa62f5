//! Picks how many actors an application has, and their session timeouts.

use std::time::Duration;

use zoosim_app::AnyApplication;
use zoosim_scenarios::Dice;
use zoosim_world::{ActorPlan, ApplicationPlan};

use super::Stream;
use crate::scenario::settings::Settings;

pub fn draw(
    code: &AnyApplication,
    settings: &Settings,
    tick: Duration,
    dice: &mut Stream,
) -> ApplicationPlan {
    let mut actors = Vec::new();
    for role in code.roles() {
        for _ in 0..dice.between(*role.count.start() as u64, *role.count.end() as u64) {
            let id = ApplicationPlan::FIRST_ACTOR + actors.len() as u32;
            let timeout = tick * settings.workload.timeout_ticks.draw(dice);
            actors.push(ActorPlan { id, role: role.name.into(), timeout });
        }
    }
    ApplicationPlan {
        name: code.name().into(),
        own: settings.application.is_none(),
        actors,
        code: Some(code.clone()),
    }
}
