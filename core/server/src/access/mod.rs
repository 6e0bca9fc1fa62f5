//! Access control: who a connection is, and what an ACL lets it do.

mod acl;
mod identity;

pub use acl::{Acl, MAX_CHECKED, fix_up};
pub use identity::{Identity, Who, same_secret};

const WORLD: &[u8] = b"world";
const ANYONE: &[u8] = b"anyone";
const AUTH: &[u8] = b"auth";
pub const DIGEST: &[u8] = b"digest";
pub const IP: &[u8] = b"ip";
pub const SASL: &[u8] = b"sasl";
pub const X509: &[u8] = b"x509";
