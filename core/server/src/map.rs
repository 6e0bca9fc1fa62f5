//! Hash maps whose keys clients choose. The seed comes from `Env::rng`, so that a client cannot
//! aim for collisions and a simulated run still repeats.

use std::hash::BuildHasher;

use foldhash::SharedSeed;
use foldhash::fast::FoldHasher;

pub type Map<K, V> = hashbrown::HashMap<K, V, Hasher>;

pub fn new_map<K, V>(seed: u64) -> Map<K, V> {
    Map::with_hasher(Hasher::with_seed(seed))
}

/// foldhash, with both of its seeds secret. Its own `FixedState` leaves the shared one public,
/// and keys that repeat that one collide whatever the other is.
#[derive(Clone)]
pub struct Hasher {
    state: u64,
    shared: SharedSeed,
}

impl Hasher {
    pub fn with_seed(seed: u64) -> Hasher {
        Hasher { state: seed, shared: SharedSeed::from_u64(seed) }
    }
}

impl BuildHasher for Hasher {
    type Hasher = Hasher;

    #[inline]
    fn build_hasher(&self) -> Hasher {
        self.clone()
    }
}

impl std::hash::Hasher for Hasher {
    #[inline]
    fn write(&mut self, bytes: &[u8]) {
        let mut fold = FoldHasher::with_seed(self.state, &self.shared);
        fold.write(bytes);
        // A second round, or keys that differ in a byte or two would be spread unevenly.
        fold.write_u8(0);
        self.state = fold.finish();
    }

    /// The length before a slice, which `write` takes into account by itself.
    #[inline]
    fn write_usize(&mut self, length: usize) {
        self.state ^= length as u64;
    }

    #[inline]
    fn finish(&self) -> u64 {
        self.state
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use foldhash::fast::FixedState;

    use super::*;

    #[test]
    fn keys_that_end_in_a_public_seed_do_not_collide() {
        fn distinct(hasher: impl BuildHasher) -> usize {
            let key = |n: u64| [n, 0x3f84_d5b5_b547_0917].map(u64::to_ne_bytes).concat();
            (0..100).map(|n| hasher.hash_one(key(n))).collect::<BTreeSet<_>>().len()
        }
        assert_eq!(distinct(FixedState::with_seed(7)), 1);
        assert_eq!(distinct(Hasher::with_seed(7)), 100);
    }
}
