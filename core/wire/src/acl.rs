//! Access control entries and identities.

use serde::{Deserialize, Serialize};

use crate::{Blob, Container, Item, Malformed, Put, Raw, Reader};

/// The bits of [`Acl::perms`].
pub mod perms {
    pub const READ: i32 = 1;
    pub const WRITE: i32 = 2;
    pub const CREATE: i32 = 4;
    pub const DELETE: i32 = 8;
    pub const ADMIN: i32 = 16;
    pub const ALL: i32 = 31;
}

/// Grants `perms` to whoever matches `scheme` and `id`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Acl<B = Blob> {
    pub perms: i32,
    pub scheme: B,
    pub id: B,
}

impl Acl {
    pub fn new(perms: i32, scheme: impl Into<Blob>, id: impl Into<Blob>) -> Acl {
        Acl { perms, scheme: scheme.into(), id: id.into() }
    }

    pub const fn anyone(perms: i32) -> Acl {
        Acl { perms, scheme: Blob::from_static("world"), id: Blob::from_static("anyone") }
    }
}

impl Item for Acl<()> {
    type With<B> = Acl<B>;

    #[inline]
    fn read<'a, B>(
        reader: &mut Reader<'a>,
        keep: &impl Fn(Raw<'a>) -> B,
    ) -> Result<Acl<B>, Malformed> {
        Ok(Acl { perms: reader.int()?, scheme: keep(reader.buf()?), id: keep(reader.buf()?) })
    }

    fn write<B: Container>(acl: &Acl<B>, out: &mut impl Put) {
        out.write_int(acl.perms);
        out.write_buf(acl.scheme.raw());
        out.write_buf(acl.id.raw());
    }
}

/// One entry of the answer to whoAmI.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Identity<B = Blob> {
    pub scheme: B,
    pub user: B,
}

impl Item for Identity<()> {
    type With<B> = Identity<B>;

    fn read<'a, B>(
        reader: &mut Reader<'a>,
        keep: &impl Fn(Raw<'a>) -> B,
    ) -> Result<Identity<B>, Malformed> {
        Ok(Identity { scheme: keep(reader.buf()?), user: keep(reader.buf()?) })
    }

    fn write<B: Container>(identity: &Identity<B>, out: &mut impl Put) {
        out.write_buf(identity.scheme.raw());
        out.write_buf(identity.user.raw());
    }
}
