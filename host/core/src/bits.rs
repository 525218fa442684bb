//! Sets of cells as slices of words, one bit for each cell.

use crate::Span;

pub(crate) fn words_for(cells: usize) -> usize {
    cells.div_ceil(64)
}

/// The bits `span.start..span.end` of one word. The span is not empty and ends by 64.
pub(crate) fn mask(span: Span) -> u64 {
    (u64::MAX >> (64 - span.len())) << span.start
}

/// Each word that `span` reaches into, with the bits that it covers there.
pub(crate) fn masks(span: Span) -> impl Iterator<Item = (usize, u64)> {
    let words = if span.is_empty() { 0..0 } else { span.start / 64..span.end.div_ceil(64) };
    words.map(move |word| {
        let base = word * 64;
        let piece = Span::new(span.start.saturating_sub(base), (span.end - base).min(64));
        (word as usize, mask(piece))
    })
}

pub(crate) fn insert(words: &mut [u64], span: Span) {
    masks(span).for_each(|(word, mask)| words[word] |= mask);
}

#[cfg(test)]
pub(crate) fn contains(words: &[u64], cell: u32) -> bool {
    words[cell as usize / 64] >> (cell % 64) & 1 == 1
}

pub(crate) fn covers(words: &[u64], span: Span) -> bool {
    masks(span).all(|(word, mask)| words[word] & mask == mask)
}

/// Whether at least `wanted` bits are set in `span`.
pub(crate) fn reaches(words: &[u64], span: Span, wanted: u32) -> bool {
    let mut found = 0;
    masks(span).any(|(word, mask)| {
        found += (words[word] & mask).count_ones();
        found >= wanted
    })
}

pub(crate) fn count(words: &[u64]) -> u32 {
    words.iter().map(|word| word.count_ones()).sum()
}

pub(crate) fn intersect(words: &mut [u64], with: &[u64]) {
    words.iter_mut().zip(with).for_each(|(word, other)| *word &= other);
}

/// The runs of set bits in one word, lowest first.
pub(crate) fn word_runs(mut word: u64) -> impl Iterator<Item = Span> {
    std::iter::from_fn(move || {
        let start = (word != 0).then(|| word.trailing_zeros())?;
        let run = Span::new(start, start + (word >> start).trailing_ones());
        word &= !mask(run);
        Some(run)
    })
}

/// The runs of set bits in `span`, lowest first, cut where words meet.
pub(crate) fn runs(words: &[u64], span: Span) -> impl Iterator<Item = Span> {
    masks(span).flat_map(move |(word, mask)| {
        word_runs(words[word] & mask).map(move |run| run.offset(word as u32 * 64))
    })
}
