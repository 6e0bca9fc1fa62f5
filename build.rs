//! Names the build by its commit and any edits since, for summaries and failure files.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::process::Command;

/// What decides the outcome of a seed.
const SOURCES: [&str; 5] = ["core", "sim", "scenarios", "src", "Cargo.lock"];

fn git(args: &[&str]) -> Option<String> {
    let output = Command::new("git").args(["--git-dir", ".git"]).args(args).output().ok()?;
    output.status.success().then(|| String::from_utf8_lossy(&output.stdout).trim().into())
}

fn main() {
    let mut version = env!("CARGO_PKG_VERSION").to_owned();
    println!("cargo::rerun-if-changed=build.rs");
    if let Some(commit) = git(&["rev-parse", "--short=10", "HEAD"]) {
        let log = git(&["rev-parse", "--git-path", "logs/HEAD"]);
        for path in log.as_deref().into_iter().chain(SOURCES) {
            println!("cargo::rerun-if-changed={path}");
        }
        let edits =
            git(&[&["diff", "HEAD", "--"], &SOURCES[..]].concat()).filter(|it| !it.is_empty());
        let hash = |edits| BuildHasherDefault::<DefaultHasher>::new().hash_one(edits) as u32;
        let edits = edits.map(|edits| format!(", edited {:08x}", hash(edits)));
        version += &format!(" ({commit}{})", edits.unwrap_or_default());
    }
    println!("cargo::rustc-env=ZOOSIM_VERSION={version}");
}
