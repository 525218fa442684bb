//! What a configuration lacks of the cluster.

use std::collections::BTreeMap;

use slotwise_formats::text::excerpt;

use super::{Entry, SlurmSite};

const NAMES_SHOWN: usize = 8;

/// Values with which a key does nothing.
const NEUTRAL: [&str; 15] = [
    "",
    "0",
    "0 min",
    "00:00:00",
    "1.000000",
    "(null)",
    "ALL",
    "cluster",
    "INFINITE",
    "N/A",
    "NO",
    "NONE",
    "OFF",
    "UNLIMITED",
    "preempt/none",
];

/// How the settings begin that bear on when jobs run. The rest are about daemons, files and tasks.
const SCHEDULING: [&str; 8] = [
    "JobSubmitPlugins",
    "Licenses",
    "OverTimeLimit",
    "Preempt",
    "PrioritySiteFactor",
    "PriorityUsageResetPeriod",
    "PriorityWeight",
    "SuspendTime",
];

/// These only count, or only decide what a job asks for, which a log has anyway.
const WITHOUT_EFFECT: [&str; 14] = [
    "Cluster",
    "Default",
    "DefaultTime",
    "DefCpuPerGPU",
    "DefMemPerCPU",
    "DefMemPerGPU",
    "DefMemPerNode",
    "Hidden",
    "JobDefaults",
    "NodeIndices",
    "SuspendTimeout",
    "TotalCPUs",
    "TotalNodes",
    "TRES",
];

/// These decide only whether a job is accepted.
const AT_SUBMISSION: [&str; 12] = [
    "AllocNodes",
    "Allow",
    "Deny",
    "DisableRootJobs",
    "GrpSubmit",
    "JobSubmitPlugins",
    "MaxMemPer",
    "MaxSubmit",
    "MaxTRES",
    "MaxWall",
    "Min",
    "RootOnly",
];

fn begins_with_any(key: &str, beginnings: &[&str]) -> bool {
    beginnings.iter().any(|it| key.get(..it.len()).is_some_and(|key| key.eq_ignore_ascii_case(it)))
}

/// Each kind of thing, with the names of those that it concerns.
#[derive(Default)]
pub(super) struct LeftOut(BTreeMap<String, Vec<String>>);

impl LeftOut {
    pub(super) fn add(&mut self, what: &str) {
        self.0.entry(what.into()).or_default();
    }

    pub(super) fn add_for(&mut self, what: &str, name: &str) {
        let names = self.0.entry(what.into()).or_default();
        if names.last().is_none_or(|last| last != name) {
            names.push(name.into());
        }
    }

    /// Adds every key that has an effect, and that nothing has read.
    pub(super) fn add_unread(&mut self, site: &SlurmSite) {
        for (key, value) in unread(&site.settings).filter(|it| begins_with_any(it.0, &SCHEDULING)) {
            self.add(&format!("{key}={}{}", excerpt(value, 80), remark(key)));
        }
        let name_of = |key| move |entry: &Entry| entry.name(key).to_owned();
        self.add_keys("partitions", &site.partitions, name_of("PartitionName"));
        self.add_keys("QOS", &site.qos, name_of("Name"));
        let own = site.own_associations();
        self.add_keys("associations", own, super::accounts::name_of);
    }

    fn add_keys<'a>(
        &mut self,
        kind: &str,
        entries: impl IntoIterator<Item = &'a Entry>,
        name_of: impl Fn(&Entry) -> String,
    ) {
        for entry in entries {
            let name = name_of(entry);
            for (key, _) in unread(entry) {
                self.add_for(&format!("{key} of {kind}{}", remark(key)), &name);
            }
        }
    }

    pub(super) fn sentences(self) -> Vec<String> {
        let sentence = |(what, names): (String, Vec<String>)| {
            let shown = Vec::from_iter(names.iter().take(NAMES_SHOWN).map(|it| excerpt(it, 60)));
            let (what, shown) = (excerpt(&what, 300), shown.join(", "));
            match names.len() {
                0 => what,
                1..=NAMES_SHOWN => format!("{what}: {shown}"),
                count => format!("{what}: {shown} and {} more", count - NAMES_SHOWN),
            }
        };
        self.0.into_iter().map(sentence).collect()
    }
}

fn unread(entry: &Entry) -> impl Iterator<Item = (&str, &str)> {
    let is_among =
        |word: &str, words: &[&str]| words.iter().any(|it| it.eq_ignore_ascii_case(word));
    entry
        .unread()
        .filter(move |(key, value)| !is_among(value, &NEUTRAL) && !is_among(key, &WITHOUT_EFFECT))
}

fn remark(key: &str) -> &'static str {
    let is_running_limit = begins_with_any(key, &["MaxTRESRunMins"]);
    if begins_with_any(key, &AT_SUBMISSION) && !is_running_limit {
        " (a log's jobs have passed it)"
    } else {
        ""
    }
}
