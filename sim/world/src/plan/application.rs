//! The application that a run hosts, and its actors.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use zoosim_app::{ActorId, AnyApplication};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ApplicationPlan {
    pub name: String,
    /// It is a test's own, though a built-in one may have the same name.
    #[serde(default, skip_serializing_if = "super::is_default")]
    pub own: bool,
    pub actors: Vec<ActorPlan>,
    /// No file can hold it, so whoever reads a plan finds it by `name`.
    #[serde(skip)]
    pub code: Option<AnyApplication>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ActorPlan {
    /// Actors are clients, to faults and in the history.
    pub id: u32,
    pub role: String,
    /// The session timeout that it asks for.
    #[serde(with = "humantime_serde")]
    pub timeout: Duration,
}

impl ApplicationPlan {
    /// Above the ids that a workload gives its clients.
    pub const FIRST_ACTOR: u32 = 1001;
    pub const MOST_ACTORS: usize = 1000;
    /// Above the ids of the probes.
    const FIRST_AUDIT: u32 = crate::FIRST_PROBE + 5000;

    /// With no actors yet.
    pub fn of(code: &AnyApplication) -> ApplicationPlan {
        let (name, code) = (code.name().into(), Some(code.clone()));
        ApplicationPlan { name, own: false, actors: Vec::new(), code }
    }

    pub fn add_actor(&mut self, role: &str, timeout: Duration) {
        let id = Self::FIRST_ACTOR + self.actors.len() as u32;
        self.actors.push(ActorPlan { id, role: role.into(), timeout });
    }

    /// The client id and name of each actor, and then of each audit. The plan must be valid.
    pub fn cast(&self) -> Vec<(u32, ActorId)> {
        let code = self.code.as_ref().expect("a valid plan has its application's code");
        let mut counts = vec![0; code.roles().len()];
        let actors = self.actors.iter().map(|actor| {
            let role = code.roles().iter().position(|role| role.name == actor.role);
            let role = role.expect("a valid plan has only its application's roles");
            counts[role] += 1;
            (actor.id, ActorId { role: code.roles()[role].name, index: counts[role] - 1 })
        });
        let audits = code.audits().iter().map(|&role| ActorId { role, index: 0 });
        actors.chain((Self::FIRST_AUDIT..).zip(audits)).collect()
    }
}
