//! Slurm's lists of nodes, spelled out.

use slotwise_formats::text::excerpt;

/// No cluster has more nodes, nor any node a longer name.
pub(super) const NODES_MAX: usize = 250_000;
const NAME_BYTES_MAX: usize = 255;

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error(
    "`{}` is not a list of at most {NODES_MAX} nodes; write names and rising ranges, such as r[1-2]n[01-16],login",
    excerpt(.0, 80)
)]
pub(super) struct BadList(String);

/// In order, and each once.
pub(super) fn names(list: &str) -> Result<Vec<String>, BadList> {
    let mut names = spell_out(list)?;
    names.sort_unstable();
    names.dedup();
    Ok(names)
}

/// In the list's order. A name may have several pairs of brackets, and each range its own width.
pub(super) fn spell_out(list: &str) -> Result<Vec<String>, BadList> {
    let (mut names, mut depth) = (Vec::new(), 0);
    let items = list.split(|c: char| {
        depth += i32::from(c == '[') - i32::from(c == ']');
        depth == 0 && (c == ',' || c.is_whitespace())
    });
    for item in items.filter(|item| !item.is_empty()) {
        let spelled =
            product(item, NODES_MAX - names.len()).filter(|it| it.len() <= NODES_MAX - names.len());
        names.extend(spelled.ok_or_else(|| BadList(item.into()))?);
    }
    Ok(names)
}

fn product(item: &str, most: usize) -> Option<Vec<String>> {
    let mut pieces = item.split('[');
    let mut names = vec![pieces.next().filter(|it| it.len() <= NAME_BYTES_MAX)?.to_owned()];
    for piece in pieces {
        let (ranges, suffix) = piece.split_once(']')?;
        let mut longer = Vec::new();
        for name in &names {
            for range in ranges.split(',') {
                let (first, last) = range.split_once('-').unwrap_or((range, range));
                let (width, numbers) =
                    (first.len(), first.parse::<u64>().ok()?..=last.parse().ok()?);
                let count = numbers.end().checked_sub(*numbers.start())?.checked_add(1)?;
                if count > (most - longer.len()) as u64
                    || name.len() + width + suffix.len() > NAME_BYTES_MAX
                {
                    return None;
                }
                longer.extend(numbers.map(|number| format!("{name}{number:0width$}{suffix}")));
            }
        }
        names = longer;
    }
    Some(names).filter(|names| !names[0].contains(']'))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_range_has_its_own_width_and_brackets_multiply() {
        let spelled = spell_out("r[1-2]n[9-10,007], login").unwrap().join(" ");
        assert_eq!(spelled, "r1n9 r1n10 r1n007 r2n9 r2n10 r2n007 login");
        for list in ["n[2-1]", "n[1", "n1]", "n[]", "n[0-18446744073709551615]", "a[1-999]b[1-999]"]
        {
            assert!(spell_out(list).is_err(), "{list}");
        }
    }
}
