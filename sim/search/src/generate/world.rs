//! Picks the servers, their settings and the hardware.

use std::time::Duration;

use zoosim_scenarios::{Dice, Ranged};
use zoosim_world::{Ensemble, Plan, Seat, ServerPlan};

use super::Stream;
use crate::scenario::Time;
use crate::scenario::keys::{self, KeyVisitor};
use crate::scenario::settings::{EnsembleSpec, Key, Settings, USUAL_DURATION};

/// A plan with no faults and no clients yet.
pub fn draw(settings: &Settings, dice: &mut Stream) -> Plan {
    let ensemble = Ensemble::of_voters(0);
    let plan = Plan { duration: USUAL_DURATION, ensemble, ..Plan::default() };
    let mut drawer = Drawer { plan, dice };
    keys::visit(settings, &mut drawer);
    drawer.add_servers(settings);
    let Drawer { mut plan, dice } = drawer;

    group_voters(&settings.ensemble, &mut plan.ensemble, dice);
    let alone = plan.ensemble.servers.len() == 1 && !plan.ensemble.reconfig;
    plan.ensemble.standalone = alone && settings.ensemble.standalone.draw(dice);

    let switch_on = settings.buggify.switch_on.draw(dice);
    for &point in &settings.buggify.points {
        if dice.chance(switch_on) {
            plan.buggify.insert(point, settings.buggify.chance.draw(dice));
        }
    }
    plan
}

struct Drawer<'a> {
    plan: Plan,
    dice: &'a mut Stream,
}

impl Drawer<'_> {
    fn add_servers(&mut self, settings: &Settings) {
        let spec = &settings.ensemble;
        let spares = if self.plan.ensemble.reconfig { spec.spares.draw(self.dice) } else { 0 };
        let (voters, observers) = (spec.voters.draw(self.dice), spec.observers.draw(self.dice));
        let seats = [(Seat::Voter, voters), (Seat::Observer, observers), (Seat::Spare, spares)];
        let seats = seats.into_iter().flat_map(|(seat, count)| (0..count).map(move |_| seat));
        for (id, seat) in (1..).zip(seats) {
            let drift = spec.drift_ppm.as_ref().map_or(0, |pick| pick.draw(self.dice)) as i32;
            let drift_ppm = drift * self.dice.one_of(&[1, -1]);
            self.plan.ensemble.servers.push(ServerPlan {
                id,
                seat,
                drift_ppm,
                ..Default::default()
            });
            keys::visit_server(settings, self);
        }
    }
}

impl KeyVisitor for Drawer<'_> {
    fn value<T: Ranged>(&mut self, _: &str, key: &Key<T>, field: fn(&mut Plan) -> &mut T) {
        if let Some(pick) = key {
            *field(&mut self.plan) = pick.draw(self.dice);
        }
    }

    fn time(&mut self, _: &str, key: &Key<Time>, field: fn(&mut Plan) -> &mut Duration) {
        if let Some(pick) = key {
            *field(&mut self.plan) = Time::draw(pick, self.plan.ensemble.tick, self.dice);
        }
    }
}

fn group_voters(spec: &EnsembleSpec, ensemble: &mut Ensemble, dice: &mut Stream) {
    let groups = spec.groups.draw(dice);
    if groups == 0 || ensemble.servers.len() == 1 {
        return;
    }
    for voter in ensemble.servers.iter_mut().filter(|server| server.seat == Seat::Voter) {
        voter.group = Some((voter.id - 1) % groups + 1);
        voter.weight = Some(spec.weight.draw(dice)).filter(|&weight| weight != 1);
    }
    if !ensemble.first_membership().is_quorum(|_| true) {
        ensemble.servers[0].weight = None;
    }
}
