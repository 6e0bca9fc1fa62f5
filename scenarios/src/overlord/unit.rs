//! Resources and agents, and their states.

use std::fmt;

use strum::{Display, EnumString};
use zoosim_client::Result;
use zoosim_client::recipes::RecipeError;
use zoosim_wire::path;

use super::ROOT;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Display, EnumString)]
#[strum(serialize_all = "lowercase")]
pub enum Kind {
    Resource,
    Agent,
}

impl Kind {
    pub const ALL: [Kind; 2] = [Kind::Resource, Kind::Agent];

    pub fn path(self) -> String {
        format!("{ROOT}/{self}s")
    }
}

/// A resource or an agent. One process at a time runs it.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Unit {
    pub kind: Kind,
    pub name: String,
}

impl Unit {
    pub fn resource(name: &str) -> Unit {
        Unit { kind: Kind::Resource, name: name.into() }
    }

    pub fn agent(name: &str) -> Unit {
        Unit { kind: Kind::Agent, name: name.into() }
    }

    /// A name is one segment of a path, and one word of a command.
    pub(super) fn validate(&self) -> Result<()> {
        let is_bad =
            self.name.contains(['/', ' ']) || path::validate(self.path().as_bytes()).is_err();
        if is_bad { Err(RecipeError::BadName.into()) } else { Ok(()) }
    }

    pub fn path(&self) -> String {
        format!("{}/{}", self.kind.path(), self.name)
    }

    pub fn status(&self) -> String {
        self.path() + "/status"
    }

    pub fn control(&self) -> String {
        self.path() + "/control"
    }

    pub fn commands(&self) -> String {
        self.path() + "/commands"
    }
}

impl fmt::Display for Unit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.kind, self.name)
    }
}

/// A process goes through these in order, and between `Ready` and `Working` for each command.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Display, EnumString)]
#[strum(serialize_all = "lowercase")]
pub enum State {
    Starting,
    /// It waits for an admin's `Start`.
    Standby,
    Ready,
    Working,
    Stopping,
    Done,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Display, EnumString)]
#[strum(serialize_all = "lowercase")]
pub enum Control {
    /// No admin has spoken yet.
    #[default]
    Standby,
    Start,
    Stop,
}
