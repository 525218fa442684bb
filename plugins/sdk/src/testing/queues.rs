//! The queue tree of a test's world.

use super::{symbol, with_world};
use crate::Symbol;
use crate::cluster::text;

#[doc(hidden)]
pub fn leaf_levels() -> Vec<String> {
    with_world(|world| world.leaf_levels.iter().map(|&level| level.into()).collect())
}

#[doc(hidden)]
pub fn queue_parent(queue: Symbol) -> Option<Symbol> {
    with_world(|world| world.queue_parents.get(text(queue).as_str()).copied()).map(symbol)
}

#[doc(hidden)]
pub fn queue_number(queue: Symbol, key: &str) -> Option<f64> {
    let (name, numbers) = (text(queue), with_world(|world| world.queue_numbers.clone()));
    numbers.into_iter().find(|(known, _)| *known == (name.as_str(), key)).map(|(_, number)| number)
}
