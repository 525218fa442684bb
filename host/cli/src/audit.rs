//! `--admit`, which tries `admit` policies on past jobs.

use anyhow::{Result, ensure};
use clap::Args;
use nix::unistd::User;
use slotwise_controller::Owner;
use slotwise_core::Hook;
use slotwise_formats::admission::Identity;
use slotwise_formats::audit::{Audit, AuditRow};
use slotwise_formats::policy::PolicyConfig;
use slotwise_formats::scenario::UserEntry;
use slotwise_formats::text::excerpt;
use slotwise_sim::Person;

use crate::output::{counted, or_blank, warning};
use crate::table::Table;

const ROWS_SHOWN: usize = 20;

#[derive(Args)]
pub(crate) struct AdmitFlag {
    /// Count the past jobs that this admit policy would refuse or change. Repeat it for a chain;
    /// with no POLICY, those of the configuration are asked
    #[arg(long, value_name = "POLICY", num_args = 0..=1)]
    admit: Option<Vec<String>>,
}

impl AdmitFlag {
    pub(crate) fn is_given(&self) -> bool {
        self.admit.is_some()
    }

    pub(crate) fn apply(&self, mut policy_config: PolicyConfig) -> Result<PolicyConfig> {
        let Some(plugins) = &self.admit else { return Ok(policy_config) };
        if !plugins.is_empty() {
            policy_config.choose(Hook::Admit, plugins);
        }
        let mut has_any = false;
        policy_config.each_choice(|hook, it| has_any |= hook == Hook::Admit && !it.is_none());
        ensure!(has_any, "--admit: no admit policy is configured; name one, as in --admit limits");
        Ok(policy_config)
    }
}

/// This machine's account of a log's user. One who has none is an ordinary user with no groups.
pub(crate) fn person(name: &str, admins: &[String]) -> Person {
    let account = User::from_name(name).ok().flatten();
    let owner = account.map(|it| Owner { uid: it.uid.as_raw(), gid: it.gid.as_raw() });
    let groups =
        owner.map_or(Ok(Vec::new()), slotwise_engines::group_names).unwrap_or_else(|error| {
            let name = excerpt(name, 60);
            warning(format_args!(
                "`{name}` counts as in no group, since the lookup failed: {error}"
            ));
            Vec::new()
        });
    let UserEntry { uid, gid, .. } = UserEntry::default();
    let owner = owner.unwrap_or(Owner { uid, gid });
    let is_admin = owner.uid == 0 || admins.iter().any(|admin| admin == name);
    Person { owner, identity: Identity { groups, is_admin } }
}

pub(crate) fn render(audit: &Audit) -> String {
    let Audit { jobs, refused, changed, failed, partial, messages } = audit;
    let mut text = format!(
        "Of {}{}, admit would refuse {refused} and change {changed}{}.",
        counted(*jobs as usize, "past job"),
        if *partial { " (time ran out before the rest)" } else { "" },
        or_blank((*failed > 0).then(|| format!(", and would fail on {failed}"))),
    );
    let mut table = Table::new([">JOBS", "OUTCOME", "POLICY", "SUCH AS", "MESSAGE"]);
    for AuditRow { outcome, policy, changes, message, jobs, example } in
        messages.iter().take(ROWS_SHOWN)
    {
        let outcome = format!("{outcome} {}", changes.join(", ")).trim_end().into();
        let example = format!("job {}", excerpt(example, 40));
        table.row([jobs.to_string(), outcome, policy.clone(), example, excerpt(message, 200)]);
    }
    if !messages.is_empty() {
        text += &format!("\n\n{table}");
    }
    if messages.len() > ROWS_SHOWN {
        text += &format!("\n--json has {} more.", messages.len() - ROWS_SHOWN);
    }
    text
}
