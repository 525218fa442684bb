//! What can be wrong with a job by itself.

use crate::{Refusal, TIME_MAX};

/// Completes "job 7 ...".
#[derive(Debug, thiserror::Error)]
pub(crate) enum Flaw {
    #[error("asks for nothing; give it a request and a walltime")]
    NoRequest,
    #[error("needs a walltime between one second and a hundred years")]
    Walltime,
    #[error("has a time beyond {TIME_MAX}; times are in seconds")]
    TimeOutOfRange,
    #[error("is not among the tasks of its group")]
    OutsideGroup,
    #[error("holds {0}")]
    Units(Refusal),
    #[error(
        "needs two fields in its type `timesharing`: `*`, `user` or a user, then \
         `*`, `name` or a job's name, as in timesharing=user,*"
    )]
    TimesharingPattern,
    #[error("cannot be both a reservation and `{0}`; drop the date or the type")]
    ReservationWithType(&'static str),
    #[error("cannot be both elastic and `{0}`; drop the type")]
    ElasticWithType(&'static str),
    #[error("cannot be both elastic and a reservation; drop the date")]
    ElasticReservation,
    #[error("needs at least one thread")]
    NoThreads,
    #[error("is elastic, so it takes exactly one request")]
    ElasticAlternatives,
    #[error("is elastic, so its request is that of one process on one node, such as memory=4")]
    ElasticOnSeveralNodes,
    #[error("cannot be both elastic and of a gang; drop one")]
    ElasticGang,
    #[error("is of a gang, so it cannot have a date or a type that shares units")]
    GangWithDateOrRole,
    #[error("needs a gang's `timeout` of at least a second")]
    NoGangTimeout,
    #[error("is of a gang, so each group needs exactly one request")]
    GangAlternatives,
    #[error("needs a walltime and a gang's `timeout` of a hundred years at most")]
    GangTooLong,
}
