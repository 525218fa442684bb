//! Sets of names as Flux writes them: `node[0-3,8],login`.

use slotwise_core::{Hostlist, Hosts};
use winnow::ascii::digit1;
use winnow::combinator::{delimited, opt, preceded, separated};
use winnow::prelude::*;
use winnow::token::take_till;

use super::SyntaxError;

/// Reads a hostlist. The first number in a pair of brackets sets the width of all of them.
pub fn parse_hostlist(text: &str) -> Result<Hostlist, SyntaxError> {
    let list: Vec<Hosts> = separated(1.., hosts, ',').parse(text).map_err(|_| {
        SyntaxError::new(
            text,
            "a hostlist",
            "write names and rising ranges, such as node[0-3,8],login",
        )
    })?;
    Ok(Hostlist(list.into_iter().filter(|hosts| *hosts != Hosts::default()).collect()))
}

fn hosts(input: &mut &str) -> ModalResult<Hosts> {
    let word = || take_till(0.., [',', '[', ']']).map(|word: &str| word.trim().to_owned());
    let number = || digit1.parse_to::<u64>();
    let range = (number(), opt(preceded('-', number())))
        .map(|(first, last)| first..=last.unwrap_or(first))
        .verify(|range| !range.is_empty());
    let numbers = delimited('[', separated(1.., range, ',').with_taken(), ']');
    let (prefix, rest) = (word(), opt((numbers, word()))).parse_next(input)?;
    let ((numbers, written), suffix): ((Vec<_>, &str), _) = rest.unwrap_or_default();
    let digits = written.bytes().take_while(u8::is_ascii_digit).count();
    let width = if digits > 1 && written.starts_with('0') { digits.min(64) } else { 0 };
    Ok(Hosts { prefix, numbers, width, suffix })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn zeros_in_front_are_part_of_a_name() {
        let list = parse_hostlist("n[08-10]-ib, login,m[9-11]").unwrap();
        for name in ["n08-ib", "n10-ib", "login", "m9", "m11"] {
            assert!(list.contains(name), "{name}");
        }
        for name in ["n8-ib", "n08", "n11-ib", "m09", "m+9", ""] {
            assert!(!list.contains(name), "{name}");
        }
        assert_eq!(parse_hostlist(&list.to_string()), Ok(list));
    }
}
