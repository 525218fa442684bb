//! The order that the daemon wants an engine to keep, and how far it does.

use slotwise_core::Time;

/// What the `order` policies say of the waiting jobs.
#[derive(Debug)]
pub enum Ranking {
    /// An order.
    Known {
        /// The engine's ids, first to last.
        ids: Vec<String>,
        /// When the policies gave it.
        at: Time,
    },
    /// No order can be trusted, for this cause. The engine's stays as it is.
    Unknown(String),
    /// An admin is undoing the order, so nothing more is written.
    Stopped,
}

/// How far an engine's order is the ranking.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct OrderReport {
    /// The field of a job that is set, once that is known.
    pub field: Option<&'static str>,
    /// How many jobs could start. The tasks of an array that share a record count as one.
    pub waiting: usize,
    /// How many of them have the priority that their place calls for.
    pub ordered: usize,
    /// How many updates have been sent.
    pub updates: u64,
    /// Where the order is not the ranking, and why.
    pub exceptions: Vec<String>,
    /// Why nothing is written.
    pub problem: Option<String>,
}
