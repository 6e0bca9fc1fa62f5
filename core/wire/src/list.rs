//! Lists that stay in their encoded form, so that reading one allocates nothing.

use std::fmt;
use std::marker::PhantomData;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::{Acl, Blob, Container, Identity, Malformed, Put, Raw, Reader};

/// What a [`List`] can hold.
pub trait Item {
    /// The item, with its bytes in container `B`.
    type With<B>;

    fn read<'a, B>(
        reader: &mut Reader<'a>,
        keep: &impl Fn(Raw<'a>) -> B,
    ) -> Result<Self::With<B>, Malformed>;

    fn write<B: Container>(item: &Self::With<B>, out: &mut impl Put);
}

/// Marks a list of paths or names.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Str;

impl Item for Str {
    type With<B> = B;

    #[inline]
    fn read<'a, B>(reader: &mut Reader<'a>, keep: &impl Fn(Raw<'a>) -> B) -> Result<B, Malformed> {
        reader.buf().map(keep)
    }

    fn write<B: Container>(item: &B, out: &mut impl Put) {
        out.write_buf(item.raw());
    }
}

pub type StrList<B = Blob> = List<Str, B>;
pub type AclList<B = Blob> = List<Acl<()>, B>;
pub type IdentityList<B = Blob> = List<Identity<()>, B>;

/// A list that may be null, known to be well formed.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct List<T, B = Blob> {
    len: u32,
    items: B,
    item: PhantomData<T>,
}

impl<T: Item, B: Container> List<T, B> {
    /// Reads a list; `keep` is `|raw| raw` to borrow it.
    #[inline]
    pub fn read<'a>(
        reader: &mut Reader<'a>,
        keep: &impl Fn(Raw<'a>) -> B,
    ) -> Result<Self, Malformed> {
        let count = reader.count()?;
        let (len, start) = (count.unwrap_or(0), reader.rest());
        for _ in 0..len {
            T::read(reader, &|_| ())?;
        }
        let items = count.map(|_| &start[..start.len() - reader.rest().len()]);
        Ok(List { len: len as u32, items: keep(items), item: PhantomData })
    }

    #[inline]
    pub fn encode(&self, out: &mut impl Put) {
        out.write_int(if self.is_null() { -1 } else { self.len as i32 });
        out.write_raw(self.items.bytes());
    }

    pub fn len(&self) -> usize {
        self.len as usize
    }

    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    pub fn is_null(&self) -> bool {
        self.items.is_null()
    }

    /// The encoded items, without their count. Equal lists have equal bytes.
    pub fn encoded_items(&self) -> &[u8] {
        self.items.bytes()
    }

    pub fn borrowed(&self) -> List<T, Raw<'_>> {
        List { len: self.len, items: self.items.raw(), item: PhantomData }
    }

    pub fn copied(&self) -> List<T> {
        List { len: self.len, items: Blob::copy(self.items.raw()), item: PhantomData }
    }

    pub fn iter(&self) -> impl ExactSizeIterator<Item = T::With<Raw<'_>>> + Clone {
        self.iter_into(|raw| raw)
    }

    fn iter_into<'a, C>(
        &'a self,
        keep: impl Fn(Raw<'a>) -> C + Clone,
    ) -> impl ExactSizeIterator<Item = T::With<C>> + Clone {
        let mut reader = Reader::new(self.items.bytes());
        (0..self.len).map(move |_| T::read(&mut reader, &keep).expect("checked when it was made"))
    }
}

impl<T: Item> List<T> {
    pub const NULL: Self = List { len: 0, items: Blob::NULL, item: PhantomData };
    pub const EMPTY: Self = List { len: 0, items: Blob::EMPTY, item: PhantomData };

    pub fn new<B: Container>(items: impl IntoIterator<Item = T::With<B>>) -> Self {
        let mut encoded = Vec::new();
        let len = items.into_iter().fold(0, |len, item| {
            T::write(&item, &mut encoded);
            len + 1
        });
        List { len, items: encoded.into(), item: PhantomData }
    }

    /// The items, sharing this list's bytes.
    pub fn blobs(&self) -> impl ExactSizeIterator<Item = T::With<Blob>> {
        self.iter_into(|part| match &self.items.0 {
            Some(items) => Blob::within(items, part),
            None => Blob::NULL,
        })
    }
}

impl AclList {
    /// `world:anyone` may do everything.
    pub const OPEN: AclList = List {
        len: 1,
        items: Blob::from_static("\0\0\0\x1f\0\0\0\x05world\0\0\0\x06anyone"),
        item: PhantomData,
    };
}

impl<B: Container> AclList<B> {
    pub fn is_open(&self) -> bool {
        self.encoded_items() == AclList::OPEN.encoded_items()
    }
}

impl<T: Item> Default for List<T> {
    fn default() -> Self {
        List::EMPTY
    }
}

impl<T: Item, B: Container> fmt::Debug for List<T, B>
where
    T::With<Blob>: fmt::Debug,
{
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.is_null() {
            return f.write_str("null");
        }
        f.debug_list().entries(self.iter_into(Blob::copy)).finish()
    }
}

impl<T: Item> Serialize for List<T>
where
    T::With<Blob>: Serialize,
{
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        (!self.is_null()).then(|| self.blobs().collect::<Vec<_>>()).serialize(serializer)
    }
}

impl<'de, T: Item> Deserialize<'de> for List<T>
where
    T::With<Blob>: DeserializeOwned,
{
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let items = Option::<Vec<T::With<Blob>>>::deserialize(deserializer)?;
        Ok(items.map_or(List::NULL, List::new::<Blob>))
    }
}
