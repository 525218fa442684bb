//! A jobspec's constraints on nodes (Flux's RFC 31), as filters.

use serde_json::Value;
use slotwise_core::{Filter, HOST, Hostlist, NODE, RANK, Term};

use crate::syntax::{SyntaxError, parse_hostlist};
use crate::text::{excerpt, suggest};

const OPERATORS: [&str; 6] = ["properties", "hostlist", "ranks", "and", "or", "not"];

/// What the constraints may come to, counted once for each resource that is held to them. No
/// request can be longer, and a list of names takes a hundred times its size in memory.
const TEXT_BYTES_MAX: usize = 16 << 10;

/// What is wrong with a jobspec's `constraints`.
#[derive(Debug, thiserror::Error)]
pub(super) enum ConstraintError {
    #[error(transparent)]
    Hosts(#[from] SyntaxError),
    #[error("they come to more than {} KiB; use ranges", TEXT_BYTES_MAX >> 10)]
    TooLong,
    #[error("a constraint is a table, such as {{properties: [ssd]}}")]
    NotATable,
    #[error("`ranks` takes rising ranges, such as \"0-3,8\"")]
    BadRanks,
    #[error("unknown operator `{}`; {}", excerpt(operator, 40), suggest(operator, OPERATORS))]
    UnknownOperator { operator: String },
    #[error("`{operator}` takes a list")]
    NotAList { operator: String },
    #[error("`{operator}` takes a list of texts")]
    NotTexts { operator: String },
    #[error(
        "`{}` is not the name of a property; combine names with `and`, `or` and `not`",
        excerpt(word, 40)
    )]
    BadProperty { word: String },
}

/// Holds the terms to a jobspec's `constraints`.
pub(super) fn apply(constraints: &Value, terms: &mut [Term]) -> Result<(), ConstraintError> {
    // JSON spends more on brackets and quotes than a filter does.
    if constraints.to_string().len() > 4 * TEXT_BYTES_MAX {
        return Err(ConstraintError::TooLong);
    }
    let filter = to_filter(constraints)?;
    if filter == Filter::all([]) {
        return Ok(());
    }
    let mut copies_left = TEXT_BYTES_MAX / filter.to_string().len();
    constrain(terms, &filter, &mut copies_left).ok_or(ConstraintError::TooLong)
}

fn to_filter(constraint: &Value) -> Result<Filter, ConstraintError> {
    let table = constraint.as_object().ok_or(ConstraintError::NotATable)?;
    let filters = table.iter().map(|(operator, values)| operation(operator, values));
    filters.collect::<Result<Vec<_>, _>>().map(Filter::all)
}

fn operation(operator: &str, values: &Value) -> Result<Filter, ConstraintError> {
    if !OPERATORS.contains(&operator) {
        return Err(ConstraintError::UnknownOperator { operator: operator.into() });
    }
    let values =
        values.as_array().ok_or_else(|| ConstraintError::NotAList { operator: operator.into() })?;
    let nested = || values.iter().map(to_filter).collect::<Result<Vec<_>, _>>();
    let word = |value: &Value| match value {
        Value::String(text) => Ok(text.clone()),
        Value::Number(number) => Ok(number.to_string()),
        _ => Err(ConstraintError::NotTexts { operator: operator.into() }),
    };
    let words = || values.iter().map(word).collect::<Result<Vec<_>, _>>();
    Ok(match operator {
        "properties" => {
            Filter::all(words()?.iter().map(|word| property(word)).collect::<Result<Vec<_>, _>>()?)
        }
        "hostlist" => Filter::In(HOST.into(), union(words()?)?),
        "ranks" => {
            let bracketed = |ranks: &String| format!("[{}]", ranks.trim_matches(['[', ']']));
            // An empty set is well formed, and has no ranks.
            let sets = words()?.iter().map(bracketed).filter(|set| set != "[]").collect();
            let ranks = union(sets);
            Filter::In(RANK.into(), ranks.map_err(|_| ConstraintError::BadRanks)?)
        }
        "not" => Filter::Not(Box::new(Filter::all(nested()?))),
        // An empty `or` matches everything, as an empty `and` does.
        "or" if !values.is_empty() => Filter::any(nested()?),
        _ => Filter::all(nested()?),
    })
}

fn property(word: &str) -> Result<Filter, ConstraintError> {
    let name = word.strip_prefix('^').unwrap_or(word);
    if name.contains(['!', '&', '\'', '"', '^', '`', '|', '(', ')']) {
        return Err(ConstraintError::BadProperty { word: word.into() });
    }
    let has = Filter::Has(name.into());
    Ok(if name == word { has } else { Filter::Not(Box::new(has)) })
}

fn union(lists: Vec<String>) -> Result<Hostlist, SyntaxError> {
    parse_hostlist(&lists.join(","))
}

/// Holds every node that the terms could take to the filter, and nothing that is outside nodes.
fn constrain(terms: &mut [Term], filter: &Filter, copies_left: &mut usize) -> Option<()> {
    fn names_nodes(term: &Term) -> bool {
        term.inside.iter().any(|term| term.level == NODE || names_nodes(term))
    }
    for term in terms {
        let is_core = |term: &Term| term.level == "core";
        if term.level == NODE || is_core(term) || term.is_slot() && term.inside.iter().any(is_core)
        {
            *copies_left = copies_left.checked_sub(1)?;
            term.filter = Some(filter.clone());
        } else if names_nodes(term) {
            constrain(&mut term.inside, filter, copies_left)?;
        } else {
            *copies_left = copies_left.checked_sub(1)?;
            let is_outside_nodes = Filter::Not(Box::new(Filter::Has(HOST.into())));
            term.filter = Some(Filter::any([is_outside_nodes, filter.clone()]));
        }
    }
    Some(())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn constraints_become_filters() {
        for (constraint, text) in [
            (json!({"properties": ["a", "^b@c"]}), "a AND NOT `b@c`"),
            (
                json!({"or": [{"hostlist": ["n[0-1]", "m"]}, {"ranks": ["0-3,8", "", 9]}]}),
                "host IN 'n[0-1],m' OR rank IN '[0-3,8],[9]'",
            ),
            (json!({"not": [{"properties": ["a"]}, {"properties": ["b"]}]}), "NOT (a AND b)"),
            (json!({"and": [{}, {"or": []}]}), "TRUE"),
            (json!({"not": []}), "NOT (TRUE)"),
        ] {
            assert_eq!(to_filter(&constraint).unwrap().to_string(), text);
        }
        assert!(
            to_filter(&json!({"properties": ["^a|b"]}))
                .unwrap_err()
                .to_string()
                .contains("combine names")
        );
        assert!(
            to_filter(&json!({"rank": []}))
                .unwrap_err()
                .to_string()
                .ends_with("did you mean `ranks`?")
        );
    }
}
