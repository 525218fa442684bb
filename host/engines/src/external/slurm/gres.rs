//! Slurm's cores, memory and generic resources as amounts.

use slotwise_core::{MEMORY_MIB, NODE};

use crate::external::Amounts;
use crate::external::snapshot::add;

pub(super) const CORE: &str = "core";
pub(super) const GPU: &str = "gpu";

/// The level that counts the cores of the jobs of a partition with `MaxCPUsPerNode`.
pub(super) fn capped_level(partition: &str) -> String {
    format!("{CORE}:{partition}")
}

pub(super) fn cores_and_memory(cores: u32, memory: u32) -> Amounts {
    let levels = [(CORE, cores), (MEMORY_MIB, memory)].into_iter().filter(|&(_, count)| count > 0);
    levels.map(|(level, count)| (level.into(), count.into())).collect()
}

/// Some of a generic resource.
#[derive(Debug, PartialEq)]
pub(super) struct Gres<'a> {
    pub(super) name: &'a str,
    pub(super) kind: Option<&'a str>,
    /// Otherwise it is marked `no_consume`, and any number of jobs can have it at once.
    pub(super) is_counted: bool,
    pub(super) count: u64,
}

impl Gres<'_> {
    /// The like of `gpu:a100`, if it has a type.
    pub(super) fn typed(&self) -> Option<String> {
        self.kind.map(|kind| format!("{}:{kind}", self.name))
    }
}

/// Reads the like of `gpu:a100:2(S:0,1),mps:1K`, `gres:gpu`, `gres/gpu=2` or `dongle(CNT:2)`.
pub(super) fn gres(list: &str) -> impl Iterator<Item = Gres<'_>> {
    let mut depth = 0;
    let items = list.split(move |c| {
        depth += i32::from(c == '(') - i32::from(c == ')');
        c == ',' && depth == 0
    });
    // Since 23.11, the CPUs of each task are listed among its generic resources.
    items.filter(|item| !item.starts_with("cpu=") && !item.starts_with("cpu:")).filter_map(|item| {
        let item = item.strip_prefix("gres/").unwrap_or(item);
        let (item, detail) = item.split_once('(').unwrap_or((item, ""));
        let mut fields = item.split([':', '=']).filter(|&it| it != "gres" && it != "no_consume");
        let name = fields.next().filter(|name| !name.is_empty()).map(level_of)?;
        let mut rest: Vec<&str> = fields.collect();
        let stated =
            rest.last().and_then(|last| scaled(last)).inspect(|_| rest.truncate(rest.len() - 1));
        let counted = detail.strip_prefix("CNT:").and_then(|it| scaled(it.trim_end_matches(')')));
        let count = stated.or(counted).unwrap_or(1);
        let is_counted = item.split(':').all(|it| it != "no_consume");
        (count > 0).then(|| Gres { name, kind: rest.first().copied(), is_counted, count })
    })
}

/// A site may give a resource any name, and these are taken.
fn level_of(name: &str) -> &str {
    match name {
        NODE => "gres/node",
        CORE => "gres/core",
        MEMORY_MIB => "gres/memory_mib",
        name => name,
    }
}

/// A job's count is listed as its owner wrote it: `2k` and `2KiB` are 2,048, and `2KB` is 2,000.
pub(super) fn scaled(text: &str) -> Option<u64> {
    let digits = text.trim_end_matches(char::is_alphabetic);
    let (count, suffix) = (digits.parse::<u64>().ok()?, text[digits.len()..].to_lowercase());
    let mut letters = suffix.chars();
    let Some(prefix) = letters.next() else { return Some(count) };
    let power = "kmgtp".find(prefix)? as u32 + 1;
    let base: u64 = match letters.as_str() {
        "" | "ib" => 1024,
        "b" => 1000,
        _ => return None,
    };
    Some(count.saturating_mul(base.pow(power)))
}

pub(super) fn gres_amounts(list: &str) -> Amounts {
    let mut amounts = Amounts::new();
    for it in gres(list).filter(|it| it.is_counted) {
        add(&mut amounts, &[(it.name.into(), it.count)].into());
    }
    amounts
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_count_may_have_any_of_slurms_suffixes() {
        let counts = ["4G", "1500m", "2KiB", "2kb", "1P", "a100", "3x"].map(scaled);
        let expected = [4 << 30, 1500 << 20, 2048, 2000, 1 << 50].map(Some);
        assert_eq!((&counts[..5], &counts[5..]), (&expected[..], &[None; 2][..]));
    }

    #[test]
    fn generic_resources_read_in_all_their_spellings() {
        let read = gres(
            "gpu:a100:2(S:0,1),gres:gpu,gres:gpu:t4,mps:1K,dongle(CNT:3),gpu:0,cpu=4,gres/gpu:t4=2",
        );
        let expected = [
            ("gpu", Some("a100"), 2),
            ("gpu", None, 1),
            ("gpu", Some("t4"), 1),
            ("mps", None, 1024),
            ("dongle", None, 3),
            ("gpu", Some("t4"), 2),
        ];
        assert_eq!(Vec::from_iter(read.map(|it| (it.name, it.kind, it.count))), expected);
    }
}
