//! All that is noted about one ensemble's life.

use std::collections::{BTreeMap, BTreeSet};
use std::net::Ipv4Addr;
use std::time::Duration;

use zoosim_check::{ConnectionId, Entry, Property, Record, ServerId, Violation};
use zoosim_player::Recorder;
use zoosim_reports::timeline::{Band, Strike};
use zoosim_wire::Zxid;

#[derive(Default)]
pub struct Journal {
    pub records: Vec<Record>,
    /// The first thing that a server sent and no client can read.
    pub garbled: Option<Violation>,
    pub faults: Vec<Strike>,
    pub roles: Vec<Band>,
    pub phases: Vec<(Duration, &'static str)>,
    /// Those that some server or client showed, each of which had a leader.
    pub epochs: BTreeSet<u32>,
    /// By the epoch of the zxid that each showed while it led.
    pub leaders: BTreeMap<u32, ServerId>,
    /// As the servers give it.
    pub version: Option<String>,
    /// Requests that got a reply, and the successful writes among them.
    pub ops: u64,
    pub writes: u64,
}

impl Journal {
    pub fn saw(&mut self, zxid: Zxid) {
        if zxid > Zxid::ZERO && zxid.epoch() > 0 {
            self.epochs.insert(zxid.epoch());
        }
    }
}

impl Recorder for Journal {
    fn record(&mut self, time: Duration, connection: ConnectionId, mut entry: Entry) {
        match &mut entry {
            Entry::Open(open) => open.address = Ipv4Addr::LOCALHOST.into(),
            Entry::Reply(reply) => self.saw(reply.zxid),
            _ => {}
        }
        self.records.push(Record { time, connection, entry });
    }

    fn garbled(&mut self, time: Duration, message: String) {
        self.garbled.get_or_insert(Violation::new(Property::Panic, time, message));
    }
}
