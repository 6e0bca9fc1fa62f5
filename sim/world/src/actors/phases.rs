//! What an application owes once the faults have been healed.

use std::time::Duration;

use zoosim_app::Instance;
use zoosim_check::{History, Property, Violation};

use super::{Troupe, describe, sentence};
use crate::director::{Director, Step};
use crate::sandbox;
use crate::story::{Happening, Phase};
use crate::world::World;

impl Director {
    pub async fn finish_application(&self) -> Step {
        let before = self.with(|world| world.consult(|it| it.progress())).unwrap_or_default();
        self.expect_that(Property::A2, |world| world.check_progress(&before)).await?;
        self.with(|world| {
            world.tell(None, || Happening::Phase { phase: Phase::WindingDown });
            world.consult(|application| application.wind_down());
        });
        self.expect_that(Property::A2, World::check_rest).await?;
        for place in 0..self.with(|world| world.troupe.members.len()) {
            if self.with(|world| world.start_audit(place)) {
                self.expect_that(Property::A2, |world| world.check_finished(place)).await?;
            }
        }
        self.with(|world| {
            if let Some(Err(breach)) = world.consult(|application| application.finally()) {
                world.fail(Property::A1, sentence(describe(&breach, "does not hold at the end")));
            }
            world.dismiss_actors();
        });
        Ok(())
    }
}

impl World {
    /// None is owed once every actor has finished.
    fn check_progress(&mut self, before: &[(&str, u64)]) -> Result<(), String> {
        let is_over = self.troupe.members.iter().all(|it| it.is_audit || it.finished);
        let now = self.consult(|application| application.progress()).unwrap_or_default();
        match before.iter().zip(now).find(|(before, now)| now.1 <= before.1 && !is_over) {
            Some((_, (name, value))) => Err(format!("\"{name}\" is stuck at {value}")),
            None => Ok(()),
        }
    }

    fn check_rest(&mut self) -> Result<(), String> {
        let code = self.plan.application.as_ref().and_then(|it| it.code.as_ref());
        for role in code.iter().flat_map(|code| code.roles()).filter(|role| role.must_finish) {
            let members = self.troupe.members.iter().enumerate();
            let mut places = members.filter(|(_, member)| member.id.role == role.name);
            places.try_for_each(|(place, _)| self.check_finished(place))?;
        }
        let verdict = self.consult(|application| application.eventually()).unwrap_or(Ok(()));
        verdict.map_err(|breach| describe(&breach, "has not come to hold"))
    }

    fn check_finished(&self, place: usize) -> Result<(), String> {
        match self.troupe.members[place].finished {
            true => Ok(()),
            false => Err(format!("{} has not finished", self.name_of(place))),
        }
    }

    /// Returns whether the member is an audit.
    fn start_audit(&mut self, place: usize) -> bool {
        let is_audit = self.troupe.members[place].is_audit;
        if is_audit {
            self.troupe.members[place].held_down -= 1;
            self.agenda.wake(self.node_of(place));
        }
        is_audit
    }
}

impl Troupe {
    /// Holds the history of a whole run against the application's reviews.
    pub fn review(&self, history: &History, time: Duration) -> Option<Violation> {
        let application: &dyn Instance = self.application.as_deref()?;
        let (property, text) = match sandbox::catch(|| application.review(history)) {
            Ok(verdict) => {
                (Property::A1, describe(&verdict.err()?, "does not hold of the history"))
            }
            Err(panic) => (Property::A3, format!("A review {panic}")),
        };
        Some(Violation::new(property, time, sentence(text)))
    }
}
