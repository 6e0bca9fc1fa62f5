//! What a server says of itself.

use std::io;
use std::net::SocketAddr;

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use zoosim_wire::Zxid;

const LONGEST_ANSWER: u64 = 64 << 10;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Mode {
    Down,
    /// It runs, and has not answered yet.
    Starting,
    /// It serves no writes.
    Looking,
    Following,
    Leading,
}

pub struct Status {
    pub mode: Mode,
    pub zxid: Zxid,
    pub version: Option<String>,
}

/// Sends `srvr`.
pub async fn ask(address: SocketAddr) -> io::Result<Status> {
    let (mut stream, mut answer) = (TcpStream::connect(address).await?, String::new());
    stream.write_all(b"srvr").await?;
    if stream.take(LONGEST_ANSWER).read_to_string(&mut answer).await? == 0 {
        return Err(io::ErrorKind::UnexpectedEof.into());
    }
    let value = |key| answer.lines().find_map(|line| line.strip_prefix(key));
    Ok(Status {
        mode: match value("Mode: ") {
            Some("leader" | "standalone") => Mode::Leading,
            Some("follower" | "observer") => Mode::Following,
            _ => Mode::Looking,
        },
        zxid: Zxid(
            value("Zxid: 0x").and_then(|hex| i64::from_str_radix(hex, 16).ok()).unwrap_or(0),
        ),
        version: value("Zookeeper version: ").and_then(|it| it.split(',').next()).map(Into::into),
    })
}
