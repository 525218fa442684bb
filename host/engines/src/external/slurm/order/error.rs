//! Why Slurm's priorities cannot be set, or put back.

use crate::external::slurm::error::Error;

/// Why Slurm's priorities cannot be set, or put back.
#[derive(Debug, thiserror::Error)]
#[expect(missing_docs, reason = "the messages say it")]
pub enum OrderError {
    #[error(transparent)]
    Slurm(#[from] Error),
    #[error(
        "Slurm does not let this user change priorities; run slotwise as root, or as a user with AdminLevel=Operator"
    )]
    Denied,
    #[error(
        "Slurm has PriorityType={0}, and slotwise knows only priority/multifactor and priority/basic"
    )]
    UnknownType(String),
    #[error(
        "Slurm's PrioritySiteFactorPlugin={0} would overwrite the site factors; remove it, or set `engine.mode` to \"watch\""
    )]
    SitePlugin(String),
    #[error(
        "Slurm's own factors differ by more than the site factor can make up for; lower the PriorityWeight settings"
    )]
    NoRoom,
    #[error("{0}")]
    Unranked(String),
    #[error(
        "{0} jobs still have slotwise's priorities; if a daemon with `engine.mode` \"order\" runs anywhere, stop it, and run this again{1}"
    )]
    NotUndone(usize, String),
}
