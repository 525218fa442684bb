//! The stored form of a job's specification. Queries name its keys, and old rows must stay readable,
//! so a key never changes. Give a new one a default.

use std::collections::BTreeMap;

use rusqlite::{Result, Row, RowIndex};
use serde::{Deserialize, Serialize};
use slotwise_formats::elastic::ElasticSpec;
use slotwise_formats::gang::MemberEntry;
use slotwise_formats::given::Given;
use slotwise_formats::inheritance::Inheritance;
use slotwise_formats::job::AlternativeEntry;
use slotwise_formats::script::Script;
use slotwise_formats::spec::{Adopted, Spec};
use slotwise_formats::streams::StreamPatterns;
use slotwise_formats::syntax::Length;
use slotwise_formats::tasks::TaskGroupEntry;

use super::{from_json, to_json};

#[derive(Deserialize, Serialize)]
struct StoredSpec {
    command: Vec<String>,
    request: String,
    walltime: Length,
    or: Vec<AlternativeEntry>,
    types: BTreeMap<String, String>,
    at: Option<i64>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    begin: Option<i64>,
    checkpoint: Option<Length>,
    signal: Option<String>,
    queue: String,
    name: String,
    project: String,
    priority: i32,
    labels: BTreeMap<String, String>,
    retries: u32,
    hold: bool,
    array: Option<String>,
    groups: Vec<TaskGroupEntry>,
    elastic: Option<StoredElastic>,
    member: Option<MemberEntry>,
    adopted: Option<StoredAdoption>,
    #[serde(default)]
    inheritance: Inheritance,
    folder: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    script: Option<Script>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    streams: Option<StreamPatterns>,
    /// Left out if these are the keys whose values are not the defaults.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    given: Option<Given>,
}

#[derive(Deserialize, Serialize)]
struct StoredElastic {
    max: u32,
    threads: Option<u32>,
    items: Option<u64>,
}

#[derive(Deserialize, Serialize)]
struct StoredAdoption {
    key: String,
    digest: String,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    is_mirrored: bool,
}

/// An admitted group has no `after`, `gang` or `join` left, and its `env` has a column of its own.
pub(super) fn write_spec(spec: &Spec) -> Result<String> {
    let Spec {
        command,
        request,
        walltime,
        or,
        types,
        at,
        begin,
        checkpoint,
        signal,
        queue,
        name,
        project,
        priority,
        labels,
        retries,
        hold,
        array,
        groups,
        elastic,
        member,
        adopted,
        inheritance,
        folder,
        script,
        streams,
        given,
        after: _,
        gang: _,
        join: _,
        env: _,
    } = spec.clone();
    to_json(&StoredSpec {
        command,
        request,
        walltime,
        or,
        types,
        at,
        begin,
        checkpoint,
        signal,
        queue,
        name,
        project,
        priority,
        labels,
        retries,
        hold,
        array,
        groups,
        elastic: elastic.map(|ElasticSpec { max, threads, items }| StoredElastic {
            max,
            threads,
            items,
        }),
        member,
        adopted: adopted.map(|Adopted { key, digest, is_mirrored }| StoredAdoption {
            key,
            digest,
            is_mirrored,
        }),
        inheritance,
        folder,
        script,
        streams: Some(streams).filter(|it| *it != StreamPatterns::default()),
        given: Some(given).filter(|it| !it.iter().copied().eq(spec.unusual_keys())),
    })
}

pub(super) fn read_spec(row: &Row<'_>, column: impl RowIndex) -> Result<Spec> {
    let stored: StoredSpec = from_json(row, column)?;
    let spec = Spec {
        command: stored.command,
        request: stored.request,
        walltime: stored.walltime,
        or: stored.or,
        types: stored.types,
        at: stored.at,
        begin: stored.begin,
        checkpoint: stored.checkpoint,
        signal: stored.signal,
        queue: stored.queue,
        name: stored.name,
        project: stored.project,
        priority: stored.priority,
        labels: stored.labels,
        retries: stored.retries,
        hold: stored.hold,
        after: Vec::new(),
        array: stored.array,
        groups: stored.groups,
        elastic: stored.elastic.map(|StoredElastic { max, threads, items }| ElasticSpec {
            max,
            threads,
            items,
        }),
        gang: None,
        join: None,
        member: stored.member,
        adopted: stored.adopted.map(|StoredAdoption { key, digest, is_mirrored }| Adopted {
            key,
            digest,
            is_mirrored,
        }),
        inheritance: stored.inheritance,
        env: BTreeMap::new(),
        folder: stored.folder,
        script: stored.script,
        streams: stored.streams.unwrap_or_default(),
        given: Given::new(),
    };
    Ok(Spec { given: stored.given.unwrap_or_else(|| spec.unusual_keys().collect()), ..spec })
}
