//! Identities, and what an ACL lets them do. The schemes are world, digest, ip, auth and super.

use std::net::IpAddr;

use base64::prelude::{BASE64_STANDARD, Engine};
use sha1::{Digest, Sha1};
use zoosim_wire::{Acl, AclList, Blob, Container, ErrorCode, Identity, Raw, perms};

/// What a connection has proved about itself.
#[derive(Clone, Copy)]
pub struct Credentials<'a> {
    pub address: IpAddr,
    pub logins: &'a [Login],
}

/// A digest login.
#[derive(PartialEq)]
pub struct Login {
    /// `user:hash`.
    id: Blob,
    is_super: bool,
}

fn user(id: &[u8]) -> &[u8] {
    id.split(|&byte| byte == b':').next().unwrap_or(id)
}

impl Login {
    pub fn new(secret: &[u8], super_digest: Option<&str>) -> Login {
        let hash = BASE64_STANDARD.encode(Sha1::digest(secret));
        let id = Blob::from([user(secret), b":", hash.as_bytes()].concat());
        Login { is_super: super_digest.is_some_and(|digest| id.text() == Some(digest)), id }
    }
}

/// An address as a number, and how many bits it has.
fn bits(address: IpAddr) -> (u128, u32) {
    match address {
        IpAddr::V4(address) => (address.to_bits().into(), 32),
        IpAddr::V6(address) => (address.to_bits(), 128),
    }
}

/// Whether `address` lies in `network`, or `None` if that is malformed.
fn is_within(address: IpAddr, network: Raw) -> Option<bool> {
    let text = network.text()?;
    let (base, prefix) = text.split_once('/').map_or((text, None), |(b, p)| (b, Some(p)));
    let ((base, width), (address, own_width)) = (bits(base.parse().ok()?), bits(address));
    let spare = width.checked_sub(prefix.map_or(Some(width), |prefix| prefix.parse().ok())?)?;
    Some(width == own_width && (base ^ address).unbounded_shr(spare) == 0)
}

impl Credentials<'_> {
    /// Whether `acl` grants any of the bits of `wanted`.
    pub fn may(self, acl: &AclList, wanted: i32) -> bool {
        let matches = |entry: Acl<Raw>| match entry.scheme.bytes() {
            b"world" => true,
            b"digest" => self.logins.iter().any(|login| login.id.raw() == entry.id),
            b"ip" => is_within(self.address, entry.id) == Some(true),
            _ => false,
        };
        self.logins.iter().any(|login| login.is_super)
            || acl.iter().any(|entry| entry.perms & wanted != 0 && matches(entry))
    }

    /// The list as it is stored: without duplicates, and then with `auth` expanded.
    pub fn fix_up(self, acl: &AclList) -> Result<AclList, ErrorCode> {
        let (mut seen, mut fixed) = (std::collections::BTreeSet::new(), Vec::new());
        for entry in acl.blobs().filter(|entry| seen.insert(entry.clone())) {
            let id = entry.id.bytes();
            let valid = match entry.scheme.bytes() {
                b"world" if entry.id.is_null() => return Err(ErrorCode::MarshallingError),
                b"world" => id == b"anyone",
                b"digest" => {
                    let end = id.iter().rposition(|&byte| byte != b':').map_or(0, |last| last + 1);
                    id[..end].iter().filter(|&&byte| byte == b':').count() == 1
                }
                b"ip" => is_within(self.address, entry.id.raw()).is_some(),
                b"auth" if !self.logins.is_empty() => {
                    let grant = |login: &Login| Acl::new(entry.perms, "digest", login.id.clone());
                    fixed.extend(self.logins.iter().map(grant));
                    continue;
                }
                _ => false,
            };
            if !valid {
                return Err(ErrorCode::InvalidAcl);
            }
            fixed.push(entry);
        }
        if fixed.is_empty() { Err(ErrorCode::InvalidAcl) } else { Ok(AclList::new(fixed)) }
    }

    /// The list as getAcl shows it.
    pub fn view(self, acl: &AclList) -> AclList {
        if self.may(acl, perms::ADMIN) {
            return acl.clone();
        }
        AclList::new(acl.blobs().map(|entry| match entry.scheme.bytes() {
            b"digest" => Acl { id: [user(entry.id.bytes()), b":x"].concat().into(), ..entry },
            _ => entry,
        }))
    }

    pub fn identities(self) -> Vec<Identity> {
        let identity =
            |scheme: &str, user: &[u8]| Identity { scheme: scheme.into(), user: user.into() };
        let mut all = vec![identity("ip", self.address.to_string().as_bytes())];
        all.extend(self.logins.iter().map(|login| identity("digest", user(login.id.bytes()))));
        all.extend(
            self.logins.iter().filter(|login| login.is_super).map(|_| identity("super", b"")),
        );
        all
    }
}
