//! Hash maps whose keys clients choose. The seed comes from `Env::rng`, so that a client cannot
//! aim for collisions and a simulated run still repeats.

pub use foldhash::fast::FixedState as Hasher;

pub type Map<K, V> = hashbrown::HashMap<K, V, Hasher>;

pub fn new_map<K, V>(seed: u64) -> Map<K, V> {
    Map::with_hasher(Hasher::with_seed(seed))
}
