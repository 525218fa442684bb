//! Why slotwise cannot place one of Slurm's jobs. The job's owner reads these.

use slotwise_formats::syntax::SyntaxError;

#[derive(Debug, thiserror::Error)]
pub(super) enum Obstacle {
    #[error("slotwise does not support {0}; submit the job without")]
    Unsupported(&'static str),
    #[error(transparent)]
    Syntax(#[from] SyntaxError),
    #[error("it waits for the reservation `{0}`, in which Slurm places it")]
    Reservation(String),
    /// One for each of the job's partitions.
    #[error("{}", each(.0))]
    Barred(Vec<(String, Bar)>),
}

/// Why one partition does not take a job. It completes "the partition `main` ...".
#[derive(Debug, PartialEq, thiserror::Error)]
pub(super) enum Bar {
    #[error("does not exist")]
    Missing,
    #[error("is {0}")]
    State(String),
    #[error("has RootOnly=YES")]
    RootOnly,
    #[error("has DisableRootJobs=YES")]
    NoRoot,
    #[error("has ReqResv=YES; give --reservation")]
    NeedsReservation,
    #[error("has AllowGroups={0}, and the job's user is in none of them")]
    Groups(String),
    #[error("has {0}; give another --account")]
    Accounts(String),
    #[error("has {0}; give another --qos")]
    Qos(String),
    #[error("allows at most {0} minutes; lower --time")]
    MaxTime(u32),
    #[error("has MinNodes={0}; raise --nodes")]
    MinNodes(u32),
    #[error("has MaxNodes={0}, and the job needs more")]
    MaxNodes(u32),
    #[error("has MaxMemPerNode={0}; ask for less with --mem")]
    MaxMemory(u32),
    #[error("has MaxCPUsPerNode={0}, and the job needs more")]
    MaxCpus(u32),
    #[error("does not have the node `{0}`; change --nodelist")]
    ForeignNode(String),
    #[error("has too few nodes with the CPUs, memory, features and resources that the job needs")]
    NoFit,
}

fn each(bars: &[(String, Bar)]) -> String {
    let texts = bars.iter().map(|(name, bar)| format!("the partition `{name}` {bar}"));
    Vec::from_iter(texts).join("; ")
}
