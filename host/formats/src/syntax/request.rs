//! Requests in OAR's `-l` syntax, with what Flux's jobspecs can say besides.

use slotwise_core::{Count, Request, Series, Stride, Term};
use winnow::ascii::Caseless;
use winnow::combinator::{alt, delimited, fail, opt, preceded, separated};
use winnow::prelude::*;

use super::SyntaxError;
use super::filter::filter;
use super::size::{in_units, size};
use super::tokens::{amount, inside, must, name, positive, siblings, token, whole};

pub(super) const TEXT_BYTES_MAX: usize = 16 << 10;

/// Reads a request such as `{model='fast'}/node=2/(core=4 + gpu=1)`.
pub fn parse_request(text: &str) -> Result<Request, SyntaxError> {
    whole(text, "a request", TEXT_BYTES_MAX, |input| siblings(input, 0, term)).map(Request::new)
}

fn term(input: &mut &str, depth: usize) -> ModalResult<Term> {
    let condition = |input: &mut &str| filter(input, depth);
    let filter =
        opt(delimited(token('{'), condition, must("AND, OR or `}`", '}'))).parse_next(input)?;
    let level = preceded(opt(token('/')), must("a level, as in node=2", name)).parse_next(input)?;
    must("`=` and a count", '=').parse_next(input)?;
    let (level, count) = match opt(token(size)).parse_next(input)?.map(|it| in_units(&level, it)) {
        Some(Ok((level, count))) => (level.into(), Count::Exactly(count.into())),
        Some(Err(wanted)) => must(wanted, fail).parse_next(input)?,
        None => {
            let wanted = "a count from 1, ALL, BEST or BESTHALF";
            (level, must(wanted, count).parse_next(input)?)
        }
    };
    let mark =
        opt(preceded(token(':'), must("`exclusive`", Caseless("exclusive")))).parse_next(input)?;
    Ok(Term {
        filter,
        level,
        count,
        is_exclusive: mark.is_some(),
        inside: inside(input, depth, term)?,
    })
}

fn count(input: &mut &str) -> ModalResult<Count> {
    alt((
        // The numbers of a range have 32 bits.
        amount.verify(|&count| count > u64::from(u32::MAX)).map(Count::Exactly),
        separated(1.., token(series), token('|')).verify_map(Count::among),
        Caseless("ALL").value(Count::All),
        alt((Caseless("BESTHALF"), Caseless("HALF_BEST"))).value(Count::BestHalf),
        Caseless("BEST").value(Count::Best),
    ))
    .parse_next(input)
}

fn series(input: &mut &str) -> ModalResult<Series> {
    let stride = alt((
        preceded(':', positive).map(Stride::Add),
        preceded('*', positive).map(Stride::Multiply),
        preceded('^', positive).map(Stride::Raise),
    ));
    let (min, rest) =
        (positive, opt(preceded("..", (opt(positive), opt(stride))))).parse_next(input)?;
    let (max, stride) = rest.unwrap_or((Some(min), None));
    Series::new(min, max, stride.unwrap_or(Stride::Add(1)))
        .or_else(|wanted| must(wanted, fail).parse_next(input))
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
            ("bandwidth=4294967296", "bandwidth=4294967296"),
            ("node=half_best", "node=BESTHALF"),
            (
                "node=1..64*2 | 100..:10:Exclusive/core=2..2",
                "node=1..64*2|100..:10:exclusive/core=2",
            ),
            (
                "{not(a or notes) and host in 'n[08-10],b'}core=1",
                "{NOT (a OR notes) AND host IN 'n[08-10],b'}/core=1",
            ),
            ("{`or` or `a``b c`=1}`a b`=1", "{`or` OR `a``b c`=1}/`a b`=1"),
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
            ("node=99999999999999999999", "expected a count from 1"),
            ("node=4..2", "a maximum that is not below the minimum"),
            ("node=1..9^2", "a minimum of at least 2"),
            ("{host IN 'n[3-1]'}node=1", "a list in quotes"),
            (&format!("{{{}", "NOT ".repeat(4000)), "32 levels"),
            ("node=2,core=1", "expected `/`, `+` or the end at `,core=1`"),
            ("node=2/(core=1", "expected `+` or `)`"),
            ("{model=}/node=1", "text in 'quotes' at `}/node=1`"),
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
                "slot=2..", "*2", "|7", ":exclusive", "{NOT ", "TRUE AND ", "(a OR FALSE)}", "`in` IN 'n[1-2]'}",
            ]), 0..7),
        ) {
            if let Ok(request) = parse_request(&tokens.concat()) {
                prop_assert_eq!(parse_request(request.text()), Ok(request));
            }
        }
    }
}
