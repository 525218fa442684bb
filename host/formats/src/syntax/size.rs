//! Sizes of memory in requests.

use slotwise_core::{Cluster, Count, MEMORY_GIB, MEMORY_MIB, MIB_IN_GIB, Term, is_name_character};
use winnow::ascii::{Caseless, digit1};
use winnow::combinator::{alt, not, opt};
use winnow::prelude::*;
use winnow::token::one_of;

/// The like of `512M`, `1.5G` or `8GiB`, in MiB and rounded up. Every unit is a power of 1,024.
pub(super) fn size(input: &mut &str) -> ModalResult<f64> {
    let number = (digit1, opt(('.', digit1))).take().parse_to::<f64>();
    let unit = alt((
        Caseless("k").value(1.0 / 1024.0),
        Caseless("m").value(1.0),
        Caseless("g").value(1024.0),
        Caseless("t").value(1024.0 * 1024.0),
    ));
    let end = (opt(alt((Caseless("ib"), Caseless("b")))), not(one_of(is_name_character)));
    let (number, unit, _) = (number, unit, end).parse_next(input)?;
    Ok((number * unit).ceil())
}

/// Reads a size with its unit, in MiB.
pub fn parse_mib(text: &str) -> Option<u64> {
    size.parse(text).ok().map(|mib| mib as u64)
}

/// The level and the count for `level=SIZE`, or what was expected instead.
pub(super) fn in_units(level: &str, mib: f64) -> Result<(&'static str, u32), &'static str> {
    if ![MEMORY_GIB, MEMORY_MIB].contains(&level) {
        return Err("a plain count, since only `memory` takes a size,");
    }
    if !(1.0..=f64::from(u32::MAX)).contains(&mib) {
        return Err("a size above 0 and below 4096T");
    }
    let mib = mib as u32;
    let is_in_gib = level == MEMORY_GIB && mib.is_multiple_of(MIB_IN_GIB);
    Ok(if is_in_gib { (MEMORY_GIB, mib / MIB_IN_GIB) } else { (MEMORY_MIB, mib) })
}

/// Counts a term's memory in the level that the cluster has, rounding up.
pub(super) fn recount(term: &mut Term, cluster: &Cluster) {
    let (level, count) = match (&*term.level, &term.count) {
        (MEMORY_GIB, &Count::Exactly(gib)) => (MEMORY_MIB, gib.saturating_mul(MIB_IN_GIB.into())),
        (MEMORY_MIB, &Count::Exactly(mib)) => (MEMORY_GIB, mib.div_ceil(MIB_IN_GIB.into())),
        _ => return,
    };
    if cluster.capacity(&term.level) == 0 && cluster.capacity(level) > 0 {
        term.level = level.into();
        term.count = Count::Exactly(count);
    }
}

#[cfg(test)]
mod tests {
    use crate::cluster::{self, GroupEntry};
    use crate::syntax::{in_terms_of, parse_request};

    #[test]
    fn a_size_is_counted_in_the_level_that_the_cluster_has() {
        let on = |shape: &str, request| {
            let cluster = cluster::build(&[GroupEntry::of_shape(shape.into())]).unwrap();
            in_terms_of(&parse_request(request).unwrap(), &cluster).to_string()
        };
        for (request, gib, mib) in [
            ("memory=8G", 8, 8192),
            ("memory=8", 8, 8192),
            ("memory=512M", 1, 512),
            ("memory = 1.5gb", 2, 1536),
            ("memory=1025KiB", 1, 2),
            ("memory_mib=1T", 1024, 1 << 20),
        ] {
            assert_eq!(on("node=1/memory=64", request), format!("memory={gib}"));
            assert_eq!(on("node=1/memory_mib=64", request), format!("memory_mib={mib}"));
        }
    }

    #[test]
    fn only_memory_takes_a_size() {
        for (request, problem) in [
            ("core=8G", "only `memory` takes a size"),
            ("memory=0G", "a size above 0"),
            ("memory=5000T", "below 4096T"),
            ("memory=8Gx", "at `Gx`"),
        ] {
            let error = parse_request(request).unwrap_err().to_string();
            assert!(error.contains(problem), "{error}");
        }
    }
}
