//! Requests in OAR's `-l` syntax, and the shapes of clusters, which share most of it.

use slotwise_core::{Comparison, Count, Filter, Request, Shape, Term, Value};
use winnow::ascii::{Caseless, digit1, float, multispace0};
use winnow::combinator::{
    alt, cut_err, delimited, eof, opt, preceded, repeat, separated, terminated,
};
use winnow::error::{ContextError, ErrMode, StrContext, StrContextValue};
use winnow::prelude::*;
use winnow::token::{none_of, take_while};

use super::SyntaxError;
use crate::text::excerpt;

const TEXT_BYTES_MAX: usize = 16 << 10;
const NESTING_MAX: usize = 32;

/// Reads a request such as `{model='fast'}/node=2/(core=4 + gpu=1)`.
pub fn parse_request(text: &str) -> Result<Request, SyntaxError> {
    parse(text, "a request").map(Request::new)
}

/// Reads a shape such as `switch=2/node=4/(core=16 + gpu=2)`.
pub fn parse_shape(text: &str) -> Result<Vec<Shape>, SyntaxError> {
    fn shapes(terms: Vec<Term>) -> Option<Vec<Shape>> {
        let shape = |Term { filter, level, count, inside }| match (filter, count) {
            (None, Count::Exactly(count)) => Some(Shape { level, count, inside: shapes(inside)? }),
            _ => None,
        };
        terms.into_iter().map(shape).collect()
    }
    let error = || {
        SyntaxError::new(
            text,
            "a shape",
            "filters, ALL and BEST belong in requests; give plain counts",
        )
    };
    shapes(parse(text, "a shape")?).ok_or_else(error)
}

fn parse(text: &str, what: &'static str) -> Result<Vec<Term>, SyntaxError> {
    if text.len() > TEXT_BYTES_MAX {
        return Err(SyntaxError::new(text, what, format!("the limit is {TEXT_BYTES_MAX} bytes")));
    }
    let end = (multispace0, eof).context(expected("`/`, `+` or the end"));
    terminated(|input: &mut &str| terms(input, 0), end).parse(text).map_err(|error| {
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

fn token<'a, T>(
    parser: impl Parser<&'a str, T, ErrMode<ContextError>>,
) -> impl Parser<&'a str, T, ErrMode<ContextError>> {
    preceded(multispace0, parser)
}

fn must<'a, T>(
    what: &'static str,
    parser: impl Parser<&'a str, T, ErrMode<ContextError>>,
) -> impl Parser<&'a str, T, ErrMode<ContextError>> {
    token(cut_err(parser).context(expected(what)))
}

fn name<'a>(input: &mut &'a str) -> ModalResult<&'a str> {
    take_while(1.., |c: char| c.is_alphanumeric() || matches!(c, '_' | '-' | '.')).parse_next(input)
}

fn descend(input: &mut &str, depth: usize) -> ModalResult<usize> {
    must("no more than 32 levels of nesting", "".verify(|_: &str| depth < NESTING_MAX))
        .value(depth + 1)
        .parse_next(input)
}

fn terms(input: &mut &str, depth: usize) -> ModalResult<Vec<Term>> {
    let depth = descend(input, depth)?;
    let term = |input: &mut &str| {
        let group = delimited(token('('), |input: &mut &str| terms(input, depth), must("`)`", ')'));
        alt((group, |input: &mut &str| Ok(vec![term(input, depth)?]))).parse_next(input)
    };
    separated(1.., term, token('+')).map(|groups: Vec<Vec<Term>>| groups.concat()).parse_next(input)
}

fn term(input: &mut &str, depth: usize) -> ModalResult<Term> {
    let filter = opt(delimited(
        token('{'),
        |input: &mut &str| any_of(input, depth),
        must("AND, OR or `}`", '}'),
    ))
    .parse_next(input)?;
    let level = preceded(opt(token('/')), must("a level, as in node=2", name)).parse_next(input)?;
    let count = preceded(
        must("`=` and a count", '='),
        must("a count from 1 to 4294967295, ALL, BEST or BESTHALF", count),
    )
    .parse_next(input)?;
    let siblings =
        delimited(token('('), |input: &mut &str| terms(input, depth), must("`+` or `)`", ')'));
    let only =
        |input: &mut &str| descend(input, depth).and_then(|depth| Ok(vec![term(input, depth)?]));
    let inside = opt(preceded(token('/'), alt((siblings, only)))).parse_next(input)?;
    Ok(Term { filter, level: level.into(), count, inside: inside.unwrap_or_default() })
}

fn count(input: &mut &str) -> ModalResult<Count> {
    alt((
        digit1.parse_to().verify(|&count| count > 0).map(Count::Exactly),
        Caseless("ALL").value(Count::All),
        alt((Caseless("BESTHALF"), Caseless("HALF_BEST"))).value(Count::BestHalf),
        Caseless("BEST").value(Count::Best),
    ))
    .parse_next(input)
}

fn joined(mut filters: Vec<Filter>, join: fn(Vec<Filter>) -> Filter) -> Filter {
    if filters.len() == 1 { filters.remove(0) } else { join(filters) }
}

fn any_of(input: &mut &str, depth: usize) -> ModalResult<Filter> {
    let depth = descend(input, depth)?;
    let condition = move |input: &mut &str| {
        let group = delimited(
            token('('),
            |input: &mut &str| any_of(input, depth),
            must("AND, OR or `)`", ')'),
        );
        alt((group, comparison)).parse_next(input)
    };
    let all_of = separated(1.., condition, token(Caseless("AND")))
        .map(|filters| joined(filters, Filter::All));
    separated(1.., all_of, token(Caseless("OR")))
        .map(|filters| joined(filters, Filter::Any))
        .parse_next(input)
}

fn comparison(input: &mut &str) -> ModalResult<Filter> {
    let operator = alt((
        alt(("!=", "<>")).value(Comparison::NotEqual),
        "<=".value(Comparison::AtMost),
        ">=".value(Comparison::AtLeast),
        "<".value(Comparison::Less),
        ">".value(Comparison::Greater),
        alt(("==", "=")).value(Comparison::Equal),
    ));
    let value = alt((
        quoted('\''),
        quoted('"'),
        float.verify(|number: &f64| number.is_finite()).map(Value::Number),
    ));
    (
        must("a property", name),
        must("one of = != < > <= >=", operator),
        must("a number, or text in 'quotes'", value),
    )
        .map(|(property, comparison, value)| Filter::Compare(property.into(), comparison, value))
        .parse_next(input)
}

/// As in SQL, a quote is doubled to stand for itself.
fn quoted<'a>(quote: char) -> impl Parser<&'a str, Value, ErrMode<ContextError>> {
    let character = alt((none_of(quote), (quote, quote).value(quote)));
    delimited(quote, repeat(0.., character), cut_err(quote).context(expected("a closing quote")))
        .map(Value::Text)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    #[test]
    fn requests_read_as_people_type_them() {
        let spellings = [
            ("/node=2/core=4", "node=2/core=4"),
            (" node = 2 / ( core=4 + gpu=1 ) ", "node=2/(core=4+gpu=1)"),
            ("(core=4 + gpu=1)", "core=4+gpu=1"),
            ("node=half_best", "node=BESTHALF"),
            (
                "{a='x' or b>1 and (c<=2.5 OR d<>\"it's\")}node=all",
                "{a='x' OR b>1 AND (c<=2.5 OR d!='it''s')}/node=ALL",
            ),
        ];
        for (text, canonical) in spellings {
            assert_eq!(parse_request(text).unwrap().to_string(), canonical);
        }
    }

    #[test]
    fn a_mistake_names_its_place_and_what_belongs_there() {
        let mistakes = [
            ("", "expected a level, as in node=2 at the end"),
            ("node", "expected `=` and a count at the end"),
            ("node=0", "expected a count from 1"),
            ("node=99999999999", "expected a count from 1"),
            ("node=2,core=1", "expected `/`, `+` or the end at `,core=1`"),
            ("node=2/(core=1", "expected `+` or `)`"),
            ("{model=fast}/node=1", "text in 'quotes' at `fast}/node=1`"),
            ("{model='fast}/node=1", "a closing quote"),
            (&"a=1/".repeat(40), "32 levels"),
            (&"(".repeat(9000), "32 levels"),
            (&format!("{{{}", "(".repeat(9000)), "32 levels"),
        ];
        for (text, problem) in mistakes {
            let error = parse_request(text).unwrap_err().to_string();
            assert!(error.contains(problem), "{error}");
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { cases: 2000, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

        #[test]
        fn any_text_is_refused_or_reads_back_from_its_canonical_form(
            tokens in prop::collection::vec(prop::sample::select(vec![
                "node=2", "core=1", "é=ALL", "/", "/", "+", "(", ")", "{a=1}", "{b='x' OR ", "a<2}", "'", " ",
            ]), 0..7),
        ) {
            if let Ok(request) = parse_request(&tokens.concat()) {
                prop_assert_eq!(parse_request(request.text()), Ok(request));
            }
        }
    }
}
