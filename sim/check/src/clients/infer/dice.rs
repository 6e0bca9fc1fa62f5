//! Random picks for the local searches. The same history always gets the same ones.

use std::ops::Range;

pub struct Dice(u64);

impl Default for Dice {
    fn default() -> Dice {
        Dice(1)
    }
}

impl Dice {
    /// Zero if `count` is.
    pub fn below(&mut self, count: usize) -> usize {
        self.0 = self.0.wrapping_mul(0x5851_f42d_4c95_7f2d).wrapping_add(1);
        (((self.0 >> 32) * count as u64) >> 32) as usize
    }

    pub fn within(&mut self, range: &Range<u32>) -> u32 {
        range.start + self.below(range.len()) as u32
    }

    pub fn one_in(&mut self, count: usize) -> bool {
        self.below(count) == 0
    }

    pub fn any<T: Copy>(&mut self, list: &[T]) -> Option<T> {
        list.get(self.below(list.len())).copied()
    }

    /// Any of `list`, but those near its end far more often.
    pub fn late<T: Copy>(&mut self, list: &[T]) -> Option<T> {
        let reach = 2 << self.below(list.len().checked_ilog2()? as usize + 1);
        self.any(&list[list.len().saturating_sub(reach)..])
    }
}
