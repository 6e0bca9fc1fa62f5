//! The world's one true time, and each server's imperfect view of it.

use std::time::Duration;

use zoosim_server::io::Now;

use crate::random::Stream;

/// A span of true time, or a moment counted from the start of the run.
pub type Nanos = u64;

pub const NEVER: Nanos = Nanos::MAX;

/// 2030-01-01, when every run starts.
const FIRST_WALL_MS: i64 = 1_893_456_000_000;
const RATE_BITS: u32 = 32;

pub fn nanos(duration: Duration) -> Nanos {
    Nanos::try_from(duration.as_nanos()).unwrap_or(NEVER)
}

pub struct Clock {
    /// Own time per true time, in fixed point.
    rate: u128,
    /// What the steady clock shows at the start, since no server may count on zero.
    origin: Nanos,
    /// How far the wall clock has been set off.
    pub skew_ms: i64,
}

impl Clock {
    pub fn new(drift_ppm: i32, mut random: Stream) -> Clock {
        let rate = (((1_000_000 + drift_ppm) as u128) << RATE_BITS) / 1_000_000;
        let origin = random.up_to(1) * random.up_to(nanos(Duration::from_hours(24)));
        Clock { rate, origin, skew_ms: 0 }
    }

    pub fn read(&self, now: Nanos) -> Now {
        let elapsed = ((u128::from(now) * self.rate) >> RATE_BITS) as Nanos;
        Now {
            steady: Duration::from_nanos(self.origin + elapsed),
            wall_ms: FIRST_WALL_MS + (elapsed / 1_000_000) as i64 + self.skew_ms,
        }
    }

    /// The first true time at which the steady clock shows `steady` or more.
    pub fn when(&self, steady: Duration) -> Nanos {
        let elapsed = steady.as_nanos().saturating_sub(self.origin.into());
        Nanos::try_from((elapsed << RATE_BITS).div_ceil(self.rate)).unwrap_or(NEVER)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::random::Purpose;

    #[test]
    fn a_timer_fires_neither_early_nor_late_on_a_drifting_clock() {
        for (seed, drift) in [-200_000, -37, 0, 1, 200_000].into_iter().enumerate() {
            let clock = Clock::new(drift, Stream::new(seed as u64, Purpose::Clock, &[]));
            let deadline = clock.read(0).steady + Duration::from_secs(1000);
            let fires = clock.when(deadline);
            assert!(
                clock.read(fires).steady >= deadline && clock.read(fires - 1).steady < deadline
            );
            let expected = 1e12 / (1.0 + f64::from(drift) / 1e6);
            assert!((fires as f64 - expected).abs() < 1e3);
            assert_eq!(clock.when(Duration::MAX), NEVER);
        }
    }
}
