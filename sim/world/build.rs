//! Without its flag madsim is a thin wrapper of tokio, and this crate would fail with a page of
//! unrelated errors.

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    if std::env::var_os("CARGO_CFG_MADSIM").is_none() {
        println!(
            "cargo::error=the simulator needs a compiler flag. To install zoosim, run \
             `RUSTFLAGS=\"--cfg madsim\" cargo install --git <url>`, \
             or leave the simulator out with `--no-default-features`. \
             To test a crate of your own, put `build.rustflags = [\"--cfg\", \"madsim\"]` in its \
             .cargo/config.toml, or add `--cfg madsim` to RUSTFLAGS if that is set"
        );
    }
}
