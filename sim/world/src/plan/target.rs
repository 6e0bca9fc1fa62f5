//! Whom a fault strikes.

use std::fmt;

use serde::de::{self, IntoDeserializer, value};
use serde::{Deserialize, Deserializer, Serialize};
use zoosim_server::config::ServerId;

/// Written as `2`, `[1, 3]`, `"leader"` or `{ client = 4 }`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[serde(untagged)]
pub enum Target {
    Server(ServerId),
    Servers(Vec<ServerId>),
    Role(Who),
    Client { client: u32 },
}

/// Servers by what they are doing at the moment. Where several fit, the fault's `pick` chooses.
#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Serialize,
    Deserialize,
    strum::Display,
    strum::VariantArray,
)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum Who {
    /// The running leader, or leader-to-be, that was elected last.
    Leader,
    /// One voter that follows a leader.
    Follower,
    /// Every voter that follows a leader.
    Followers,
    /// One running server that has no vote.
    Observer,
    /// One running server.
    Any,
    /// As many voters as the leader can do without.
    Minority,
    /// The leader, and as many voters as still leave a quorum on the other side.
    LeaderSide,
    /// The server that set off the fault's trigger.
    Trigger,
    /// Every server but that one.
    Others,
    /// Every server.
    All,
    /// Every client, actors too.
    Clients,
    /// One running actor of the application.
    Actor,
    /// Every running actor.
    Actors,
}

impl From<Who> for Target {
    fn from(who: Who) -> Target {
        Target::Role(who)
    }
}

impl Target {
    pub(super) fn servers(&self) -> &[ServerId] {
        match self {
            Target::Server(id) => std::slice::from_ref(id),
            Target::Servers(ids) => ids,
            Target::Role(_) | Target::Client { .. } => &[],
        }
    }

    /// Returns whether anyone is left to aim at.
    pub(super) fn forget_server(&mut self, gone: ServerId) -> bool {
        if let Target::Servers(ids) = self {
            ids.retain(|&id| id != gone);
            return !ids.is_empty();
        }
        *self != Target::Server(gone)
    }
}

/// By hand, since the error of an untagged enum names neither the mistake nor the choices.
impl<'de> Deserialize<'de> for Target {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Target, D::Error> {
        deserializer.deserialize_any(TargetVisitor)
    }
}

struct TargetVisitor;

impl<'de> de::Visitor<'de> for TargetVisitor {
    type Value = Target;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a server id, a list of ids, a role such as \"leader\", or { client = N }")
    }

    fn visit_u64<E: de::Error>(self, id: u64) -> Result<Target, E> {
        Ok(Target::Server(id))
    }

    fn visit_i64<E: de::Error>(self, id: i64) -> Result<Target, E> {
        ServerId::deserialize(id.into_deserializer()).map(Target::Server)
    }

    fn visit_str<E: de::Error>(self, role: &str) -> Result<Target, E> {
        Who::deserialize(role.into_deserializer()).map(Target::Role)
    }

    fn visit_seq<A: de::SeqAccess<'de>>(self, ids: A) -> Result<Target, A::Error> {
        Vec::deserialize(value::SeqAccessDeserializer::new(ids)).map(Target::Servers)
    }

    fn visit_map<A: de::MapAccess<'de>>(self, map: A) -> Result<Target, A::Error> {
        #[derive(Deserialize)]
        #[serde(deny_unknown_fields)]
        struct Named {
            client: u32,
        }
        let Named { client } = Named::deserialize(value::MapAccessDeserializer::new(map))?;
        Ok(Target::Client { client })
    }
}
