//! Bounding the memory that parsing TOML takes.
//!
//! The parser keeps 48 bytes for each token, and then builds a tree with 1 KiB for each table and
//! 200 bytes for each list. All of that comes before the first key is looked at.

use toml_parser::Source;
use toml_parser::lexer::TokenKind;

/// Each is room for 100,000 jobs.
const TOKENS_MAX: usize = 5_000_000;
const TABLES_MAX: usize = 250_000;
const LISTS_MAX: usize = 500_000;

/// A TOML text has too many parts of one kind.
#[derive(Debug, PartialEq, thiserror::Error)]
#[error(
    "is too large; a TOML file has at most {limit} {parts}; shorten it, or write it as JSON in a .json file"
)]
pub(super) struct TooManyParts {
    limit: usize,
    parts: &'static str,
}

/// Counts the parts of a text without keeping them.
pub(super) fn check(text: &str) -> Result<(), TooManyParts> {
    if text.len() <= TABLES_MAX {
        return Ok(());
    }
    let mut counts = Counts::default();
    for token in Source::new(text).lex() {
        counts.add(token.kind());
        let (limit, parts) = if counts.tokens > TOKENS_MAX {
            (TOKENS_MAX, "words, signs, gaps and line ends")
        } else if counts.tables > TABLES_MAX {
            (TABLES_MAX, "tables, counting each dot in a key")
        } else if counts.lists > LISTS_MAX {
            (LISTS_MAX, "lists")
        } else {
            continue;
        };
        return Err(TooManyParts { limit, parts });
    }
    Ok(())
}

#[derive(Default)]
struct Counts {
    tokens: usize,
    tables: usize,
    lists: usize,
    /// The dots in what may be a key, or else a number.
    dots: usize,
    /// Whether the line has had an `=`.
    is_in_value: bool,
    /// How many lists are open.
    depth: usize,
}

impl Counts {
    fn add(&mut self, token: TokenKind) {
        self.tokens += 1;
        match token {
            TokenKind::Dot => self.dots += 1,
            TokenKind::Comma => self.dots = 0,
            TokenKind::Newline => (self.dots, self.is_in_value) = (0, false),
            TokenKind::Equals => {
                self.tables += std::mem::take(&mut self.dots);
                self.is_in_value = true;
            }
            TokenKind::LeftCurlyBracket => self.tables += 1,
            TokenKind::LeftSquareBracket if self.is_in_value || self.depth > 0 => {
                self.lists += 1;
                self.depth += 1;
            }
            TokenKind::RightSquareBracket if self.depth > 0 => self.depth -= 1,
            // The first `]` of a header. What follows it on the line is no key.
            TokenKind::RightSquareBracket if !self.is_in_value => {
                self.tables += 1 + std::mem::take(&mut self.dots);
                self.is_in_value = true;
            }
            _ => {}
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_what_opens_a_table_or_a_list_counts_as_one() {
        for (text, tables, lists) in [
            ("[[jobs]]\nid = 1\n[[jobs]]\n", 2, 0),
            ("[a.b]\nc.d.e = 1.5\n", 4, 0),
            ("a = [\n[1.5],\n{ b.c = 2.5, d = [] },\n]\n[e]", 3, 3),
            ("a = '{[x.y' # {[x.y = 1", 0, 0),
        ] {
            let mut counts = Counts::default();
            for token in Source::new(text).lex() {
                counts.add(token.kind());
            }
            assert_eq!((counts.tables, counts.lists), (tables, lists), "{text}");
        }
    }
}
