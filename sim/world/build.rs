//! Without its flag madsim is a thin wrapper of tokio, and this crate would fail with a page of
//! unrelated errors.

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    if std::env::var_os("CARGO_CFG_MADSIM").is_none() {
        println!(
            "cargo::error=the simulator needs a compiler flag. Install with \
             `RUSTFLAGS=\"--cfg madsim\" cargo install --git <url>`, \
             or leave the simulator out with `--no-default-features`"
        );
    }
}
