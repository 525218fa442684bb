//! Splitting text at a delimiter.

use std::borrow::Cow;
use std::ops::Range;

use super::values;

/// Bounds the search for a repeated name. A real list is a tenth of this.
const RESOURCE_LIST_BYTES_MAX: usize = 1024;

/// `sacct` never quotes, but a spreadsheet does.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Quotes {
    Enclose,
    AreText,
}

/// What lies between two delimiters, or one column's value.
#[derive(Clone, Default)]
pub(super) struct Field<'a> {
    /// Without the spaces and quotes around it.
    pub(super) text: &'a str,
    /// Where it is in the row, with them.
    span: Range<usize>,
    is_quoted: bool,
}

impl<'a> Field<'a> {
    pub(super) fn plain(row: &'a str, span: Range<usize>) -> Self {
        Self { text: row[span.clone()].trim(), span, is_quoted: false }
    }

    /// The value that spans these neighbouring fields of the row, of which there is at least one.
    pub(super) fn joined(row: &'a str, fields: &[Self]) -> Self {
        match fields {
            [only] => only.clone(),
            _ => Self::plain(row, fields[0].span.start..fields[fields.len() - 1].span.end),
        }
    }

    /// Whether it opens a quote that is not closed where it ends.
    pub(super) fn opens_quote(&self) -> bool {
        !self.is_quoted && self.text.starts_with('"')
    }

    pub(super) fn unescaped(&self) -> Cow<'a, str> {
        if self.is_quoted { self.text.replace("\"\"", "\"").into() } else { self.text.into() }
    }
}

/// There is always at least one field.
pub(super) fn split<'a>(row: &'a str, delimiter: &str, quotes: Quotes) -> Vec<Field<'a>> {
    let (mut fields, mut start) = (Vec::<Field<'a>>::new(), 0);
    while start <= row.len() {
        let enclosed = if quotes == Quotes::Enclose { quoted(row, start, delimiter) } else { None };
        let field = enclosed.unwrap_or_else(|| {
            Field::plain(row, start..start + length_before(&row[start..], delimiter))
        });
        start = field.span.end + delimiter.len();
        match fields.last_mut() {
            Some(last) if delimiter == "," && continues_resource_list(last, &field) => {
                *last = Field::plain(row, last.span.start..field.span.end);
            }
            _ => fields.push(field),
        }
    }
    fields
}

/// Fields are short, so this is much faster than preparing a search for each.
fn length_before(text: &str, delimiter: &str) -> usize {
    let (text, delimiter) = (text.as_bytes(), delimiter.as_bytes());
    let is_delimiter = |&at: &usize| text[at] == delimiter[0] && text[at..].starts_with(delimiter);
    (0..text.len()).find(is_delimiter).unwrap_or(text.len())
}

/// The field at `start`, if it is enclosed in quotes and doubles those inside.
fn quoted<'a>(row: &'a str, start: usize, delimiter: &str) -> Option<Field<'a>> {
    let unpadded =
        |text: &'a str| if delimiter == " " { text } else { text.trim_start_matches(' ') };
    let inside = unpadded(&row[start..]).strip_prefix('"')?;
    let mut length = inside.find('"')?;
    while inside[length + 1..].starts_with('"') {
        length += 2 + inside[length + 2..].find('"')?;
    }
    let rest = unpadded(&inside[length + 1..]);
    let span = start..row.len() - rest.len();
    let field = Field { text: inside[..length].trim(), span, is_quoted: true };
    (rest.is_empty() || rest.starts_with(delimiter)).then_some(field)
}

/// `--delimiter=,` leaves the commas of `cpu=4,node=1` bare. A repeated name begins the next list.
fn continues_resource_list(list: &Field<'_>, next: &Field<'_>) -> bool {
    let Some((name, _)) = next.text.split_once('=') else { return false };
    !list.is_quoted
        && !next.is_quoted
        && list.text.len() < RESOURCE_LIST_BYTES_MAX
        && values::is_resource_list(next.text)
        && values::is_resource_list(list.text)
        && values::resource(list.text, name).is_none()
}
