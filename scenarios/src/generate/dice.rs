//! Maps raw bits to choices by itself, so that a library upgrade cannot move the seeds.

use std::time::Duration;

use rand::{Rng, SeedableRng};
use rand_xoshiro::Xoshiro256PlusPlus;

use crate::Pick;

pub struct Dice(Xoshiro256PlusPlus);

impl Dice {
    pub fn new(seed: u64) -> Dice {
        Dice(Xoshiro256PlusPlus::seed_from_u64(seed))
    }

    /// From 0 up to, but not including, `end`.
    pub fn below(&mut self, end: u64) -> u64 {
        ((u128::from(self.0.next_u64()) * u128::from(end)) >> 64) as u64
    }

    pub fn index(&mut self, len: usize) -> usize {
        self.below(len as u64) as usize
    }

    pub fn percent(&mut self, chance: u64) -> bool {
        self.below(100) < chance
    }

    pub fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.index(choices.len())]
    }

    /// An index, the low ones more often.
    pub fn early_index(&mut self, len: usize) -> usize {
        self.index(len).min(self.index(len))
    }

    /// An index, by running totals of weights.
    pub fn weighted(&mut self, totals: &[u64]) -> usize {
        let roll = self.below(totals[totals.len() - 1]);
        totals.partition_point(|&total| total <= roll)
    }

    pub fn within(&mut self, pick: &Pick<u32>) -> u32 {
        pick.draw(&mut self.0)
    }

    /// Up to `most`, with every order of magnitude about as likely.
    pub fn scaled(&mut self, most: u64) -> u64 {
        let shift = self.below(u64::from(most.max(1).ilog2()) + 1);
        self.below((most >> shift) + 1)
    }

    /// Whole milliseconds, so that plans read well.
    pub fn time_below(&mut self, end: Duration) -> Duration {
        Duration::from_millis(self.below(end.as_millis() as u64))
    }

    pub fn scaled_time(&mut self, most: Duration) -> Duration {
        Duration::from_millis(self.scaled(most.as_millis() as u64))
    }
}
