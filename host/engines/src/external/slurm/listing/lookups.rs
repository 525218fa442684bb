//! What decides whether a partition takes a job, but is not the controller's to tell. Each answer is
//! looked up when it is first needed, and kept until `slurm.conf` is read again.

use std::cell::{OnceCell, RefCell};
use std::collections::HashMap;

use super::{JobRecord, Pairs};
use crate::Owner;
use crate::external::slurm::commands::run;

/// A longer chain of parents is taken for a loop.
const DEPTH_MAX: usize = 64;

type Groups = Option<Vec<String>>;

/// `None` is the answer where a lookup has failed.
#[derive(Debug, Default)]
pub struct Lookups {
    /// Its name in the accounting database, if there is one.
    cluster: Option<String>,
    /// By user and group at submission.
    groups: RefCell<HashMap<(u32, u32), Groups>>,
    /// By account. The root's is empty.
    parents: RefCell<HashMap<String, Option<String>>>,
    /// A line of `NAME|FLAG,FLAG` for each QOS.
    qos: OnceCell<Option<String>>,
}

impl Lookups {
    pub(super) fn new(config: &Pairs) -> Self {
        let has_database = config.text("AccountingStorageType").is_ok_and(|it| it.ends_with("dbd"));
        let cluster = config.text("ClusterName").ok().filter(|_| has_database).map(String::from);
        Self { cluster, ..Self::default() }
    }

    /// `list` has names between commas.
    pub fn is_in_a_group(&self, job: &JobRecord, list: &str) -> Option<bool> {
        let (uid, gid, mut groups) = (job.user_id, job.group_id, self.groups.borrow_mut());
        let look_up = || crate::group_names(Owner { uid, gid }).ok();
        let own = groups.entry((uid, gid)).or_insert_with(look_up).as_ref()?;
        Some(list.split(',').any(|name| own.iter().any(|it| it == name)))
    }

    /// Whether the job's account, or one above it, is in a list.
    pub fn is_under_an_account(&self, job: &JobRecord, list: &str) -> Option<bool> {
        let (mut account, mut parents) = (job.account.clone(), self.parents.borrow_mut());
        for _ in 0..DEPTH_MAX {
            if list.split(',').any(|it| it.eq_ignore_ascii_case(&account)) {
                return Some(true);
            } else if account.is_empty() {
                return Some(false);
            }
            account = parents.entry(account).or_insert_with_key(|it| self.parent(it)).clone()?;
        }
        None
    }

    fn parent(&self, account: &str) -> Option<String> {
        let cluster = format!("cluster={}", self.cluster.as_ref()?);
        let lines =
            sacctmgr(&["assoc", &cluster, &format!("account={account}"), "format=parentname"])?;
        // The lines of its users are empty.
        Some(lines.lines().find(|line| !line.is_empty()).unwrap_or_default().into())
    }

    /// Whether the job's QOS may lift a partition's `TimeLimit`, `MinNodes` or `MaxNodes`.
    pub fn lifts(&self, job: &JobRecord, limit: &str) -> bool {
        if self.cluster.is_none() {
            return false;
        }
        let Some(lines) = self.qos.get_or_init(|| sacctmgr(&["qos", "format=name,flags"])) else {
            return true;
        };
        let flag = format!("Partition{limit}");
        let lifts = |(name, flags): (&str, &str)| {
            job.qos.split(',').any(|it| it == name) && flags.split(',').any(|it| it == flag)
        };
        lines.lines().filter_map(|line| line.split_once('|')).any(lifts)
    }
}

fn sacctmgr(words: &[&str]) -> Option<String> {
    let shown = run("sacctmgr", &[&["--noheader", "--parsable2", "show"], words].concat());
    shown.inspect_err(|cause| tracing::warn!("{cause}")).ok()
}
