//! Workloads and built-in scenarios for the zoosim testbed.

mod pick;

pub use pick::{Dice, Pick, Ranged};
