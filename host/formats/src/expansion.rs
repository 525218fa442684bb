//! Limits on what a short file may stand for.
//!
//! Each job has limits of its own. These hold for all jobs of a file together.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

use foldhash::HashSet;
use serde_json::Value;
use slotwise_core::{Dependency, Job, JobId};

use crate::policy::{PolicyTable, QueueTable, Queues, ancestors};
use crate::spec::Spec;
use crate::tasks::Layout;

const FRAMES_MAX: usize = 10_000_000;
const LINKS_MAX: usize = 2_000_000;
const COPIED_BYTES_MAX: usize = 256 << 20;
const NAMED_BYTES_MAX: u64 = 256 << 20;
/// What a string takes in a list or a table, besides its text.
const STRING_BYTES: usize = 48;
/// What a table takes with its first entry.
const TABLE_BYTES: usize = 640;

/// The limit that a file has passed.
#[derive(Debug, thiserror::Error)]
#[expect(missing_docs, reason = "the messages say it all")]
pub enum TooLarge {
    #[error("brings the file above {FRAMES_MAX} frames; split the file")]
    Frames,
    #[error(
        "brings the file above {LINKS_MAX} links between jobs; wait for fewer tasks, or split the file"
    )]
    Links,
    #[error(
        "brings the file above {} MiB of what jobs, nodes and queues inherit; shorten the labels, types, commands, jobspecs, properties or settings that many of them share",
        COPIED_BYTES_MAX >> 20
    )]
    Copies,
    #[error(
        "the graphs and jobspecs that it names have more than {} MiB in all; name fewer",
        NAMED_BYTES_MAX >> 20
    )]
    NamedFiles,
}

/// What a file has stood for so far.
#[derive(Default)]
pub(crate) struct Expansion {
    frames: usize,
    links: usize,
    /// The runs of ids that are waited for, each with the whole job whose tasks share that wait.
    spans: HashSet<(JobId, Dependency)>,
    /// How many of those are in the list that was last inherited.
    inherited_spans: Option<usize>,
    copied_bytes: usize,
    named_bytes: u64,
}

impl Expansion {
    /// Counts the frames of a job. With a `chunk`, a million of them can be a single task.
    pub(crate) fn add_frames(&mut self, layout: &Layout) -> Result<(), TooLarge> {
        self.frames += layout.groups().iter().map(|group| group.frames().len()).sum::<usize>();
        if self.frames > FRAMES_MAX { Err(TooLarge::Frames) } else { Ok(()) }
    }

    /// Counts the dependencies of a job's tasks. A list that neighbours share counts once.
    pub(crate) fn add_links(&mut self, tasks: &[Job]) -> Result<(), TooLarge> {
        self.inherited_spans = None;
        for alike in tasks.chunk_by(|a, b| Arc::ptr_eq(&a.after, &b.after)) {
            self.links += alike[0].after.len();
        }
        if self.links > LINKS_MAX { Err(TooLarge::Links) } else { Ok(()) }
    }

    /// Counts the dependencies that a task has from an earlier one. Neighbours share what the list
    /// costs, but each task has its own place in every run of ids.
    pub(crate) fn add_inherited_links(
        &mut self,
        task: &Job,
        previous: Option<&Job>,
    ) -> Result<(), TooLarge> {
        if !previous.is_some_and(|previous| Arc::ptr_eq(&previous.after, &task.after)) {
            self.add_links(std::slice::from_ref(task))?;
        }
        let count = || task.after.iter().filter(|dependency| dependency.is_span()).count();
        let spans = *self.inherited_spans.get_or_insert_with(count);
        self.add_copies(spans, size_of::<JobId>())
    }

    /// Counts each id in the runs that a job or its tasks wait for, since the scheduler links to each.
    pub(crate) fn add_spans(&mut self, tasks: &[Job]) -> Result<(), TooLarge> {
        for alike in tasks.chunk_by(|a, b| Arc::ptr_eq(&a.after, &b.after)) {
            let job = &alike[0];
            for span in job.after.iter().filter(|dependency| dependency.is_span()) {
                let whole = job.group().map_or(job.id, |group| group.job);
                if self.spans.insert((whole, span.clone())) {
                    let length = span.through.0.saturating_sub(span.on.0);
                    self.links = self.links.saturating_add(length as usize);
                }
            }
        }
        if self.links > LINKS_MAX { Err(TooLarge::Links) } else { Ok(()) }
    }

    /// Counts text that is written once, and is about to be copied.
    pub(crate) fn add_copies(&mut self, copies: usize, bytes: usize) -> Result<(), TooLarge> {
        self.copied_bytes += copies * bytes;
        if self.copied_bytes > COPIED_BYTES_MAX { Err(TooLarge::Copies) } else { Ok(()) }
    }

    /// Counts what the groups of a job are about to copy from it, and the job from its queue.
    pub(crate) fn add_spec(&mut self, spec: &Spec, queues: &Queues) -> Result<(), TooLarge> {
        if let Some(queue) = queues.get(&spec.queue) {
            self.add_copies(spec.groups.len().max(1), table_bytes(&queue.types))?;
        }
        if spec.groups.is_empty() {
            return Ok(());
        }
        let Spec { name, project, queue, command, folder, types, labels, .. } = spec;
        let texts = strings_bytes([name, project, queue].into_iter().chain(command).chain(folder));
        self.add_copies(spec.groups.len(), texts + table_bytes(types) + table_bytes(labels))
    }

    /// Counts the policies that each queue gets a copy of: `shared`, and those of the queues above it.
    pub(crate) fn add_queues<'a>(
        &mut self,
        queues: &BTreeMap<String, QueueTable>,
        shared: impl IntoIterator<Item = &'a PolicyTable>,
    ) -> Result<(), TooLarge> {
        let shared: usize = shared.into_iter().map(policy_bytes).sum();
        self.add_copies(queues.len(), size_of::<QueueTable>() + shared)?;
        let mut known = BTreeMap::new();
        for (name, above) in queues.values().flat_map(|queue| ancestors(queues, queue)) {
            self.add_copies(1, *known.entry(name).or_insert_with(|| policy_bytes(&above.policy)))?;
        }
        Ok(())
    }

    /// Counts a file that is about to be read. If it is missing, reading it will say so.
    pub(crate) fn add_file(&mut self, path: &Path) -> Result<(), TooLarge> {
        self.named_bytes += path.metadata().map_or(0, |file| file.len());
        if self.named_bytes > NAMED_BYTES_MAX { Err(TooLarge::NamedFiles) } else { Ok(()) }
    }
}

/// The memory that a copy of the strings takes.
pub(crate) fn strings_bytes<'a>(strings: impl IntoIterator<Item = &'a String>) -> usize {
    strings.into_iter().map(|text| STRING_BYTES + text.len()).sum()
}

/// The memory that a copy of the table takes.
pub(crate) fn table_bytes(table: &BTreeMap<String, String>) -> usize {
    strings_bytes(table.keys().chain(table.values()))
}

fn policy_bytes(policy: &PolicyTable) -> usize {
    serde_json::to_value(policy).map_or(0, |value| value_bytes(&value))
}

/// The memory that a copy of the entries takes.
pub(crate) fn entries_bytes<'a>(
    entries: impl IntoIterator<Item = (&'a String, &'a Value)>,
) -> usize {
    entries.into_iter().map(|(key, value)| strings_bytes([key]) + value_bytes(value)).sum()
}

fn value_bytes(value: &Value) -> usize {
    match value {
        Value::String(text) => strings_bytes([text]),
        Value::Array(list) => size_of::<Value>() + list.iter().map(value_bytes).sum::<usize>(),
        Value::Object(table) => TABLE_BYTES + entries_bytes(table),
        _ => size_of::<Value>(),
    }
}
