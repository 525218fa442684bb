//! Conditions on properties: `model='fast' AND NOT (old OR host IN 'node[0-3]')`.

use slotwise_core::{Comparison, Filter, Value};
use winnow::ascii::float;
use winnow::combinator::{alt, delimited, opt, preceded, separated};
use winnow::prelude::*;

use super::parse_hostlist;
use super::tokens::{descend, keyword, must, name, quoted, token};

pub(super) fn filter(input: &mut &str, depth: usize) -> ModalResult<Filter> {
    let depth = descend(input, depth)?;
    let all = separated(1.., |input: &mut &str| condition(input, depth), keyword("AND"))
        .map(|filters: Vec<_>| Filter::all(filters));
    separated(1.., all, keyword("OR")).map(|filters: Vec<_>| Filter::any(filters)).parse_next(input)
}

fn condition(input: &mut &str, depth: usize) -> ModalResult<Filter> {
    let negated =
        |input: &mut &str| descend(input, depth).and_then(|depth| condition(input, depth));
    alt((
        delimited(token('('), |input: &mut &str| filter(input, depth), must("AND, OR or `)`", ')')),
        preceded(keyword("NOT"), negated).map(|filter| Filter::Not(Box::new(filter))),
        keyword("TRUE").value(Filter::All(Vec::new())),
        keyword("FALSE").value(Filter::Any(Vec::new())),
        test,
    ))
    .parse_next(input)
}

fn test(input: &mut &str) -> ModalResult<Filter> {
    let property = must("a property", name).parse_next(input)?;
    if opt(keyword("IN")).parse_next(input)?.is_some() {
        let list = text.verify_map(|list| parse_hostlist(&list).ok());
        let list = must("a list in quotes, such as 'node[0-3,8]'", list).parse_next(input)?;
        return Ok(Filter::In(property, list));
    }
    let Some(comparison) = opt(token(comparison)).parse_next(input)? else {
        return Ok(Filter::Has(property));
    };
    let number = float.verify(|number: &f64| number.is_finite());
    let value = alt((text.map(Value::Text), number.map(Value::Number)));
    let value = must("a number, or text in 'quotes'", value).parse_next(input)?;
    Ok(Filter::Compare(property, comparison, value))
}

fn comparison(input: &mut &str) -> ModalResult<Comparison> {
    alt((
        alt(("!=", "<>")).value(Comparison::NotEqual),
        "<=".value(Comparison::AtMost),
        ">=".value(Comparison::AtLeast),
        "<".value(Comparison::Less),
        ">".value(Comparison::Greater),
        alt(("==", "=")).value(Comparison::Equal),
    ))
    .parse_next(input)
}

fn text(input: &mut &str) -> ModalResult<String> {
    alt((quoted('\''), quoted('"'))).parse_next(input)
}
