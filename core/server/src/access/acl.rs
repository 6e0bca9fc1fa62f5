//! ACLs as they are stored, and how a client's list becomes one.

use std::collections::BTreeSet;
use std::net::IpAddr;

use smallvec::SmallVec;
use zoosim_wire::{AclList, Container, ErrorCode, Item, Put, Raw, Reader, perms};

use super::{ANYONE, AUTH, DIGEST, IP, SASL, WORLD, Who, X509};
use crate::config::Config;

type Entry<'a> = zoosim_wire::Acl<Raw<'a>>;
type EntryLayout = zoosim_wire::Acl<()>;

/// The most that a list may take up, with `auth` expanded. Each check may read all of it.
const MAX_SIZE: usize = 64 << 10;

/// The bytes of ACL that the steps of one request may be checked against, in all.
pub const MAX_CHECKED: usize = 64 << 20;

/// A valid ACL: its entries as on the wire, without their count.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Acl<'a>(pub &'a [u8]);

impl<'a> Acl<'a> {
    /// `world:anyone` may do everything. No valid ACL is empty, so the commonest takes that form.
    pub const OPEN: Acl<'static> = Acl(&[]);
    pub const READ_ONLY: Acl<'static> = Acl(b"\0\0\0\x01\0\0\0\x05world\0\0\0\x06anyone");

    pub fn is_open(self) -> bool {
        self.0.is_empty()
    }

    /// Whether `who` has any of the permissions in `wanted`.
    #[inline]
    pub fn allows(self, who: Who<'_>, wanted: i32) -> bool {
        self.is_open() || who.passes_every_acl() || self.grants(who, wanted)
    }

    fn grants(self, who: Who<'_>, wanted: i32) -> bool {
        let mut logins: SmallVec<[_; 4]> = who.logins().collect();
        logins.sort_unstable();
        self.entries().filter(|entry| entry.perms & wanted != 0).any(|entry| {
            match (entry.scheme.bytes(), entry.id.bytes()) {
                (WORLD, _) => true,
                (IP, id) => Network::parse(id).is_some_and(|net| net.contains(who.address())),
                login => logins.binary_search(&login).is_ok(),
            }
        })
    }

    #[inline]
    pub fn require(self, who: Who<'_>, wanted: i32) -> Result<(), ErrorCode> {
        if self.allows(who, wanted) { Ok(()) } else { Err(ErrorCode::NoAuth) }
    }

    /// Appends the list as getACL shows it to `who`: password hashes are for admins only.
    pub fn show(self, who: Who<'_>, out: &mut impl Put) {
        if self.is_open() {
            return AclList::OPEN.encode(out);
        }
        let masks = !self.allows(who, perms::ADMIN);
        out.write_count(self.entries().count());
        for entry in self.entries() {
            if masks && entry.scheme.bytes() == DIGEST {
                let masked = [user_of_digest(entry.id.bytes()), b":x"].concat();
                EntryLayout::write(&Entry { id: Some(&masked), ..entry }, out);
            } else {
                EntryLayout::write(&entry, out);
            }
        }
    }

    /// The open ACL has none.
    pub fn entries(self) -> impl Iterator<Item = Entry<'a>> {
        let mut reader = Reader::new(self.0);
        std::iter::from_fn(move || EntryLayout::read(&mut reader, &|raw| raw).ok())
    }
}

/// What precedes the first colon.
pub(super) fn user_of_digest(text: &[u8]) -> &[u8] {
    text.split(|&byte| byte == b':').next().unwrap_or_default()
}

/// Checks a client's list, drops its duplicates, and then expands `auth` to the client's logins.
pub fn fix_up<'a>(
    list: &AclList<Raw<'_>>,
    who: Who<'_>,
    config: &Config,
    out: &'a mut Vec<u8>,
) -> Result<Acl<'a>, ErrorCode> {
    if list.is_open() {
        return Ok(Acl::OPEN);
    }
    out.clear();
    let mut seen = BTreeSet::new();
    for entry in list.iter().filter(|&entry| list.len() == 1 || seen.insert(entry)) {
        if entry.scheme == Some(AUTH) {
            who.logins().next().ok_or(ErrorCode::InvalidAcl)?;
            for (scheme, id) in who.logins() {
                EntryLayout::write(&Entry { scheme: Some(scheme), id: Some(id), ..entry }, out);
            }
        } else if is_valid(&entry, config)? {
            EntryLayout::write(&entry, out);
        } else {
            return Err(ErrorCode::InvalidAcl);
        }
        if out.len() > MAX_SIZE {
            return Err(ErrorCode::InvalidAcl);
        }
    }
    match &out[..] {
        [] => Err(ErrorCode::InvalidAcl),
        entries if entries == AclList::OPEN.encoded_items() => Ok(Acl::OPEN),
        entries => Ok(Acl(entries)),
    }
}

fn is_valid(entry: &Entry<'_>, config: &Config) -> Result<bool, ErrorCode> {
    let id = || entry.id.ok_or(ErrorCode::MarshallingError);
    Ok(match entry.scheme.bytes() {
        WORLD => id()? == ANYONE,
        DIGEST => {
            // Two parts, as Java's `split` counts them: it drops empty ones at the end.
            let parts = id()?.rsplit(|&byte| byte == b':').skip_while(|part| part.is_empty());
            parts.count() == 2
        }
        IP => Network::parse(id()?).is_some(),
        SASL => config.sasl_users.is_some() && !id()?.is_empty(),
        X509 => config.secure_client_address.is_some() && id()?.contains(&b'='),
        _ => false,
    })
}

/// An address, of which the first `bits` count.
struct Network {
    address: IpAddr,
    bits: u32,
}

impl Network {
    fn parse(id: &[u8]) -> Option<Network> {
        let text = str::from_utf8(id).ok()?;
        let (address, bits) = text.split_once('/').map_or((text, None), |(a, b)| (a, Some(b)));
        let address: IpAddr = address.parse().ok()?;
        let width = if address.is_ipv4() { 32 } else { 128 };
        let bits = bits.map_or(Ok(width), str::parse).ok().filter(|&bits| bits <= width)?;
        Some(Network { address, bits })
    }

    fn contains(&self, other: IpAddr) -> bool {
        match (self.address, other) {
            (IpAddr::V4(a), IpAddr::V4(b)) => {
                (a.to_bits() ^ b.to_bits()).leading_zeros() >= self.bits
            }
            (IpAddr::V6(a), IpAddr::V6(b)) => {
                (a.to_bits() ^ b.to_bits()).leading_zeros() >= self.bits
            }
            _ => false,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_network_holds_the_addresses_that_share_its_prefix() {
        let holds = |network: &str, address: &str| {
            Network::parse(network.as_bytes()).map(|n| n.contains(address.parse().unwrap()))
        };
        assert_eq!(holds("10.1.0.0/15", "10.0.255.1"), Some(true));
        assert_eq!(holds("10.1.0.0/16", "10.0.255.1"), Some(false));
        assert_eq!(holds("0.0.0.0/0", "192.0.2.1"), Some(true));
        assert_eq!(holds("0.0.0.0/0", "::1"), Some(false));
        assert_eq!(holds("2001:db8::/32", "2001:db8:1::7"), Some(true));
        assert_eq!(holds("2001:db8::1", "2001:db8::2"), Some(false));
        for invalid in ["10.0.0.0/33", "::/129", "10.0.0", "10.0.0.0/", "host"] {
            assert_eq!(holds(invalid, "::1"), None, "{invalid}");
        }
    }
}
