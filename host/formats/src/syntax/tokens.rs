//! The pieces that requests, filters and shapes are all made of.

use slotwise_core::is_name_character;
use winnow::ascii::{digit1, multispace0};
use winnow::combinator::{
    alt, cut_err, delimited, eof, opt, preceded, repeat, separated, terminated,
};
use winnow::error::{ContextError, ErrMode, StrContext, StrContextValue};
use winnow::prelude::*;
use winnow::token::{none_of, take_while};

use super::SyntaxError;
use crate::text::excerpt;

const NESTING_MAX: usize = 32;

type Failure = ErrMode<ContextError>;

/// Reads one `level=count` and what is inside it, at some depth of nesting.
type Step<T> = fn(&mut &str, usize) -> ModalResult<T>;

/// Reads all of `text`, which should be `what`.
pub(super) fn whole<T>(
    text: &str,
    what: &'static str,
    bytes_max: usize,
    parser: impl FnMut(&mut &str) -> ModalResult<T>,
) -> Result<T, SyntaxError> {
    whole_until("`/`, `+` or the end", text, what, bytes_max, parser)
}

/// Like [`whole`], for a notation in which `next` is what may follow a complete part.
pub(super) fn whole_until<T>(
    next: &'static str,
    text: &str,
    what: &'static str,
    bytes_max: usize,
    parser: impl FnMut(&mut &str) -> ModalResult<T>,
) -> Result<T, SyntaxError> {
    if text.len() > bytes_max {
        return Err(SyntaxError::new(text, what, format!("the limit is {bytes_max} bytes")));
    }
    let end = (multispace0, eof).context(expected(next));
    terminated(parser, end).parse(text).map_err(|error| {
        let wanted = error.inner().context().next().map(StrContext::to_string).unwrap_or_default();
        let problem = match text[error.offset()..].trim() {
            "" => format!("{wanted} at the end"),
            rest => format!("{wanted} at `{}`", excerpt(rest, 20)),
        };
        SyntaxError::new(text, what, problem)
    })
}

fn expected(what: &'static str) -> StrContext {
    StrContext::Expected(StrContextValue::Description(what))
}

pub(super) fn token<'a, T>(
    parser: impl Parser<&'a str, T, Failure>,
) -> impl Parser<&'a str, T, Failure> {
    preceded(multispace0, parser)
}

pub(super) fn must<'a, T>(
    what: &'static str,
    parser: impl Parser<&'a str, T, Failure>,
) -> impl Parser<&'a str, T, Failure> {
    token(cut_err(parser).context(expected(what)))
}

pub(super) fn keyword<'a>(word: &'static str) -> impl Parser<&'a str, &'a str, Failure> {
    token(
        take_while(1.., is_name_character)
            .verify(move |found: &str| found.eq_ignore_ascii_case(word)),
    )
}

pub(super) fn name(input: &mut &str) -> ModalResult<String> {
    alt((take_while(1.., is_name_character).map(String::from), quoted('`'))).parse_next(input)
}

pub(super) fn positive(input: &mut &str) -> ModalResult<u32> {
    digit1.parse_to().verify(|&count| count > 0).parse_next(input)
}

/// The same for a level's amount, which may be of bytes.
pub(super) fn amount(input: &mut &str) -> ModalResult<u64> {
    digit1.parse_to().verify(|&amount| amount > 0).parse_next(input)
}

/// As in SQL, a quote is doubled to stand for itself.
pub(super) fn quoted<'a>(quote: char) -> impl Parser<&'a str, String, Failure> {
    let character = alt((none_of(quote), (quote, quote).value(quote)));
    delimited(quote, repeat(0.., character), cut_err(quote).context(expected("a closing quote")))
}

pub(super) fn descend(input: &mut &str, depth: usize) -> ModalResult<usize> {
    must("no more than 32 levels of nesting", "".verify(|_: &str| depth < NESTING_MAX))
        .value(depth + 1)
        .parse_next(input)
}

/// `a=1 + (b=2 + c=3)`.
pub(super) fn siblings<T>(input: &mut &str, depth: usize, step: Step<T>) -> ModalResult<Vec<T>> {
    let depth = descend(input, depth)?;
    let some = |input: &mut &str| {
        let group = delimited(
            token('('),
            |input: &mut &str| siblings(input, depth, step),
            must("`)`", ')'),
        );
        alt((group, |input: &mut &str| Ok(vec![step(input, depth)?]))).parse_next(input)
    };
    let groups: Vec<Vec<T>> = separated(1.., some, token('+')).parse_next(input)?;
    Ok(groups.into_iter().flatten().collect())
}

/// What follows a count: nothing, `/a=1` or `/(a=1 + b=2)`.
pub(super) fn inside<T>(input: &mut &str, depth: usize, step: Step<T>) -> ModalResult<Vec<T>> {
    let several = delimited(
        token('('),
        |input: &mut &str| siblings(input, depth, step),
        must("`+` or `)`", ')'),
    );
    let only =
        |input: &mut &str| descend(input, depth).and_then(|depth| Ok(vec![step(input, depth)?]));
    opt(preceded(token('/'), alt((several, only)))).map(Option::unwrap_or_default).parse_next(input)
}
