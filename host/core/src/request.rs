//! What a job asks for, before it is compared with any cluster.

use std::fmt;
use std::sync::Arc;

use crate::Filter;

/// How many blocks of a level a term takes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Count {
    /// This many, which is at least one.
    Exactly(u32),
    /// Every block that passes the filter.
    All,
    /// Every block that is free, as soon as one is.
    Best,
    /// The lower half of the free blocks, as soon as two are free.
    BestHalf,
}

/// One step of a request: `{filter}/level=count/(inside)`.
#[derive(Clone, Debug, PartialEq)]
pub struct Term {
    /// Removes units before matching, here and in everything inside.
    pub filter: Option<Filter>,
    /// The level whose blocks are counted.
    pub level: String,
    /// How many blocks.
    pub count: Count,
    /// What each block must supply. With nothing inside, the blocks are taken whole.
    pub inside: Vec<Term>,
}

impl Term {
    /// `level=count`, taken whole.
    pub fn whole(level: &str, count: u32) -> Self {
        Self { filter: None, level: level.into(), count: Count::Exactly(count), inside: Vec::new() }
    }
}

/// Parts that are served left to right and never share a unit. Cheap to clone.
#[derive(Clone, Debug, PartialEq)]
pub struct Request(Arc<Spelled>);

#[derive(Debug, PartialEq)]
struct Spelled {
    text: Arc<str>,
    parts: Vec<Term>,
}

impl Request {
    /// A request for all of `parts` at once.
    pub fn new(parts: Vec<Term>) -> Self {
        Self(Arc::new(Spelled { text: Terms(&parts).to_string().into(), parts }))
    }

    /// The parts, in the order they are served.
    pub fn parts(&self) -> &[Term] {
        &self.0.parts
    }

    /// The request in `-l` syntax. Equal texts mean equal requests.
    pub fn text(&self) -> &Arc<str> {
        &self.0.text
    }
}

impl fmt::Display for Request {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.text())
    }
}

struct Terms<'a>(&'a [Term]);

impl fmt::Display for Terms<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (index, term) in self.0.iter().enumerate() {
            write!(f, "{}{term}", if index == 0 { "" } else { "+" })?;
        }
        Ok(())
    }
}

impl fmt::Display for Term {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(filter) = &self.filter {
            write!(f, "{{{filter}}}/")?;
        }
        write!(f, "{}=", self.level)?;
        match self.count {
            Count::Exactly(count) => write!(f, "{count}")?,
            Count::All => f.write_str("ALL")?,
            Count::Best => f.write_str("BEST")?,
            Count::BestHalf => f.write_str("BESTHALF")?,
        }
        match self.inside.as_slice() {
            [] => Ok(()),
            [only] => write!(f, "/{only}"),
            several => write!(f, "/({})", Terms(several)),
        }
    }
}
