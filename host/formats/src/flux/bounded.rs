//! The parts of a graph that a file can make as large as it likes, read within limits.

use std::fmt;
use std::marker::PhantomData;

use serde::Deserialize;
use serde::de::{Deserializer, Error, MapAccess, SeqAccess, Visitor};
use serde_json::Value;

use crate::cluster::PropertyTable;
use crate::document::meter::{refund, room};

const TEXT_BYTES_MAX: usize = 4096;
const TABLE_KEYS_MAX: usize = 1000;
/// For the vertices, and again for the edges.
const LIST_MAX: usize = 2_000_000;
/// More than one item can take while it is read.
const ITEM_BYTES_MAX: usize = 1 << 20;

/// A short text or a number.
pub(super) struct Scalar(pub(super) Value);

/// A [`Scalar`], as text.
#[derive(Deserialize)]
#[serde(from = "Scalar")]
pub(super) struct Text(pub(super) String);

/// A [`Scalar`], or a small table of them.
pub(super) enum Flat {
    One(Value),
    Table(PropertyTable),
}

impl From<Scalar> for Text {
    fn from(scalar: Scalar) -> Self {
        match scalar.0 {
            Value::String(text) => Self(text),
            number => Self(number.to_string()),
        }
    }
}

struct FlatVisitor {
    takes_table: bool,
}

impl<'de> Visitor<'de> for FlatVisitor {
    type Value = Flat;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(if self.takes_table { "a table of texts" } else { "text or a number" })
    }

    fn visit_str<E: Error>(self, text: &str) -> Result<Flat, E> {
        if text.len() > TEXT_BYTES_MAX {
            return Err(E::custom(format!("a text in a graph has at most {TEXT_BYTES_MAX} bytes")));
        }
        Ok(Flat::One(text.into()))
    }

    fn visit_u64<E>(self, number: u64) -> Result<Flat, E> {
        Ok(Flat::One(number.into()))
    }

    fn visit_i64<E>(self, number: i64) -> Result<Flat, E> {
        Ok(Flat::One(number.into()))
    }

    fn visit_f64<E>(self, number: f64) -> Result<Flat, E> {
        Ok(Flat::One(number.into()))
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Flat, A::Error> {
        if !self.takes_table {
            return Err(Error::invalid_type(serde::de::Unexpected::Map, &self));
        }
        let mut table = PropertyTable::new();
        while let Some((Text(key), Scalar(value))) = map.next_entry()? {
            if table.len() == TABLE_KEYS_MAX {
                let limit = format!("a table in a graph has at most {TABLE_KEYS_MAX} keys");
                return Err(Error::custom(limit));
            }
            table.insert(key, value);
        }
        Ok(Flat::Table(table))
    }
}

impl<'de> Deserialize<'de> for Flat {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(FlatVisitor { takes_table: true })
    }
}

impl<'de> Deserialize<'de> for Scalar {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        match deserializer.deserialize_any(FlatVisitor { takes_table: false })? {
            Flat::One(value) => Ok(Self(value)),
            Flat::Table(_) => unreachable!("the visitor takes no table"),
        }
    }
}

/// Reads a list, and hands each item over at once, so that only what is kept of it takes memory.
pub(super) fn for_each_item<'de, D: Deserializer<'de>, T: Deserialize<'de>, E: fmt::Display>(
    deserializer: D,
    keep: impl FnMut(T) -> Result<(), E>,
) -> Result<(), D::Error> {
    struct List<T, F>(F, PhantomData<T>);

    impl<'de, T: Deserialize<'de>, E: fmt::Display, F: FnMut(T) -> Result<(), E>> Visitor<'de>
        for List<T, F>
    {
        type Value = ();

        fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
            f.write_str("a list")
        }

        fn visit_seq<A: SeqAccess<'de>>(mut self, mut list: A) -> Result<(), A::Error> {
            let (mut count, before) = (0, room());
            while let Some(item) = list.next_element()? {
                count += 1;
                if count > LIST_MAX {
                    return Err(Error::custom(format!(
                        "a graph has at most {LIST_MAX} vertices and as many edges; use pools"
                    )));
                }
                self.0(item).map_err(Error::custom)?;
                // The item is gone, and what is kept of it has limits of its own.
                refund(before, ITEM_BYTES_MAX);
            }
            Ok(())
        }
    }

    deserializer.deserialize_seq(List(keep, PhantomData))
}
