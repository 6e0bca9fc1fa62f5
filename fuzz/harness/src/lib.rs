//! Each module is one fuzz target. Its `run` takes any bytes, and panics on a fault.

pub mod apache_files;
pub mod client_frames;
pub mod histories;
pub mod peer_messages;
pub mod recovery;
pub mod server;
pub mod user_files;

use zoosim_server::config::Config;
use zoosim_wire::Reader;

/// Reads an input as steps: a kind, a choice, and up to 255 bytes behind their length.
fn steps(input: &[u8]) -> impl Iterator<Item = (u8, usize, &[u8])> {
    let mut reader = Reader::new(input);
    std::iter::from_fn(move || {
        let [kind, choice, len] = reader.array().ok()?;
        let bytes = reader.take(reader.rest().len().min(len.into())).ok()?;
        Some((kind, choice.into(), bytes))
    })
}

/// Every feature is on, and small sizes bring new logs and snapshots within reach.
fn small_server(config: &mut Config) {
    (config.extended_types, config.enforce_quota) = (true, true);
    config.words = vec!["*".into()];
    config.sasl_users = Some([("user".into(), "secret".into())].into());
    let limits = &mut config.limits;
    (limits.log_size, limits.snapshot_slice, limits.recent_bytes) = (2048, 512, 1024);
    // Every connection comes from one address, those of the final checks too.
    (limits.snap_count, limits.max_connections_per_address) = (8, 0);
}

#[cfg(test)]
mod tests {
    use std::fs;

    type Target = fn(&[u8]);

    /// The files in `cases/` are where fuzzing starts, and what it once found.
    #[test]
    fn every_saved_case_passes() {
        let targets: [(_, Target); 7] = [
            ("apache_files", super::apache_files::run),
            ("client_frames", super::client_frames::run),
            ("histories", super::histories::run),
            ("peer_messages", super::peer_messages::run),
            ("recovery", super::recovery::run),
            ("server", super::server::run),
            ("user_files", super::user_files::run),
        ];
        for (name, run) in targets {
            let folder = format!("{}/cases/{name}", env!("CARGO_MANIFEST_DIR"));
            for case in fs::read_dir(folder).unwrap().map(|case| case.unwrap().path()) {
                println!("{}", case.display());
                run(&fs::read(case).unwrap());
            }
        }
    }
}
