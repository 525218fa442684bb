//! Sets of units, kept as ranges.

use std::fmt;

use smallvec::SmallVec;

/// The numbers from `start` up to, but not including, `end`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Span {
    /// The first number.
    pub start: u32,
    /// The first number after the span.
    pub end: u32,
}

impl Span {
    /// The span `start..end`.
    pub const fn new(start: u32, end: u32) -> Self {
        Self { start, end }
    }

    /// How many numbers the span holds.
    pub fn len(self) -> u32 {
        self.end.saturating_sub(self.start)
    }

    /// Whether the span holds nothing.
    pub fn is_empty(self) -> bool {
        self.start >= self.end
    }

    /// The numbers in both spans, which may be none.
    pub fn clip(self, other: Self) -> Self {
        Self::new(self.start.max(other.start), self.end.min(other.end))
    }

    pub(crate) fn offset(self, by: u32) -> Self {
        Self::new(self.start + by, self.end + by)
    }
}

/// A set of units. Its cost follows the number of ranges, not of units.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct UnitSet {
    /// Ascending, not empty, and never touching.
    spans: SmallVec<[Span; 2]>,
}

impl UnitSet {
    /// The ranges, lowest first. No two touch.
    pub fn spans(&self) -> &[Span] {
        &self.spans
    }

    /// Every unit, lowest first.
    pub fn iter(&self) -> impl Iterator<Item = u32> + '_ {
        self.spans.iter().flat_map(|span| span.start..span.end)
    }

    /// How many units the set holds.
    pub fn len(&self) -> u32 {
        self.spans.iter().map(|span| span.len()).sum()
    }

    /// Whether the set holds no unit.
    pub fn is_empty(&self) -> bool {
        self.spans.is_empty()
    }

    /// One past the highest unit; 0 for the empty set.
    pub fn end(&self) -> u32 {
        self.spans.last().map_or(0, |span| span.end)
    }

    /// The pieces of the set that lie in `scope`.
    pub fn within(&self, scope: Span) -> impl Iterator<Item = Span> + '_ {
        let first = self.spans.partition_point(|span| span.end <= scope.start);
        let pieces = self.spans[first..].iter().map(move |span| span.clip(scope));
        pieces.take_while(|piece| !piece.is_empty())
    }

    /// The pieces of `scope` that lie outside the set.
    pub fn gaps(&self, scope: Span) -> impl Iterator<Item = Span> + '_ {
        let mut from = scope.start;
        let edges = self.within(scope).chain([Span::new(scope.end, scope.end)]);
        edges.filter_map(move |piece| {
            let gap = Span::new(std::mem::replace(&mut from, piece.end), piece.start);
            (!gap.is_empty()).then_some(gap)
        })
    }

    /// Whether any unit of `scope` is in the set.
    pub fn touches(&self, scope: Span) -> bool {
        self.within(scope).next().is_some()
    }

    /// Whether the sets share a unit.
    pub fn overlaps(&self, other: &Self) -> bool {
        other.spans.iter().any(|&span| self.touches(span))
    }

    /// The units in either set.
    pub fn union(&self, other: &Self) -> Self {
        self.spans.iter().chain(&other.spans).copied().collect()
    }

    /// The units in both sets.
    pub fn intersection(&self, other: &Self) -> Self {
        self.spans.iter().flat_map(|&span| other.within(span)).collect()
    }

    /// The units of this set that `other` lacks.
    pub fn difference(&self, other: &Self) -> Self {
        self.spans.iter().flat_map(|&span| other.gaps(span)).collect()
    }
}

impl FromIterator<Span> for UnitSet {
    fn from_iter<I: IntoIterator<Item = Span>>(spans: I) -> Self {
        let mut merged = SmallVec::<[Span; 2]>::new();
        let mut ascending = true;
        for span in spans.into_iter().filter(|span| !span.is_empty()) {
            match merged.last_mut() {
                Some(last) if (last.start..=last.end).contains(&span.start) => {
                    last.end = last.end.max(span.end);
                }
                last => {
                    ascending &= last.is_none_or(|last| last.end < span.start);
                    merged.push(span);
                }
            }
        }
        if ascending {
            return Self { spans: merged };
        }
        merged.sort_unstable();
        merged.into_iter().collect()
    }
}

impl UnitSet {
    /// As collecting them, with one allocation at most.
    pub(crate) fn of_picks(spans: &[Span]) -> Self {
        let is_tidy = spans.iter().all(|span| !span.is_empty())
            && spans.array_windows().all(|[before, after]| before.end < after.start);
        if is_tidy { Self { spans: spans.into() } } else { spans.iter().copied().collect() }
    }
}

impl From<Span> for UnitSet {
    fn from(span: Span) -> Self {
        std::iter::once(span).collect()
    }
}

/// Inclusive ranges with spaces between: `0-7 16 24-31`.
impl fmt::Display for UnitSet {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (index, span) in self.spans.iter().enumerate() {
            let space = if index == 0 { "" } else { " " };
            match span.len() {
                1 => write!(f, "{space}{}", span.start)?,
                _ => write!(f, "{space}{}-{}", span.start, span.end - 1)?,
            }
        }
        Ok(())
    }
}
