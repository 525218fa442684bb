//! Labels that are short enough for a table, and still tell the sets apart.

use std::collections::HashSet;

use slotwise_formats::text::excerpt;

const CHARS_MAX: usize = 80;
const HEAD_CHARS: usize = 24;
/// How much is shown before the first character that differs.
const LEAD_CHARS: usize = 24;
const GAP: &str = "...";

/// A long label loses the words that it shares, and then its middle or its end. Equal ones get their numbers.
pub(super) fn shorten(labels: Vec<&mut String>) {
    let whole = Vec::from_iter(labels.iter().map(|label| label.as_str()));
    let terse = Vec::from_iter(whole.iter().map(|label| without_shared_words(label, &whole)));
    let short = Vec::from_iter(terse.iter().map(|label| cut(label, &terse)));
    for ((label, own), number) in labels.into_iter().zip(&short).zip(1..) {
        let is_repeat = short[..number - 1].contains(own);
        *label = if is_repeat { format!("{own} ({number})") } else { own.clone() };
    }
}

/// Keeps its first word, and those that tell it from the other long labels which begin with that word.
fn without_shared_words(label: &str, all: &[&str]) -> String {
    let is_long = |label: &str| label.chars().nth(CHARS_MAX).is_some();
    let first = label.split(' ').next();
    let is_alike = |other: &&&str| is_long(other) && other.split(' ').next() == first;
    let alike = all.iter().filter(|other| **other != label).filter(is_alike);
    let alike = Vec::from_iter(alike.map(|other| HashSet::<&str>::from_iter(other.split(' '))));
    if alike.is_empty() || !is_long(label) {
        return label.into();
    }
    let is_shared = |word: &str| alike.iter().all(|other| other.contains(word));
    let rest = label.split(' ').skip(1).map(|word| if is_shared(word) { GAP } else { word });
    let mut words = Vec::from_iter(first.into_iter().chain(rest));
    words.dedup();
    words.join(" ")
}

/// One that begins like another loses its middle instead of its end.
fn cut(label: &str, all: &[String]) -> String {
    let shared =
        |other: &String| label.chars().zip(other.chars()).take_while(|(a, b)| a == b).count();
    match all.iter().filter(|other| *other != label).map(shared).max() {
        Some(shared @ CHARS_MAX..) => {
            let rest = String::from_iter(label.chars().skip(shared - LEAD_CHARS));
            excerpt(label, HEAD_CHARS) + &excerpt(&rest, CHARS_MAX - HEAD_CHARS)
        }
        _ => excerpt(label, CHARS_MAX),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_grid_of_sets_keeps_every_word_that_varies() {
        let filler = "order.shared=1 order.also_shared=2 ".repeat(3);
        let grid = [("1", "easy"), ("2", "easy"), ("1", "fcfs"), ("2", "fcfs")];
        let mut labels =
            grid.map(|(size, place)| format!("order=a {filler}size={size} {filler}place={place}"));
        shorten(labels.iter_mut().collect());
        assert_eq!(
            labels,
            grid.map(|(size, place)| format!("order=a ... size={size} ... place={place}"))
        );
    }
}
