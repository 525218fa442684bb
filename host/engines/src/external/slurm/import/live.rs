//! Asking a running Slurm to describe itself.

use super::{Entry, Result, SlurmSite};
use crate::external::slurm::commands::{renounce_writing, run};

/// Without it, `sacctmgr` leaves out each account's parent.
pub(super) const ASSOCIATIONS: &str = "format=Cluster,Account,ParentName,User,Partition,Share,Priority,GrpJobs,GrpTRES,GrpSubmit,GrpWall,GrpTRESMins,GrpTRESRunMins,MaxJobs,MaxTRES,MaxSubmit,MaxWall";

pub(super) fn ask() -> Result<SlurmSite> {
    renounce_writing();
    let config = run("scontrol", &["show", "config"])?;
    // Plugins' settings follow the controller's, and some have the same keys.
    let pairs = config.lines().rev().filter_map(|line| line.split_once('='));
    let mut site = SlurmSite {
        settings: Entry::new("`scontrol show config`", pairs),
        nodes: show("node")?,
        partitions: show("partition")?,
        ..SlurmSite::default()
    };
    if site.has_topology() {
        site.switches = show("topology")?;
    }
    if site.has_database() {
        let cluster = format!("cluster={}", site.settings.name("ClusterName"));
        site.associations = table(&["assoc", &cluster, ASSOCIATIONS])?;
        site.qos = table(&["qos"])?;
        site.users = table(&["user"])?;
    }
    if site.settings.text("PrivateData").is_some() {
        site.left_out.add("whatever PrivateData hides from this user; an operator sees all");
    }
    if !show("reservation")?.is_empty() {
        site.left_out.add("reservations; to keep a replay off their nodes, add `unavailable`");
    }
    Ok(site)
}

/// Comments and reasons come last, so what looks like a key in one of them is not taken for it.
fn show(subject: &str) -> Result<Vec<Entry>> {
    let text = run("scontrol", &["--all", "--oneliner", "show", subject])?;
    let place = format!("`scontrol show {subject}`");
    let entry =
        |line: &str| Entry::new(&place, line.rsplit(' ').filter_map(|it| it.split_once('=')));
    Ok(text.lines().filter(|line| line.contains("Name=")).map(entry).collect())
}

fn table(words: &[&str]) -> Result<Vec<Entry>> {
    let text = run("sacctmgr", &[&["--parsable2", "show"], words].concat())?;
    Entry::of_table(&format!("`sacctmgr show {}`", words[0]), &text)
}

impl SlurmSite {
    pub(super) fn has_topology(&self) -> bool {
        ["topology/tree", "topology/block"]
            .iter()
            .any(|it| self.settings.lists("TopologyPlugin", it))
    }

    pub(super) fn has_database(&self) -> bool {
        self.settings.lists("AccountingStorageType", "accounting_storage/slurmdbd")
    }
}
