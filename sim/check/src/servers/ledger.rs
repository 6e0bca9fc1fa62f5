//! The one record of all that was ever proposed and delivered, against which each server is held:
//! I1, I3 to I9 and I11.
//!
//! Proposals form a tree. Each follows the one before it in its epoch, and an epoch's first
//! follows the history that its leader established. So a zxid names a whole history.

use std::collections::BTreeMap;
use std::hash::BuildHasher;

use foldhash::quality::FixedState;
use zoosim_wire::Zxid;

use super::At;
use crate::Property::*;
use crate::{ServerEvent, ServerId, Transaction, Violation};

#[derive(Default)]
pub struct Ledger {
    /// Those that got past discovery.
    epochs: BTreeMap<u32, Epoch>,
    newest_established: u32,
    committed: Zxid,
    delivered: Vec<Delivery>,
    /// How much of `delivered` each server's tree holds.
    positions: BTreeMap<ServerId, usize>,
}

struct Epoch {
    leader: ServerId,
    /// The history that it was established on.
    base: Option<Zxid>,
    /// Each with a digest of its bytes.
    proposals: Vec<(Transaction, u64)>,
}

struct Delivery {
    zxid: Zxid,
    state: u64,
    first_on: ServerId,
    /// The newest epoch established by then.
    under: u32,
}

fn digest(body: &[u8]) -> u64 {
    FixedState::default().hash_one(body)
}

impl Ledger {
    pub fn observe(&mut self, at: At, event: ServerEvent) -> Result<(), Violation> {
        match event {
            ServerEvent::Started => drop(self.positions.insert(at.server, 0)),
            ServerEvent::Discovered { epoch, .. } => {
                let new = Epoch { leader: at.server, base: None, proposals: Vec::new() };
                if let Some(Epoch { leader, .. }) = self.epochs.insert(epoch, new) {
                    let what = format!("won epoch {epoch}, which server {leader} had won before");
                    return at.broke(I1, what);
                }
            }
            ServerEvent::Established { epoch, last, .. } => self.establish(at, epoch, last)?,
            ServerEvent::Proposed { zxid, body, cause } => {
                let (time, wall_ms, cause) = (at.time, Some(at.wall_ms), cause.clone());
                self.propose(at, Transaction { zxid, time, wall_ms, cause }, digest(body))?;
            }
            ServerEvent::Committed { zxid, .. } => self.committed = self.committed.max(zxid),
            ServerEvent::Applied { zxid, body, state } => self.apply(at, zxid, body, state)?,
            ServerEvent::Loaded { zxid, state } => self.load(at, zxid, state)?,
            _ => {}
        }
        Ok(())
    }

    fn establish(&mut self, at: At, epoch: u32, last: Zxid) -> Result<(), Violation> {
        let last = self.resolve(last);
        if last != Zxid::ZERO && (last.epoch() >= epoch || self.proposal(last).is_none()) {
            let what =
                format!("began epoch {epoch} after {last}, which no earlier leader proposed");
            return at.broke(I3, what);
        }
        // A slow leader may learn that it is established after a later one has delivered more.
        let earlier = self.delivered.partition_point(|d| d.zxid.epoch() < epoch);
        let needed = self.zxid_at(earlier);
        if !self.covers(last, needed) {
            let what = format!(
                "leads epoch {epoch} with a history that ends at {last} and lacks {needed}, \
                 which was delivered"
            );
            return at.broke(I9, what);
        }
        match self.epochs.get_mut(&epoch) {
            Some(won) if won.leader == at.server && won.base.is_none() => won.base = Some(last),
            _ => return at.broke(I1, format!("leads epoch {epoch} without having won it")),
        }
        self.newest_established = self.newest_established.max(epoch);
        self.committed = self.committed.max(last);
        Ok(())
    }

    fn propose(&mut self, at: At, txn: Transaction, digest: u64) -> Result<(), Violation> {
        let zxid = txn.zxid;
        let applied = self.zxid_at(self.position(at.server));
        let Some(Epoch { base: Some(base), proposals, .. }) =
            self.epochs.get_mut(&zxid.epoch()).filter(|epoch| epoch.leader == at.server)
        else {
            return at.broke(I1, format!("proposed {zxid}, in an epoch that it does not lead"));
        };
        let next = Zxid::new(zxid.epoch(), proposals.len() as u32 + 1);
        if zxid != next {
            let property = if zxid < next { I3 } else { I6 };
            return at.broke(property, format!("proposed {zxid} when {next} was next"));
        }
        if proposals.is_empty() && applied != *base {
            let what = format!(
                "proposed {zxid} having delivered up to {applied}, though its history ends at {base}"
            );
            return at.broke(I8, what);
        }
        proposals.push((txn, digest));
        Ok(())
    }

    fn apply(&mut self, at: At, zxid: Zxid, body: &[u8], state: u64) -> Result<(), Violation> {
        match self.proposal(zxid) {
            None => return at.broke(I3, format!("delivered {zxid}, which no leader proposed")),
            Some((_, proposed)) if *proposed != digest(body) => {
                return at.broke(I3, format!("delivered other bytes as {zxid} than were proposed"));
            }
            Some(_) => {}
        }
        let position = self.position(at.server);
        let before = self.zxid_at(position);
        match self.delivered.get(position) {
            Some(next) if next.zxid == zxid => self.compare(at, position, state)?,
            Some(next) => {
                let property = if self.index_of(zxid).is_some() { I5 } else { I4 };
                let what = format!(
                    "delivered {zxid} after {before}, where server {} delivered {}",
                    next.first_on, next.zxid
                );
                return at.broke(property, what);
            }
            None => {
                self.check_new(at, zxid, before)?;
                let under = self.newest_established;
                self.delivered.push(Delivery { zxid, state, first_on: at.server, under });
            }
        }
        self.positions.insert(at.server, position + 1);
        Ok(())
    }

    /// Checks a transaction that no server has delivered before.
    fn check_new(&self, at: At, zxid: Zxid, before: Zxid) -> Result<(), Violation> {
        let parent = self.resolve(Zxid(zxid.0 - 1));
        if parent != before {
            let property = match zxid.counter() {
                _ if zxid.epoch() < before.epoch() => I7,
                1 if zxid.epoch() > before.epoch() => I8,
                _ => I6,
            };
            let what =
                format!("delivered {zxid} after {before}, but it was proposed after {parent}");
            return at.broke(property, what);
        }
        for (number, epoch) in self.epochs.range(zxid.epoch()..).skip(1) {
            if let Some(base) = epoch.base.filter(|&base| !self.covers(base, zxid)) {
                let what = format!(
                    "delivered {zxid}, though epoch {number} was established on a history that \
                     ends at {base} and lacks it"
                );
                return at.broke(I8, what);
            }
        }
        if !self.is_committed(zxid) {
            return at.broke(I10, format!("delivered {zxid}, which no leader has committed"));
        }
        Ok(())
    }

    fn load(&mut self, at: At, zxid: Zxid, state: u64) -> Result<(), Violation> {
        let zxid = self.resolve(zxid);
        let position = match self.index_of(zxid) {
            Some(index) => self.compare(at, index, state).map(|()| index + 1)?,
            None if zxid == Zxid::ZERO => 0,
            None => {
                return at
                    .broke(I4, format!("loaded a snapshot at {zxid}, which was never delivered"));
            }
        };
        self.positions.insert(at.server, position);
        Ok(())
    }

    fn compare(&self, at: At, index: usize, state: u64) -> Result<(), Violation> {
        let Delivery { zxid, state: expected, first_on, .. } = self.delivered[index];
        if state == expected {
            return Ok(());
        }
        let what = format!(
            "holds a state with digest {state:016x} at {zxid}, where server {first_on} held \
             {expected:016x}"
        );
        at.broke(I11, what)
    }

    fn proposal(&self, zxid: Zxid) -> Option<&(Transaction, u64)> {
        let index = zxid.counter().checked_sub(1)?;
        self.epochs.get(&zxid.epoch())?.proposals.get(index as usize)
    }

    fn base(&self, epoch: u32) -> Option<Zxid> {
        self.epochs.get(&epoch)?.base
    }

    /// Counter 0 is no transaction. It stands for the history that its epoch began with.
    fn resolve(&self, zxid: Zxid) -> Zxid {
        if zxid.counter() == 0 { self.base(zxid.epoch()).unwrap_or(zxid) } else { zxid }
    }

    fn index_of(&self, zxid: Zxid) -> Option<usize> {
        self.delivered.binary_search_by_key(&zxid, |delivery| delivery.zxid).ok()
    }

    /// The last transaction that two histories share.
    pub fn common(&self, a: Zxid, b: Zxid) -> Zxid {
        let (mut a, mut b) = (self.resolve(a), self.resolve(b));
        while a.epoch() != b.epoch() {
            let later = if a > b { &mut a } else { &mut b };
            *later = self.base(later.epoch()).unwrap_or(Zxid::ZERO);
        }
        a.min(b)
    }

    /// Whether the history that ends at `last` holds `zxid`.
    pub fn covers(&self, last: Zxid, zxid: Zxid) -> bool {
        self.common(last, zxid) == self.resolve(zxid)
    }

    pub fn committed(&self) -> Zxid {
        self.committed
    }

    pub fn is_committed(&self, zxid: Zxid) -> bool {
        self.covers(self.committed, zxid)
    }

    /// The last transaction that was delivered before the leader of `epoch` was established.
    pub fn delivered_before(&self, epoch: u32) -> Zxid {
        self.zxid_at(self.delivered.partition_point(|delivery| delivery.under < epoch))
    }

    pub fn delivered(&self) -> usize {
        self.delivered.len()
    }

    pub fn position(&self, server: ServerId) -> usize {
        self.positions.get(&server).copied().unwrap_or(0)
    }

    /// The last of the first `count` deliveries.
    pub fn zxid_at(&self, count: usize) -> Zxid {
        count.checked_sub(1).map_or(Zxid::ZERO, |index| self.delivered[index].zxid)
    }

    pub fn transaction(&self, index: usize) -> &Transaction {
        &self.proposal(self.delivered[index].zxid).expect("only proposals are delivered").0
    }

    pub fn transactions(&self) -> Vec<Transaction> {
        (0..self.delivered.len()).map(|index| self.transaction(index).clone()).collect()
    }
}
