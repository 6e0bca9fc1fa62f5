//! What is wrong with a setting, and where.

use std::fmt::Display;
use std::str::FromStr;

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct ConfigError(pub String);

impl ConfigError {
    pub fn at(self, place: impl Display) -> ConfigError {
        ConfigError(format!("{place}: {}", self.0))
    }
}

macro_rules! fail {
    ($($message:tt)*) => {
        return Err($crate::config::ConfigError(format!($($message)*)))
    };
}

macro_rules! ensure {
    ($holds:expr, $($message:tt)*) => {
        if !$holds {
            $crate::config::error::fail!($($message)*)
        }
    };
}

pub(super) use {ensure, fail};

pub(super) fn number<T: FromStr>(text: &str) -> Result<T, ConfigError> {
    let message = || format!("expected a whole number that is in range, but found {text:?}");
    text.trim().parse().map_err(|_| ConfigError(message()))
}
