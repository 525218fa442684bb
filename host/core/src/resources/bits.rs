//! Sets of cells as slices of words, one bit for each cell.
//!
//! What a search repeats most is also compiled for AVX2, which is used if the processor has it.

use multiversion::multiversion;

use crate::Span;

/// The words in one vector register. A set has a whole number of these.
const VECTOR: usize = 4;

pub(crate) fn words_for(cells: usize) -> usize {
    cells.div_ceil(64).next_multiple_of(VECTOR)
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

pub(crate) fn is_subset(words: &[u64], of: &[u64]) -> bool {
    words.iter().zip(of).all(|(ours, theirs)| ours & !theirs == 0)
}

/// Whether at least `wanted` bits are set in `span`.
#[inline(always)]
pub(crate) fn reaches(words: &[u64], Span { mut start, end }: Span, wanted: u32) -> bool {
    let mut found = 0;
    while start < end && found < wanted {
        let length = (64 - start % 64).min(end - start);
        found += (words[start as usize / 64] >> (start % 64) << (64 - length)).count_ones();
        start += length;
    }
    found >= wanted
}

/// Whether at least `wanted` of the spans have at least `each` bits set.
#[multiversion(targets("x86_64+avx2+bmi2+popcnt"))]
pub(crate) fn enough_reach(words: &[u64], spans: &[Span], each: u32, mut wanted: u32) -> bool {
    for &span in spans {
        wanted -= u32::from(reaches(words, span, each));
        if wanted == 0 {
            return true;
        }
    }
    false
}

#[multiversion(targets("x86_64+avx2+bmi2+popcnt"))]
pub(crate) fn count(words: &[u64]) -> u32 {
    let mut count = 0;
    for [a, b, c, d] in words.as_chunks::<VECTOR>().0 {
        count += a.count_ones() + b.count_ones() + c.count_ones() + d.count_ones();
    }
    count
}

/// Intersects `words` with as many words of `table` from `first`, and from each of `others`.
#[multiversion(targets("x86_64+avx2+bmi2+popcnt"))]
pub(crate) fn intersect_rows(words: &mut [u64], table: &[u64], first: usize, others: &[usize]) {
    let (wide, rest) = words.as_chunks_mut::<{ 4 * VECTOR }>();
    let table = in_registers(wide, table, first, others);
    in_registers(rest.as_chunks_mut::<VECTOR>().0, table, first, others);
}

/// Takes each piece through all rows before the next. Returns the table from the next column on.
#[inline(always)]
fn in_registers<'a, const N: usize>(
    pieces: &mut [[u64; N]],
    mut table: &'a [u64],
    first: usize,
    others: &[usize],
) -> &'a [u64] {
    for piece in pieces {
        let mut common = *piece;
        intersect(&mut common, &table[first..][..N]);
        for &row in others {
            intersect(&mut common, &table[row..][..N]);
        }
        (*piece, table) = (common, &table[N..]);
    }
    table
}

#[inline(always)]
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
#[inline]
pub(crate) fn runs(words: &[u64], Span { mut start, end }: Span) -> impl Iterator<Item = Span> {
    std::iter::from_fn(move || {
        while start < end {
            let rest = words[start as usize / 64] >> (start % 64);
            if rest == 0 {
                start = (start | 63) + 1;
                continue;
            }
            let first = start + rest.trailing_zeros();
            start = end.min(first + (rest >> rest.trailing_zeros()).trailing_ones());
            return (first < end).then_some(Span::new(first, start));
        }
        None
    })
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

        #[test]
        fn wide_sets_agree_with_one_bit_at_a_time(
            table in prop::collection::vec(any::<[u64; 3]>().prop_map(|[a, b, c]| a | b | c), 120),
            (vectors, start, length) in (1..=10usize, 0..256u32, 0..200u32),
        ) {
            let mut words = vec![u64::MAX; vectors * VECTOR];
            intersect_rows(&mut words, &table, 40, &[80, 0]);
            let is_common = |cell: &u32| [0, 40, 80].iter().all(|&row| contains(&table[row..], *cell));
            let cells = 64 * words.len() as u32;
            prop_assert!((0..cells).all(|cell| contains(&words, cell) == is_common(&cell)));
            prop_assert_eq!(count(&words) as usize, (0..cells).filter(is_common).count());

            let span = Span::new(start, cells.min(start + length));
            let set = (span.start..span.end).filter(is_common).count() as u32;
            prop_assert!(runs(&words, span).flat_map(|run| run.start..run.end).eq((span.start..span.end).filter(is_common)));
            prop_assert!(reaches(&words, span, set) && !reaches(&words, span, set + 1));
            prop_assert!(enough_reach(&words, &[span; 2], set, 2) && !enough_reach(&words, &[span; 2], set, 3));
        }
    }
}
