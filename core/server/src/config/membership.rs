//! Who is in the ensemble, and which sets of them are quorums.

use std::collections::BTreeMap;

use zoosim_wire::Zxid;

/// The `N` of `server.N`.
pub type ServerId = u64;

/// A host name or IP address, without brackets, and a port.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Address {
    pub host: String,
    pub port: u16,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    Participant,
    Observer,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Member {
    /// Empty only when standalone. More than one only with `multiAddress.enabled`; they are tried in turn.
    pub quorum: Vec<Address>,
    /// One for each of `quorum`.
    pub election: Vec<Address>,
    pub role: Role,
    pub client: Option<Address>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Membership {
    /// The zxid of the transaction that set it, or zero for one from a file.
    pub version: Zxid,
    pub members: BTreeMap<ServerId, Member>,
    /// Empty for a plain majority.
    pub groups: BTreeMap<u64, Vec<ServerId>>,
    /// A voter that is not named weighs 1. Weights count only with groups.
    pub weights: BTreeMap<ServerId, u64>,
}

impl Membership {
    /// That of a standalone server, which has no address for peers.
    pub fn alone(id: ServerId) -> Membership {
        let (quorum, election) = (Vec::new(), Vec::new());
        let member = Member { quorum, election, role: Role::Participant, client: None };
        Membership { members: BTreeMap::from([(id, member)]), ..Membership::default() }
    }

    pub fn is_voter(&self, id: ServerId) -> bool {
        self.members.get(&id).is_some_and(|member| member.role == Role::Participant)
    }

    pub fn voters(&self) -> impl Iterator<Item = ServerId> {
        self.members.iter().filter(|(_, m)| m.role == Role::Participant).map(|(&id, _)| id)
    }

    pub fn weight(&self, id: ServerId) -> u64 {
        self.weights.get(&id).copied().unwrap_or(1)
    }

    /// Whether the voters for which `counts` holds are a quorum.
    pub fn is_quorum(&self, counts: impl Fn(ServerId) -> bool) -> bool {
        if self.groups.is_empty() {
            let (all, with) =
                self.voters().fold((0, 0), |(n, k), id| (n + 1, k + counts(id) as u32));
            return 2 * with > all;
        }
        let (mut groups, mut won) = (0, 0);
        for group in self.groups.values() {
            let voters = || group.iter().copied().filter(|&id| self.is_voter(id));
            let weight = |id| u128::from(self.weight(id));
            let all: u128 = voters().map(weight).sum();
            let with: u128 = voters().filter(|&id| counts(id)).map(weight).sum();
            groups += u32::from(all > 0);
            won += u32::from(2 * with > all);
        }
        2 * won > groups
    }
}
