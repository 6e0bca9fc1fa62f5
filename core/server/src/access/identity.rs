//! Who a connection has proved to be. It is kept encoded, as it goes to the leader with each write.

use std::net::{IpAddr, Ipv6Addr};

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use sha1::{Digest, Sha1};
use zoosim_wire::{ErrorCode, IdentityList, Malformed, Put, Reader};

use super::acl::user_of_digest;
use super::{DIGEST, IP, SASL, X509};
use crate::config::Config;
use crate::io::Remote;

/// A byte of flags, then the address as IPv6. Each login follows, as a scheme and an id.
const FIXED: usize = 17;
const SUPER: u8 = 1;
const SKIPS_ACL: u8 = 2;

/// They go to the leader with each write, and each check of an ACL reads them.
const MAX_LOGINS: usize = 32;
const MAX_ID: usize = 2 << 10;

pub struct Identity(Vec<u8>);

impl Identity {
    pub fn new(remote: &Remote, config: &Config) -> Identity {
        let address = match remote.address.ip() {
            IpAddr::V4(address) => address.to_ipv6_mapped(),
            IpAddr::V6(address) => address,
        };
        let flags = if config.skip_acl { SKIPS_ACL } else { 0 };
        let mut identity = Identity([&[flags][..], &address.octets()].concat());
        if let Some(subject) = &remote.certificate {
            let is_super = config.x509_super_user.as_ref() == Some(subject);
            // A subject too long to keep leaves the connection anonymous.
            let _ = identity.add(X509, subject.as_bytes(), is_super);
        }
        identity
    }

    pub fn who(&self) -> Who<'_> {
        Who(&self.0)
    }

    pub fn add_digest(&mut self, credentials: &[u8], config: &Config) -> Result<(), ErrorCode> {
        let hash = BASE64_STANDARD.encode(Sha1::digest(credentials));
        let id = [user_of_digest(credentials), b":", hash.as_bytes()].concat();
        let is_super = config.super_digest.as_ref().is_some_and(|s| same_secret(s.as_bytes(), &id));
        self.add(DIGEST, &id, is_super)
    }

    pub fn add_sasl(&mut self, user: &str, config: &Config) -> Result<(), ErrorCode> {
        self.add(SASL, user.as_bytes(), config.sasl_super_users.iter().any(|name| name == user))
    }

    fn add(&mut self, scheme: &[u8], id: &[u8], is_super: bool) -> Result<(), ErrorCode> {
        if self.who().logins().any(|login| login == (scheme, id)) {
            return Ok(());
        }
        if id.len() > MAX_ID || self.who().logins().count() == MAX_LOGINS {
            return Err(ErrorCode::AuthFailed);
        }
        self.0.write_bytes(scheme);
        self.0.write_bytes(id);
        if is_super {
            self.0[0] |= SUPER;
        }
        Ok(())
    }
}

/// A borrowed [`Identity`].
#[derive(Clone, Copy)]
pub struct Who<'a>(&'a [u8]);

impl<'a> Who<'a> {
    pub fn decode(reader: &mut Reader<'a>) -> Result<Who<'a>, Malformed> {
        reader.buf()?.filter(|bytes| bytes.len() >= FIXED).map(Who).ok_or(Malformed)
    }

    pub fn encode(self, out: &mut impl Put) {
        out.write_bytes(self.0);
    }

    pub fn size(self) -> usize {
        self.0.len()
    }

    pub fn has_scheme(self, scheme: &[u8]) -> bool {
        scheme == IP || self.logins().any(|(other, _)| other == scheme)
    }

    /// Whether it has logged in by one of the `required` schemes, if there are any.
    #[inline]
    pub fn meets(self, required: &[String]) -> bool {
        required.is_empty() || required.iter().any(|scheme| self.has_scheme(scheme.as_bytes()))
    }

    /// The answer to whoAmI.
    pub fn describe(self) -> IdentityList {
        let address = self.address().to_string();
        let logins = self.logins().map(|(scheme, id)| match scheme {
            DIGEST => (scheme, user_of_digest(id)),
            _ => (scheme, id),
        });
        let is_super = self.is_super().then_some((&b"super"[..], &b""[..]));
        let all = [(IP, address.as_bytes())].into_iter().chain(logins).chain(is_super);
        IdentityList::new(
            all.map(|(scheme, user)| zoosim_wire::Identity {
                scheme: Some(scheme),
                user: Some(user),
            }),
        )
    }

    /// Whether it has logged in as a super user. `skipACL` makes nobody one.
    pub fn is_super(self) -> bool {
        self.0[0] & SUPER != 0
    }

    pub(super) fn passes_every_acl(self) -> bool {
        self.0[0] != 0
    }

    pub(super) fn address(self) -> IpAddr {
        let octets: [u8; 16] = self.0[1..FIXED].try_into().expect("sixteen bytes");
        Ipv6Addr::from(octets).to_canonical()
    }

    /// Each scheme and id.
    pub(super) fn logins(self) -> impl Iterator<Item = (&'a [u8], &'a [u8])> {
        let mut reader = Reader::new(&self.0[FIXED..]);
        std::iter::from_fn(move || Some((reader.bytes().ok()?, reader.bytes().ok()?)))
    }
}

/// Compares in a time that does not tell where the two differ.
pub fn same_secret(a: &[u8], b: &[u8]) -> bool {
    a.len() == b.len() && a.iter().zip(b).fold(0, |bits, (a, b)| bits | (a ^ b)) == 0
}
