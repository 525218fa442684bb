//! Other people's text in messages.

/// The text with control characters spelled out, so that it cannot steer a terminal or forge a
/// line of a log.
pub fn printable(text: &str) -> String {
    let is_steering =
        |c: char| c.is_control() || matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    let mut printable = String::with_capacity(text.len());
    for c in text.chars() {
        if is_steering(c) {
            printable.extend(c.escape_default());
        } else {
            printable.push(c);
        }
    }
    printable
}

/// The first `most` characters of the text, made [`printable`], with dots if there were more.
pub fn excerpt(text: &str, most: usize) -> String {
    match text.char_indices().nth(most) {
        Some((end, _)) => printable(&text[..end]) + "...",
        None => printable(text),
    }
}

/// The text as a cell of a CSV file: [`printable`], and never one that a spreadsheet would run.
pub fn inert(text: &str) -> String {
    let text = printable(text);
    if text.trim_start().starts_with(['=', '+', '-', '@']) { format!("'{text}") } else { text }
}

/// The one of `known` that the word is likely a misspelling of.
pub fn nearest<'a>(word: &str, known: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let word = excerpt(word, 64).to_lowercase();
    let likeness = |known: &str| strsim::jaro_winkler(&word, known);
    let nearest = known.into_iter().max_by(|a, b| likeness(a).total_cmp(&likeness(b)));
    nearest.filter(|nearest| likeness(nearest) > 0.8)
}

/// The fix for a word that is none of `known`: the nearest of them, or else the whole list.
pub fn suggest<'a>(word: &str, known: impl IntoIterator<Item = &'a str>) -> String {
    let known = Vec::from_iter(known);
    match nearest(word, known.iter().copied()) {
        Some(nearest) => format!("did you mean `{}`?", printable(nearest)),
        None if known.is_empty() => "there are none".into(),
        None => format!("choose from {}", excerpt(&known.join(", "), 400)),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn control_characters_are_spelled_out_and_accents_kept() {
        assert_eq!(printable("é\u{1b}[2J\n"), "é\\u{1b}[2J\\n");
        assert_eq!(excerpt("ééé", 2), "éé...");
    }

    #[test]
    fn a_near_miss_is_named_and_a_far_one_gets_the_list() {
        assert_eq!(suggest("Waltime", ["request", "walltime"]), "did you mean `walltime`?");
        assert_eq!(suggest("x", ["request", "walltime"]), "choose from request, walltime");
    }
}
