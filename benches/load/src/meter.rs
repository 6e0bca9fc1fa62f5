//! When to start operations, and how long they took.

use std::time::Duration;

use hdrhistogram::Histogram;

/// A sleep lasts whole milliseconds. To start this late is the load's fault, not the server's.
const TIMER_SLACK: Duration = Duration::from_micros(1200);

#[derive(Clone, Copy, Debug)]
pub struct Pace {
    pub warm_up: Duration,
    pub duration: Duration,
    /// Operations to start each second. Without it, each reply makes room for the next request.
    pub rate: Option<f64>,
}

#[derive(Clone, Debug, serde::Serialize)]
pub struct Measurement {
    pub ops: u64,
    pub seconds: f64,
    pub per_second: f64,
    pub p50_ms: f64,
    pub p90_ms: f64,
    pub p99_ms: f64,
    pub p999_ms: f64,
    pub max_ms: f64,
}

pub struct Meter {
    from: Duration,
    until: Duration,
    /// At a fixed rate: the time between one lane's operations, and when each lane is next due.
    schedule: Option<(Duration, Vec<Duration>)>,
    nanos: Histogram<u64>,
}

impl Meter {
    pub fn new(pace: Pace, lanes: usize, now: Duration) -> Meter {
        let schedule = pace.rate.map(|rate| {
            let after = |operations: usize| Duration::from_secs_f64(operations as f64 / rate);
            (after(lanes), (0..lanes).map(|lane| now + after(lane)).collect())
        });
        let nanos = Histogram::new_with_max(3_600_000_000_000, 3).expect("the bounds are valid");
        Meter {
            from: now + pace.warm_up,
            until: now + pace.warm_up + pace.duration,
            schedule,
            nanos,
        }
    }

    pub fn is_over(&self, now: Duration) -> bool {
        now >= self.until
    }

    /// If the lane may start an operation, the moment that its latency counts from. At a fixed rate
    /// that is when it was due, so that a stall is charged to all that it held up.
    pub fn start(&mut self, lane: usize, now: Duration) -> Option<Duration> {
        if self.is_over(now) {
            return None;
        }
        let Some((interval, dues)) = &mut self.schedule else { return Some(now) };
        let due = Some(dues[lane]).filter(|&due| due <= now)?;
        dues[lane] += *interval;
        Some(if now - due < TIMER_SLACK { now } else { due })
    }

    /// How long to wait for input. A lane that is overdue is waiting for a reply.
    pub fn patience(&self, now: Duration) -> Duration {
        let dues = self.schedule.iter().flat_map(|(_, dues)| dues).chain([&self.until]);
        dues.filter(|&&due| due > now).min().map_or(Duration::MAX, |&due| due - now)
    }

    pub fn record(&mut self, started: Duration, now: Duration) {
        if (self.from..self.until).contains(&now) {
            self.nanos.saturating_record((now - started).as_nanos() as u64);
        }
    }

    pub fn finish(self) -> Measurement {
        let (ops, seconds) = (self.nanos.len(), (self.until - self.from).as_secs_f64());
        let [p50_ms, p90_ms, p99_ms, p999_ms, max_ms] =
            [0.5, 0.9, 0.99, 0.999, 1.0].map(|q| self.nanos.value_at_quantile(q) as f64 / 1e6);
        let per_second = ops as f64 / seconds;
        Measurement { ops, seconds, per_second, p50_ms, p90_ms, p99_ms, p999_ms, max_ms }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_stall_is_charged_to_every_operation_that_it_held_up() {
        let ms = Duration::from_millis;
        let pace = Pace { warm_up: ms(50), duration: ms(950), rate: Some(100.0) };
        let mut meter = Meter::new(pace, 1, ms(0));
        for now in [ms(5), ms(500)] {
            while let Some(started) = meter.start(0, now) {
                meter.record(started, now);
            }
        }
        assert_eq!(meter.patience(ms(500)), ms(10));
        let measured = meter.finish();
        assert_eq!((measured.ops, measured.max_ms.round()), (50, 490.0));
    }
}
