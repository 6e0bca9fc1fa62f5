//! The zxids in replies, against the order of sending and against real time: C3, C5, C6 and C7, and
//! the real-time half of C1. Whether a reply fits its zxid is for the replay to say.

use std::collections::BTreeMap;

use foldhash::HashMap;
use zoosim_wire::{Request, Zxid};

use super::traffic::{Class, Connection, Op, Seen, Traffic};
use crate::Property::{self, *};
use crate::{ServerId, SyncPromise, Violation};

pub fn check(traffic: &Traffic) -> Result<(), Violation> {
    // What each client has seen in each of its sessions, in the order of the replies.
    let mut seen: HashMap<(u32, i64), Vec<Seen>> = HashMap::default();
    let mut leaders = traffic.history.settings.leaders.clone();
    for connection in &traffic.connections {
        let earlier = seen.entry((connection.open.client, connection.session)).or_default();
        let known = earlier.partition_point(|seen| seen.record < connection.opened);
        let carried = known.checked_sub(1).map(|last| earlier[last]).unwrap_or_default();
        let declared =
            Seen { zxid: connection.open.handshake.last_zxid_seen, record: connection.opened };
        check_connection(traffic, connection, carried.max(declared), &mut leaders)?;

        // Pings do not raise a client's last seen zxid.
        let requests = traffic.ops_of(connection).filter(|op| *op.request != Request::Ping);
        for place in requests.filter_map(Op::place) {
            if earlier
                .last()
                .is_none_or(|last| place.zxid > last.zxid && place.record > last.record)
            {
                earlier.push(place);
            }
        }
    }
    Ok(())
}

fn check_connection(
    traffic: &Traffic,
    connection: &Connection,
    carried: Seen,
    leaders: &mut BTreeMap<u32, ServerId>,
) -> Result<(), Violation> {
    let (mut previous, mut written, mut sync) = (carried, None::<Seen>, None::<&Op>);
    for op in traffic.ops_of(connection) {
        let Some(Seen { zxid, record }) = op.place() else { continue };
        let broke = |property: Property, because: String, others: &[usize]| {
            let verb = if op.class == Class::Write { "was given" } else { "was answered at" };
            let message = format!("{} {verb} {zxid}, though {because}.", op.request);
            Err(traffic.violation(property, message, others.iter().copied().chain([record])))
        };
        if op.class == Class::Write {
            if zxid <= previous.zxid && previous != carried {
                let because = format!("an earlier request of its session was at {}", previous.zxid);
                return broke(C3, because, &[previous.record]);
            }
            check_real_time(traffic, op, zxid)?;
            written = Some(Seen { zxid, record });
        } else if let Some(write) = written.filter(|write| zxid < write.zxid) {
            let property = if write.record < op.sent { C6 } else { C3 };
            let because = format!("its session's earlier write has {}", write.zxid);
            return broke(property, because, &[write.record]);
        } else if zxid < previous.zxid {
            let because = format!("its client had already seen {}", previous.zxid);
            return broke(C5, because, &[previous.record, connection.opened]);
        } else if matches!(op.request, Request::Sync { .. }) {
            sync = op.response().map_or(sync, |_| Some(op));
        } else if let Some(sync) = sync.filter(|sync| is_stale(traffic, sync, op, zxid))
            && !is_lagging_leader(traffic, sync, zxid, leaders)
        {
            let because =
                format!("it follows a sync that was sent after {} was seen", sync.floor.zxid);
            return broke(
                C7,
                because,
                &[sync.floor.record, sync.records().last().unwrap_or(sync.sent)],
            );
        }
        previous = Seen { zxid, record };
    }
    Ok(())
}

fn is_stale(traffic: &Traffic, sync: &Op, read: &Op, zxid: Zxid) -> bool {
    let owed = match traffic.history.settings.sync {
        SyncPromise::Strong => true,
        SyncPromise::Weak => sync.floor.zxid.epoch() == zxid.epoch(),
    };
    owed && zxid < sync.floor.zxid && *read.request != Request::Ping
}

/// Apache's leader takes a sync for a read, which may overtake commits that its followers have
/// already applied. In an epoch whose leader is not known, the first server to do so is taken for it.
fn is_lagging_leader(
    traffic: &Traffic,
    sync: &Op,
    read: Zxid,
    leaders: &mut BTreeMap<u32, ServerId>,
) -> bool {
    let (history, server) = (traffic.history, traffic.connection(sync).open.server);
    // It is not excused for going back on what it had shown before the sync.
    let has_applied = || {
        let shown_on = history.records[sync.floor.record].connection;
        let mut own = traffic.connections.iter().filter(|other| other.open.server == server);
        own.any(|other| {
            let places = traffic.ops_of(other).filter_map(Op::place);
            let mut earlier = places.take_while(|seen| seen.record < sync.sent);
            history.records[other.opened].connection == shown_on
                || earlier.any(|seen| seen.zxid > read)
        })
    };
    history.settings.apache
        && history.settings.sync == SyncPromise::Weak
        && !has_applied()
        && *leaders.entry(sync.floor.zxid.epoch()).or_insert(server) == server
}

/// A write comes after all that any client had seen when it was sent.
pub fn check_real_time(traffic: &Traffic, write: &Op, zxid: Zxid) -> Result<(), Violation> {
    if zxid > write.floor.zxid {
        return Ok(());
    }
    let message = format!(
        "{} was given {zxid}, though {} had been seen before it was sent.",
        write.request, write.floor.zxid
    );
    Err(traffic.violation(C1, message, write.records().chain([write.floor.record])))
}
