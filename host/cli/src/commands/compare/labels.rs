//! Labels that are short enough for a table, and still tell the sets apart.

use slotwise_formats::text::excerpt;

const CHARS_MAX: usize = 80;
const HEAD_CHARS: usize = 24;
/// How much is shown before the first character that differs.
const LEAD_CHARS: usize = 24;

/// A label that begins like another loses its middle instead of its end. Equal ones get their numbers.
pub(super) fn shorten(labels: Vec<&mut String>) {
    let shared = |a: &str, b: &str| a.chars().zip(b.chars()).take_while(|(a, b)| a == b).count();
    let short = Vec::from_iter(labels.iter().map(|label| {
        let others = labels.iter().filter(|other| *other != label);
        match others.map(|other| shared(label, other)).max() {
            Some(shared @ CHARS_MAX..) => {
                let rest = String::from_iter(label.chars().skip(shared - LEAD_CHARS));
                excerpt(label, HEAD_CHARS) + &excerpt(&rest, CHARS_MAX - HEAD_CHARS)
            }
            _ => excerpt(label, CHARS_MAX),
        }
    }));
    for ((label, own), number) in labels.into_iter().zip(&short).zip(1..) {
        let is_repeat = short[..number - 1].contains(own);
        *label = if is_repeat { format!("{own} ({number})") } else { own.clone() };
    }
}
