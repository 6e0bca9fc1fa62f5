//! A membership as `zoo.cfg`, a reconfig request and `/zookeeper/config` spell it.

use std::fmt;
use std::net::Ipv6Addr;
use std::str::FromStr;

use zoosim_wire::Zxid;

use super::error::{ConfigError, ensure, fail, number};
use super::{Address, Member, Membership, Role};

impl Address {
    /// The host that stands for every interface.
    pub const ANY_HOST: &str = "0.0.0.0";

    /// Takes an IPv6 address with or without its brackets.
    pub fn new(host: &str, port: u16) -> Result<Address, ConfigError> {
        let bare = host.strip_prefix('[').and_then(|rest| rest.strip_suffix(']')).unwrap_or(host);
        let name_char = |c: char| c.is_ascii_alphanumeric() || "-._".contains(c);
        let is_name = |text: &str| (1..=253).contains(&text.len()) && text.chars().all(name_char);
        let valid = match bare.split_once('%') {
            Some((ip, zone)) => ip.parse::<Ipv6Addr>().is_ok() && is_name(zone),
            None => bare.parse::<Ipv6Addr>().is_ok() || is_name(bare),
        };
        ensure!(valid, "{host:?} is not a host name or an IP address");
        Ok(Address { host: bare.into(), port })
    }

    pub fn is_wildcard(&self) -> bool {
        self.host.parse::<std::net::IpAddr>().is_ok_and(|ip| ip.is_unspecified())
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.host.contains(':') {
            write!(f, "[{}]:{}", self.host, self.port)
        } else {
            write!(f, "{}:{}", self.host, self.port)
        }
    }
}

impl FromStr for Address {
    type Err = ConfigError;

    fn from_str(text: &str) -> Result<Address, ConfigError> {
        match fields(text)[..] {
            [host, number] => Address::new(host, port(number)?),
            _ => fail!("expected host:port, with an IPv6 address in brackets, but found {text:?}"),
        }
    }
}

impl FromStr for Role {
    type Err = ConfigError;

    fn from_str(text: &str) -> Result<Role, ConfigError> {
        match text.to_ascii_lowercase().as_str() {
            "participant" => Ok(Role::Participant),
            "observer" => Ok(Role::Observer),
            _ => fail!("expected participant or observer, but found {text:?}"),
        }
    }
}

impl fmt::Display for Role {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Role::Participant => "participant",
            Role::Observer => "observer",
        })
    }
}

impl fmt::Display for Member {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (index, (quorum, election)) in self.quorum.iter().zip(&self.election).enumerate() {
            write!(f, "{}{quorum}:{}", if index == 0 { "" } else { "|" }, election.port)?;
        }
        write!(f, ":{}", self.role)?;
        self.client.iter().try_for_each(|client| write!(f, ";{client}"))
    }
}

impl FromStr for Member {
    type Err = ConfigError;

    fn from_str(text: &str) -> Result<Member, ConfigError> {
        let (peers, client) = text.split_once(';').unwrap_or((text, ""));
        let client = match fields(client)[..] {
            [""] => None,
            [number] => Some(Address::new(Address::ANY_HOST, port(number)?)?),
            _ => Some(client.parse()?),
        };
        let (mut quorum, mut election, mut role) = (Vec::new(), Vec::new(), None);
        for peer in peers.split('|') {
            let (host, first, second) = match fields(peer)[..] {
                [host, first, second] | [host, first, second, ""] => (host, first, second),
                [host, first, second, named] => {
                    let named: Role = named.parse()?;
                    ensure!(role.replace(named).is_none_or(|r| r == named), "it has two roles");
                    (host, first, second)
                }
                _ => fail!(
                    "expected host:quorumPort:electionPort[:role][;[clientHost:]clientPort], \
                     with an IPv6 address in brackets, but found {text:?}"
                ),
            };
            quorum.push(Address::new(host, port(first)?)?);
            election.push(Address::new(host, port(second)?)?);
        }
        Ok(Member { quorum, election, role: role.unwrap_or(Role::Participant), client })
    }
}

impl Membership {
    /// Whether this key of a configuration file describes the membership.
    pub fn owns_key(key: &str) -> bool {
        key.split_once('.').is_some_and(|(kind, _)| ["server", "group", "weight"].contains(&kind))
    }

    /// Takes in one `server.N`, `group.G`, `weight.N` or `version` line.
    pub(super) fn set(&mut self, key: &str, value: &str) -> Result<(), ConfigError> {
        match key.split_once('.') {
            Some(("server", id)) => drop(self.members.insert(number(id)?, value.parse()?)),
            Some(("group", id)) => {
                let servers = value.split(':').map(number).collect::<Result<_, _>>()?;
                self.groups.insert(number(id)?, servers);
            }
            Some(("weight", id)) => match number(value)? {
                1 => drop(self.weights.remove(&number(id)?)),
                weight => drop(self.weights.insert(number(id)?, weight)),
            },
            None if key == "version" => self.version = version(value)?,
            _ => fail!("expected server.N, group.N or weight.N"),
        }
        Ok(())
    }

    /// Takes in `key=value` entries, set apart by commas or line ends.
    pub(super) fn set_all(&mut self, text: &str) -> Result<(), ConfigError> {
        for entry in items(text) {
            let Some((key, value)) = entry.split_once('=') else {
                fail!("expected key=value, but found {entry:?}")
            };
            self.set(key.trim(), value.trim()).map_err(|e| e.at(key.escape_debug()))?;
        }
        Ok(())
    }
}

/// The data of `/zookeeper/config`.
impl fmt::Display for Membership {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (id, member) in &self.members {
            writeln!(f, "server.{id}={member}")?;
        }
        for (group, servers) in &self.groups {
            let servers: Vec<_> = servers.iter().map(u64::to_string).collect();
            writeln!(f, "group.{group}={}", servers.join(":"))?;
        }
        if !self.groups.is_empty() {
            let weighed = |id: &&u64| self.is_voter(**id) || self.weights.contains_key(id);
            for &id in self.members.keys().filter(weighed) {
                writeln!(f, "weight.{id}={}", self.weight(id))?;
            }
        }
        write!(f, "version={:x}", self.version.0)
    }
}

/// The inverse of `Display`, save that weights of 1 are left unsaid. The result is valid.
impl FromStr for Membership {
    type Err = ConfigError;

    fn from_str(text: &str) -> Result<Membership, ConfigError> {
        let mut membership = Membership::default();
        membership.set_all(text)?;
        membership.validate()?;
        Ok(membership)
    }
}

pub(super) fn items(text: &str) -> impl Iterator<Item = &str> {
    text.split([',', '\n']).map(str::trim).filter(|item| !item.is_empty())
}

pub(super) fn version(hex: &str) -> Result<Zxid, ConfigError> {
    match i64::from_str_radix(hex, 16) {
        Ok(version) if version >= 0 => Ok(Zxid(version)),
        _ => fail!("expected a hexadecimal version, but found {hex:?}"),
    }
}

pub(super) fn port(text: &str) -> Result<u16, ConfigError> {
    match text.parse() {
        Ok(port @ 1..) => Ok(port),
        _ => fail!("expected a port from 1 to 65535, but found {text:?}"),
    }
}

/// Splits at the colons that are outside brackets.
fn fields(text: &str) -> Vec<&str> {
    let mut inside = false;
    let separates = |c| {
        inside = c == '[' || inside && c != ']';
        c == ':' && !inside
    };
    text.split(separates).map(str::trim).collect()
}
