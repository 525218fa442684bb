//! What a policy promises, so that a cycle need not hand it the whole queue.

/// What the scores of an `order` policy depend on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Scoring {
    /// The job alone, so each is scored once.
    Lasting,
    /// Anything but the job, apart from its user, project and queue. One job is scored for all
    /// that share those.
    ByOwner,
}

/// They are taken only in cycles that decide no more than the [starts](crate::Scope::Starts).
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Shortcuts {
    /// It need not be called while no job could start.
    pub skips_when_full: bool,
    /// With `None`, every job is scored in every cycle.
    pub scoring: Option<Scoring>,
    /// It fetches from the board the jobs that it is not given.
    pub pulls_jobs: bool,
}
