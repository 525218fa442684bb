//! How many blocks a term of a request takes.

use std::fmt;

/// How many blocks of a level a term takes. Pools and coarse units count for what they are worth.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Count {
    /// This many, which is at least one.
    Exactly(u64),
    /// The largest of these numbers that is free, as soon as the smallest is.
    Among(Choices),
    /// Every block that passes the filter.
    All,
    /// Every block that is free, as soon as one is.
    Best,
    /// The lower half of the free blocks, as soon as two are free.
    BestHalf,
}

/// How one number of a [`Series`] leads to the next.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[expect(missing_docs, reason = "the names say it all")]
pub enum Stride {
    Add(u32),
    Multiply(u32),
    Raise(u32),
}

/// Rising numbers: `2..64*2`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Series {
    min: u32,
    max: u32,
    stride: Stride,
}

/// The numbers of one series or more.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Choices(Vec<Series>);

impl Series {
    /// The numbers from `min` that do not pass `max`, or else what is wrong with them.
    pub fn new(min: u32, max: Option<u32>, stride: Stride) -> Result<Self, &'static str> {
        let max = max.unwrap_or(u32::MAX);
        match stride {
            _ if min == 0 => Err("a minimum of at least 1"),
            _ if max < min => Err("a maximum that is not below the minimum"),
            Stride::Add(0) => Err("a step of at least 1"),
            Stride::Multiply(..2) | Stride::Raise(..2) => Err("at least 2 after `*` or `^`"),
            Stride::Raise(_) if min == 1 => Err("a minimum of at least 2 with `^`"),
            _ if min == max => Ok(Self { min, max, stride: Stride::Add(1) }),
            _ => Ok(Self { min, max, stride }),
        }
    }

    fn at_most(self, limit: u32) -> Option<u32> {
        let limit = Some(limit.min(self.max)).filter(|&limit| limit >= self.min)?;
        let last = |next: &dyn Fn(u32) -> Option<u32>| {
            std::iter::successors(Some(self.min), |&n| next(n).filter(|&n| n <= limit)).last()
        };
        match self.stride {
            Stride::Add(step) => Some(limit - (limit - self.min) % step),
            Stride::Multiply(factor) => last(&|n| n.checked_mul(factor)),
            Stride::Raise(power) => last(&|n| n.checked_pow(power)),
        }
    }
}

impl Choices {
    /// The smallest number.
    pub fn fewest(&self) -> u32 {
        self.0.iter().map(|series| series.min).min().expect("there is a series")
    }

    /// The largest number that does not pass `limit`.
    pub fn at_most(&self, limit: u32) -> Option<u32> {
        self.0.iter().filter_map(|series| series.at_most(limit)).max()
    }
}

impl Count {
    /// Any number of any of the series; `None` if there is no series.
    pub fn among(series: Vec<Series>) -> Option<Self> {
        match series[..] {
            [] => None,
            [only] if only.min == only.max => Some(Self::Exactly(only.min.into())),
            _ => Some(Self::Among(Choices(series))),
        }
    }

    /// The smallest number that is enough, unless that depends on the cluster.
    pub(crate) fn fewest(&self) -> Option<u64> {
        match self {
            Self::Exactly(count) => Some(*count),
            Self::Among(choices) => Some(choices.fewest().into()),
            Self::All | Self::Best | Self::BestHalf => None,
        }
    }
}

impl fmt::Display for Count {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Exactly(count) => write!(f, "{count}"),
            Self::Among(Choices(series)) => crate::requests::spelling::joined(f, series, "|"),
            Self::All => f.write_str("ALL"),
            Self::Best => f.write_str("BEST"),
            Self::BestHalf => f.write_str("BESTHALF"),
        }
    }
}

impl fmt::Display for Series {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.max {
            max if max == self.min => write!(f, "{max}")?,
            u32::MAX => write!(f, "{}..", self.min)?,
            max => write!(f, "{}..{max}", self.min)?,
        }
        match self.stride {
            Stride::Add(1) => Ok(()),
            Stride::Add(step) => write!(f, ":{step}"),
            Stride::Multiply(factor) => write!(f, "*{factor}"),
            Stride::Raise(power) => write!(f, "^{power}"),
        }
    }
}
