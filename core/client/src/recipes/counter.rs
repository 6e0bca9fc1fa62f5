//! A shared number.

use super::{Config, RecipeError};
use crate::{Client, Error, Result};

/// A number that starts at 0, and counts each addition once. Its node holds it in decimal.
#[derive(Clone, Debug)]
pub struct Counter(Config);

impl Counter {
    pub fn new(zk: &Client, path: &str) -> Counter {
        Counter(Config::new(zk, path))
    }

    /// The value, with every addition that had finished before the call.
    pub async fn get(&self) -> Result<i64> {
        parse(&self.0.get().await?.data)
    }

    /// Adds `amount`, which may be negative, and returns the new value.
    pub async fn add(&self, amount: i64) -> Result<i64> {
        let new = self.0.try_update(|old| {
            let sum = parse(old)?.checked_add(amount).ok_or(RecipeError::Overflow)?;
            Ok::<_, Error>(sum.to_string())
        });
        parse(&new.await?.data)
    }
}

fn parse(data: &[u8]) -> Result<i64> {
    match String::from_utf8_lossy(data).trim() {
        "" => Ok(0),
        digits => digits.parse().map_err(|_| RecipeError::NotANumber.into()),
    }
}
