//! A follower's side of discovery, sync and broadcast. Observers run it too: only the leader
//! treats them differently, by not counting them.

mod mistakes;

use std::mem;
use std::time::Duration;

use bytes::Bytes;
use zoosim_wire::{Framer, Zxid};

use super::{ensemble_id, pass};
use crate::batch::{Batch, follows};
use crate::config::{Address, ServerId};
use crate::db::{Loader, is_well_formed};
use crate::env::Env;
use crate::hooks::{Bug, Event, Hooks, Mark, Standing, StepDown, SyncKind};
use crate::io::{ConnId, Port};
use crate::replica::Replica;
use crate::store::{Epochs, SnapshotFile, Ticket};
use crate::zab::link::peer_framer;
use crate::zab::message::{Hello, Message, Secret};

pub struct Follower {
    pub leader: ServerId,
    conn: ConnId,
    framer: Framer,
    stage: Stage,
    heard: Duration,
    /// The last ping round, and when it was last answered.
    round: u64,
    ponged: Duration,
    acked: Zxid,
    /// Where the DIFF that is arriving ends.
    diff_target: Zxid,
}

enum Stage {
    /// Waiting for the leader's epoch.
    Greeting,
    /// Storing the promise to follow no older leader.
    Promising(Ticket),
    /// Waiting to hear how we will be brought level.
    Promised,
    Loading(Box<Incoming>),
    /// Logging the leader's history.
    Syncing,
    /// Storing that history, up to `last`, and after it the epoch.
    Adopting {
        stored: Ticket,
        last: Zxid,
    },
    Synced,
    /// Storing that we are intact again. Until then the leader must not come to rely on our vote.
    Repairing(Ticket),
    UpToDate,
}

/// A snapshot on its way, and what the leader broadcast meanwhile.
struct Incoming {
    loader: Loader,
    file: SnapshotFile,
    proposals: Vec<Batch>,
    committed: Zxid,
}

impl Follower {
    pub fn new<H>(
        env: &mut Env<H>,
        replica: &Replica,
        leader: ServerId,
        address: &Address,
    ) -> Follower {
        let conn = env.net.dial(Port::Quorum, leader, address);
        let pass = pass::to(&env.config, leader);
        Message::Hello(Hello::of(env, replica), pass).send(&mut env.net, conn);
        Follower {
            leader,
            conn,
            framer: peer_framer(),
            stage: Stage::Greeting,
            heard: env.now.steady,
            round: 0,
            ponged: env.now.steady,
            acked: Zxid::ZERO,
            diff_target: Zxid::ZERO,
        }
    }

    pub fn conn(&self) -> ConnId {
        self.conn
    }

    /// Shows the leader that our connection is from the server at our election address.
    pub fn prove<H>(&self, env: &mut Env<H>, secret: Secret) {
        if matches!(self.stage, Stage::Greeting) {
            Message::Proof(secret).send(&mut env.net, self.conn);
        }
    }

    pub fn is_up_to_date(&self) -> bool {
        matches!(self.stage, Stage::UpToDate)
    }

    pub fn receive<H: Hooks>(
        &mut self,
        env: &mut Env<H>,
        replica: &mut Replica,
        bytes: &[u8],
    ) -> Result<(), StepDown> {
        self.heard = env.now.steady;
        let mut framer = mem::take(&mut self.framer);
        let mut frames = framer.feed(bytes);
        while let Some(frame) = frames.next_frame().map_err(|_| refuse("an oversized frame"))? {
            self.handle(
                env,
                replica,
                Message::read(frame).map_err(|_| refuse("a malformed message"))?,
            )?;
        }
        drop(frames);
        self.framer = framer;
        // Pings queue behind proposals, so a leader that has sent many needs a sign of life unasked.
        if !matches!(self.stage, Stage::Greeting) && self.ponged + env.config.tick <= self.heard {
            self.pong(env, replica);
        }
        Ok(())
    }

    fn pong<H>(&mut self, env: &mut Env<H>, replica: &mut Replica) {
        let touched = replica.clients.take_touched();
        let sessions: Vec<u8> = touched.iter().flat_map(|id| id.to_be_bytes()).collect();
        Message::Pong { round: self.round, sessions: &sessions }.send(&mut env.net, self.conn);
        self.ponged = env.now.steady;
    }

    fn handle<H: Hooks>(
        &mut self,
        env: &mut Env<H>,
        replica: &mut Replica,
        message: Message<'_>,
    ) -> Result<(), StepDown> {
        let epochs = replica.store.epochs();
        let in_broadcast = !matches!(
            self.stage,
            Stage::Greeting | Stage::Promising(_) | Stage::Promised | Stage::Loading(_)
        );
        match (&mut self.stage, message) {
            (_, Message::Ping { round }) => {
                self.round = round;
                self.pong(env, replica);
            }
            (Stage::Greeting, Message::NewEpoch { epoch, ensemble }) => {
                if epoch < epochs.accepted {
                    return Err(StepDown::Outranked);
                }
                if !ensemble_id::agree(Hello::of(env, replica).ensemble, ensemble) {
                    return Err(refuse("the id of another ensemble than that of our data"));
                }
                let promised = Epochs { accepted: epoch, ensemble, ..epochs };
                self.stage = Stage::Promising(replica.store.store_epochs(promised));
            }
            (Stage::Promised, Message::Diff { target }) => {
                self.diff_target = target;
                self.start_sync(env, replica, SyncKind::Diff);
            }
            (Stage::Promised, Message::Trunc { to }) => {
                env.hooks.observe(|| Event::Truncated { to });
                if to < replica.history.committed() || replica.history.floor(to) != Some(to) {
                    return Err(refuse("a TRUNC to a zxid that is not in our uncommitted log"));
                }
                replica.truncate(env, to);
                self.start_sync(env, replica, SyncKind::Trunc);
            }
            (Stage::Promised, Message::Snap { zxid }) => {
                self.start_sync(env, replica, SyncKind::Snap);
                let file = replica.store.receive_snapshot(&mut replica.db, zxid);
                let (loader, proposals) = (Loader::new(env), Vec::new());
                self.stage =
                    Stage::Loading(Box::new(Incoming { loader, file, proposals, committed: zxid }));
            }
            (Stage::Loading(incoming), Message::Propose(batch)) => {
                incoming.proposals.push(parse(batch)?)
            }
            (Stage::Loading(incoming), Message::Commit(zxid)) => incoming.committed = zxid,
            (Stage::Loading(incoming), Message::Slice { last, bytes }) => {
                incoming.loader.feed(bytes).map_err(|_| refuse("a malformed snapshot"))?;
                replica.store.receive_slice(&mut incoming.file, bytes);
                if last
                    && let Stage::Loading(incoming) = mem::replace(&mut self.stage, Stage::Syncing)
                {
                    install(env, replica, *incoming)?;
                }
            }
            (Stage::Syncing | Stage::Adopting { .. } | Stage::Synced, Message::Propose(batch))
                if env.hooks.bug(Bug::Zk3911) =>
            {
                replica.history.append(parse(batch)?);
            }
            (_, Message::Propose(batch)) if in_broadcast => append(env, replica, parse(batch)?)?,
            (stage, Message::Commit(zxid)) if in_broadcast => {
                if !matches!(stage, Stage::UpToDate) {
                    mistakes::apply_without_remembering(env, replica, zxid);
                }
                replica.commit(env, zxid);
            }
            (Stage::Syncing, Message::NewLeader) => {
                // The epoch vouches for the history in later elections, so it is queued behind it.
                let stored =
                    replica.store.store_epochs(Epochs { current: epochs.accepted, ..epochs });
                self.stage = Stage::Adopting { stored, last: replica.history.last() };
            }
            (Stage::Synced, Message::Repaired) => {
                env.hooks.mark(Mark::Repaired);
                let repaired =
                    Epochs { current: epochs.accepted, standing: Standing::Intact, ..epochs };
                self.stage = Stage::Repairing(replica.store.store_epochs(repaired));
            }
            (Stage::Synced, Message::UpToDate) => {
                mistakes::log_only_now(env, replica);
                self.stage = Stage::UpToDate;
            }
            (Stage::UpToDate, Message::Answer(bytes)) => {
                replica.clients.answer(env, &replica.db, bytes)
            }
            _ => return Err(refuse("a message out of turn")),
        }
        Ok(())
    }

    fn start_sync<H: Hooks>(&mut self, env: &Env<H>, replica: &mut Replica, kind: SyncKind) {
        env.hooks.observe(|| Event::SyncStarted(kind));
        mistakes::store_epoch_before_history(env, replica);
        (self.stage, self.acked) = (Stage::Syncing, replica.history.last());
    }

    /// Acknowledges what has reached the disk, and forwards the clients' requests.
    pub fn poll<H: Hooks>(
        &mut self,
        env: &mut Env<H>,
        replica: &mut Replica,
    ) -> Result<(), StepDown> {
        if replica.store.is_failing() {
            return Err(StepDown::DiskFailed);
        }
        if env.now.steady >= self.deadline(env) {
            return Err(StepDown::LostLeader);
        }
        let Epochs { accepted: epoch, current, .. } = replica.store.epochs();
        match self.stage {
            Stage::Promising(stored) if replica.store.is_done(stored) => {
                env.hooks.observe(|| Event::AckedEpoch { epoch });
                Message::AckEpoch.send(&mut env.net, self.conn);
                self.stage = Stage::Promised;
            }
            Stage::Adopting { stored, last }
                if replica.store.is_done(stored)
                    || (env.hooks.bug(Bug::Zk4646) && current == epoch) =>
            {
                env.hooks.observe(|| Event::AckedNewLeader { epoch, last });
                Message::AckNewLeader.send(&mut env.net, self.conn);
                (self.stage, self.acked) = (Stage::Synced, last);
            }
            Stage::Repairing(stored) if replica.store.is_done(stored) => {
                Message::AckRepaired.send(&mut env.net, self.conn);
                self.stage = Stage::Synced;
            }
            _ => {}
        }
        let may_ack = match self.stage {
            Stage::Synced | Stage::Repairing(_) | Stage::UpToDate => true,
            Stage::Adopting { .. } => env.hooks.bug(Bug::Zk4685),
            _ => false,
        };
        let zxid = replica.store.durable();
        if may_ack && zxid > self.acked {
            env.hooks.observe(|| Event::Acked { zxid });
            Message::Ack(zxid).send(&mut env.net, self.conn);
            self.acked = zxid;
        }
        if self.is_up_to_date()
            && let Some(submissions) = replica.clients.take_submissions()
        {
            Message::Submit(&submissions).send(&mut env.net, self.conn);
        }
        env.net.set_reading(self.conn, !replica.store.is_full());
        Ok(())
    }

    pub fn deadline<H>(&self, env: &Env<H>) -> Duration {
        self.heard + env.config.sync_timeout()
    }

    pub fn leave<H: Hooks>(self, env: &mut Env<H>, replica: &mut Replica) {
        env.net.close(self.conn);
        if let Stage::Loading(incoming) = self.stage {
            replica.store.discard(incoming.file);
        }
        mistakes::misjudge_own_history(env, replica, self.diff_target);
    }
}

fn parse(bytes: &[u8]) -> Result<Batch, StepDown> {
    Batch::parse(Bytes::copy_from_slice(bytes))
        .filter(|batch| batch.records().all(|record| is_well_formed(record.body)))
        .ok_or_else(|| refuse("a malformed proposal"))
}

fn append<H: Hooks>(env: &Env<H>, replica: &mut Replica, batch: Batch) -> Result<(), StepDown> {
    let unchecked = env.hooks.bug(Bug::Zk2418) || env.hooks.bug(Bug::Zk4925);
    if !follows(replica.history.last(), batch.first()) && !unchecked {
        return Err(refuse("a proposal that leaves a gap"));
    }
    replica.append(batch);
    Ok(())
}

fn install<H: Hooks>(
    env: &mut Env<H>,
    replica: &mut Replica,
    incoming: Incoming,
) -> Result<(), StepDown> {
    let Incoming { loader, file, proposals, committed } = incoming;
    let db = loader.finish(env).ok().filter(|db| db.zxid() == file.zxid);
    let Some(db) = db else {
        replica.store.discard(file);
        return Err(refuse("a malformed snapshot"));
    };
    if committed > file.zxid {
        env.hooks.mark(Mark::CommitDuringSnap);
    }
    replica.store.install(&mut replica.db, file);
    replica.load(env, db);
    proposals.into_iter().try_for_each(|batch| append(env, replica, batch))?;
    mistakes::commit_without_applying(env, replica, committed);
    replica.commit(env, committed);
    Ok(())
}

fn refuse(what: &str) -> StepDown {
    tracing::error!("the leader sent {what}");
    StepDown::LostLeader
}
