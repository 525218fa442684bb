//! Sets of names in the notation of Flux's RFC 29: `node[0-3,8],login`.

use std::fmt;
use std::ops::RangeInclusive;

use crate::requests::spelling::joined;

/// A set of names. It is kept as ranges, so its cost follows its text.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Hostlist(pub Vec<Hosts>);

/// `prefix[numbers]suffix`, or with no numbers just the prefix.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Hosts {
    /// What comes before the number.
    pub prefix: String,
    /// The numbers, in any order.
    pub numbers: Vec<RangeInclusive<u64>>,
    /// Zeros in front bring each number to this many digits.
    pub width: usize,
    /// What comes after the number.
    pub suffix: String,
}

impl Hostlist {
    /// Whether the name is in the set.
    pub fn contains(&self, name: &str) -> bool {
        self.0.iter().any(|hosts| hosts.contains(name))
    }

    /// Its names, one at a time, since there may be billions.
    pub fn names(&self) -> impl Iterator<Item = String> {
        self.0.iter().flat_map(|Hosts { prefix, numbers, width, suffix }| {
            let numbered = numbers.iter().cloned().flatten();
            let numbered = numbered.map(move |number| format!("{prefix}{number:0width$}{suffix}"));
            numbered.chain(numbers.is_empty().then(|| prefix.clone()))
        })
    }
}

impl Hosts {
    fn contains(&self, name: &str) -> bool {
        if self.numbers.is_empty() {
            return name == self.prefix;
        }
        let digits =
            name.strip_prefix(&self.prefix).and_then(|rest| rest.strip_suffix(&self.suffix));
        digits.and_then(|digits| Some((digits, digits.parse::<u64>().ok()?))).is_some_and(
            |(digits, number)| {
                self.numbers.iter().any(|numbers| numbers.contains(&number))
                    && digits == format!("{number:0width$}", width = self.width)
            },
        )
    }
}

impl fmt::Display for Hostlist {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        joined(f, &self.0, ",")
    }
}

impl fmt::Display for Hosts {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { prefix, numbers, width, suffix } = self;
        if numbers.is_empty() {
            return f.write_str(prefix);
        }
        let range = |range: &RangeInclusive<u64>| match (range.start(), range.end()) {
            (first, last) if first == last => format!("{first:0width$}"),
            (first, last) => format!("{first:0width$}-{last:0width$}"),
        };
        write!(f, "{prefix}[")?;
        joined(f, numbers.iter().map(range), ",")?;
        write!(f, "]{suffix}")
    }
}
