//! How people name a job, one of its groups, or one task.

use std::fmt;
use std::str::FromStr;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use slotwise_core::{Frame, Job};

use super::layout::check_name;
use crate::job::JobName;
use crate::text::excerpt;

/// `12` is a job with all its tasks, `12.render` a group, and `12.render.3` a task. A task of an
/// array is `12.3`.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize, Serialize, JsonSchema)]
#[serde(try_from = "JobName", into = "JobName")]
pub struct JobRef {
    /// A whole job goes by the id of its first task. Any other task's id names that task alone.
    pub id: u64,
    /// The name of a group.
    pub group: Option<String>,
    /// The number of a task.
    pub task: Option<Frame>,
}

/// Text that is not a [`JobRef`].
#[derive(Debug, thiserror::Error)]
#[error("`{}` is not a job; give an id such as 12, 12.3 for a task of an array, 12.render for a group, or 12.render.3 for a task of that", excerpt(.0, 40))]
pub struct BadJobRef(String);

impl From<u64> for JobRef {
    fn from(id: u64) -> Self {
        Self { id, group: None, task: None }
    }
}

impl From<&Job> for JobRef {
    fn from(job: &Job) -> Self {
        let group = job.attributes.group.as_deref();
        let name = group.map(|group| group.name.clone()).filter(|name| !name.is_empty());
        Self { id: job.whole().0, group: name, task: group.map(|group| group.number(job.id)) }
    }
}

impl FromStr for JobRef {
    type Err = BadJobRef;

    fn from_str(text: &str) -> Result<Self, BadJobRef> {
        let error = || BadJobRef(text.into());
        let parts = text.trim().split_once(['.', '_']);
        let (id, rest) = parts.map_or((text.trim(), None), |(id, rest)| (id, Some(rest)));
        let id = id.parse::<i64>().ok().and_then(|id| u64::try_from(id).ok()).ok_or_else(error)?;
        let Some(rest) = rest else { return Ok(id.into()) };
        let numbered = rest.rsplit_once('.').and_then(|(name, it)| Some((name, it.parse().ok()?)));
        let (group, task) = match (rest.parse(), numbered) {
            (Ok(task), _) => (None, Some(task)),
            (_, Some((name, task))) => (Some(name), Some(task)),
            _ => (Some(rest), None),
        };
        group.map_or(Ok(()), check_name).map_err(|_| error())?;
        Ok(Self { id, group: group.map(String::from), task })
    }
}

impl TryFrom<JobName> for JobRef {
    type Error = BadJobRef;

    fn try_from(name: JobName) -> Result<Self, BadJobRef> {
        match name {
            JobName::Id(id) => id.to_string().parse(),
            JobName::Name(text) => text.parse(),
        }
    }
}

impl From<JobRef> for JobName {
    fn from(job: JobRef) -> Self {
        if job == job.id.into() { Self::Id(job.id) } else { Self::Name(job.to_string()) }
    }
}

impl fmt::Display for JobRef {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self.id)?;
        if let Some(group) = &self.group {
            write!(f, ".{group}")?;
        }
        if let Some(task) = self.task {
            write!(f, ".{task}")?;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_reference_reads_as_it_is_written() {
        for text in ["12", "12.3", "12.-3", "12.render", "12.render.3", "12.pass_1.v2.-3"] {
            assert_eq!(text.parse::<JobRef>().unwrap().to_string(), text);
        }
        for text in ["", "-1", "render", "12.", "12.a b", "12.3.4"] {
            assert!(text.parse::<JobRef>().is_err(), "{text}");
        }
    }
}
