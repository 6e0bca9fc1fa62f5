//! Which promises a server is held to.

use serde::Serialize;
use zoosim_check::{Settings, SyncPromise};
use zoosim_scenarios::SUPER_DIGEST;
use zoosim_world::Ensemble;

use crate::journal::Journal;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, strum::EnumString, strum::Display)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case", ascii_case_insensitive)]
pub enum Promises {
    Zoosim,
    Apache,
}

impl Promises {
    /// Those of a server that gives this version in `srvr`.
    pub fn of(version: &str) -> Promises {
        if version.contains("zoosim") { Promises::Zoosim } else { Promises::Apache }
    }

    pub fn in_words(self) -> &'static str {
        match self {
            Promises::Zoosim => "zoosim's promises, where a read after sync is always fresh",
            Promises::Apache => "Apache's promises, where a sync is weaker",
        }
    }

    pub(crate) fn settings(self, ensemble: &Ensemble, journal: &Journal) -> Settings {
        let apache = self == Promises::Apache;
        Settings {
            sync: if apache { SyncPromise::Weak } else { SyncPromise::Strong },
            apache,
            leaders: if apache { journal.leaders.clone() } else { Default::default() },
            extended_types: true,
            enforce_quota: ensemble.enforce_quota,
            super_digest: Some(SUPER_DIGEST.into()),
            ..Settings::default()
        }
    }
}
