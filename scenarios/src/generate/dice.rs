//! The generator's own random stream, and short names for the choices that it makes most.

use std::time::Duration;

use rand_xoshiro::Xoshiro256PlusPlus;

use crate::Dice;

pub type Stream = Xoshiro256PlusPlus;

pub trait Choices: Dice {
    /// From 0 up to, but not including, `end`. Zero if that is zero.
    fn below(&mut self, end: u64) -> u64 {
        self.between(0, end.saturating_sub(1))
    }

    fn index(&mut self, len: usize) -> usize {
        self.below(len as u64) as usize
    }

    /// An index, the low ones more often.
    fn early_index(&mut self, len: usize) -> usize {
        self.index(len).min(self.index(len))
    }

    fn percent(&mut self, chance: u64) -> bool {
        self.below(100) < chance
    }

    fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        *self.one_of(choices)
    }

    /// Whole milliseconds, so that plans read well.
    fn time_below(&mut self, end: Duration) -> Duration {
        Duration::from_millis(self.below(end.as_millis() as u64))
    }

    /// From a millisecond to `most`, with every order of magnitude about as likely.
    fn scaled_time(&mut self, most: Duration) -> Duration {
        Duration::from_millis(self.scaled(1, (most.as_millis() as u64).max(1)))
    }
}

impl Choices for Stream {}
