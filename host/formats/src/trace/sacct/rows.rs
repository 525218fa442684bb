//! Finding the rows of a delimited export, whose texts may hold delimiters and line breaks.

use std::mem::take;

use super::fields::{self, Field, Quotes};
use super::header::{Header, Kind};
use super::job::Job;
use crate::skip::Skip;
use crate::trace::error::TraceError;
use crate::trace::input::{LINE_BYTES_MAX, Line};

/// Takes a row's first line number, and its job or why it has none.
pub(super) type Visit<'v> = dyn FnMut(u64, Result<Job<'_>, Skip>) -> Result<(), TraceError> + 'v;

/// A line that is not a row by itself.
struct HeldLine {
    number: u64,
    /// Where it begins in [`Rows::text`].
    offset: usize,
    problem: Skip,
    resembles_row: bool,
}

/// One way to read the held lines so far.
#[derive(Clone, Copy)]
struct Reading {
    /// The column of the latest field.
    column: usize,
    /// The held line on which the row began.
    first: usize,
}

/// Joins lines into rows.
pub(super) struct Rows {
    header: Header,
    /// The lines since a quote was left open. Only a later one can show that a spreadsheet wrote it.
    quoted: String,
    quoted_numbers: Vec<u64>,
    held: Vec<HeldLine>,
    text: String,
    /// Those that the next line could continue, by column.
    readings: Vec<Reading>,
    /// Whether the last row ended in a text, which may go on over any number of lines.
    follows_text: bool,
}

impl Rows {
    pub(super) fn new(header: Header) -> Self {
        Self {
            header,
            quoted: String::new(),
            quoted_numbers: Vec::new(),
            held: Vec::new(),
            text: String::new(),
            readings: Vec::new(),
            follows_text: false,
        }
    }

    pub(super) fn add(&mut self, line: Line<'_>, visit: &mut Visit<'_>) -> Result<(), TraceError> {
        let fields = self.split(line.text);
        if !self.quoted.is_empty()
            && (self.quoted.len() > LINE_BYTES_MAX
                || read(&self.header, line.text, &fields).is_ok())
        {
            self.unquote(visit)?;
        }
        let is_odd = line.text.matches('"').count() % 2 == 1;
        let was_open = !self.quoted.is_empty();
        let opens = is_odd && fields.iter().any(Field::opens_quote);
        if !was_open && !opens {
            return self.add_unquoted(line.number, line.text, &fields, visit);
        }
        self.quoted.extend([line.text, "\n"]);
        self.quoted_numbers.push(line.number);
        if was_open && is_odd { self.close_quote(visit) } else { Ok(()) }
    }

    pub(super) fn finish(&mut self, visit: &mut Visit<'_>) -> Result<(), TraceError> {
        self.unquote(visit)?;
        self.flush(visit)
    }

    fn split<'a>(&self, text: &'a str) -> Vec<Field<'a>> {
        fields::split(text, &self.header.delimiter, Quotes::Enclose)
    }

    fn close_quote(&mut self, visit: &mut Visit<'_>) -> Result<(), TraceError> {
        let row = self.quoted.trim_end_matches('\n').to_owned();
        let fields = self.split(&row);
        if fields.len() != self.header.kinds.len() {
            return self.unquote(visit);
        }
        let number = self.quoted_numbers[0];
        self.quoted.clear();
        self.quoted_numbers.clear();
        self.flush(visit)?;
        visit(number, Job::read(&self.header, &fields))
    }

    /// The quote that was left open was only text.
    fn unquote(&mut self, visit: &mut Visit<'_>) -> Result<(), TraceError> {
        let (text, numbers) = (take(&mut self.quoted), take(&mut self.quoted_numbers));
        for (line, number) in text.lines().zip(numbers) {
            self.add_unquoted(number, line, &self.split(line), visit)?;
        }
        Ok(())
    }

    fn add_unquoted(
        &mut self,
        number: u64,
        line: &str,
        fields: &[Field<'_>],
        visit: &mut Visit<'_>,
    ) -> Result<(), TraceError> {
        if self.readings.is_empty() && fields.iter().all(|field| field.text.is_empty()) {
            return Ok(());
        }
        // A whole row is never taken for the rest of a row that was cut short.
        let problem = match read(&self.header, line, fields) {
            Ok(job) => {
                self.flush(visit)?;
                self.follows_text = self.header.kinds.last() == Some(&Kind::Text);
                return visit(number, Ok(job));
            }
            Err(problem) => problem,
        };
        if self.text.len() + line.len() > LINE_BYTES_MAX {
            self.flush(visit)?;
        }
        let (offset, resembles_row) = (self.text.len(), self.resembles_row(fields));
        self.held.push(HeldLine { number, offset, problem, resembles_row });
        self.text.extend([line, "\n"]);
        match self.advance(fields) {
            Some(first) => self.complete(first, visit),
            None if self.readings.is_empty() => self.flush(visit),
            None => Ok(()),
        }
    }

    /// Gives up on the held lines.
    fn flush(&mut self, visit: &mut Visit<'_>) -> Result<(), TraceError> {
        for line in self.held.drain(..) {
            if line.resembles_row || !self.follows_text {
                visit(line.number, Err(line.problem))?;
            }
        }
        self.text.clear();
        self.readings.clear();
        Ok(())
    }

    fn resembles_row(&self, fields: &[Field<'_>]) -> bool {
        let kinds = &self.header.kinds;
        let is_id =
            |(&kind, field): (&Kind, &Field<'_>)| kind == Kind::Id && kind.accepts(field.text);
        fields.len() >= kinds.len() || (fields.len() > 1 && kinds.iter().zip(fields).any(is_id))
    }

    /// Takes every reading through the last held line. Returns where a row began, if it ends one.
    fn advance(&mut self, fields: &[Field<'_>]) -> Option<usize> {
        let (kinds, readings) = (&self.header.kinds, &mut self.readings);
        if kinds[0].accepts(fields[0].text) {
            readings.retain(|reading| reading.column > 0);
            readings.insert(0, Reading { column: 0, first: self.held.len() - 1 });
        }
        let mut next = Vec::<Reading>::new();
        for field in &fields[1..] {
            for Reading { column, first } in readings.drain(..) {
                let moves_on = kinds.get(column + 1).is_some_and(|kind| kind.accepts(field.text));
                if kinds[column].can_span() {
                    // Where two readings meet, the earlier one began on a row that was cut short.
                    match next.last_mut() {
                        Some(last) if last.column == column => last.first = last.first.max(first),
                        _ => next.push(Reading { column, first }),
                    }
                }
                if moves_on {
                    next.push(Reading { column: column + 1, first });
                }
            }
            std::mem::swap(readings, &mut next);
        }
        let whole = readings.last().filter(|last| last.column + 1 == kinds.len()).copied();
        readings.retain(|reading| kinds[reading.column] == Kind::Text);
        whole.map(|reading| reading.first)
    }

    /// The held lines from `first` on are one row.
    fn complete(&mut self, first: usize, visit: &mut Visit<'_>) -> Result<(), TraceError> {
        let HeldLine { number, offset, .. } = self.held[first];
        let row = self.text.split_off(offset);
        self.held.truncate(first);
        self.flush(visit)?;
        self.follows_text = self.header.kinds.last() == Some(&Kind::Text);
        let row = row.trim_end_matches('\n');
        visit(number, read(&self.header, row, &self.split(row)))
    }
}

/// Quotes are taken to enclose fields, unless the row only makes sense if they do not.
fn read<'a>(header: &Header, row: &'a str, fields: &[Field<'a>]) -> Result<Job<'a>, Skip> {
    let job = read_fields(header, row, fields);
    if job.is_err() && row.contains('"') {
        let fields = fields::split(row, &header.delimiter, Quotes::AreText);
        return read_fields(header, row, &fields).or(job);
    }
    job
}

fn read_fields<'a>(header: &Header, row: &'a str, fields: &[Field<'a>]) -> Result<Job<'a>, Skip> {
    let width = header.kinds.len();
    let (cells, surplus) = fields.split_at_checked(width).ok_or(Skip::TooFewFields)?;
    if surplus.is_empty() {
        return Job::read(header, cells);
    }
    let job = |from_end| {
        let (mut cells, mut rest) = (Vec::with_capacity(width), fields);
        for count in spans(&header.kinds, fields, from_end)? {
            cells.push(Field::joined(row, rest.split_off(..count)?));
        }
        Some(Job::read(header, &cells))
    };
    match job(false).zip(job(true)) {
        Some((Ok(job), Ok(other))) if job.facts != other.facts => Err(Skip::Ambiguous),
        Some((job, other)) => job.or(other),
        None if surplus.iter().all(|field| field.text.is_empty()) => Job::read(header, cells),
        None => Err(Skip::TooManyFields),
    }
}

/// How many fields each column spans, if each text takes as few as it can, going from one end.
/// It is the matching of a glob, with a text for each star.
fn spans(kinds: &[Kind], fields: &[Field<'_>], from_end: bool) -> Option<Vec<usize>> {
    let place = |index: usize, length: usize| if from_end { length - 1 - index } else { index };
    let (mut spans, mut column, mut field) = (vec![1; kinds.len()], 0, 0);
    // The latest column that can take more, and the field that it would take.
    let mut growing = None;
    while field < fields.len() {
        let kind = (column < kinds.len()).then(|| kinds[place(column, kinds.len())]);
        match kind.filter(|kind| kind.accepts(fields[place(field, fields.len())].text)) {
            Some(kind) if kind.can_span() => growing = Some((column, field + 1)),
            Some(_) => {}
            None => {
                (column, field) = growing?;
                spans[place(column, kinds.len())] += 1;
                growing = Some((column, field + 1));
            }
        }
        column += 1;
        field += 1;
    }
    (column == kinds.len()).then_some(spans)
}
