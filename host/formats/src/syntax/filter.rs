//! Conditions on properties, as in SQL's `WHERE`: `model IN ('a','b') AND NOT host LIKE 'old%'`.

use slotwise_core::{Comparison, Filter, Operand, Operator, Pattern, is_name_character};
use winnow::ascii::float;
use winnow::combinator::{alt, delimited, eof, fail, opt, preceded, separated, terminated};
use winnow::error::ContextError;
use winnow::prelude::*;
use winnow::token::take_while;

use super::parse_hostlist;
use super::tokens::{descend, keyword, must, quoted, token};

/// The words that may follow a value.
const KEYWORDS: [&str; 8] = ["AND", "OR", "NOT", "IN", "LIKE", "ILIKE", "BETWEEN", "IS"];

/// Where a value stands in its test.
#[derive(Clone, Copy, PartialEq)]
enum Side {
    Left,
    Right,
}

pub(super) fn filter(input: &mut &str, depth: usize) -> ModalResult<Filter> {
    let depth = descend(input, depth)?;
    let all = separated(1.., |input: &mut &str| condition(input, depth), keyword("AND"))
        .map(|filters: Vec<_>| Filter::all(filters));
    separated(1.., all, keyword("OR")).map(|filters: Vec<_>| Filter::any(filters)).parse_next(input)
}

fn condition(input: &mut &str, depth: usize) -> ModalResult<Filter> {
    if input.trim_start().starts_with('(') && !opens_arithmetic(input, depth) {
        let inner = |input: &mut &str| filter(input, depth);
        return delimited(token('('), inner, must("AND, OR or `)`", ')')).parse_next(input);
    }
    let negated =
        |input: &mut &str| descend(input, depth).and_then(|depth| condition(input, depth));
    alt((
        preceded(keyword("NOT"), negated).map(not),
        keyword("TRUE").value(Filter::All(Vec::new())),
        keyword("FALSE").value(Filter::Any(Vec::new())),
        |input: &mut &str| test(input, depth),
    ))
    .parse_next(input)
}

/// Tells `(a+b)*2 > 8` from `(a OR b)`. A value has no condition in it, so this look ahead starts
/// no other, and no text is read more often than it is deep.
fn opens_arithmetic(mut ahead: &str, depth: usize) -> bool {
    operand(&mut ahead, depth, Side::Left).is_ok() && !ends_condition(ahead)
}

fn ends_condition(mut ahead: &str) -> bool {
    let end = alt((token(alt((")", "}", eof))), keyword("AND"), keyword("OR")));
    opt(end).parse_next(&mut ahead).is_ok_and(|end| end.is_some())
}

fn not(filter: Filter) -> Filter {
    Filter::Not(Box::new(filter))
}

fn has_word(input: &mut &str, word: &'static str) -> ModalResult<bool> {
    opt(keyword(word)).map(|word| word.is_some()).parse_next(input)
}

fn test(input: &mut &str, depth: usize) -> ModalResult<Filter> {
    let left = |input: &mut &str| operand(input, depth, Side::Left);
    let (value, written) = token(left.with_taken()).parse_next(input)?;
    let right = |input: &mut &str| operand(input, depth, Side::Right);
    if let Some(comparison) = opt(token(comparison)).parse_next(input)? {
        return Ok(Filter::Compare(value, comparison, right(input)?));
    }
    if has_word(input, "IS")? {
        let is_negated = has_word(input, "NOT")?;
        must("NULL or NOT NULL", keyword("NULL")).parse_next(input)?;
        return Ok(if is_negated { not(Filter::IsNull(value)) } else { Filter::IsNull(value) });
    }
    // Where only a property can stand, even `2080` is one.
    let property = match &value {
        Operand::Property(name) => Some(name.clone()),
        _ => written.chars().all(is_name_character).then(|| written.to_owned()),
    };
    let is_negated = has_word(input, "NOT")?;
    let test = if has_word(input, "IN")? {
        match property.filter(|_| !input.trim_start().starts_with('(')) {
            Some(property) => {
                // Its text has the `NOT` in front, which is one level deeper.
                if is_negated {
                    descend(input, depth)?;
                }
                let list = text.verify_map(|list| parse_hostlist(&list).ok());
                let wanted = "('a','b'), or a list in quotes, such as 'node[0-3,8]'";
                Filter::In(property, must(wanted, list).parse_next(input)?)
            }
            None => {
                let (open, close) = (must("`(`", '('), must("`,` or `)`", ')'));
                let others = separated(1.., right, token(','));
                Filter::Among(value, delimited(open, others, close).parse_next(input)?)
            }
        }
    } else if has_word(input, "BETWEEN")? {
        let and = must("AND and the upper bound", keyword("AND"));
        let (low, _, high) = (right, and, right).parse_next(input)?;
        Filter::Between(value, Box::new([low, high]))
    } else if let Some(pattern) = opt(pattern).parse_next(input)? {
        Filter::Like(value, Box::new(pattern))
    } else if let Some(property) = property.filter(|_| !is_negated && ends_condition(input)) {
        Filter::Has(property)
    } else if is_negated {
        return must("IN, LIKE or BETWEEN", fail).parse_next(input);
    } else {
        return must("a comparison, IN, LIKE, BETWEEN or IS NULL", fail).parse_next(input);
    };
    Ok(if is_negated { not(test) } else { test })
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

fn pattern(input: &mut &str) -> ModalResult<Pattern> {
    let ignores_case =
        alt((keyword("LIKE").value(false), keyword("ILIKE").value(true))).parse_next(input)?;
    let written = must("a pattern in quotes, such as 'node%'", text).parse_next(input)?;
    let escape = text.verify(|escape: &String| escape.chars().count() <= 1);
    let escape = opt(preceded(keyword("ESCAPE"), must("one character in quotes", escape)))
        .parse_next(input)?
        .map_or(Some(Pattern::USUAL_ESCAPE), |escape| escape.chars().next());
    match Pattern::new(written, escape, ignores_case) {
        Some(pattern) => Ok(pattern),
        None => must("a pattern that does not end in its escape character", fail).parse_next(input),
    }
}

fn operand(input: &mut &str, depth: usize, side: Side) -> ModalResult<Operand> {
    let (first, mut rest) = (term(input, depth, side)?, Vec::new());
    while let Some(operator) = opt(token(operator)).parse_next(input)? {
        rest.push((operator, term(input, depth, Side::Right)?));
    }
    Ok(match first {
        _ if !rest.is_empty() => Operand::Arithmetic(Box::new(first), rest),
        Operand::Arithmetic(only, rest) if rest.is_empty() => *only,
        _ => first,
    })
}

fn operator(input: &mut &str) -> ModalResult<Operator> {
    alt((
        '+'.value(Operator::Add),
        '-'.value(Operator::Subtract),
        '*'.value(Operator::Multiply),
        '/'.value(Operator::Divide),
        '%'.value(Operator::Remainder),
    ))
    .parse_next(input)
}

fn term(input: &mut &str, depth: usize, side: Side) -> ModalResult<Operand> {
    if opt(token('(')).parse_next(input)?.is_some() {
        let depth = descend(input, depth)?;
        let inner = |input: &mut &str| operand(input, depth, side);
        let inner = terminated(inner, must("`)`", ')')).parse_next(input)?;
        // The name in `(mem-8)*2` may turn out to be a subtraction, which needs its parentheses.
        let has_hyphen = matches!(&inner, Operand::Property(name) if name.contains('-'));
        return Ok(if has_hyphen {
            Operand::Arithmetic(Box::new(inner), Vec::new())
        } else {
            inner
        });
    }
    if side == Side::Right && has_word(&mut { *input }, "NULL")? {
        return must("a value (to find a missing one, write IS NULL)", fail).parse_next(input);
    }
    // PostgreSQL quotes a name this way, and MySQL text.
    let in_double_quotes = if side == Side::Left { Operand::Property } else { Operand::Text };
    let plain = alt((
        quoted('\'').map(Operand::Text),
        quoted('"').map(in_double_quotes),
        quoted('`').map(Operand::Property),
        |input: &mut &str| number(input, side),
        bare_name.map(|name| Operand::number(name).unwrap_or(Operand::Property(name.into()))),
    ));
    if let Some(plain) = opt(token(plain)).parse_next(input)? {
        return Ok(plain);
    }
    must("a property, a number, or text in 'quotes'", '-').parse_next(input)?;
    let depth = descend(input, depth)?;
    Ok(match term(input, depth, Side::Right)? {
        // If this is a subtraction, the sign is its first term's.
        Operand::Property(name) if name.contains('-') => Operand::Property(format!("-{name}")),
        term => term.negated(),
    })
}

/// A name may begin with digits, as `10g` does.
fn number(input: &mut &str, side: Side) -> ModalResult<Operand> {
    let mut rest = *input;
    let written = float::<_, f64, ContextError>.take().parse_next(&mut rest);
    let is_whole =
        !rest.starts_with(is_name_character) || side == Side::Right && ends_condition(rest);
    match written.ok().filter(|_| is_whole).and_then(Operand::number) {
        Some(number) => {
            *input = rest;
            Ok(number)
        }
        None => fail(input),
    }
}

/// A name may have hyphens. A last one is a minus if a value follows it.
fn bare_name<'a>(input: &mut &'a str) -> ModalResult<&'a str> {
    let start = *input;
    let name = take_while(1.., is_name_character).parse_next(input)?;
    let Some(before_minus) = name.strip_suffix('-') else { return Ok(name) };
    let next = input.trim_start();
    let word = next.split(|c| !is_name_character(c)).next().unwrap_or_default();
    let is_keyword = KEYWORDS.iter().any(|keyword| keyword.eq_ignore_ascii_case(word));
    if is_keyword || word.is_empty() && !next.starts_with(['(', '\'', '`']) {
        return Ok(name);
    }
    *input = &start[before_minus.len()..];
    if before_minus.is_empty() { fail(input) } else { Ok(before_minus) }
}

fn text(input: &mut &str) -> ModalResult<String> {
    alt((quoted('\''), quoted('"'))).parse_next(input)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use crate::syntax::parse_filter;

    #[test]
    fn a_filter_has_one_spelling_that_reads_back() {
        for (text, canonical) in [
            ("host in ( 'a' , \"b\" )", "host IN ('a','b')"),
            ("not a in(1,-2.50) and b not in('it''s')", "a NOT IN (1,-2.5) AND b NOT IN ('it''s')"),
            ("host not in 'n[1-2]'", "NOT host IN 'n[1-2]'"),
            ("a not ilike 'x!%' escape '!'", "a NOT ILIKE 'x!%' ESCAPE '!'"),
            ("a between 1 and b+1 and c", "a BETWEEN 1 AND b + 1 AND c"),
            ("a is not null or not b is null", "a IS NOT NULL OR b IS NOT NULL"),
            ("((a+b)*2.0>8) or (c)", "(a + b) * 2.0>8 OR c"),
            ("(a) - (b) <> - c", "a - b!=-1 * c"),
            ("(a-b)*2=2- (c-1)", "(a-b) * 2=2 - (c-1)"),
            ("a- 1<b-(c)", "a - 1<b - c"),
            ("64<=mem or \"model\"=\"a\"", "64<=mem OR model='a'"),
            ("a=1or b=1e300", "a=1 OR b=1e300"),
            ("`5`=`null`", "`5`=`null`"),
        ] {
            let filter = parse_filter(text).unwrap();
            assert_eq!(filter.to_string(), canonical);
            assert_eq!(parse_filter(canonical), Ok(filter));
        }
    }

    #[test]
    fn a_name_that_looks_like_a_keyword_or_a_number_reads_back_as_it_is_written() {
        for text in [
            "like='x' AND NOT is OR between>1 AND escape",
            "null OR 2080 OR 8-core OR 1east OR - OR a-",
            "gpu-count>=2 AND 10g='YES' AND 7 IN 'a,b' AND inf=1",
        ] {
            assert_eq!(parse_filter(text).unwrap().to_string(), text);
        }
    }

    #[test]
    fn a_mistake_says_what_belongs_there() {
        for (text, problem) in [
            ("a in ()", "text in 'quotes' at `)`"),
            ("a in ('x' 'y')", "`,` or `)` at `'y')`"),
            ("a not in ('x', null)", "write IS NULL"),
            ("a = NULL", "write IS NULL"),
            ("a is 1", "NULL or NOT NULL at `1`"),
            ("a not = 1", "IN, LIKE or BETWEEN"),
            ("a between 1 or 2", "AND and the upper bound"),
            ("a like x", "a pattern in quotes"),
            ("a like 'x\\'", "its escape character"),
            ("a like 'x' escape 'ab'", "one character"),
            ("a ~ 'x'", "a comparison, IN, LIKE, BETWEEN or IS NULL at `~ 'x'`"),
            ("(a+1)", "a comparison"),
            ("a=1 b=2", "AND, OR or the end at `b=2`"),
            (&format!("a={}1", "(".repeat(9000)), "32 levels"),
            (&format!("a={}1", "- ".repeat(5000)), "32 levels"),
        ] {
            let error = parse_filter(text).unwrap_err().to_string();
            assert!(error.contains(problem), "{error}");
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { cases: 20_000, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

        #[test]
        fn any_filter_is_refused_or_reads_back(
            tokens in prop::collection::vec(prop::sample::select(vec![
                "a", "a", "1", "2.0", "'x'", "`1`", " ", "-", "*", "=", "<", "(", ")", "(b+1)", "(b-1)", " NOT ", " OR ",
                " IN (1,c)", " IN 'n'", " LIKE '%'", " BETWEEN 1 AND ", " IS NULL", "e", "or",
            ]), 1..7),
        ) {
            if let Ok(filter) = parse_filter(&tokens.concat()) {
                prop_assert_eq!(parse_filter(&filter.to_string()), Ok(filter));
            }
        }
    }
}
