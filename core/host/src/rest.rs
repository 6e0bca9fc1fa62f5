//! Finds the pause after a burst of work. An allocator returns freed memory to the system only while
//! it is in use, so a server that went quiet would keep all that the burst had needed.

use std::time::Duration;

/// Less work than this leaves little behind.
const BURST: Duration = Duration::from_millis(50);
const PAUSE: Duration = Duration::from_millis(200);

#[derive(Default)]
pub struct Rest {
    worked: Duration,
    ended: Duration,
}

impl Rest {
    /// Notes a turn of the loop, and says whether a pause after a burst came before it.
    pub fn turn(&mut self, began: Duration, ended: Duration) -> bool {
        let has_rested = self.deadline() <= began;
        self.worked = if has_rested { Duration::ZERO } else { self.worked + (ended - began) };
        self.ended = ended;
        has_rested
    }

    pub fn deadline(&self) -> Duration {
        if self.worked >= BURST { self.ended + PAUSE } else { Duration::MAX }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_burst_is_followed_by_one_rest() {
        let (mut rest, ms) = (Rest::default(), Duration::from_millis);
        let turns = [(0, 1), (900, 960), (1000, 1001), (1201, 1202), (5000, 5001)];
        let rested = turns.map(|(began, ended)| rest.turn(ms(began), ms(ended)));
        assert_eq!((rested, rest.deadline()), ([false, false, false, true, false], Duration::MAX));
    }
}
