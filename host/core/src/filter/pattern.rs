//! The patterns of SQL's `LIKE`.

/// Text in which `%` stands for any run of characters, and `_` for one.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Pattern {
    pub(super) text: String,
    pub(super) escape: Option<char>,
    pub(super) ignores_case: bool,
    parts: Vec<Part>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Part {
    Exactly(char),
    AnyOne,
    AnyRun,
}

impl Pattern {
    /// The escape character of a pattern that names none.
    pub const USUAL_ESCAPE: char = '\\';

    /// The character after `escape` stands for itself. `None` if there is none after it.
    pub fn new(text: String, escape: Option<char>, ignores_case: bool) -> Option<Self> {
        let (mut parts, mut characters) = (Vec::new(), text.chars());
        while let Some(character) = characters.next() {
            let part = match character {
                _ if Some(character) == escape => Part::Exactly(characters.next()?),
                '%' if parts.last() == Some(&Part::AnyRun) => continue,
                '%' => Part::AnyRun,
                '_' => Part::AnyOne,
                _ => Part::Exactly(character),
            };
            parts.push(part);
        }
        Some(Self { text, escape, ignores_case, parts })
    }

    /// After a mismatch only the last `%` takes one more character, since it can take whatever an
    /// earlier one could. So the cost is at most the product of the two lengths.
    pub(super) fn matches(&self, text: &str) -> bool {
        let (mut parts, mut rest) = (self.parts.iter(), text.chars());
        let mut after_last_run = None;
        loop {
            let is_match = match parts.next() {
                None if rest.as_str().is_empty() => return true,
                None => false,
                Some(Part::AnyRun) => {
                    after_last_run = Some((parts.clone(), rest.clone()));
                    true
                }
                Some(Part::AnyOne) => rest.next().is_some(),
                Some(&Part::Exactly(wanted)) => rest.next().is_some_and(|found| {
                    found == wanted
                        || self.ignores_case && found.to_lowercase().eq(wanted.to_lowercase())
                }),
            };
            if !is_match {
                let Some((later_parts, later_text)) = &mut after_last_run else { return false };
                if later_text.next().is_none() {
                    return false;
                }
                parts = later_parts.clone();
                rest = later_text.clone();
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn is_like(text: &str, pattern: &str) -> bool {
        Pattern::new(pattern.into(), Some('\\'), false).unwrap().matches(text)
    }

    fn tries_everything(text: &[char], pattern: &[char]) -> bool {
        match (pattern, text) {
            ([], _) => text.is_empty(),
            (['%', pattern @ ..], _) => {
                (0..=text.len()).any(|skipped| tries_everything(&text[skipped..], pattern))
            }
            ([wanted, pattern @ ..], [found, text @ ..]) => {
                (*wanted == '_' || wanted == found) && tries_everything(text, pattern)
            }
            _ => false,
        }
    }

    #[test]
    fn many_runs_that_cannot_match_still_end() {
        assert!(!is_like(&"a".repeat(2000), &format!("{}b", "%a".repeat(1000))));
    }

    proptest! {
        #![proptest_config(ProptestConfig { cases: 3000, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

        #[test]
        fn a_pattern_matches_what_trying_every_way_would(
            text in prop::collection::vec(prop::sample::select(vec!['a', 'é']), 0..7),
            pattern in prop::collection::vec(prop::sample::select(vec!['a', 'é', '%', '_']), 0..6),
        ) {
            let found = is_like(&String::from_iter(&text), &String::from_iter(&pattern));
            prop_assert_eq!(found, tries_everything(&text, &pattern));
        }
    }
}
