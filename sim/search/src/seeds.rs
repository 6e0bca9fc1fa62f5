//! Which seeds a campaign runs.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

/// The seeds from `first` to `last`, both included. Written `A..B`, which excludes B.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Seeds {
    pub first: u64,
    pub last: u64,
}

impl Seeds {
    /// More than any campaign gets through, yet exact in programs that read JSON numbers as floats.
    pub const ENDLESS: Seeds = Seeds { first: 0, last: 1_000_000_000_000_000 - 1 };

    pub fn one(seed: u64) -> Seeds {
        Seeds { first: seed, last: seed }
    }

    pub fn count(self) -> u128 {
        (u128::from(self.last) + 1).saturating_sub(self.first.into())
    }

    /// Shards take consecutive blocks. So the runs up to the first failure of the whole range are
    /// whole shards and the start of one more, and merging can give exactly that.
    pub fn block(self, shard: Shard) -> Option<Seeds> {
        let edge = |index: u128| self.count() * index / u128::from(shard.count);
        let (start, end) = (edge(shard.index.into()), edge(u128::from(shard.index) + 1));
        (start < end).then(|| Seeds {
            first: self.first + start as u64,
            last: self.first + (end - 1) as u64,
        })
    }
}

impl FromStr for Seeds {
    type Err = String;

    fn from_str(text: &str) -> Result<Seeds, String> {
        let ends = text.split_once("..").and_then(|(a, b)| a.parse().ok().zip(b.parse().ok()));
        match ends {
            Some((first, end)) if first < end => Ok(Seeds { first, last: end - 1 }),
            Some(_) => Err("the range is empty, as A..B excludes B".into()),
            None => Err("expected A..B, such as 0..1000".into()),
        }
    }
}

impl fmt::Display for Seeds {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}..{}", self.first, u128::from(self.last) + 1)
    }
}

/// One of `count` equal parts of a campaign. Written `K/N`, with K from 0.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Shard {
    pub index: u32,
    pub count: u32,
}

impl Shard {
    pub const WHOLE: Shard = Shard { index: 0, count: 1 };
}

impl FromStr for Shard {
    type Err = String;

    fn from_str(text: &str) -> Result<Shard, String> {
        match text.split_once('/').and_then(|(k, n)| k.parse().ok().zip(n.parse().ok())) {
            Some((index, count)) if index < count => Ok(Shard { index, count }),
            Some(_) => Err("K counts from 0, so it must be less than N".into()),
            None => Err("expected K/N, such as 0/4".into()),
        }
    }
}

impl fmt::Display for Shard {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.index, self.count)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn blocks_tile_the_range(first: u64, more in prop_oneof![0..40u64, any::<u64>()], count in 1..50u32) {
            let seeds = Seeds { first, last: first.saturating_add(more) };
            let mut next = u128::from(first);
            for block in (0..count).filter_map(|index| seeds.block(Shard { index, count })) {
                prop_assert_eq!(u128::from(block.first), next);
                next += block.count();
            }
            prop_assert_eq!(next, u128::from(seeds.last) + 1);
        }
    }

    #[test]
    fn a_range_excludes_its_end() {
        assert_eq!("3..5".parse(), Ok(Seeds { first: 3, last: 4 }));
        for bad in ["5..5", "5..3", "5", "-1..3", "..3", "a..b"] {
            assert!(bad.parse::<Seeds>().is_err(), "{bad}");
        }
    }
}
