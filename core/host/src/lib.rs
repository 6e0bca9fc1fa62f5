//! Real sockets, files and TLS for the zoosim server. It carries out effects and decides nothing.
//!
//! One thread runs the server and every socket. Each disk lane has a thread beside it, and so has HTTP.

mod conn;
mod dial;
mod disk;
mod driver;
mod folders;
mod http;
mod inbox;
mod listen;
mod migration;
mod mirror;
mod rest;
mod settings;
mod tls;

use std::fmt::Display;
use std::io;

pub use driver::serve;
pub use migration::{Dirs, export};
pub use settings::Settings;

/// Says what was being done when an error came.
trait Context<T> {
    fn context(self, doing: impl Display) -> io::Result<T>;
}

impl<T, E: Display> Context<T> for Result<T, E> {
    fn context(self, doing: impl Display) -> io::Result<T> {
        self.map_err(|error| io::Error::other(format!("{doing}: {error}")))
    }
}
