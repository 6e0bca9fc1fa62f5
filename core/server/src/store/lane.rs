//! One job at a time on the disk, tried again until it works.

use std::time::Duration;

use crate::env::Env;
use crate::hooks::{Hooks, Mark};
use crate::io::{DiskError, DiskOp, Effect, Lane};

/// Runs jobs that are safe to repeat from their start. A failed sync may drop the pages that it
/// could not write, so it is the whole job that is repeated, its writes included.
#[derive(Default)]
pub struct LogLane {
    job: Option<Vec<DiskOp>>,
    failures: u32,
    retry_at: Option<Duration>,
}

impl LogLane {
    pub fn is_free(&self) -> bool {
        self.job.is_none()
    }

    pub fn is_failing(&self) -> bool {
        self.failures > 0
    }

    pub fn deadline(&self) -> Duration {
        self.retry_at.unwrap_or(Duration::MAX)
    }

    pub fn start<H>(&mut self, env: &mut Env<H>, ops: Vec<DiskOp>) {
        env.net.emit(Effect::Disk { lane: Lane::Log, ops: ops.clone() });
        self.job = Some(ops);
    }

    /// If the job fails, or has failed, these are tried in its place.
    pub fn retry_with(&mut self, ops: Vec<DiskOp>) {
        self.job = Some(ops);
    }

    /// Whether the job has failed so often that the fault is no passing one.
    pub fn is_hopeless(&self) -> bool {
        self.failures >= 60
    }

    pub fn finish(&mut self) {
        *self = LogLane::default();
    }

    pub fn fail<H: Hooks>(&mut self, env: &mut Env<H>, error: &DiskError) {
        let pause = (env.config.tick / 32 * (1 << self.failures.min(5))).min(env.config.tick);
        tracing::error!("{error}; trying again in {pause:?}");
        env.hooks.mark(Mark::DiskRetry);
        self.failures = self.failures.saturating_add(1);
        self.retry_at = Some(env.now.steady + pause);
    }

    pub fn poll<H>(&mut self, env: &mut Env<H>) {
        if self.retry_at.take_if(|at| *at <= env.now.steady).is_some() {
            let ops = self.job.take().expect("a failed job is kept");
            self.start(env, ops);
        }
    }
}
