//! The limits of QOS and associations on running jobs, as quotas that stack.

use std::collections::{BTreeMap, BTreeSet};

use slotwise_core::Quotas;
use slotwise_formats::quota::RuleEntry;
use slotwise_formats::script::slurm::mebibytes;
use slotwise_formats::types::qos_type;

use super::accounts::{ROOT, name_of};
use super::levels::Levels;
use super::{Entry, LeftOut, Partitions, Result, SlurmSite, Toml};
use crate::external::slurm::gres::{CORE, scaled};

const EACH: &str = "/";

struct Rules<'a> {
    levels: &'a Levels,
    left_out: &'a mut LeftOut,
    limited: BTreeSet<&'a str>,
    rules: Vec<RuleEntry>,
}

pub(super) fn write(
    site: &SlurmSite,
    partitions: &Partitions<'_>,
    levels: &Levels,
    toml: &mut Toml,
    left_out: &mut LeftOut,
) -> Result<()> {
    let mut rules = Rules { levels, left_out, limited: BTreeSet::new(), rules: Vec::new() };
    let stacked = RuleEntry { stacks: true, ..RuleEntry::default() };
    let mut attached = BTreeSet::new();
    for (partition, qos) in partitions.all().iter().filter_map(|it| Some((it.name, it.qos?))) {
        rules.add_qos(qos, &RuleEntry { queue: Some(partition.into()), ..stacked.clone() })?;
        if !attached.insert(qos.name("Name")) {
            let what = "that several partitions share the limits of one QOS";
            rules.left_out.add_for(what, qos.name("Name"));
        }
    }
    for qos in &site.qos {
        let own =
            qos_type(qos.name("Name")).ok_or_else(|| qos.odd("Name", "a QOS needs a name"))?;
        rules.add_qos(qos, &RuleEntry { r#type: Some(own), ..stacked.clone() })?;
        if qos
            .list("Flags")
            .any(|flag| !["DenyOnLimit", "PartitionTimeLimit", "PartitionMaxNodes"].contains(&flag))
        {
            rules.left_out.add_for("Flags of QOS", qos.name("Name"));
        }
    }
    let of_qos = rules.rules.len();
    rules.add_associations(site, &stacked)?;
    let Rules { rules, left_out, .. } = rules;
    let is_enforced =
        ["limits", "safe", "all"].map(|it| site.settings.lists("AccountingStorageEnforce", it));
    if !rules.is_empty() && is_enforced == [false; 3] {
        left_out.add(
            "the limits of QOS and associations, which AccountingStorageEnforce does not enforce",
        );
        return Ok(());
    }
    if of_qos > 0 && rules.len() > of_qos {
        left_out.add("that a limit of a QOS replaces an association's; here both hold");
    }
    toml.set_list("quotas", &rules)
}

impl Rules<'_> {
    fn add_qos(&mut self, qos: &Entry, jobs: &RuleEntry) -> Result<()> {
        let each = || Some(EACH.into());
        let kinds = [
            (["GrpJobs", "GrpTRES"], jobs.clone()),
            (["MaxJobsPU", "MaxTRESPU"], RuleEntry { user: each(), ..jobs.clone() }),
            (["MaxJobsPA", "MaxTRESPA"], RuleEntry { project: each(), ..jobs.clone() }),
        ];
        for (keys, selectors) in kinds {
            let rule = self.limit(qos, qos.name("Name"), keys, selectors)?;
            self.rules.extend(rule);
        }
        Ok(())
    }

    /// A quota counts one project, so it cannot count an account with the accounts in it.
    fn add_associations(&mut self, site: &SlurmSite, stacked: &RuleEntry) -> Result<()> {
        let parents = BTreeSet::from_iter(site.own_associations().map(|it| it.name("ParentName")));
        let mut most_jobs = BTreeMap::<Option<u32>, Vec<RuleEntry>>::new();
        for entry in site.own_associations() {
            let [account, user, queue] =
                ["Account", "User", "Partition"].map(|key| entry.name(key));
            let named = |name: &str| (!name.is_empty()).then(|| name.to_owned());
            let project = named(account).filter(|_| account != ROOT || !user.is_empty());
            let selectors =
                RuleEntry { queue: named(queue), project, user: named(user), ..stacked.clone() };
            // That of an account is only the default for its users, whose rows show it too.
            let most = entry.number("MaxJobs")?;
            if !user.is_empty() {
                most_jobs
                    .entry(most)
                    .or_default()
                    .push(RuleEntry { max_jobs: most.map(u64::from), ..selectors.clone() });
            }
            if !user.is_empty() || account == ROOT || !parents.contains(account) {
                let rule = self.limit(entry, &name_of(entry), ["GrpJobs", "GrpTRES"], selectors)?;
                self.rules.extend(rule);
            }
        }
        if let [Some(most)] = Vec::from_iter(most_jobs.keys())[..] {
            let (project, user) = (Some(EACH.into()), Some(EACH.into()));
            self.rules.push(RuleEntry {
                project,
                user,
                max_jobs: Some((*most).into()),
                ..stacked.clone()
            });
        } else {
            self.rules.extend(most_jobs.into_values().flatten().filter(|it| it.max_jobs.is_some()));
        }
        Ok(())
    }

    /// The rule for the limits on jobs and on resources under these keys, if there are any.
    fn limit(
        &mut self,
        entry: &Entry,
        name: &str,
        [jobs, resources]: [&str; 2],
        mut rule: RuleEntry,
    ) -> Result<Option<RuleEntry>> {
        rule.max_jobs = entry.number(jobs)?.map(u64::from);
        for item in entry.list(resources) {
            let (resource, amount) = item.split_once('=').unwrap_or((item, ""));
            let amount = if resource == "mem" { mebibytes(amount).ok() } else { scaled(amount) };
            let amount = amount
                .ok_or_else(|| entry.odd(resources, "expected the like of cpu=64,mem=100G"))?;
            let (level, amount) = match resource {
                "node" => {
                    self.left_out
                        .add_for("limits on nodes, which are written as so many nodes' CPUs", name);
                    (Some(CORE), self.levels.cpus_of(amount))
                }
                _ => (self.levels.of(resource), amount),
            };
            let has_room = |level: &&str| {
                self.limited.len() < Quotas::LEVELS_MAX || self.limited.contains(level)
            };
            let Some(level) = level.filter(has_room) else {
                self.left_out.add_for(&format!("limits on {resource}"), name);
                continue;
            };
            self.limited.insert(level);
            let units = ((amount as f64 / self.levels.unit(level)) as u64).min(i64::MAX as u64);
            rule.max
                .entry(level.into())
                .and_modify(|most| *most = units.min(*most))
                .or_insert(units);
        }
        Ok((rule.max_jobs.is_some() || !rule.max.is_empty()).then_some(rule))
    }
}
