//! Counts of frames and latencies, for one connection or for the server.

use std::time::Duration;

#[derive(Clone, Copy, Default)]
pub struct Traffic {
    pub received: u64,
    pub sent: u64,
    answered: u64,
    total: Duration,
    min: Duration,
    max: Duration,
    pub last: Duration,
}

impl Traffic {
    #[inline]
    pub fn count_reply(&mut self, latency: Duration) {
        self.min = if self.answered == 0 { latency } else { self.min.min(latency) };
        self.max = self.max.max(latency);
        self.last = latency;
        self.total += latency;
        self.answered += 1;
        self.sent += 1;
    }

    /// The least, mean and greatest latency, in milliseconds.
    pub fn latency(&self) -> (u128, f64, u128) {
        let mean = self.total.as_secs_f64() * 1e3 / self.answered.max(1) as f64;
        (self.min.as_millis(), mean, self.max.as_millis())
    }
}
