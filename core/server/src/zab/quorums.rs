//! Whose agreement a decision needs.

use std::sync::Arc;

use crate::config::{Member, Membership, ServerId};

/// While a change of membership is pending, a decision needs a quorum of both memberships.
#[derive(Clone, Debug, PartialEq)]
pub struct Quorums {
    pub active: Arc<Membership>,
    pub pending: Option<Arc<Membership>>,
}

impl Quorums {
    pub fn each(&self) -> impl Iterator<Item = &Arc<Membership>> {
        std::iter::once(&self.active).chain(&self.pending)
    }

    pub fn is_voter(&self, id: ServerId) -> bool {
        self.each().any(|membership| membership.is_voter(id))
    }

    /// Those of both memberships, so some come twice.
    pub fn voters(&self) -> impl Iterator<Item = ServerId> {
        self.each().flat_map(|membership| membership.voters())
    }

    pub fn member(&self, id: ServerId) -> Option<&Member> {
        self.each().find_map(|membership| membership.members.get(&id))
    }

    pub fn are_met(&self, counts: impl Fn(ServerId) -> bool) -> bool {
        self.each().all(|membership| membership.is_quorum(&counts))
    }
}

/// The highest value that a quorum has reached, given how far each server is.
pub fn reached_by_quorum<T: Copy + Ord>(
    membership: &Membership,
    values: &[(ServerId, T)],
) -> Option<T> {
    let has = |id, least| values.iter().any(|&(other, value)| other == id && value >= least);
    let mut best = None;
    for &(_, value) in values {
        if Some(value) > best && membership.is_quorum(|id| has(id, value)) {
            best = Some(value);
        }
    }
    best
}
