//! What a server counts and times for its operators. Nothing in the protocol reads it.

use std::time::Duration;

/// Each runs from the start of the process, and nothing resets it.
#[derive(Default)]
pub struct Counters {
    pub bytes_received: u64,
    pub bytes_sent: u64,
    pub connections_accepted: u64,
    pub connections_rejected: u64,
    pub logins_failed: u64,
    pub commits: u64,
    pub diffs_sent: u64,
    pub snaps_sent: u64,
    pub snapshots_failed: u64,
    pub elections_begun: u64,
    pub log_sync: Timing,
    pub snapshot: Timing,
    pub election: Timing,
    pub unavailable: Timing,
    /// The zxid of the last snapshot that this process wrote, and when, in ms since 1970.
    pub last_snapshot: Option<(zoosim_wire::Zxid, i64)>,
    /// Only a host can count these.
    pub descriptors: Option<Descriptors>,
}

/// The process's file descriptors.
#[derive(Clone, Copy, Debug)]
pub struct Descriptors {
    pub open: u64,
    pub max: u64,
}

/// A measurement, under Apache ZooKeeper's name for it.
#[derive(Clone, Debug)]
pub struct Metric {
    pub name: &'static str,
    pub help: &'static str,
    pub value: Value,
}

#[derive(Clone, Debug)]
pub enum Value {
    Gauge(i64),
    Mean(f64),
    Counter(u64),
    Summary(Summary),
}

/// Durations, in milliseconds.
#[derive(Clone, Debug, PartialEq)]
pub struct Summary {
    pub count: u64,
    pub sum: f64,
    pub min: f64,
    pub max: f64,
    /// One for each of [`QUANTILES`], over the last minute or two. `None` if that time was idle.
    pub quantiles: Option<[f64; 4]>,
}

/// Each with its name in `mntr`.
pub const QUANTILES: [(f64, &str); 4] =
    [(0.5, "p50"), (0.95, "p95"), (0.99, "p99"), (0.999, "p999")];

const WINDOW: Duration = Duration::from_secs(60);

/// Buckets for each doubling. A quantile is too high by an eighth at most.
const STEPS: u64 = 8;

/// How long something takes, in microseconds.
#[derive(Default)]
pub struct Timing {
    count: u64,
    sum: u64,
    min: u64,
    max: u64,
    /// Counts by bucket in the window that ends at `window_end`, and in the one before.
    recent: Vec<u64>,
    older: Vec<u64>,
    window_end: Duration,
}

impl Timing {
    #[inline]
    pub fn record(&mut self, now: Duration, took: Duration) {
        let micros = took.as_secs() * 1_000_000 + u64::from(took.subsec_micros());
        let bucket = bucket_of(micros);
        if now >= self.window_end || bucket >= self.recent.len() {
            self.make_room(now, bucket);
        }
        self.recent[bucket] += 1;
        self.min = if self.count == 0 { micros } else { self.min.min(micros) };
        self.max = self.max.max(micros);
        self.sum += micros;
        self.count += 1;
    }

    pub fn record_since(&mut self, began: Duration, now: Duration) {
        self.record(now, now.saturating_sub(began));
    }

    #[cold]
    fn make_room(&mut self, now: Duration, bucket: usize) {
        if now >= self.window_end {
            std::mem::swap(&mut self.recent, &mut self.older);
            self.recent.fill(0);
            if now >= self.window_end + WINDOW {
                self.older.fill(0);
                self.window_end = now;
            }
            self.window_end += WINDOW;
        }
        self.recent.resize(self.recent.len().max((bucket + 1).next_multiple_of(64)), 0);
    }

    pub fn summary(&self, now: Duration) -> Summary {
        let mut counts = vec![0; self.recent.len().max(self.older.len())];
        for (window, until) in
            [(&self.older, self.window_end), (&self.recent, self.window_end + WINDOW)]
        {
            if now < until {
                counts.iter_mut().zip(window).for_each(|(sum, count)| *sum += count);
            }
        }
        let mut total = 0;
        for count in &mut counts {
            total += *count;
            *count = total;
        }
        let ms = |micros: u64| micros as f64 / 1e3;
        let quantile = |(share, _): (f64, _)| {
            let rank = (share * total as f64).ceil() as u64;
            ms(top_of(counts.partition_point(|&so_far| so_far < rank)).min(self.max))
        };
        Summary {
            count: self.count,
            sum: ms(self.sum),
            min: ms(self.min),
            max: ms(self.max),
            quantiles: (total > 0).then(|| QUANTILES.map(quantile)),
        }
    }
}

#[inline]
fn bucket_of(micros: u64) -> usize {
    let shift = (micros | STEPS).ilog2() - STEPS.ilog2();
    (u64::from(shift) * STEPS + (micros >> shift)) as usize
}

/// The greatest value in a bucket.
fn top_of(bucket: usize) -> u64 {
    let shift = (bucket as u64 / STEPS).saturating_sub(1);
    ((bucket as u64 - shift * STEPS + 1) << shift) - 1
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_bucket_is_at_most_an_eighth_too_high() {
        for micros in (0..5000).chain((13..50).map(|bit| (1 << bit) + bit)) {
            let top = top_of(bucket_of(micros));
            assert!(micros <= top && top <= micros + micros / 8, "{micros} gave {top}");
        }
    }

    #[test]
    fn quantiles_forget_and_totals_do_not() {
        let (mut timing, at) = (Timing::default(), Duration::from_secs);
        (1..=100).for_each(|ms| timing.record(at(5), Duration::from_millis(ms)));
        let Summary { count: 100, sum: 5050.0, min: 1.0, max: 100.0, quantiles } =
            timing.summary(at(6))
        else {
            panic!("{:?}", timing.summary(at(6)))
        };
        let [median, _, _, highest] = quantiles.unwrap();
        assert!((50.0..57.0).contains(&median) && highest == 100.0, "{quantiles:?}");

        timing.record(at(70), Duration::from_micros(7));
        assert_eq!(timing.summary(at(70)).quantiles.unwrap()[3], 100.0);
        assert_eq!(timing.summary(at(130)).quantiles, Some([0.007; 4]));
        assert_eq!(timing.summary(at(190)).quantiles, None);
        timing.record(at(1000), Duration::ZERO);
        assert_eq!(timing.summary(at(1000)).quantiles, Some([0.0; 4]));
        assert_eq!(timing.summary(at(1000)).count, 102);
    }
}
