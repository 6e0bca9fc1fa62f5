//! Moves data between our folders and Apache ZooKeeper's. `zoosim-apache` knows the formats.

mod export;
mod import;
mod receipt;

use std::io::{self, Write};
use std::path::Path;

pub use export::{Dirs, export};
pub use import::take_over;

use crate::Context;
use crate::folders::private;

/// Apache's folder under `dataDir` and `dataLogDir`.
const APACHE: &str = "version-2";

fn write_synced(path: &Path, bytes: &[u8]) -> io::Result<()> {
    let file = private().create(true).truncate(true).open(path);
    file.and_then(|mut file| file.write_all(bytes).and_then(|()| file.sync_all()))
        .context(path.display())
}
