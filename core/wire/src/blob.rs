//! The two containers for a `buf` or `str`: borrowed and owned.

use std::fmt;

use bytes::Bytes;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

/// Bytes borrowed from a frame; `None` is null.
pub type Raw<'a> = Option<&'a [u8]>;

/// Holds bytes that may be null.
pub trait Container: Clone {
    fn raw(&self) -> Raw<'_>;

    /// The bytes, with null read as empty.
    #[inline]
    fn bytes(&self) -> &[u8] {
        self.raw().unwrap_or_default()
    }

    /// The text, unless null or not UTF-8.
    #[inline]
    fn text(&self) -> Option<&str> {
        str::from_utf8(self.raw()?).ok()
    }

    #[inline]
    fn is_null(&self) -> bool {
        self.raw().is_none()
    }
}

impl Container for Raw<'_> {
    #[inline]
    fn raw(&self) -> Raw<'_> {
        *self
    }
}

/// Shared bytes that may be null. In JSON: `null`, a string, or an array of bytes if not UTF-8.
#[derive(Clone, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Blob(pub Option<Bytes>);

impl Blob {
    pub const NULL: Blob = Blob(None);
    pub const EMPTY: Blob = Blob::from_static("");

    pub const fn from_static(text: &'static str) -> Blob {
        Blob(Some(Bytes::from_static(text.as_bytes())))
    }

    pub fn copy(raw: Raw<'_>) -> Blob {
        Blob(raw.map(Bytes::copy_from_slice))
    }

    /// Shares `part`, which must lie within `frame`.
    #[inline]
    pub fn within(frame: &Bytes, part: Raw<'_>) -> Blob {
        Blob(part.map(|part| frame.slice_ref(part)))
    }
}

impl Container for Blob {
    #[inline]
    fn raw(&self) -> Raw<'_> {
        self.0.as_deref()
    }
}

impl From<Bytes> for Blob {
    fn from(bytes: Bytes) -> Blob {
        Blob(Some(bytes))
    }
}

impl From<Vec<u8>> for Blob {
    fn from(bytes: Vec<u8>) -> Blob {
        Blob(Some(bytes.into()))
    }
}

impl From<String> for Blob {
    fn from(text: String) -> Blob {
        Blob(Some(text.into()))
    }
}

impl From<&[u8]> for Blob {
    fn from(bytes: &[u8]) -> Blob {
        Blob::copy(Some(bytes))
    }
}

impl From<&str> for Blob {
    fn from(text: &str) -> Blob {
        text.as_bytes().into()
    }
}

impl fmt::Display for Blob {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        crate::display::Word(self.raw()).fmt(f)
    }
}

impl fmt::Debug for Blob {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.raw() {
            Some(bytes) => write!(f, "\"{}\"", bytes.escape_ascii()),
            None => f.write_str("null"),
        }
    }
}

impl Serialize for Blob {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self.text() {
            Some(text) => serializer.serialize_some(text),
            None => self.raw().serialize(serializer),
        }
    }
}

impl<'de> Deserialize<'de> for Blob {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Blob, D::Error> {
        // `Bytes` accepts both a string and a sequence of bytes.
        Option::deserialize(deserializer).map(Blob)
    }
}
