//! The JSON that passes between the host and an `admit` policy.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};
use slotwise_core::{Dependency, Reach, Time};

use crate::document::{self, ParseError};
use crate::given::Given;
use crate::job::AlternativeEntry;
use crate::script::Script;
use crate::spec::Spec;
use crate::syntax::Length;
use crate::types::Types;

/// What a policy may amend.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
#[expect(missing_docs, reason = "the manual is the reference")]
pub struct EditableFields {
    pub name: String,
    pub project: String,
    pub queue: String,
    pub priority: i32,
    pub request: String,
    pub walltime: Length,
    pub labels: BTreeMap<String, String>,
    pub types: Types,
    pub retries: u32,
    pub hold: bool,
    pub begin: Option<Time>,
}

/// What a user asked for, of all that admission can change. The daemon stores it.
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
pub struct Asked {
    fields: EditableFields,
    or: Vec<AlternativeEntry>,
}

impl Asked {
    /// That of a specification which has not been admitted yet.
    pub fn of(spec: &Spec) -> Self {
        Self { fields: EditableFields::of(spec), or: spec.or.clone() }
    }

    /// Itself, unless admission has changed nothing.
    pub fn unless_same_as(self, admitted: &Spec) -> Option<Box<Self>> {
        (self != Self::of(admitted)).then(|| Box::new(self))
    }

    /// An admitted specification as it was before.
    pub fn in_place_of(&self, admitted: Spec) -> Spec {
        Spec { or: self.or.clone(), ..self.fields.clone().applied_to(admitted) }
    }

    /// All its text.
    pub fn texts(&self) -> impl Iterator<Item = &String> {
        let EditableFields { name, project, queue, request, labels, types, .. } = &self.fields;
        let tables = labels.iter().chain(types).flat_map(|(key, value)| [key, value]);
        tables.chain([name, project, queue, request]).chain(self.or.iter().map(|it| &it.request))
    }
}

/// What is known of a job's owner beside the name and the ids.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Identity {
    /// The names of the owner's groups.
    pub groups: Vec<String>,
    /// Whether the owner is an admin.
    pub is_admin: bool,
}

/// What one task would take from an idle cluster; nothing if it does not fit.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Footprint {
    /// How many nodes it would be on.
    pub nodes: usize,
    /// Its units by leaf level.
    pub counts: BTreeMap<String, u64>,
}

/// One way to run a job, as a policy is shown it.
#[derive(Clone, Debug, Serialize)]
#[expect(missing_docs, reason = "the manual is the reference")]
pub struct SizedAlternative {
    pub request: String,
    pub walltime: Length,
    #[serde(flatten)]
    pub footprint: Footprint,
}

/// What makes a submission an update of a job that waits.
#[derive(Debug, Serialize)]
pub struct Update {
    /// The job, or its first task.
    pub job: u64,
    /// Of whoever asks, who may be an admin and not the owner.
    pub uid: u32,
    /// What is to change.
    pub keys: Given,
    /// The job's terms as they were admitted.
    pub before: EditableFields,
}

/// What a policy is shown. It has no environment, which may hold secrets.
#[derive(Debug)]
#[expect(missing_docs, reason = "the manual is the reference")]
pub struct Review<'a> {
    /// With the request and the walltime of the alternative under review.
    pub spec: &'a Spec,
    pub user: &'a str,
    pub uid: u32,
    pub gid: u32,
    pub identity: &'a Identity,
    pub user_jobs: u64,
    pub accounts: &'a [String],
    pub tasks: u64,
    pub after: &'a [Dependency],
    pub alternatives: &'a [SizedAlternative],
    /// The index of the one under review.
    pub alternative: usize,
    /// The most that that one can take.
    pub reach: &'a Reach,
    pub update: Option<&'a Update>,
}

impl Review<'_> {
    /// The argument of `review`.
    pub fn to_json(&self) -> String {
        let Self { spec, identity, .. } = self;
        let Footprint { nodes, counts } = &self.alternatives[self.alternative].footprint;
        let dependency =
            |it: &Dependency| json!({"job": it.on.0, "through": it.through.0, "kind": &*it.kind});
        let mut shown = json!({
            "user": self.user,
            "uid": self.uid,
            "gid": self.gid,
            "groups": identity.groups,
            "admin": identity.is_admin,
            "accounts": self.accounts,
            "user_jobs": self.user_jobs,
            "command": spec.command,
            "folder": spec.folder,
            "tasks": self.tasks,
            "array": spec.array,
            "at": spec.at,
            "after": Vec::from_iter(self.after.iter().map(dependency)),
            "given": spec.given,
            "units": counts.values().copied().fold(0, u64::saturating_add),
            "nodes": nodes,
            "counts": counts,
            "most": {"total": self.reach.total, "per_node": self.reach.per_node},
            "alternatives": self.alternatives,
            "alternative": self.alternative,
        });
        if let Some(update) = self.update {
            shown["update"] = json!(update);
        }
        if let Some(Script { terms, has_new_request: false, .. }) = spec.script {
            shown["script"] = json!({
                "tasks": terms.tasks,
                "tasks_per_node": terms.tasks_per_node,
                "cores_per_task": terms.cores_per_task,
                "mib_per_core": terms.mib_per_core,
            });
        }
        for (key, value) in EditableFields::of(spec).to_table() {
            shown[key] = value;
        }
        shown.to_string()
    }
}

impl EditableFields {
    /// Those of a specification.
    pub fn of(spec: &Spec) -> Self {
        Self {
            name: spec.name.clone(),
            project: spec.project.clone(),
            queue: spec.queue.clone(),
            priority: spec.priority,
            request: spec.request.clone(),
            walltime: spec.walltime,
            labels: spec.labels.clone(),
            types: spec.types.clone(),
            retries: spec.retries,
            hold: spec.hold,
            begin: spec.begin,
        }
    }

    /// A specification with these in place of its own.
    pub fn applied_to(self, spec: Spec) -> Spec {
        let Self {
            name,
            project,
            queue,
            priority,
            request,
            walltime,
            labels,
            types,
            retries,
            hold,
            begin,
        } = self;
        Spec {
            name,
            project,
            queue,
            priority,
            request,
            walltime,
            labels,
            types,
            retries,
            hold,
            begin,
            ..spec
        }
    }

    /// Whether the two differ in nothing but their requests and walltimes.
    pub fn agree_with(&self, other: &Self) -> bool {
        *self == Self { request: self.request.clone(), walltime: self.walltime, ..other.clone() }
    }

    /// These with a policy's changes, and its message. A null changes nothing.
    pub fn amended(&self, changes: &str) -> Result<(Self, Option<String>), ParseError> {
        #[derive(Deserialize)]
        struct Answer {
            message: Option<String>,
            #[serde(flatten)]
            changes: Map<String, Value>,
        }
        let Answer { message, changes } = document::from_json(changes)?;
        let mut fields = self.to_table();
        fields.extend(changes.into_iter().filter(|(_, value)| !value.is_null()));
        Ok((document::from_value(fields.into())?, message))
    }

    pub(crate) fn to_table(&self) -> Map<String, Value> {
        match json!(self) {
            Value::Object(table) => table,
            _ => unreachable!("a struct is written as an object"),
        }
    }
}
