//! What the text forms of requests, filters and shapes have in common.

use std::fmt;

/// The words of a filter, which a property must be quoted to be named like.
const KEYWORDS: [&str; 6] = ["AND", "OR", "NOT", "IN", "TRUE", "FALSE"];

/// Whether the name of a level or a property may have this character without being quoted.
pub fn is_name_character(c: char) -> bool {
    c.is_alphanumeric() || matches!(c, '_' | '-' | '.')
}

/// A level or a property, in backticks if it would not read back otherwise.
pub(crate) struct Name<'a>(pub(crate) &'a str);

impl fmt::Display for Name<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let is_keyword = KEYWORDS.iter().any(|word| word.eq_ignore_ascii_case(self.0));
        if self.0.is_empty() || is_keyword || !self.0.chars().all(is_name_character) {
            return write!(f, "`{}`", self.0.replace('`', "``"));
        }
        f.write_str(self.0)
    }
}

pub(crate) fn joined(
    f: &mut fmt::Formatter<'_>,
    items: impl IntoIterator<Item = impl fmt::Display>,
    between: &str,
) -> fmt::Result {
    for (index, item) in items.into_iter().enumerate() {
        write!(f, "{}{item}", if index == 0 { "" } else { between })?;
    }
    Ok(())
}

/// What follows a step that has `inside` it: nothing, `/a=1` or `/(a=1+b=2)`.
pub(crate) fn inside(f: &mut fmt::Formatter<'_>, inside: &[impl fmt::Display]) -> fmt::Result {
    match inside {
        [] => Ok(()),
        [only] => write!(f, "/{only}"),
        several => {
            f.write_str("/(")?;
            joined(f, several, "+")?;
            f.write_str(")")
        }
    }
}
