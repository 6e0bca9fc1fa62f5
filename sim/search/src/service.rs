//! Availability and latency over many runs, as counts, whose sums are exact in any order.

use std::collections::BTreeMap;
use std::num::ParseIntError;

use serde::{Deserialize, Serialize};
use zoosim_world::Service;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct ServiceTotals {
    /// Requests whose connection, or run, ended first.
    pub unanswered: u64,
    /// Runs, by the percentage of their time under faults in which some leader served.
    pub availability_percent: Histogram,
    /// Requests, by the microseconds within which they got their reply.
    pub read_micros: Histogram,
    pub write_micros: Histogram,
    /// Runs, by the median and the 99th percentile of their writes.
    pub run_p50_micros: Histogram,
    pub run_p99_micros: Histogram,
}

impl ServiceTotals {
    /// Of one run.
    pub fn of(service: &Service) -> ServiceTotals {
        let one = |value: Option<u64>| Histogram(value.map(|it| (it, 1)).into_iter().collect());
        let write_micros = Histogram(service.writes.buckets().collect());
        ServiceTotals {
            unanswered: service.unanswered,
            availability_percent: one(Some((100.0 * service.availability).round() as u64)),
            read_micros: Histogram(service.reads.buckets().collect()),
            run_p50_micros: one(write_micros.quantile(0.5)),
            run_p99_micros: one(write_micros.quantile(0.99)),
            write_micros,
        }
    }

    pub fn add(&mut self, other: &ServiceTotals) {
        self.unanswered = self.unanswered.saturating_add(other.unanswered);
        self.availability_percent.add(&other.availability_percent);
        self.read_micros.add(&other.read_micros);
        self.write_micros.add(&other.write_micros);
        self.run_p50_micros.add(&other.run_p50_micros);
        self.run_p99_micros.add(&other.run_p99_micros);
    }
}

/// How often each value came.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "BTreeMap<String, u64>")]
pub struct Histogram(BTreeMap<u64, u64>);

/// Within a flattened struct, serde does not turn keys into numbers.
impl TryFrom<BTreeMap<String, u64>> for Histogram {
    type Error = ParseIntError;

    fn try_from(counts: BTreeMap<String, u64>) -> Result<Histogram, ParseIntError> {
        let parsed = counts.into_iter().map(|(value, count)| Ok((value.parse()?, count)));
        parsed.collect::<Result<_, _>>().map(Histogram)
    }
}

impl Histogram {
    fn add(&mut self, other: &Histogram) {
        for (&value, &count) in &other.0 {
            let sum = self.0.entry(value).or_default();
            *sum = sum.saturating_add(count);
        }
    }

    /// Each value in rising order, with the share of the counts that are at or below it.
    pub fn shares(&self) -> impl Iterator<Item = (u64, f64)> {
        let total: f64 = self.0.values().map(|&count| count as f64).sum();
        self.0.iter().scan(0.0, move |sum, (&value, &count)| {
            *sum += count as f64;
            Some((value, *sum / total))
        })
    }

    pub fn quantile(&self, share: f64) -> Option<u64> {
        self.shares().find(|&(_, reached)| reached >= share).map(|(value, _)| value)
    }
}
