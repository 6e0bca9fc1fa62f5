//! Faults that wait for a protocol step or a disk step.

use zoosim_server::hooks::{Cause, Event, SyncKind};
use zoosim_server::io::{DiskOp, File};

use super::Stage;
use crate::agenda::{Due, Node};
use crate::clock::nanos;
use crate::plan::Moment;
use crate::world::World;

impl World {
    pub fn note_event(&mut self, node: Node, event: &Event<'_>) {
        let (moment, detail) = moments(event);
        self.reach(node, moment);
        detail.inspect(|&detail| self.reach(node, detail));
    }

    pub fn note_disk_step(&mut self, node: Node, op: &DiskOp) {
        self.reach(node, Moment::DiskStep);
        self.reach(node, disk_moment(op));
        self.strike_imminent(None);
    }

    /// Strikes the triggered faults that come after `effects` effects or, with `None`, all of them.
    pub fn strike_imminent(&mut self, effects: Option<usize>) {
        if self.faults.imminent.is_empty() {
            return;
        }
        let plan = self.plan.clone();
        let after = |index: usize| plan.faults[index].on.as_ref()?.effects.map(|n| n as usize);
        let due = self
            .faults
            .imminent
            .extract_if(.., |index| effects.is_none() || after(*index) == effects);
        for index in due.collect::<Vec<_>>() {
            self.strike(index);
        }
    }

    fn reach(&mut self, node: Node, moment: Moment) {
        for place in (0..self.faults.armed[moment as usize].len()).rev() {
            let index = self.faults.armed[moment as usize][place];
            let fault = &self.plan.faults[index];
            let Some(trigger) = &fault.on else { continue };
            let counts = self.agenda.now() >= nanos(fault.at)
                && trigger
                    .from
                    .as_ref()
                    .is_none_or(|from| self.candidates(from, None).contains(&node));
            let state = &mut self.faults.states[index];
            state.seen += u32::from(counts);
            if state.seen < trigger.nth {
                continue;
            }
            state.stage = Stage::Waiting { trigger: Some(node) };
            self.faults.armed[moment as usize].remove(place);
            match nanos(trigger.delay) {
                0 => self.faults.imminent.push(index),
                delay => self.agenda.at(self.agenda.now() + delay, Due::Strike(index as u32)),
            }
        }
    }
}

/// The moment that an event is, and a narrower one if it is that too.
pub fn moments(event: &Event<'_>) -> (Moment, Option<Moment>) {
    let moment = match event {
        Event::Recovered { .. } => Moment::Recovered,
        Event::Looking { .. } => Moment::Looking,
        Event::Elected { .. } => Moment::Elected,
        Event::EpochChosen { .. } => Moment::EpochChosen,
        Event::Discovered { .. } => Moment::Discovered,
        Event::Established { .. } => Moment::Established,
        Event::SteppedDown(_) => Moment::SteppedDown,
        Event::EpochsStored { .. } => Moment::EpochsStored,
        Event::AckedEpoch { .. } => Moment::AckedEpoch,
        Event::SyncStarted(_) => Moment::SyncStarted,
        Event::Truncated { .. } => Moment::Truncated,
        Event::AckedNewLeader { .. } => Moment::AckedNewLeader,
        Event::Acked { .. } => Moment::Acked,
        Event::Logging { .. } => Moment::Logging,
        Event::Proposed { .. } => Moment::Proposed,
        Event::MembershipProposed { .. } => Moment::MembershipProposed,
        Event::Committed { .. } => Moment::Committed,
        Event::Applied { .. } => Moment::Applied,
        Event::Loaded { .. } => Moment::Loaded,
        Event::MembershipActive(_) => Moment::MembershipActive,
        Event::SnapshotStarted { .. } => Moment::SnapshotStarted,
        Event::SnapshotStored { .. } => Moment::SnapshotStored,
        Event::Serving { .. } => Moment::Serving,
        Event::SessionHeard { .. } => Moment::SessionHeard,
    };
    let detail = match event {
        Event::SyncStarted(SyncKind::Diff) => Some(Moment::DiffStarted),
        Event::SyncStarted(SyncKind::Trunc) => Some(Moment::TruncStarted),
        Event::SyncStarted(SyncKind::Snap) => Some(Moment::SnapStarted),
        Event::Proposed { cause: Cause::OpenSession { .. }, .. } => Some(Moment::SessionOpening),
        Event::Proposed { cause: Cause::ExpireSession { .. }, .. } => Some(Moment::SessionExpiring),
        _ => None,
    };
    (moment, detail)
}

pub fn disk_moment(op: &DiskOp) -> Moment {
    match op {
        DiskOp::List | DiskOp::Read { .. } => Moment::FileRead,
        DiskOp::Create { .. } => Moment::FileCreated,
        DiskOp::Write { file: File::Log(_), .. } => Moment::LogWritten,
        DiskOp::Write { file: File::Snapshot(_), .. } => Moment::SnapshotWritten,
        DiskOp::Write { .. } => Moment::ManifestWritten,
        DiskOp::Sync(File::Log(_)) => Moment::LogSynced,
        DiskOp::Sync(File::Snapshot(_)) => Moment::SnapshotSynced,
        DiskOp::Sync(_) => Moment::ManifestSynced,
        DiskOp::Rename { .. } => Moment::FileRenamed,
        DiskOp::Remove(_) => Moment::FileRemoved,
        DiskOp::SyncDir(_) => Moment::FolderSynced,
    }
}
