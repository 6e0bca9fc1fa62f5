//! Random streams. Each part of a run has its own, so that a change to one moves no other.

use rand::{Rng, SeedableRng};
use rand_xoshiro::Xoshiro256PlusPlus;
use zoosim_scenarios::Dice;

use crate::digest::Digest;

#[derive(Clone, Copy)]
pub enum Purpose {
    Link,
    Disk,
    DiskHarm,
    Clock,
    Server,
    Buggify,
    Actor,
}

pub struct Stream(Xoshiro256PlusPlus);

impl Stream {
    pub fn new(seed: u64, purpose: Purpose, name: &[u64]) -> Stream {
        let mut digest = Digest::default();
        digest.words(&[seed, purpose as u64]);
        digest.words(name);
        Stream(Xoshiro256PlusPlus::seed_from_u64(digest.value()))
    }

    pub fn bits(&mut self) -> u64 {
        self.0.next_u64()
    }

    /// From 0 to `most`, both included.
    pub fn up_to(&mut self, most: u64) -> u64 {
        self.0.between(0, most)
    }

    /// An index into a list of `len` items, which is not empty.
    pub fn index(&mut self, len: usize) -> usize {
        self.up_to(len as u64 - 1) as usize
    }

    pub fn chance(&mut self, chance: f64) -> bool {
        self.0.chance(chance)
    }

    pub fn entropy(&mut self) -> [u8; 32] {
        let mut bytes = [0; 32];
        self.0.fill_bytes(&mut bytes);
        bytes
    }
}
