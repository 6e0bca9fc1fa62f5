//! What came of a test.

use std::fmt;
use std::path::PathBuf;

use zoosim_search::{Failure, Summary};

/// `Display` gives what a failing test prints.
#[derive(Clone, Debug)]
#[must_use = "a report fails no test by itself"]
pub struct Report {
    /// What `zoosim run --json` would print.
    pub summary: Summary,
    /// The HTML page of the failure, or of a replay.
    pub page: Option<PathBuf>,
    pub(crate) text: String,
}

impl Report {
    pub fn failure(&self) -> Option<&Failure> {
        self.summary.failures.first()
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.text)
    }
}
