//! What a checker reports.

use std::fmt;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::Property;

/// A broken guarantee.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Violation {
    pub property: Property,
    /// A sentence that sets what was expected against what happened.
    pub message: String,
    /// When it showed, since the start of the run.
    #[serde(rename = "time_ns", with = "crate::history::nanos")]
    pub time: Duration,
    /// The operations involved, oldest first.
    pub evidence: Vec<Evidence>,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Evidence {
    #[serde(rename = "time_ns", with = "crate::history::nanos")]
    pub time: Duration,
    /// Its index in `History::records`, if a client saw it.
    pub record: Option<usize>,
    pub text: String,
}

impl Violation {
    pub fn new(property: Property, time: Duration, message: impl Into<String>) -> Violation {
        Violation { property, message: message.into(), time, evidence: Vec::new() }
    }

    pub fn with(mut self, evidence: impl IntoIterator<Item = Evidence>) -> Violation {
        self.evidence.extend(evidence);
        self.evidence.sort();
        self.evidence.dedup();
        self
    }
}

impl fmt::Display for Violation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} ({}): {}", self.property, self.property.title(), self.message)?;
        self.evidence.iter().try_for_each(|evidence| write!(f, "\n  {evidence}"))
    }
}

impl fmt::Display for Evidence {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:>11.6}s  {}", self.time.as_secs_f64(), self.text)
    }
}

impl std::error::Error for Violation {}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Verdict {
    Held,
    Broken(Violation),
    /// Nothing is proven broken, but the search for what became of unknown outcomes gave up here.
    /// A history that lists its transactions never ends so.
    Undecided(Violation),
}
