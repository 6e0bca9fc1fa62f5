//! I1 to I14, L1 to L6, and C13 on the leader's clock.

use std::time::Duration;

use zoosim_check::Property::{self, *};
use zoosim_check::ServerEvent::{self, *};
use zoosim_check::{
    Cause, Checker, Disk, Entry, Membership, Observation, Sent, Settings, StepDown, Timing,
    Violation,
};
use zoosim_wire::{Reply, Request, Response, Zxid};

use crate::script::Recorder;
use Step::*;

#[derive(Clone, Copy)]
enum Step<'a> {
    On(u64, ServerEvent<'a>),
    /// So many seconds pass, in which each server hears from these.
    Pass(u64, &'a [u64]),
    /// The first server wins the epoch and establishes it on this history.
    Lead(u32, Zxid, &'a [u64]),
    /// Server 1 proposes this.
    Propose(Zxid, &'a Cause),
    /// Servers 1 and 2 acknowledge a proposal, and server 1 commits and delivers it.
    Commit(Zxid),
    /// A client opens session 7 and sends a ping.
    Ping,
    /// The ping is answered.
    Pong,
    Fault,
    Heal,
}

const ALL: &[u64] = &[1, 2, 3];
const OPEN: &Cause = &Cause::OpenSession { session: 7, timeout_ms: 4000 };
const EXPIRE: &Cause = &Cause::ExpireSession { session: 7 };
const FIRST: Zxid = Zxid::new(1, 1);
const SECOND: Zxid = Zxid::new(1, 2);

fn applied(zxid: Zxid) -> ServerEvent<'static> {
    Applied { zxid, body: b"", state: zxid.0 as u64 }
}

fn disk(accepted: u32, current: u32, last: Zxid) -> Disk {
    Disk { accepted, current, last, damaged: false }
}

fn membership(version: Zxid, voters: &[u64]) -> Membership {
    Membership {
        version,
        voters: voters.iter().map(|&id| (id, 1)).collect(),
        ..Membership::default()
    }
}

struct Run {
    checker: Checker,
    now: Duration,
}

impl Run {
    fn take(&mut self, steps: &[Step]) -> Result<(), Violation> {
        steps.iter().try_for_each(|&step| self.step(step))
    }

    fn step(&mut self, step: Step) -> Result<(), Violation> {
        self.now += Duration::from_micros(1);
        let now = self.now;
        match step {
            On(id, event) => {
                self.checker.observe(now, Observation::Server { id, clock: now, wall_ms: 0, event })
            }
            Fault => self.checker.observe(now, Observation::Fault),
            Heal => self.checker.observe(now, Observation::Healed),
            Pass(seconds, heard) => (0..seconds).try_for_each(|_| {
                self.now += Duration::from_secs(1);
                ALL.iter().try_for_each(|&id| self.step(On(id, Polled { heard })))
            }),
            Lead(epoch, last, quorum) => {
                let leader = quorum[0];
                quorum.iter().try_for_each(|&id| self.step(On(id, Elected { leader })))?;
                self.take(&[
                    On(leader, Discovered { epoch, quorum }),
                    On(leader, Established { epoch, last, quorum }),
                ])?;
                quorum.iter().try_for_each(|&id| self.step(On(id, Serving { read_only: false })))
            }
            Propose(zxid, cause) => self.step(On(1, Proposed { zxid, body: b"", cause })),
            Commit(zxid) => self.take(&[
                On(1, Acked { zxid }),
                On(2, Acked { zxid }),
                On(1, Committed { zxid, quorum: &[1, 2] }),
                On(1, applied(zxid)),
            ]),
            Pong => {
                let reply = Reply { xid: -2, zxid: FIRST, result: Ok(Response::Empty) };
                self.checker.record(now, 1, Entry::Reply(reply));
                Ok(())
            }
            Ping => {
                let mut client = Recorder::default();
                client.handshake(1, 0, 7);
                client.push(1, Entry::Request(Sent { xid: -2, body: Request::Ping }));
                client
                    .history
                    .records
                    .into_iter()
                    .for_each(|record| self.checker.record(now, 1, record.entry));
                Ok(())
            }
        }
    }
}

/// Before `steps`, server 1 of three leads epoch 1 and has proposed `FIRST`, which opens a session.
#[track_caller]
fn check(expected: impl Into<Option<Property>>, steps: &[Step]) {
    let timing =
        Timing { tick: Duration::from_secs(1), init_limit: 4, sync_limit: 2, lag: Duration::ZERO };
    let mut run = Run { checker: Checker::new(Settings::default(), timing), now: Duration::ZERO };
    let members = membership(Zxid::ZERO, ALL);
    for &id in ALL {
        run.take(&[On(id, Started), On(id, MembershipActive(&members))]).unwrap();
    }
    run.take(&[Lead(1, Zxid::ZERO, ALL), Pass(1, ALL), Propose(FIRST, OPEN)]).unwrap();
    let violation = run.take(steps).err().or_else(|| run.checker.finish(run.now).1);
    assert_eq!(
        violation.as_ref().map(|violation| violation.property),
        expected.into(),
        "{violation:?}"
    );
}

/// Each line is a test: its name, its verdict, and what happens.
macro_rules! cases {
    ($($name:ident: $expected:expr, $steps:expr;)*) => {
        $(#[test] fn $name() { check($expected, &$steps) })*
    };
}

cases! {
    epoch_won_twice: I1, [On(2, Discovered { epoch: 1, quorum: &[2, 3] })];
    two_leaders_in_different_epochs: None, [Fault, Lead(2, FIRST, &[2, 3]), Commit(FIRST)];

    epoch_equal_to_an_accepted_one: I2, [On(2, EpochChosen { epoch: 2, accepted: &[(2, 1), (3, 2)] })];
    stored_epoch_falls: I2,
        [On(2, EpochsStored { accepted: 2, current: 1 }), On(2, Recovered(disk(1, 1, FIRST)))];

    delivery_of_other_bytes: I3, [Commit(FIRST), On(2, Applied { zxid: FIRST, body: b"?", state: 0 })];

    orphan_is_delivered: I4, [
        Fault, Lead(2, Zxid::ZERO, &[1, 2]), Propose(Zxid::new(2, 1), OPEN), Commit(Zxid::new(2, 1)),
        On(3, applied(FIRST)),
    ];

    follower_skips_a_transaction: I5,
        [Commit(FIRST), Propose(SECOND, OPEN), Commit(SECOND), On(2, applied(SECOND))];
    replay_after_a_restart: None, [Commit(FIRST), Fault, On(1, Stopped), On(1, Started), On(1, applied(FIRST))];

    every_server_skips_a_transaction: I6, [Propose(SECOND, OPEN), Commit(SECOND)];

    earlier_epoch_delivered_after_a_later_one: I7, [
        Fault, Lead(2, Zxid::ZERO, &[1, 2]), Propose(Zxid::new(2, 1), OPEN), Commit(Zxid::new(2, 1)),
        On(1, applied(FIRST)),
    ];

    leader_proposes_before_delivering_its_history: I8,
        [Fault, Lead(2, FIRST, &[1, 2]), Propose(Zxid::new(2, 1), OPEN)];

    leader_lacks_a_delivered_transaction: I9, [Commit(FIRST), Fault, Lead(2, Zxid::ZERO, &[3, 2])];
    delivered_transaction_is_truncated: I9,
        [Commit(FIRST), On(2, AckedEpoch { epoch: 2 }), On(2, Truncated { to: Zxid::ZERO })];
    uncommitted_proposal_is_dropped: None, [
        On(2, Acked { zxid: FIRST }), On(2, Truncated { to: Zxid::ZERO }),
        On(2, Durable(Ok(disk(1, 1, Zxid::ZERO)))),
    ];

    ack_before_the_disk_has_it: I10, [On(2, Acked { zxid: FIRST }), On(2, Durable(Ok(disk(1, 1, Zxid::ZERO))))];
    commit_on_an_ack_never_sent: I10,
        [On(1, Acked { zxid: FIRST }), On(1, Committed { zxid: FIRST, quorum: &[1, 2] })];

    snapshot_with_another_state: I11, [Commit(FIRST), On(3, Loaded { zxid: FIRST, state: 0 })];

    restart_loses_an_acknowledged_entry: I12, [Commit(FIRST), On(2, Recovered(disk(1, 1, Zxid::ZERO)))];
    rot_that_is_noticed: None, [Commit(FIRST), Fault, On(2, Rotted), On(2, Durable(Err("bad checksum")))];

    observer_counts_toward_discovery: I13, [On(2, Discovered { epoch: 2, quorum: &[2, 4] })];
    weights_decide_a_quorum: I1, [
        On(2, MembershipActive(&Membership {
            voters: [(1, 3), (2, 1), (3, 1)].into(), groups: vec![ALL.into()], ..Membership::default()
        })),
        On(2, Discovered { epoch: 2, quorum: &[2, 3] }),
    ];

    commit_without_the_new_quorum: I14, [On(1, MembershipProposed(&membership(FIRST, &[1, 3]))), Commit(FIRST)];
    two_changes_at_once: I14, [
        On(1, MembershipProposed(&membership(FIRST, &[1, 2]))), Propose(SECOND, OPEN),
        On(1, MembershipProposed(&membership(SECOND, &[1, 3]))),
    ];

    no_leader_after_healing: L1, [Fault, On(1, SteppedDown(StepDown::LostPeers)), Heal, Pass(60, ALL)];
    one_server_stays_out: L2, [Fault, On(3, SteppedDown(StepDown::LostPeers)), Heal, Pass(60, ALL)];
    one_server_stays_behind: L2, [
        Commit(FIRST), Pass(4, ALL), Propose(SECOND, EXPIRE), Commit(SECOND), On(2, applied(FIRST)),
        On(2, applied(SECOND)), Pass(60, ALL),
    ];

    request_is_dropped: L3, [Commit(FIRST), Ping, Pass(2, ALL)];
    request_is_dropped_during_a_fault: None, [Commit(FIRST), Ping, Fault, Pass(2, ALL)];

    leader_serves_alone: L4, [Fault, Pass(5, &[1])];
    follower_serves_without_its_leader: L4, [Fault, Pass(5, &[2, 3])];

    silent_session_lives_on: L5, [Commit(FIRST), Pass(9, ALL)];

    leader_steps_down_unprovoked: L6, [On(1, SteppedDown(StepDown::LostPeers))];
    leader_steps_down_when_zxids_run_out: None, [On(1, SteppedDown(StepDown::Planned))];
    session_expires_while_it_talks: L6,
        [Commit(FIRST), Pass(2, ALL), Ping, Pong, Pass(2, ALL), Propose(SECOND, EXPIRE), Commit(SECOND)];
    one_election_too_many: L6, [
        Fault, Heal, On(2, Elected { leader: 2 }), On(3, Elected { leader: 2 }),
        On(2, Discovered { epoch: 2, quorum: &[2, 3] }), On(2, SteppedDown(StepDown::InitTimeout)),
    ];

    session_expires_early: C13, [
        Commit(FIRST), Pass(3, ALL), On(1, SessionHeard { session: 7, timeout_ms: 4000 }), Pass(3, ALL),
        Propose(SECOND, EXPIRE),
    ];
    session_expires_on_time: None, [Commit(FIRST), Pass(4, ALL), Propose(SECOND, EXPIRE)];
}
