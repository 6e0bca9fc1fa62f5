//! Where a client's traffic is noted.

use std::time::Duration;

use zoosim_check::{Checker, ConnectionId, Entry};

pub trait Recorder {
    fn record(&mut self, time: Duration, connection: ConnectionId, entry: Entry);

    /// A server sent what no history can hold.
    fn garbled(&mut self, time: Duration, message: String);
}

impl Recorder for Checker {
    #[inline]
    fn record(&mut self, time: Duration, connection: ConnectionId, entry: Entry) {
        Checker::record(self, time, connection, entry);
    }

    /// That fails a simulated run like any panic.
    fn garbled(&mut self, _: Duration, message: String) {
        panic!("{message}")
    }
}
