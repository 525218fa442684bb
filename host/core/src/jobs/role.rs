//! What a job's types mean for sharing units with other jobs.
//!
//! The types `placeholder`, `timesharing` and `besteffort` are one mechanism. A job *lends* its
//! units under some [`SharingRule`]s and *borrows* under others. It sees as free the units that
//! are lent under a rule that it borrows under.

use std::sync::{Arc, LazyLock};

use crate::jobs::flaw::Flaw;
use crate::{Job, JobAttributes};

/// The job types that the host acts on. Any other is the site's own.
pub mod types {
    /// Its units are for the inner jobs of this name. An empty name stands for the job's id.
    pub const CONTAINER: &str = "container";
    /// It runs only inside the containers of this name.
    pub const INNER: &str = "inner";
    /// It lends its units to the `allow` jobs of this name. This is OAR's type, and an ordinary job
    /// that runs; a gang's [placeholder](crate::Job::is_placeholder) is something else.
    pub const PLACEHOLDER: &str = "placeholder";
    /// It may use the units of the jobs whose type `placeholder` has this name.
    pub const ALLOW: &str = "allow";
    /// It lends its units to the timesharing jobs that match `USER,NAME`.
    pub const TIMESHARING: &str = "timesharing";
    /// The types with which two jobs share a unit.
    pub const SHARING: [&str; 5] = [CONTAINER, INNER, PLACEHOLDER, ALLOW, TIMESHARING];
    /// Other jobs do not see it, and it is evicted when one of them needs its units.
    pub const BESTEFFORT: &str = "besteffort";
    /// It is queued again after an eviction.
    pub const IDEMPOTENT: &str = "idempotent";
    /// It is joined to its submitter's terminal, which it can reach only once.
    pub const SHELL: &str = "shell";
    /// It would rather be evicted after all others. Only the `preempt` policy reads this.
    pub const EVICT_LAST: &str = "evict_last";
    /// Nobody is evicted to give its queue its guarantee for it.
    pub const PATIENT: &str = "patient";
    /// No quota limits it, though it counts toward the quotas of others.
    pub const NO_QUOTAS: &str = "no_quotas";
}

/// The terms on which held units are open to other jobs.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) enum SharingRule {
    /// To every job that is not besteffort itself.
    Besteffort,
    /// From a job of the type `placeholder`, to the `allow` jobs of this name.
    Allow(Arc<str>),
    /// To the timesharing jobs with this user and name; `None` is any.
    Timesharing { user: Option<Arc<str>>, name: Option<Arc<str>> },
}

#[derive(Debug, PartialEq, Eq, Hash)]
pub(crate) struct Role {
    pub(crate) container: Option<Arc<str>>,
    pub(crate) inner: Option<Arc<str>>,
    pub(crate) lends: Vec<SharingRule>,
    pub(crate) borrows: Vec<SharingRule>,
    pub(crate) is_besteffort: bool,
}

static PLAIN: LazyLock<Role> = LazyLock::new(|| Role {
    container: None,
    inner: None,
    lends: Vec::new(),
    borrows: vec![SharingRule::Besteffort],
    is_besteffort: false,
});

impl Role {
    /// That of a job with no types.
    pub(crate) fn plain() -> &'static Self {
        &PLAIN
    }

    /// `None` if the job's types make no difference. The attributes have been [checked](check).
    pub(crate) fn of(Job { id, attributes, .. }: &Job) -> Option<Self> {
        if attributes.types.is_empty() {
            return None;
        }
        let named = |key| attributes.types.get(key).map(|name| Arc::<str>::from(name.as_str()));
        let is_besteffort = attributes.types.contains_key(types::BESTEFFORT);
        let mut lends = Vec::from_iter(named(types::PLACEHOLDER).map(SharingRule::Allow));
        let mut borrows = Vec::from_iter(named(types::ALLOW).map(SharingRule::Allow));
        if let Some((user, name)) =
            attributes.types.get(types::TIMESHARING).and_then(|p| pattern(p))
        {
            let field = |field, keyword, own: &str| match field {
                "*" => None,
                _ => Some(Arc::from(if field == keyword { own } else { field })),
            };
            lends.push(SharingRule::Timesharing {
                user: field(user, "user", &attributes.user),
                name: field(name, "name", &attributes.name),
            });
            for user in [None, Some(Arc::from(attributes.user.as_str()))] {
                let names = [None, Some(Arc::from(attributes.name.as_str()))];
                borrows.extend(
                    names.map(|name| SharingRule::Timesharing { user: user.clone(), name }),
                );
            }
        }
        let container = named(types::CONTAINER)
            .map(|name| if name.is_empty() { id.to_string().into() } else { name });
        let inner = named(types::INNER);
        let is_plain = lends.is_empty() && borrows.is_empty() && !is_besteffort;
        if is_plain && container.is_none() && inner.is_none() {
            return None;
        }
        if is_besteffort { &mut lends } else { &mut borrows }.push(SharingRule::Besteffort);
        Some(Self { container, inner, lends, borrows, is_besteffort })
    }

    /// Whether the two jobs may be booked on one unit at once, whichever came first.
    pub(crate) fn may_overlap(&self, other: &Self) -> bool {
        self.inner != other.inner || self.rules_with(other).next().is_some()
    }

    /// Whether this job must be gone before `other` can run on one of its units.
    pub(crate) fn yields_to(&self, other: &Self) -> bool {
        self.is_besteffort
            && self.inner == other.inner
            && self.rules_with(other).all(|rule| *rule == SharingRule::Besteffort)
    }

    fn rules_with<'a>(&'a self, other: &'a Self) -> impl Iterator<Item = &'a SharingRule> {
        let lent = |from: &'a Self, to: &'a Self| {
            from.lends.iter().filter(|rule| to.borrows.contains(rule))
        };
        lent(self, other).chain(lent(other, self))
    }
}

fn pattern(text: &str) -> Option<(&str, &str)> {
    let (user, name) = text.split_once(',').filter(|(_, name)| !name.contains(','))?;
    Some((user.trim(), name.trim()))
}

/// Says what is wrong with a job's types, completing "job 7 ...".
pub(crate) fn check(JobAttributes { types, start_at, .. }: &JobAttributes) -> Result<(), Flaw> {
    if types.get(types::TIMESHARING).is_some_and(|text| pattern(text).is_none()) {
        return Err(Flaw::TimesharingPattern);
    }
    match [types::BESTEFFORT, types::INNER].iter().find(|&&key| types.contains_key(key)) {
        Some(key) if start_at.is_some() => Err(Flaw::ReservationWithType(key)),
        _ => Ok(()),
    }
}
