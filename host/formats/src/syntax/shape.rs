//! The shapes of clusters: `node=4/(core=16 + memory=8x32)`.

use slotwise_core::Shape;
use winnow::combinator::{opt, preceded, terminated};
use winnow::prelude::*;

use super::SyntaxError;
use super::tokens::{amount, inside, must, name, positive, siblings, token, whole};

/// Room for a large graph in which no two neighbouring nodes are alike.
const TEXT_BYTES_MAX: usize = 16 << 20;

/// Reads a shape such as `switch=2/node=4/(core=16 + gpu=2)`.
pub fn parse_shape(text: &str) -> Result<Vec<Shape>, SyntaxError> {
    whole(text, "a shape", TEXT_BYTES_MAX, |input| siblings(input, 0, shape))
}

fn shape(input: &mut &str, depth: usize) -> ModalResult<Shape> {
    let (level, _, amount, count, size) = (
        preceded(opt(token('/')), must("a level, as in node=2 (filters belong in requests)", name)),
        must("`=` and a count", '='),
        opt(terminated(token(amount), '~')),
        must("a count from 1 to 4294967295 (ALL and BEST belong in requests)", positive),
        opt(preceded(token('x'), must("the size of each pool, as in memory=4x16", positive))),
    )
        .parse_next(input)?;
    Ok(Shape {
        level,
        count,
        size: size.unwrap_or(1),
        amount,
        inside: inside(input, depth, shape)?,
    })
}
