//! Who may count toward a quorum, and whether they did: I13, I14 and the half of I10 that is about
//! commits. A server that reports no membership is standalone, and a quorum by itself.

use std::collections::BTreeMap;

use zoosim_wire::Zxid;

use super::{At, Ledger};
use crate::Property::{self, *};
use crate::{Membership, ServerEvent, ServerId, Violation};

#[derive(Default)]
pub struct Quorums {
    views: BTreeMap<ServerId, View>,
    /// Every membership that a transaction has set, by its zxid.
    versions: BTreeMap<Zxid, Membership>,
    /// The newest that any server has activated.
    newest: Option<Membership>,
    /// How far each server has acknowledged the proposals of each epoch.
    acks: BTreeMap<(u32, ServerId), Zxid>,
}

/// The memberships that one server goes by.
#[derive(Default)]
pub struct View {
    pub active: Option<Membership>,
    pub pending: Option<Membership>,
    /// The committed membership that `pending` replaces. A leader-to-be may hold it in its log
    /// and not have applied it yet.
    replaced: Option<Membership>,
}

impl View {
    /// The one whose quorum a step toward leading needs, beside the pending one's.
    fn old(&self) -> Option<&Membership> {
        self.pending.as_ref().and(self.replaced.as_ref()).or(self.active.as_ref())
    }
}

impl Quorums {
    pub fn view(&self, server: ServerId) -> &View {
        self.views.get(&server).unwrap_or(&View { active: None, pending: None, replaced: None })
    }

    pub fn is_member(&self, server: ServerId) -> bool {
        let stored = self.newest.as_ref().or(self.view(server).active.as_ref());
        stored.is_none_or(|membership| membership.has(server))
    }

    pub fn observe(
        &mut self,
        at: At,
        event: ServerEvent,
        ledger: &Ledger,
    ) -> Result<(), Violation> {
        match event {
            ServerEvent::Started => drop(self.views.remove(&at.server)),
            // Recovery that meets damage starts over from an earlier state.
            ServerEvent::Loaded { zxid, .. } => {
                self.views
                    .entry(at.server)
                    .or_default()
                    .active
                    .take_if(|active| active.version > zxid);
            }
            ServerEvent::SteppedDown(_) => self.views.entry(at.server).or_default().pending = None,
            ServerEvent::MembershipProposed(membership) => self.propose(at, membership, ledger)?,
            ServerEvent::MembershipActive(membership) => self.activate(at, membership, ledger)?,
            ServerEvent::Acked { zxid } | ServerEvent::AckedNewLeader { last: zxid, .. } => {
                let acked = self.acks.entry((zxid.epoch(), at.server)).or_default();
                *acked = zxid.max(*acked);
            }
            ServerEvent::EpochChosen { accepted, .. } => {
                let quorum: Vec<_> = accepted.iter().map(|&(server, _)| server).collect();
                self.check_step(at, "chose an epoch", &quorum, I2)?;
            }
            ServerEvent::Discovered { quorum, .. } => {
                self.check_step(at, "ended discovery", quorum, I1)?;
            }
            ServerEvent::Established { quorum, .. } => {
                self.check_step(at, "began to lead", quorum, I10)?;
                let view = self.view(at.server);
                let votes = |membership: &Membership| membership.voters.contains_key(&at.server);
                if view.active.is_some() && !view.old().into_iter().chain(&view.pending).any(votes)
                {
                    return at.broke(I13, "leads, though it is no voter".into());
                }
            }
            ServerEvent::Committed { zxid, quorum } => self.commit(at, zxid, quorum)?,
            _ => {}
        }
        Ok(())
    }

    fn propose(&mut self, at: At, new: &Membership, ledger: &Ledger) -> Result<(), Violation> {
        let view = self.views.entry(at.server).or_default();
        if let Some(Membership { version, .. }) = view.pending
            && version.epoch() == new.version.epoch()
            && version < new.version
            && !ledger.is_committed(version)
        {
            let what = format!("proposed membership {} while {version} was pending", new.version);
            return at.broke(I14, what);
        }
        view.pending = Some(new.clone());
        let mut earlier = self.versions.range(..new.version).map(|(_, membership)| membership);
        view.replaced = earlier.rfind(|earlier| ledger.is_committed(earlier.version)).cloned();
        self.versions.entry(new.version).or_insert_with(|| new.clone());
        Ok(())
    }

    fn activate(&mut self, at: At, new: &Membership, ledger: &Ledger) -> Result<(), Violation> {
        let (view, version) = (self.views.entry(at.server).or_default(), new.version);
        if let Some(old) = view.active.as_ref().filter(|old| old.version > version) {
            return at
                .broke(I14, format!("went back from membership {} to {version}", old.version));
        }
        if version != Zxid::ZERO {
            if self.versions.get(&version) != Some(new) {
                let what = format!("activated a membership {version} that no leader proposed");
                return at.broke(I14, what);
            }
            if !ledger.is_committed(version) {
                return at.broke(I14, format!("activated membership {version} before its commit"));
            }
            if self.newest.as_ref().is_none_or(|newest| newest.version < version) {
                self.newest = Some(new.clone());
            }
        }
        view.pending.take_if(|pending| pending.version <= version);
        view.active = Some(new.clone());
        Ok(())
    }

    /// A step toward leading needs a quorum of each membership in play.
    fn check_step(
        &self,
        at: At,
        step: &str,
        quorum: &[ServerId],
        otherwise: Property,
    ) -> Result<(), Violation> {
        let view = self.view(at.server);
        let fails = |membership: &&Membership| !membership.is_quorum(|id| quorum.contains(&id));
        if let Some(active) = view.old().filter(fails) {
            return no_quorum(at, blame(active, quorum, otherwise), step, quorum, active);
        }
        match view.pending.as_ref().filter(fails) {
            Some(pending) => no_quorum(at, I14, step, quorum, pending),
            None => Ok(()),
        }
    }

    /// Goes by the acks that servers really sent, not by the leader's count of them.
    fn commit(&self, at: At, zxid: Zxid, counted: &[ServerId]) -> Result<(), Violation> {
        let acked = |id, zxid: Zxid| self.acks.get(&(zxid.epoch(), id)).is_some_and(|a| *a >= zxid);
        let require = |membership: &Membership, zxid, property| {
            if membership.is_quorum(|id| acked(id, zxid)) {
                return Ok(());
            }
            let voters = membership.voters.keys().copied();
            let ackers: Vec<_> = voters.filter(|&id| acked(id, zxid)).collect();
            no_quorum(at, property, &format!("committed {zxid}"), &ackers, membership)
        };
        let view = self.view(at.server);
        let Some(active) = &view.active else {
            return match acked(at.server, zxid) {
                true => Ok(()),
                false => at.broke(I10, format!("committed {zxid} before it was on its disk")),
            };
        };
        let property = blame(active, counted, I10);
        match view.pending.as_ref().filter(|pending| pending.version <= zxid) {
            Some(pending) if pending.version.epoch() == zxid.epoch() => {
                require(active, pending.version, property)?;
                require(pending, zxid, I14)
            }
            _ => require(active, zxid, property),
        }
    }
}

fn blame(membership: &Membership, counted: &[ServerId], otherwise: Property) -> Property {
    if counted.iter().all(|id| membership.voters.contains_key(id)) { otherwise } else { I13 }
}

fn no_quorum(
    at: At,
    property: Property,
    step: &str,
    servers: &[ServerId],
    membership: &Membership,
) -> Result<(), Violation> {
    let voters: Vec<_> = membership.voters.keys().collect();
    let what = format!("{step} with servers {servers:?}, which are no quorum of voters {voters:?}");
    at.broke(property, what)
}
