//! Aligned columns for people.

use std::fmt;

use slotwise_formats::text::printable;
use unicode_width::UnicodeWidthStr;

pub(crate) struct Table {
    is_right_aligned: Vec<bool>,
    rows: Vec<Vec<String>>,
}

impl Table {
    /// A heading that starts with `>` aligns its column to the right.
    pub(crate) fn new<'a>(headings: impl IntoIterator<Item = &'a str>) -> Self {
        let heading =
            |heading: &str| (heading.starts_with('>'), heading.trim_start_matches('>').to_owned());
        let (is_right_aligned, headings) = headings.into_iter().map(heading).unzip();
        Self { is_right_aligned, rows: vec![headings] }
    }

    /// Cells may hold anyone's text.
    pub(crate) fn row(&mut self, cells: impl IntoIterator<Item = String>) {
        self.rows.push(cells.into_iter().map(|cell| printable(&cell)).collect());
    }
}

/// A column with nothing under its heading is left out, and so is a line with nothing in it.
impl fmt::Display for Table {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let is_used = |&column: &usize| {
            self.rows.len() == 1 || self.rows[1..].iter().any(|row| !row[column].is_empty())
        };
        let width = |column: usize| {
            (column, self.rows.iter().map(|row| row[column].width()).max().unwrap_or(0))
        };
        let columns: Vec<(usize, usize)> =
            (0..self.is_right_aligned.len()).filter(is_used).map(width).collect();
        let line = |row: &Vec<String>| {
            let cell = |&(column, width): &(usize, usize)| {
                let (text, padding) = (&row[column], " ".repeat(width - row[column].width()));
                if self.is_right_aligned[column] { padding + text } else { text.clone() + &padding }
            };
            columns.iter().map(cell).collect::<Vec<_>>().join("  ").trim_end().to_owned()
        };
        f.write_str(
            &self
                .rows
                .iter()
                .map(line)
                .filter(|line| !line.is_empty())
                .collect::<Vec<_>>()
                .join("\n"),
        )
    }
}

/// The first few of many names: `node0, node1 and 30 more`.
pub(crate) fn few(names: &[&str]) -> String {
    match names {
        [first, second, rest @ ..] if rest.len() > 2 => {
            format!("{first}, {second} and {} more", rest.len())
        }
        names => names.join(", "),
    }
}
