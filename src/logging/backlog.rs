//! Lines on their way to stderr. Whoever logs never waits for the reader.
//!
//! `tracing-appender` bounds lines and not bytes, does not log its losses, and at exit prints to
//! stdout, which is often the same stalled pipe.

use std::io::{self, Write};
use std::sync::{Condvar, Mutex, MutexGuard};
use std::time::Duration;

/// Once so many bytes wait, further lines are dropped.
const CAPACITY: usize = 1 << 20;
const UNPOISONED: &str = "nothing panics under the lock";

#[derive(Default)]
pub struct Backlog {
    state: Mutex<State>,
    changed: Condvar,
}

#[derive(Default)]
struct State {
    waiting: Vec<u8>,
    dropped: u64,
    /// Lines have been taken, and are not all written.
    writing: bool,
}

impl Backlog {
    /// Waits for lines, and writes them. `lost` is told how many were dropped after them.
    pub fn pass_on(&self, out: &mut impl Write, lost: impl FnOnce(u64)) {
        let state = self.changed.wait_while(self.state(), |state| state.waiting.is_empty());
        let writing = State { writing: true, ..State::default() };
        let taken = std::mem::replace(&mut *state.expect(UNPOISONED), writing);
        if taken.dropped > 0 {
            lost(taken.dropped);
        }
        // One by one, so that processes which share a pipe do not cut into each other's lines.
        for line in taken.waiting.split_inclusive(|&byte| byte == b'\n') {
            _ = out.write_all(line);
        }
        self.state().writing = false;
        self.changed.notify_all();
    }

    /// Waits until all is written, for at most `limit`.
    pub fn drain(&self, limit: Duration) {
        let is_busy = |state: &mut State| state.writing || !state.waiting.is_empty();
        drop(self.changed.wait_timeout_while(self.state(), limit, is_busy));
    }

    pub fn push(&self, line: &[u8]) {
        let mut state = self.state();
        if state.waiting.len() < CAPACITY {
            state.waiting.extend(line);
            self.changed.notify_all();
        } else {
            state.dropped += 1;
        }
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().expect(UNPOISONED)
    }
}

/// `tracing-subscriber` writes each event in one call.
impl Write for &Backlog {
    fn write(&mut self, line: &[u8]) -> io::Result<usize> {
        self.push(line);
        Ok(line.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn lines_beyond_the_capacity_are_dropped_and_the_gap_is_marked() {
        let (backlog, mut out) = (Backlog::default(), Vec::new());
        let line = "x".repeat(CAPACITY / 2) + "\n";
        (0..5).for_each(|_| backlog.push(line.as_bytes()));
        backlog.pass_on(&mut out, |count| backlog.push(format!("{count} lost\n").as_bytes()));
        backlog.push(b"later\n");
        backlog.pass_on(&mut out, |count| panic!("{count} more were lost"));
        assert!(out == format!("{line}{line}3 lost\nlater\n").as_bytes());
    }
}
