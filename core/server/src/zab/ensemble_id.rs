//! The random id that keeps the servers of two ensembles apart.
//!
//! The first leader draws it. Several may try to be the first, so an id binds a server only once
//! it has logged a transaction under it. An ensemble that began empty has an odd id, and any
//! transaction binds. One that began with imported data has an even id, which holds the epoch that
//! it was drawn in, since the transactions of earlier epochs came with the data.

use rand::{Rng, RngExt};
use zoosim_wire::Zxid;

use crate::store::Epochs;

/// What a server with no transaction claims.
const NONE: u64 = 0;
/// What a server claims whose transactions were all imported. Its epoch never comes.
pub const IMPORTED: u64 = u32::MAX as u64 - 1;

fn began_with_import(id: u64) -> bool {
    id != NONE && id.is_multiple_of(2)
}

/// The id under which a server leads `epoch`.
pub fn choose(ours: Epochs, epoch: u32, rng: &mut impl Rng) -> u64 {
    match ours.ensemble {
        IMPORTED => u64::from(rng.random::<u32>()) << 32 | u64::from(epoch << 1),
        id if ours.current > 0 || began_with_import(id) => id,
        _ => rng.random::<u64>() | 1,
    }
}

/// What a server that has stored `id`, and whose log ends at `last`, tells others.
pub fn claim(id: u64, last: Zxid) -> u64 {
    if last == Zxid::ZERO {
        NONE
    } else if began_with_import(id) && last.epoch() < id as u32 >> 1 {
        IMPORTED
    } else {
        id
    }
}

/// Whether these may be the claims of one ensemble's servers.
pub fn agree(one: u64, other: u64) -> bool {
    match (one, other) {
        (NONE, _) | (_, NONE) => true,
        (IMPORTED, id) | (id, IMPORTED) => began_with_import(id),
        _ => one == other,
    }
}

#[cfg(test)]
mod tests {
    use rand::SeedableRng;
    use rand::rngs::StdRng;

    use super::*;
    use crate::hooks::Standing;

    #[test]
    fn imported_servers_agree_until_they_log_under_different_ids() {
        let rng = &mut StdRng::seed_from_u64(1);
        let stored = |ensemble, current| Epochs {
            accepted: 4,
            current,
            standing: Standing::Intact,
            ensemble,
        };
        let [one, other] = [5, 6].map(|epoch| choose(stored(IMPORTED, 4), epoch, rng));
        let (imported, later) = (Zxid::new(4, 9), Zxid::new(6, 1));
        assert!(agree(claim(one, imported), claim(other, later)));
        assert!(!agree(claim(one, later), claim(other, later)));
        assert_eq!(choose(stored(one, 0), 7, rng), one);
        let founded = choose(stored(NONE, 0), 1, rng);
        assert!(!agree(claim(IMPORTED, imported), claim(founded, later)));
    }
}
