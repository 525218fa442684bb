//! Slurm's lists of nodes, spelled out.

use slotwise_core::Hosts;
use slotwise_formats::syntax::{SyntaxError, parse_hostlist};

/// No cluster has more nodes, so the rest of a longer list names none.
const NAMES_MAX: usize = 1 << 17;

/// In order, and each once.
pub(super) fn names(list: &str) -> Result<Vec<String>, SyntaxError> {
    let mut names = Vec::new();
    if list.is_empty() {
        return Ok(names);
    }
    for Hosts { prefix, numbers, width, suffix } in parse_hostlist(list)?.0 {
        if numbers.is_empty() {
            names.push(prefix.clone());
        }
        let numbers = numbers.into_iter().flatten().take(NAMES_MAX.saturating_sub(names.len()));
        names.extend(numbers.map(|number| format!("{prefix}{number:0width$}{suffix}")));
    }
    names.sort_unstable();
    names.dedup();
    Ok(names)
}
