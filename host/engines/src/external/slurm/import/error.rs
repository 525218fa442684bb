//! Why a cluster cannot be imported.

use std::fmt::Display;

use slotwise_formats::cluster::ClusterError;
use slotwise_formats::text::printable;

use crate::external::slurm::error::Error;

/// Why a cluster cannot be imported.
#[derive(Debug, thiserror::Error)]
pub enum ImportError {
    /// A command of Slurm's failed.
    #[error("{}; run this where Slurm's commands work, or pass --conf", printable(&.0.to_string()))]
    Slurm(#[from] Error),
    /// Something that Slurm would not take either.
    #[error("{}: {}", printable(place), printable(problem))]
    Malformed {
        /// A file and its line, or a command.
        place: String,
        /// The cause and the fix.
        problem: String,
    },
    /// It is beyond slotwise's limits.
    #[error(transparent)]
    Cluster(#[from] ClusterError),
}

impl ImportError {
    pub(super) fn at(place: impl Display, problem: impl Display) -> Self {
        Self::Malformed { place: place.to_string(), problem: problem.to_string() }
    }
}
