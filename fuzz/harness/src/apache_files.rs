//! A directory of Apache ZooKeeper is refused, or gives a state that a server starts from.
//!
//! The input is a mode, the length of a snapshot, the snapshot and a log. In mode 0 their
//! checksums are left out of the input and added here, so that the parsers behind them are reached.

use std::cell::RefCell;
use std::time::Duration;

use adler2::adler32_slice;
use zoosim_apache::{Name, Options, State};
use zoosim_bare::{Disk, Ensemble};
use zoosim_server::transfer;
use zoosim_wire::Put;

use crate::{small_server, steps};

const SNAPSHOTS: [&str; 4] = ["snapshot.0", "snapshot.0", "snapshot.0.gz", "snapshot.0.snappy"];

pub fn run(input: &[u8]) {
    let [mode, high, low, rest @ ..] = input else { return };
    let len = usize::from(u16::from_be_bytes([*high, *low])).min(rest.len());
    let (mode, (snapshot, log)) = (usize::from(*mode) % SNAPSHOTS.len(), rest.split_at(len));
    let (snapshot, log) = match mode {
        0 => (sealed_snapshot(snapshot), sealed_log(log)),
        _ => (snapshot.to_vec(), log.to_vec()),
    };
    let names = [SNAPSHOTS[mode], "log.1"].map(|name| Name::parse(name).expect("a valid name"));
    let read = |name: Name| Ok(if name.is_log() { log.clone() } else { snapshot.clone() });
    let options = Options { membership: None, check_digest: false };
    let Ok(state) = State::load(&names, &read, options) else { return };

    let disk = RefCell::new(Disk::default());
    let run = |ops: &[_]| disk.borrow_mut().run(ops.to_vec(), &mut Default::default());
    transfer::import(&run, state.position, state.image()).expect("the disk works");
    let mut ensemble = Ensemble::on(vec![disk.into_inner()], small_server);
    ensemble.pass(Duration::from_secs(100));
    assert_eq!(ensemble.exit, None);
    assert!(ensemble.open_session(0).is_some());
}

fn sealed_snapshot(content: &[u8]) -> Vec<u8> {
    let mut snapshot = content.to_vec();
    snapshot.write_long(adler32_slice(content).into());
    snapshot.write_bytes(b"/");
    snapshot
}

fn sealed_log(transactions: &[u8]) -> Vec<u8> {
    let mut log = b"ZKLG\0\0\0\x02\0\0\0\0\0\0\0\0".to_vec();
    for (_, _, body) in steps(transactions) {
        log.write_long(adler32_slice(body).into());
        log.write_bytes(body);
        log.push(b'B');
    }
    log
}
