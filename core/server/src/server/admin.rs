//! What operators ask of a server, between two batches.

use std::sync::Arc;

use bytes::Bytes;
use zoosim_wire::Zxid;

use super::{Role, Server};
use crate::clients::{Answer, Mode, Order, Refusal, Report, Status, identify};
use crate::config::{Membership, ServerId};
use crate::hooks::{Hooks, Standing};
use crate::io::Now;
use crate::metrics::{Descriptors, Metric};
use crate::replica::Replica;
use crate::store::Store;

/// How a server is doing.
#[derive(Clone, Debug)]
pub struct Vitals {
    /// `None` while it serves no clients.
    pub mode: Option<Mode>,
    /// Such as `following - broadcast`.
    pub peer_state: &'static str,
    /// The last one applied.
    pub zxid: Zxid,
    /// Whether it holds all that it ever acknowledged, and so counts in a quorum.
    pub intact: bool,
    /// Whether its last write to the log failed.
    pub disk_failing: bool,
    pub metrics: Vec<Metric>,
}

impl<H: Hooks> Server<H> {
    pub fn vitals(&mut self, now: Now) -> Vitals {
        let status = self.status(now);
        let Replica { db, store, clients, .. } = &self.replica;
        let report = Report::new(clients, &self.env, db, &status);
        Vitals {
            mode: self.serving,
            peer_state: status.peer_state,
            zxid: db.zxid(),
            intact: store.epochs().standing == Standing::Intact,
            disk_failing: store.is_failing(),
            metrics: report.metrics(),
        }
    }

    /// Runs one of the admin server's commands.
    pub fn command(&mut self, now: Now, order: &Order) -> Result<Answer, Refusal> {
        let status = self.status(now);
        self.replica.clients.run_command(&self.env, &self.replica.db, &status, order)
    }

    /// Begins an image of the whole tree, in place of any earlier one, for the super user alone.
    pub fn begin_backup(&mut self, login: Option<&[u8]>) -> Result<(), Refusal> {
        if !identify(login, &self.env.config)?.who().is_super() {
            return Err(Refusal::Forbidden("a snapshot needs the super user's login"));
        }
        self.serving.filter(|&mode| mode != Mode::ReadOnly).ok_or(Refusal::NotServing)?;
        self.abandon_backup();
        self.backup = Some(self.replica.db.begin_image());
        Ok(())
    }

    /// The next slice and whether it is the last, unless the server has lost its role meanwhile.
    pub fn backup_slice(&mut self) -> Option<(Bytes, bool)> {
        let (slice, is_last) =
            self.replica.db.next_slice(self.backup?, self.env.config.limits.snapshot_slice);
        self.backup.take_if(|_| is_last);
        Some((slice, is_last))
    }

    pub fn abandon_backup(&mut self) {
        if let Some(image) = self.backup.take() {
            self.replica.db.abandon_image(image);
        }
    }

    /// Takes the host's count, to show among the metrics.
    pub fn handle_descriptors(&mut self, descriptors: Descriptors) {
        self.env.counters.descriptors = Some(descriptors);
    }

    fn status(&mut self, now: Now) -> Status {
        let config = &self.env.at(now).config;
        let membership = config.membership.is_some().then(|| self.replica.membership().clone());
        self.role.status(config.id, &self.replica.store, membership)
    }
}

impl Role {
    pub(super) fn status(
        &self,
        id: ServerId,
        store: &Store,
        membership: Option<Arc<Membership>>,
    ) -> Status {
        let (snapshot_bytes, log_bytes) = store.sizes();
        let (peer_state, leader) = match self {
            Role::Leading(leader) if leader.is_established() => ("leading - broadcast", Some(id)),
            Role::Leading(_) => ("leading - discovery", None),
            Role::Following(f) if f.is_up_to_date() => ("following - broadcast", Some(f.leader)),
            Role::Following(f) => ("following - synchronization", Some(f.leader)),
            _ => ("looking - election", None),
        };
        let mut status = Status {
            snapshot_bytes,
            log_bytes,
            snapshot: store.newest_snapshot(),
            peer_state,
            leader,
            epoch: store.epochs().current,
            ..Status::default()
        };
        if let (Role::Leading(leader), Some(membership)) = (self, &membership) {
            leader.report(membership, &mut status);
        }
        Status { membership, ..status }
    }
}
