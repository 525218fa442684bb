//! What a check has found.

use std::collections::BTreeMap;

use serde::Serialize;
use slotwise_formats::audit::Audit;
use slotwise_formats::scenario::Scenario;
use slotwise_sandbox::{Description, Digest};

/// The kinds of [`Finding`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Kind {
    /// A call failed: it trapped, passed a limit, gave a bad answer or had a booking refused.
    Fault,
    /// A job that could run does not.
    Starvation,
    /// A job waits for as long as others keep coming, unless the host's wait limit is set. Many
    /// policies mean to do that, so it is only a warning.
    NeedsWaitLimit,
    /// An instance that has run before answers otherwise than a new one.
    Forgetful,
    /// It starts other jobs if the host takes the shortcuts that it lists.
    FalseShortcut,
    /// The cost grows much faster than the queue.
    Growth,
    /// Its memory or its notes grow with every call, and will reach their limit.
    Leak,
    /// `admit` let no generated job in. A site's rule may know none of their users or projects, so it
    /// is only a warning.
    RefusesAll,
    /// `defer` let no generated job start. It may be waiting for a fact, so it is only a warning.
    DefersAll,
}

impl Kind {
    /// Whether a plugin may be fit in spite of it.
    pub fn is_warning(self) -> bool {
        matches!(self, Self::NeedsWaitLimit | Self::RefusesAll | Self::DefersAll)
    }
}

/// Something that is wrong with a plugin.
#[derive(Clone, Debug, Serialize)]
pub struct Finding {
    /// Its kind.
    pub kind: Kind,
    /// What happened, and what to do about it.
    pub message: String,
    /// Where a fault happened, innermost first.
    pub backtrace: Vec<String>,
    /// A small scenario that shows it. Except for [`Kind::Growth`], it fails as a test until that is fixed.
    #[serde(skip)]
    pub scenario: Scenario,
}

/// How one hook's cost follows the length of the queue.
#[derive(Clone, Debug, Serialize)]
pub struct Growth {
    /// The fuel of one cycle, by the number of jobs.
    pub fuel: BTreeMap<u64, u64>,
    /// The power of that number which the fuel grows with.
    pub exponent: f64,
}

/// What became of one hook's calls in the generated histories. Each history ends at its first fault.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Answers {
    /// How many calls there were.
    pub calls: u64,
    /// How many of them made a booking or gave an answer that the host refused.
    pub refused: u64,
    /// How many failed in another way.
    pub failed: u64,
}

/// How one instance of a hook has lasted.
#[derive(Clone, Debug, Serialize)]
pub struct LongRun {
    /// How often it was called.
    pub calls: u64,
    /// Its memory at the end.
    pub memory_bytes: u64,
    /// How much of that it took in the second half of those calls.
    pub growth_bytes: u64,
}

/// What a plugin is, and what is wrong with it.
#[derive(Clone, Debug, Serialize)]
pub struct Report {
    /// What it says about itself.
    #[serde(flatten)]
    pub description: Description,
    /// The digest of its file.
    pub digest: Digest,
    /// The hooks that it exports.
    pub hooks: Vec<&'static str>,
    /// The interfaces that it imports.
    pub imports: Vec<String>,
    /// By hook. Cost is not measured for a plugin with faults.
    pub growth: BTreeMap<&'static str, Growth>,
    /// By hook.
    pub answers: BTreeMap<&'static str, Answers>,
    /// What became of the submissions of the histories, if `admit` was checked.
    pub submissions: Option<Audit>,
    /// By hook. There are none after the first fault.
    pub long_runs: BTreeMap<&'static str, LongRun>,
    /// The first of each kind.
    pub findings: Vec<Finding>,
    /// The keys that it asked for and that mean nothing. They do not make it unfit.
    #[serde(skip)]
    pub unknown_keys: slotwise_sandbox::UnknownKeys,
}

impl Report {
    /// Whether there are no findings but warnings.
    pub fn is_fit(&self) -> bool {
        self.findings.iter().all(|finding| finding.kind.is_warning())
    }
}

impl Finding {
    pub(super) fn new(kind: Kind, message: String, scenario: Scenario) -> Self {
        Self {
            kind,
            scenario: Scenario { description: message.clone(), ..scenario },
            message,
            backtrace: Vec::new(),
        }
    }
}
