//! What a job asks for, before it is compared with any cluster.

use std::fmt;
use std::sync::Arc;

use crate::requests::spelling::{self, Name};
use crate::{Count, Filter};

/// With something inside, this is no level but a group that is repeated. What is directly in one
/// slot has one parent and is exclusive.
pub const SLOT: &str = "slot";

/// One step of a request: `{filter}/level=count/(inside)`.
#[derive(Clone, Debug, PartialEq)]
pub struct Term {
    /// Removes units before matching, here and in everything inside.
    pub filter: Option<Filter>,
    /// The level whose blocks are counted.
    pub level: String,
    /// How many blocks.
    pub count: Count,
    /// Whether the blocks are taken whole, so that `inside` only says what they must contain.
    pub is_exclusive: bool,
    /// What each block must supply. With nothing inside, the blocks are taken whole.
    pub inside: Vec<Term>,
}

impl Term {
    /// `level=count`, taken whole.
    pub fn whole(level: &str, count: u32) -> Self {
        let (level, count) = (level.into(), Count::Exactly(count.into()));
        Self { filter: None, level, count, is_exclusive: false, inside: Vec::new() }
    }

    /// Whether the term is a [`SLOT`].
    pub fn is_slot(&self) -> bool {
        self.level == SLOT && !self.inside.is_empty()
    }

    pub(crate) fn is_whole(&self) -> bool {
        self.inside.is_empty() || self.is_exclusive && !self.is_slot()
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

    /// The first exact count that it names for a level, however deep.
    pub fn count_of(&self, level: &str) -> Option<u64> {
        fn among(terms: &[Term], level: &str) -> Option<u64> {
            terms.iter().find_map(|term| match term.count {
                Count::Exactly(count) if term.level == level => Some(count),
                _ => among(&term.inside, level),
            })
        }
        among(self.parts(), level)
    }

    /// Whether one of its parts takes blocks of this level with all that is in them.
    pub fn takes_whole(&self, level: &str) -> bool {
        self.parts().iter().any(|part| part.level == level && part.is_whole())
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
        spelling::joined(f, self.0, "+")
    }
}

impl fmt::Display for Term {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(filter) = &self.filter {
            write!(f, "{{{filter}}}/")?;
        }
        let suffix = if self.is_exclusive { ":exclusive" } else { "" };
        write!(f, "{}={}{suffix}", Name(&self.level), self.count)?;
        spelling::inside(f, &self.inside)
    }
}
