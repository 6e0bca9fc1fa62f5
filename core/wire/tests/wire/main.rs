//! The records against bytes written by hand, and against themselves.

mod feed;
mod frames;
mod layouts;
mod round_trips;

use proptest::test_runner::{Config, RngSeed};

fn seeded() -> Config {
    Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() }
}
