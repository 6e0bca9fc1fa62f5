//! When the moves are made: partly spread out, partly in bursts that all clients share.

use std::time::Duration;

use super::Facts;
use super::dice::{Choices, Stream};

struct Burst {
    start: Duration,
    length: Duration,
}

/// `count` times within `duration`, in order.
pub fn times(count: usize, duration: Duration, facts: &Facts, dice: &mut Stream) -> Vec<Duration> {
    let mut bursts = Vec::new();
    for _ in 0..=dice.below(8) {
        let length = dice.scaled_time(facts.tick);
        bursts.push(Burst { start: dice.time_below(duration), length });
    }
    for &fault in facts.fault_times.iter().filter(|&&fault| fault < duration) {
        // One burst that the fault cuts into, and one while the ensemble recovers.
        let length = dice.scaled_time(Duration::from_millis(200)) + Duration::from_millis(2);
        bursts.push(Burst { start: fault.saturating_sub(dice.time_below(length)), length });
        let length = dice.scaled_time(4 * facts.tick);
        bursts.push(Burst { start: fault + dice.scaled_time(6 * facts.tick), length });
    }
    let in_bursts = dice.pick(&[20, 50, 70, 90]);
    let mut times: Vec<Duration> = (0..count)
        .map(|_| {
            let burst = &bursts[dice.index(bursts.len())];
            let at = burst.start + dice.time_below(burst.length);
            if at < duration && dice.percent(in_bursts) { at } else { dice.time_below(duration) }
        })
        .collect();
    times.sort_unstable();
    times
}
