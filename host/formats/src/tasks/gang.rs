//! Gangs, as scenarios, job files and the API all write them.
//!
//! A gang is a job of groups. Each group gets a twin, whose tasks are its placeholders.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use slotwise_core::{GangTimeout, Job, JobId, Member, Seconds, TaskGroup};

use super::entry::TaskGroupEntry;
use super::layout::{Layout, LayoutError};
use crate::defaults::is_default;
use crate::syntax::Length;

use crate::text::excerpt;

/// Ends the name of a group of placeholders.
const SUFFIX: &str = ".placeholder";

/// The timeout of a gang that names none.
pub const DEFAULT_TIMEOUT: Seconds = 900;

/// The variables that tell a task of its place in a gang.
pub const GANG_VARIABLES: [&str; 4] =
    ["SLOTWISE_GANG_ID", "SLOTWISE_GANG_GROUP", "SLOTWISE_RANK", "SLOTWISE_GROUP_SIZE"];

/// Why a reference names no group of a gang.
#[derive(Debug, thiserror::Error)]
#[expect(missing_docs, reason = "the messages say it all")]
pub enum MemberError {
    #[error("that job is no gang")]
    NoGang,
    #[error("name one of the gang's groups, as ID.GROUP: {}", excerpt(&names.join(", "), 200))]
    NoGroup { names: Vec<String> },
}

/// Why a job's groups make no gang.
#[derive(Debug, thiserror::Error)]
#[expect(missing_docs, reason = "the messages say it all")]
pub enum GangError {
    #[error(transparent)]
    Layout(#[from] LayoutError),
    #[error("the job has a `gang` but no `groups`; give it one, with a name and a count")]
    NoGroups,
    #[error(
        "the job has a group `{}`, but `{SUFFIX}` is for placeholders; rename it",
        excerpt(name, 60)
    )]
    ReservedName { name: String },
}

/// A job's `gang` table.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct GangEntry {
    /// How long placeholders are held, from the start of the first.
    pub timeout: Length,
    /// Whether it fails if it is not complete by then.
    pub hard: bool,
    /// Whether it brings only placeholders, so that its tasks must join it.
    pub tasks_follow: bool,
}

impl Default for GangEntry {
    fn default() -> Self {
        Self { timeout: Length(DEFAULT_TIMEOUT), hard: false, tasks_follow: false }
    }
}

impl GangEntry {
    /// The job's groups, followed by those of their placeholders.
    pub fn groups(&self, groups: &[TaskGroupEntry]) -> Result<Vec<TaskGroupEntry>, GangError> {
        if groups.is_empty() {
            return Err(GangError::NoGroups);
        }
        if let Some(group) = groups.iter().find(|group| group.name.ends_with(SUFFIX)) {
            return Err(GangError::ReservedName { name: group.name.clone() });
        }
        let layout = Layout::new(JobId(0), None, groups)?;
        let twins = groups.iter().zip(layout.groups()).map(|(group, its)| TaskGroupEntry {
            name: format!("{}{SUFFIX}", group.name),
            count: Some(its.size() as u32),
            command: group.command.clone(),
            request: group.request.clone(),
            walltime: group.walltime,
            ..TaskGroupEntry::default()
        });
        Ok(groups.iter().filter(|_| !self.tasks_follow).cloned().chain(twins).collect())
    }

    /// The part of one of [those groups](Self::groups) in the gang.
    pub fn member(&self, group: &TaskGroup) -> MemberEntry {
        let twin_of = group.name.strip_suffix(SUFFIX);
        MemberEntry {
            gang: group.job.0,
            group: twin_of.unwrap_or(&group.name).into(),
            size: group.size() as u32,
            first_rank: 0,
            timeout: twin_of.map(|_| self.timeout),
            hard: twin_of.is_some() && self.hard,
        }
    }
}

/// The part of a job, or of all tasks of a group, in a gang. Captures and the daemon write it.
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[expect(missing_docs, reason = "see `Member`")]
pub struct MemberEntry {
    pub gang: u64,
    pub group: String,
    pub size: u32,
    #[serde(default, skip_serializing_if = "is_default")]
    pub first_rank: u32,
    /// Only a placeholder has one.
    #[serde(default, skip_serializing_if = "is_default")]
    pub timeout: Option<Length>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub hard: bool,
}

impl MemberEntry {
    /// That of a real task which joins a group of a gang, or its only one. Also gives the placeholders.
    pub fn joining<'a>(
        gang: &'a Layout,
        group: Option<&str>,
    ) -> Result<(Self, &'a TaskGroup), MemberError> {
        let twins = gang.groups().iter().filter_map(|it| Some((it.name.strip_suffix(SUFFIX)?, it)));
        let twins: Vec<_> = twins.collect();
        let found = match (group, &*twins) {
            (_, []) => return Err(MemberError::NoGang),
            (None, [only]) => Some(only),
            _ => twins.iter().find(|(name, _)| Some(*name) == group),
        };
        let (_, twin) = found.ok_or_else(|| {
            let names = twins.iter().map(|&(name, _)| name.into()).collect();
            MemberError::NoGroup { names }
        })?;
        Ok((Self { timeout: None, ..GangEntry::default().member(twin) }, twin))
    }
}

impl From<&MemberEntry> for Member {
    fn from(entry: &MemberEntry) -> Self {
        let timeout = |after: Length| GangTimeout { after: after.0, is_hard: entry.hard };
        Self {
            gang: JobId(entry.gang),
            group: entry.group.as_str().into(),
            size: entry.size,
            first_rank: entry.first_rank,
            placeholder: entry.timeout.map(timeout),
        }
    }
}

impl From<&Member> for MemberEntry {
    fn from(member: &Member) -> Self {
        Self {
            gang: member.gang.0,
            group: member.group.to_string(),
            size: member.size,
            first_rank: member.first_rank,
            timeout: member.placeholder.map(|timeout| Length(timeout.after)),
            hard: member.placeholder.is_some_and(|timeout| timeout.is_hard),
        }
    }
}

/// The values of [`GANG_VARIABLES`], or nothing for a job of no gang.
pub fn gang_env(job: &Job) -> Vec<(String, String)> {
    let Some(member) = &job.attributes.member else { return Vec::new() };
    let rank = member.first_rank as usize + job.group().map_or(0, |group| group.position(job.id));
    let values = [
        member.gang.to_string(),
        member.group.to_string(),
        rank.to_string(),
        member.size.to_string(),
    ];
    GANG_VARIABLES.map(String::from).into_iter().zip(values).collect()
}
