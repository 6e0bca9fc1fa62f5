//! Loads a ZooKeeper-compatible ensemble from one thread, and checks every answer.

mod compare;
mod ensemble;
mod fleet;
mod load;
mod meter;
mod requests;
mod rows;
mod sessions;
mod tls;
mod usage;
mod watchers;

pub use compare::{Comparison, Contender};
pub use ensemble::{Ensemble, Ports, four_letters};
pub use load::{Kind, Load};
pub use meter::{Measurement, Pace};
pub use rows::{MAIN_ROWS, MORE_ROWS, Row, Subject};

#[derive(Debug)]
pub enum Error {
    /// The load could not be run.
    Failed(String),
    /// A server gave an answer that it must not give.
    Wrong(String),
}

pub type Result<T> = std::result::Result<T, Error>;

impl std::error::Error for Error {}

impl std::fmt::Display for Error {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let (Error::Failed(message) | Error::Wrong(message)) = self;
        f.write_str(message)
    }
}

impl From<std::io::Error> for Error {
    fn from(error: std::io::Error) -> Error {
        Error::Failed(error.to_string())
    }
}

/// Fails with `Error::Wrong` unless `holds`.
fn check(holds: bool, expected: impl FnOnce() -> String) -> Result<()> {
    if holds { Ok(()) } else { Err(Error::Wrong(expected())) }
}
