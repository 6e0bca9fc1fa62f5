//! A run as data. Any fault, client, step or server can be dropped from a plan, and any time
//! shortened, and what is left still runs.

mod application;
mod ensemble;
mod fault;
mod hardware;
mod target;
#[cfg(test)]
mod tests;
mod validate;

use std::collections::BTreeMap;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use zoosim_scenarios::ClientPlan;
use zoosim_server::config::ServerId;
use zoosim_server::hooks::Buggify;

pub use application::{ActorPlan, ApplicationPlan};
pub use ensemble::{Ensemble, Seat, ServerPlan};
pub use fault::{Fault, FaultKind, Moment, Trigger};
pub use hardware::{DiskPlan, NetworkPlan};
pub use target::{Target, Who};
pub use validate::PlanError;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Plan {
    /// Feeds every random stream of the run.
    pub seed: u64,
    /// How long faults and the workload go on. Healing and the final checks come after.
    #[serde(with = "humantime_serde")]
    pub duration: Duration,
    pub ensemble: Ensemble,
    pub network: NetworkPlan,
    pub disk: DiskPlan,
    /// The buggify points that are on, each with its chance from 0 to 1.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub buggify: BTreeMap<Buggify, f64>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub faults: Vec<Fault>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub clients: Vec<ClientPlan>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub application: Option<ApplicationPlan>,
}

impl Plan {
    /// Drops a server, and the faults that name no other. Fails to validate if it was the last voter.
    pub fn remove_server(&mut self, id: ServerId) {
        self.ensemble.servers.retain(|server| server.id != id);
        self.faults.retain_mut(|fault| fault.targets_mut().all(|target| target.forget_server(id)));
    }

    /// The longest that one message or one disk job takes while no fault is in force.
    pub(crate) fn lag(&self) -> Duration {
        let (network, disk) = (&self.network, &self.disk);
        let distances = self.ensemble.servers.iter().map(|server| server.distance);
        let hop = network.latency
            + network.spread
            + network.jitter
            + network.crossing()
            + 2 * distances.max().unwrap_or_default();
        // A dial takes three hops, and a small buffer takes a message in several helpings.
        let message = hop * (3 + 1024 / network.buffer as u32);
        let job = 6 * (disk.latency + disk.sync_latency);
        message.max(job) + self.ensemble.batch_time
    }

    /// Drops the client at `index`, and the faults that name it.
    pub fn remove_client(&mut self, index: usize) {
        self.clients.remove(index);
        self.forget_absent_clients();
    }

    pub fn actors(&self) -> &[ActorPlan] {
        self.application.as_ref().map_or(&[], |application| &application.actors)
    }

    /// Drops the actor at `index`, and the faults that name it. Fails to validate if its role is
    /// left with too few.
    pub fn remove_actor(&mut self, index: usize) {
        if let Some(application) = &mut self.application {
            application.actors.remove(index);
            self.forget_absent_clients();
        }
    }

    /// Drops the faults that name a client or an actor that the plan does not have.
    pub fn forget_absent_clients(&mut self) {
        let is_absent = |(_, target): (&str, &Target)| matches!(target, Target::Client { client } if !self.has_client(*client));
        let kept = self.faults.iter().filter(|fault| !fault.targets().any(is_absent));
        self.faults = kept.cloned().collect();
    }

    fn has_client(&self, id: u32) -> bool {
        self.clients.iter().any(|it| it.id == id) || self.actors().iter().any(|it| it.id == id)
    }
}

fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}
