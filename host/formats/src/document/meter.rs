//! Bounding the memory that deserialized lists and tables take.
//!
//! A file's size says little about that: the three bytes `{},` become a job of 700 bytes. So each
//! entry is charged at the size of the type that it is read into. Strings are not charged, since
//! they take no more than their text.

use std::cell::Cell;
use std::fmt;

use serde::de::{self, DeserializeSeed, Deserializer, EnumAccess, MapAccess, SeqAccess, Visitor};

/// A `Vec` makes room for this many entries when it gets its first, and a `BTreeMap` for this many.
const FIRST_IN_LIST: usize = 4;
const FIRST_IN_TABLE: usize = 11;

thread_local! {
    /// The bytes that the document being read may still take, or `None` once it has taken too many.
    /// It is here because `Deserialize` passes no state down, and [`refund`] is called from there.
    static ROOM: Cell<Option<usize>> = const { Cell::new(Some(0)) };
}

/// The entries of a document take more memory than they may.
#[derive(Debug, thiserror::Error)]
#[error(
    "the file is too large: its lists and tables take more than {} MiB of memory; remove entries, or split it",
    .0 >> 20
)]
pub(super) struct TooLarge(usize);

/// Calls `read`, in which all [`Metered`] deserializers share `bytes_max`.
pub(super) fn within<T>(bytes_max: usize, read: impl FnOnce() -> T) -> (T, Option<TooLarge>) {
    ROOM.set(Some(bytes_max));
    (read(), ROOM.get().is_none().then_some(TooLarge(bytes_max)))
}

/// The bytes that are left, unless too many have been taken.
pub(crate) fn room() -> Option<usize> {
    ROOM.get()
}

/// Takes back up to `bytes_max` of what has been charged since [`room`] returned `before`.
pub(crate) fn refund(before: Option<usize>, bytes_max: usize) {
    ROOM.set(before.min(ROOM.get().map(|room| room + bytes_max)));
}

pub(super) fn charge<E: de::Error>(bytes: usize) -> Result<(), E> {
    let room = ROOM.get().and_then(|room| room.checked_sub(bytes));
    ROOM.set(room);
    room.map(drop).ok_or_else(|| E::custom("too large"))
}

/// A deserializer, visitor or seed that charges for the entries of the lists and tables below it.
pub(super) struct Metered<T>(pub(super) T);

macro_rules! forward_deserializer {
    ($wrap:path: $($method:ident($($name:ident: $type:ty),*))*) => {$(
        fn $method<V: Visitor<'de>>(self, $($name: $type,)* visitor: V) -> Result<V::Value, D::Error> {
            self.0.$method($($name,)* $wrap(visitor))
        }
    )*};
}

impl<'de, D: Deserializer<'de>> Deserializer<'de> for Metered<D> {
    type Error = D::Error;

    forward_deserializer! { Metered:
        deserialize_any() deserialize_option() deserialize_seq() deserialize_map()
        deserialize_tuple(length: usize)
        deserialize_newtype_struct(name: &'static str)
        deserialize_tuple_struct(name: &'static str, length: usize)
        deserialize_struct(name: &'static str, fields: &'static [&'static str])
    }

    forward_deserializer! { std::convert::identity:
        deserialize_bool() deserialize_char() deserialize_f32() deserialize_f64()
        deserialize_i8() deserialize_i16() deserialize_i32() deserialize_i64()
        deserialize_u8() deserialize_u16() deserialize_u32() deserialize_u64()
        deserialize_str() deserialize_string() deserialize_bytes() deserialize_byte_buf()
        deserialize_unit() deserialize_identifier() deserialize_ignored_any()
        deserialize_unit_struct(name: &'static str)
        deserialize_enum(name: &'static str, variants: &'static [&'static str])
    }
}

macro_rules! forward_visitor {
    ($($method:ident($($name:ident: $type:ty)?))*) => {$(
        fn $method<E: de::Error>(self $(, $name: $type)?) -> Result<V::Value, E> {
            self.0.$method($($name)?)
        }
    )*};
}

impl<'de, V: Visitor<'de>> Visitor<'de> for Metered<V> {
    type Value = V::Value;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.expecting(f)
    }

    forward_visitor! {
        visit_none() visit_unit() visit_bool(value: bool) visit_f64(value: f64)
        visit_i64(value: i64) visit_u64(value: u64) visit_i128(value: i128) visit_u128(value: u128)
        visit_str(value: &str) visit_borrowed_str(value: &'de str) visit_string(value: String)
    }

    fn visit_some<D: Deserializer<'de>>(self, inner: D) -> Result<V::Value, D::Error> {
        self.0.visit_some(Metered(inner))
    }

    fn visit_newtype_struct<D: Deserializer<'de>>(self, inner: D) -> Result<V::Value, D::Error> {
        self.0.visit_newtype_struct(Metered(inner))
    }

    fn visit_enum<A: EnumAccess<'de>>(self, access: A) -> Result<V::Value, A::Error> {
        self.0.visit_enum(access)
    }

    fn visit_seq<A: SeqAccess<'de>>(self, access: A) -> Result<V::Value, A::Error> {
        self.0.visit_seq(Entries { access, slots: FIRST_IN_LIST, key_bytes: 0 })
    }

    fn visit_map<A: MapAccess<'de>>(self, access: A) -> Result<V::Value, A::Error> {
        self.0.visit_map(Entries { access, slots: FIRST_IN_TABLE, key_bytes: 0 })
    }
}

impl<'de, S: DeserializeSeed<'de>> DeserializeSeed<'de> for Metered<S> {
    type Value = S::Value;

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<S::Value, D::Error> {
        self.0.deserialize(Metered(deserializer))
    }
}

/// The entries of one list or table.
struct Entries<A> {
    access: A,
    /// How many times its size the next entry is charged.
    slots: usize,
    key_bytes: usize,
}

impl<'de, A: SeqAccess<'de>> SeqAccess<'de> for Entries<A> {
    type Error = A::Error;

    fn next_element_seed<S: DeserializeSeed<'de>>(
        &mut self,
        seed: S,
    ) -> Result<Option<S::Value>, A::Error> {
        let entry = self.access.next_element_seed(Metered(seed));
        if let Ok(Some(_)) = entry {
            charge(std::mem::replace(&mut self.slots, 1) * size_of::<S::Value>())?;
        }
        entry
    }

    fn size_hint(&self) -> Option<usize> {
        self.access.size_hint()
    }
}

impl<'de, A: MapAccess<'de>> MapAccess<'de> for Entries<A> {
    type Error = A::Error;

    fn next_key_seed<S: DeserializeSeed<'de>>(
        &mut self,
        seed: S,
    ) -> Result<Option<S::Value>, A::Error> {
        self.key_bytes = size_of::<S::Value>();
        self.access.next_key_seed(seed)
    }

    fn next_value_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<S::Value, A::Error> {
        // The key of a struct's field is one byte, and the field was charged as part of the struct.
        if self.key_bytes > 1 {
            // A growing `BTreeMap` leaves its nodes half full.
            let slots = std::mem::replace(&mut self.slots, 2);
            charge(slots * (self.key_bytes + size_of::<S::Value>()))?;
        }
        self.access.next_value_seed(Metered(seed))
    }

    fn size_hint(&self) -> Option<usize> {
        self.access.size_hint()
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use serde::Deserialize;

    use super::*;

    fn fits<T: for<'de> Deserialize<'de>>(bytes_max: usize, json: &str) -> bool {
        let mut json = serde_json::Deserializer::from_str(json);
        let (read, too_large) = within(bytes_max, || T::deserialize(Metered(&mut json)));
        assert_eq!(read.is_ok(), too_large.is_none());
        read.is_ok()
    }

    #[test]
    fn an_entry_is_charged_at_the_size_of_its_type() {
        assert!(fits::<Vec<u64>>(40, "[1, 2]"));
        assert!(!fits::<Vec<u64>>(39, "[1, 2]"));
        assert!(fits::<Option<BTreeMap<String, u64>>>(352, r#"{"a": 1}"#));
        assert!(!fits::<Option<BTreeMap<String, u64>>>(351, r#"{"a": 1}"#));
        assert!(fits::<std::ops::Range<u64>>(0, r#"{"start": 1, "end": 2}"#));
    }
}
