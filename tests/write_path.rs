//! Guards the cost of a write with figures that do not depend on the machine.

use zoosim_bare::{Costs, Ensemble, Requests};

/// What one setData of 100 bytes costs three servers together, when sent through a follower.
#[derive(Debug)]
struct PerWrite {
    messages: f64,
    peer_bytes: f64,
    syncs: f64,
    disk_bytes: f64,
    allocations: f64,
}

fn per_write(in_flight: usize) -> PerWrite {
    const ROUNDS: usize = 100;
    let (mut ensemble, sets) = (Ensemble::start(3), Requests::sets(in_flight));
    ensemble.serve(&Requests::creates(in_flight));
    ensemble.serve(&sets);
    ensemble.costs = Costs::default();
    let heap = allocation_counter::measure(|| (0..ROUNDS).for_each(|_| ensemble.serve(&sets)));
    let each = |total: usize| total as f64 / (ROUNDS * in_flight) as f64;
    let Costs { messages, peer_bytes, syncs, disk_bytes } = ensemble.costs;
    PerWrite {
        messages: each(messages),
        peer_bytes: each(peer_bytes),
        syncs: each(syncs),
        disk_bytes: each(disk_bytes),
        allocations: each(heap.count_total as usize),
    }
}

#[test]
fn a_lone_write_takes_one_sync_on_each_server() {
    let cost = per_write(1);
    assert_eq!(cost.syncs, 3.0);
    // To the leader, then a proposal, an ack and a commit for each follower.
    assert!(cost.messages <= 7.0, "{cost:?}");
    assert!(cost.allocations <= 30.0, "{cost:?}");
}

#[test]
fn writes_in_flight_share_syncs_and_messages() {
    let cost = per_write(128);
    assert!(cost.syncs <= 3.0 / 128.0, "{cost:?}");
    assert!(cost.messages <= 9.0 / 128.0, "{cost:?}");
    assert!(cost.peer_bytes <= 520.0, "{cost:?}");
    assert!(cost.disk_bytes <= 520.0, "{cost:?}");
    assert!(cost.allocations <= 0.5, "{cost:?}");
}
