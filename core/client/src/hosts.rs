//! Which host to dial next, and after what pause.

use std::time::Duration;

use crate::Settings;

#[derive(Debug)]
pub struct Hosts {
    count: usize,
    next: usize,
    /// Dials since the last connection that was of use.
    attempts: usize,
    backoff: Duration,
    jitter: u64,
}

impl Hosts {
    pub fn new(settings: &Settings) -> Hosts {
        assert!(settings.hosts > 0, "a session needs a host");
        let Settings { hosts: count, first_host, backoff, seed: jitter, .. } = *settings;
        Hosts { count, next: first_host % count, attempts: 0, backoff, jitter }
    }

    pub fn prefer(&mut self, host: usize) {
        self.next = host % self.count;
    }

    pub fn dial(&mut self) -> usize {
        let host = self.next;
        self.next = (host + 1) % self.count;
        self.attempts += 1;
        host
    }

    pub fn succeeded(&mut self) {
        self.attempts = 0;
    }

    /// How long one host may take over a handshake, so that a dead one leaves time for the rest.
    pub fn patience(&self, timeout: Duration) -> Duration {
        timeout / self.count.clamp(2, 4) as u32
    }

    /// Nothing within a round of the hosts; between rounds, from half the back-off to all of it.
    pub fn pause(&mut self, timeout: Duration) -> Duration {
        let rounds = self.attempts / self.count;
        if rounds == 0 || !self.attempts.is_multiple_of(self.count) {
            return Duration::ZERO;
        }
        let most = self.backoff.saturating_mul(1 << (rounds - 1).min(16)).min(timeout / 8);
        // Knuth's linear congruential generator, whose top bits are random enough for this.
        self.jitter = self.jitter.wrapping_add(1).wrapping_mul(6_364_136_223_846_793_005);
        most / 512 * (256 + (self.jitter >> 56) as u32)
    }
}
