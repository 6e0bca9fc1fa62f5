//! Asks one server for `srvr`, which every server allows, and for `mntr` if it may.

use std::collections::BTreeMap;
use std::io;
use std::time::{Duration, Instant};

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use zoosim_wire::Zxid;

use crate::Endpoint;
use crate::hub::News;
use crate::supervisor::{Ended, Shift};

/// Bytes of an answer. The rest is left unread.
const MAX_ANSWER: u64 = 4 << 20;

/// Rounds between two tries of a `mntr` that was refused, which a server may log.
const RETRY_MNTR: u32 = 30;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Role {
    Leader,
    Follower,
    Observer,
    Standalone,
    ReadOnly,
    #[default]
    NotServing,
}

impl Role {
    pub const ALL: [(Role, &str); 6] = [
        (Role::Leader, "leader"),
        (Role::Follower, "follower"),
        (Role::Observer, "observer"),
        (Role::Standalone, "standalone"),
        (Role::ReadOnly, "read-only"),
        (Role::NotServing, "not-serving"),
    ];

    pub fn name(self) -> &'static str {
        Role::ALL[self as usize].1
    }

    pub fn takes_writes(self) -> bool {
        !matches!(self, Role::ReadOnly | Role::NotServing)
    }

    pub fn leads(self) -> bool {
        matches!(self, Role::Leader | Role::Standalone)
    }
}

#[derive(Clone, Debug, Default)]
pub struct Sample {
    pub role: Role,
    pub version: String,
    pub zxid: Option<Zxid>,
    /// Under the keys of `mntr`, without their `zk_`.
    pub numbers: BTreeMap<String, f64>,
    pub mntr_refused: bool,
    /// From dialling to the end of the answer to `srvr`.
    pub took: Duration,
}

pub async fn server(host: Endpoint, shift: Shift) -> Ended {
    let mut until_mntr = 0;
    loop {
        let began = Instant::now();
        let answer = ask(&host, "srvr").await.map_err(|error| error.to_string())?;
        let mut sample = Sample { took: began.elapsed(), ..parse_srvr(&answer)? };
        if sample.role != Role::NotServing {
            if until_mntr == 0 {
                // A server that drops the connection has refused too.
                let answer = ask(&host, "mntr").await.unwrap_or_default();
                if !add_mntr(&answer, &mut sample) && !answer.contains(NOT_SERVING) {
                    until_mntr = RETRY_MNTR;
                }
            }
            sample.mntr_refused = until_mntr > 0;
            until_mntr = until_mntr.saturating_sub(1);
        }
        shift.send(News::Sample(sample)).await;
        shift.next_round().await;
    }
}

async fn ask(host: &Endpoint, word: &str) -> io::Result<String> {
    let mut socket = TcpStream::connect(host.pair()).await?;
    socket.write_all(word.as_bytes()).await?;
    let mut answer = Vec::new();
    socket.take(MAX_ANSWER).read_to_end(&mut answer).await?;
    Ok(String::from_utf8_lossy(&answer).into())
}

const NOT_SERVING: &str = "not currently serving";

fn number(text: &str) -> Option<f64> {
    text.trim().parse().ok().filter(|number: &f64| number.is_finite())
}

fn parse_srvr(answer: &str) -> Result<Sample, String> {
    let mut sample = Sample::default();
    if answer.contains(NOT_SERVING) {
        return Ok(sample);
    }
    let mut role = None;
    for (label, value) in answer.lines().filter_map(|line| line.split_once(':')) {
        let value = value.trim();
        let keys: &[&str] = match label {
            "Latency min/avg/max" => &["min_latency", "avg_latency", "max_latency"],
            "Received" => &["packets_received"],
            "Sent" => &["packets_sent"],
            "Connections" => &["num_alive_connections"],
            "Outstanding" => &["outstanding_requests"],
            "Node count" => &["znode_count"],
            _ => &[],
        };
        let found = keys.iter().zip(value.split('/'));
        sample.numbers.extend(found.filter_map(|(&key, text)| Some((key.into(), number(text)?))));
        if label == "Mode" {
            role = Role::ALL.iter().find(|(_, name)| *name == value).map(|(role, _)| *role);
        } else if label == "Zxid" {
            let hex = value.strip_prefix("0x").map(|hex| i64::from_str_radix(hex, 16));
            sample.zxid = hex.unwrap_or_else(|| value.parse()).ok().map(Zxid);
        } else if label.ends_with(" version") {
            sample.version = value.chars().take_while(|&c| c != ',').take(64).collect();
        }
    }
    if answer.is_empty() {
        return Err(
            "it closed the connection without an answer; is this a plain client port?".into()
        );
    }
    let start = || answer.chars().take(80).collect::<String>();
    sample.role =
        role.ok_or_else(|| format!("its answer to srvr has no known mode: {:?}", start()))?;
    Ok(sample)
}

/// Whether the answer had any numbers.
fn add_mntr(answer: &str, sample: &mut Sample) -> bool {
    let pairs = answer.lines().filter_map(|line| line.strip_prefix("zk_")?.split_once('\t'));
    let mut found = pairs.filter_map(|(key, text)| Some((key.into(), number(text)?))).peekable();
    let any = found.peek().is_some();
    sample.numbers.extend(found);
    any
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn srvr_alone_gives_the_role_the_zxid_and_the_load() {
        let answer = "Zookeeper version: 3.9.5-293c, built on 2026-02-11 20:18 UTC\r\n\
            Latency min/avg/max: 0/1.5/NaN\r\nReceived: 12\r\nZxid: 0x100000002\r\nMode: follower\r\n";
        let mut sample = parse_srvr(answer).unwrap();
        assert_eq!((sample.role, &*sample.version), (Role::Follower, "3.9.5-293c"));
        assert_eq!(sample.zxid, Some(Zxid::new(1, 2)));
        assert!(!add_mntr(
            "mntr is not executed because it is not in the whitelist.\n",
            &mut sample
        ));
        assert!(add_mntr("zk_version\t3.9.5\nzk_global_sessions\t4\n", &mut sample));
        let numbers: Vec<_> = sample.numbers.iter().map(|(key, value)| (&**key, *value)).collect();
        let expected = [
            ("avg_latency", 1.5),
            ("global_sessions", 4.0),
            ("min_latency", 0.0),
            ("packets_received", 12.0),
        ];
        assert_eq!(numbers, expected);
    }

    #[test]
    fn other_answers_are_told_apart() {
        let idle = parse_srvr("This ZooKeeper instance is not currently serving requests\n");
        assert_eq!(idle.unwrap().role, Role::NotServing);
        assert!(parse_srvr("").unwrap_err().contains("without an answer"));
        assert!(parse_srvr("HTTP/1.1 400\r\n").unwrap_err().contains(r"400\r\n"));
    }
}
