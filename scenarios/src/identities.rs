//! Who the simulated clients are.

use std::net::Ipv4Addr;

/// The login of the super user, and the `superDigest` that makes it one.
pub const SUPER_LOGIN: &str = "super:secret";
pub const SUPER_DIGEST: &str = "super:lK75jTNcA+U9vtVEw5vB51mj/w4=";

/// Logins, each with its id in a digest ACL.
pub(crate) const USERS: [(&str, &str); 2] = [
    ("alice:secret", "alice:aYXlLOpEooaV1cRAvUL1fp9Qt7E="),
    ("bob:secret", "bob:fyVmFCwVbTJYrznoSu1koqYEYF0="),
];

/// The address of a client: 10.1.0.1 for the first.
pub fn client_ip(id: u32) -> Ipv4Addr {
    Ipv4Addr::new(10, 1, (id >> 8) as u8, id as u8)
}
