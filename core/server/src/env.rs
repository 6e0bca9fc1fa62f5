//! What every part of the server may use.

use rand::rngs::StdRng;

use crate::config::Config;
use crate::io::Now;
use crate::metrics::Counters;
use crate::net::Net;

pub struct Env<H> {
    pub config: Config,
    pub now: Now,
    pub net: Net,
    pub hooks: H,
    pub counters: Counters,
    /// Cryptographically strong, and seeded by the host.
    pub rng: StdRng,
}

impl<H> Env<H> {
    pub fn at(&mut self, now: Now) -> &mut Self {
        self.now = now;
        self
    }
}
