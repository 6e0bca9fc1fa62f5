//! A server's disk: jobs that take time step by step, and the troubles that befall them.

mod content;
mod files;
#[cfg(test)]
mod tests;

use std::collections::{BTreeSet, VecDeque};

use zoosim_server::io::{DiskError, DiskOp, DiskOutput, DiskResult, File, Lane};

pub use files::{Files, Harm};

use crate::agenda::{Agenda, Due, Input, Node};
use crate::clock::{Nanos, nanos};
use crate::plan::DiskPlan;
use crate::random::{Purpose, Stream};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Trouble {
    Stalled,
    Slower(Nanos),
    Failing,
    /// Goes away with the first operation that it fails.
    FailingOnce,
    Full,
}

#[derive(Default)]
struct Job {
    ops: VecDeque<DiskOp>,
    /// When the first of `ops` finishes, unless it is stalled.
    due: Option<Nanos>,
}

/// An operation that has finished.
pub struct Step {
    pub op: DiskOp,
    pub failed: bool,
    pub harm: Option<(File, Harm)>,
}

pub struct Disk {
    pub files: Files,
    /// The faults whose troubles held up or failed an operation.
    pub felt: BTreeSet<usize>,
    node: Node,
    latency: Nanos,
    sync_latency: Nanos,
    jobs: [Job; 3],
    /// Each with the fault behind it.
    troubles: Vec<(usize, Trouble)>,
    timing: Stream,
    luck: Stream,
}

impl Disk {
    pub fn new(node: Node, plan: &DiskPlan, seed: u64, name: u64) -> Disk {
        Disk {
            files: Files::default(),
            felt: BTreeSet::new(),
            node,
            latency: nanos(plan.latency),
            sync_latency: nanos(plan.sync_latency),
            jobs: Default::default(),
            troubles: Vec::new(),
            timing: Stream::new(seed, Purpose::Disk, &[name]),
            luck: Stream::new(seed, Purpose::DiskHarm, &[name]),
        }
    }

    pub fn submit(&mut self, agenda: &mut Agenda, lane: Lane, ops: Vec<DiskOp>) {
        let job = &mut self.jobs[lane as usize];
        assert!(job.ops.is_empty(), "the server gave the {lane:?} lane a second job");
        job.ops = ops.into();
        self.proceed(agenda, lane, Ok(DiskOutput::Done));
    }

    /// Finishes the operation that is due now, if its job is still alive and not stalled.
    pub fn step(&mut self, agenda: &mut Agenda, lane: Lane) -> Option<Step> {
        self.jobs[lane as usize].due.take_if(|due| *due == agenda.now())?;
        if self.suffers(Trouble::Stalled) {
            return None;
        }
        let op = self.jobs[lane as usize].ops.pop_front()?;
        let mut harm = None;
        let result = match self.injected_error(&op) {
            None => self.files.apply(&op).ok_or("No such file or directory"),
            Some(cause) => {
                harm = self.leave_half_done(&op);
                Err(cause)
            }
        };
        let failed = result.is_err();
        let result = result.map_err(|cause| DiskError(format!("{}: {cause}", describe(&op))));
        self.proceed(agenda, lane, result);
        Some(Step { op, failed, harm })
    }

    /// The process has ended, perhaps in the middle of a write.
    pub fn abandon_jobs(&mut self) {
        for job in std::mem::take(&mut self.jobs) {
            if let Some(DiskOp::Write { file, offset, bytes }) = job.ops.front() {
                self.files.write_part(*file, *offset, bytes, &mut self.luck);
            }
        }
    }

    pub fn lose_power(&mut self) -> Vec<(File, Harm)> {
        self.files.lose_power(&mut self.luck)
    }

    pub fn rot(&mut self) -> Option<(File, Harm)> {
        self.files.rot(&mut self.luck)
    }

    pub fn afflict(&mut self, fault: usize, trouble: Trouble) {
        self.troubles.push((fault, trouble));
    }

    /// Ends a fault's trouble. An error that has not struck yet waits for the next operation.
    pub fn relieve(&mut self, agenda: &mut Agenda, fault: usize) {
        let owed =
            self.troubles.contains(&(fault, Trouble::Failing)) && !self.felt.contains(&fault);
        self.troubles.retain(|&(behind, _)| behind != fault);
        self.troubles.extend(owed.then_some((fault, Trouble::FailingOnce)));
        for lane in [Lane::Log, Lane::Background, Lane::Feed] {
            let job = &self.jobs[lane as usize];
            if job.due.is_none() && !job.ops.is_empty() {
                self.proceed(agenda, lane, Ok(DiskOutput::Done));
            }
        }
    }

    pub fn has_trouble(&self) -> bool {
        !self.troubles.is_empty()
    }

    /// Drops the errors that `relieve` left waiting.
    pub fn forgive(&mut self) {
        self.troubles.retain(|&(_, trouble)| trouble != Trouble::FailingOnce);
    }

    /// Starts the job's next operation, or reports `result` as the job's.
    fn proceed(&mut self, agenda: &mut Agenda, lane: Lane, result: DiskResult) {
        let job = &mut self.jobs[lane as usize];
        let usual = match job.ops.front().filter(|_| result.is_ok()) {
            Some(DiskOp::Sync(_) | DiskOp::SyncDir(_)) => self.sync_latency,
            Some(_) => self.latency,
            None => {
                job.ops.clear();
                return agenda.post(self.node, Input::Disk(lane, result));
            }
        };
        let mut due = agenda.now() + usual / 2 + self.timing.up_to(usual);
        for &(fault, trouble) in &self.troubles {
            if let Trouble::Slower(by) = trouble {
                due += by;
                self.felt.insert(fault);
            }
        }
        job.due = Some(due);
        agenda.at(due, Due::DiskStep(self.node as u32, lane));
    }

    fn injected_error(&mut self, op: &DiskOp) -> Option<&'static str> {
        if self.suffers(Trouble::Failing) | self.suffers(Trouble::FailingOnce) {
            self.forgive();
            return Some("Input/output error");
        }
        let needs_room = matches!(op, DiskOp::Create { .. } | DiskOp::Write { .. });
        (needs_room && self.suffers(Trouble::Full)).then_some("No space left on device")
    }

    fn leave_half_done(&mut self, op: &DiskOp) -> Option<(File, Harm)> {
        match op {
            DiskOp::Write { file, offset, bytes } => {
                self.files.write_part(*file, *offset, bytes, &mut self.luck);
                None
            }
            DiskOp::Sync(file) => self.files.fail_sync(*file, &mut self.luck),
            _ => None,
        }
    }

    fn suffers(&mut self, trouble: Trouble) -> bool {
        let mut suffers = false;
        for &(fault, _) in self.troubles.iter().filter(|(_, present)| *present == trouble) {
            self.felt.insert(fault);
            suffers = true;
        }
        suffers
    }
}

pub fn describe(op: &DiskOp) -> String {
    match op {
        DiskOp::List => "list the files".into(),
        DiskOp::Read { file, offset, len } => format!("read {len} bytes of {file} at {offset}"),
        DiskOp::Create { file, len } => format!("create {file} with {len} bytes"),
        DiskOp::Write { file, offset, bytes } => {
            format!("write {} bytes to {file} at {offset}", bytes.len())
        }
        DiskOp::Sync(file) => format!("sync {file}"),
        DiskOp::Rename { from, to } => format!("rename {from} to {to}"),
        DiskOp::Remove(file) => format!("remove {file}"),
        DiskOp::SyncDir(dir) => format!("sync the {dir:?} folder"),
    }
}
