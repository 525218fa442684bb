//! What differs from site to site: facts, labels, time zones, users and accounts.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::json;
use slotwise_core::{Fact, FactId, Time};
use slotwise_formats::accounts::Accounts;
use slotwise_formats::facts::{ExpiringFact, FactEntry, FactTable, FactValue};
use slotwise_formats::given::Given;
use slotwise_formats::scenario::{JobEntry, Scenario, UserEntry};
use slotwise_formats::steps::Step;
use slotwise_formats::syntax::Instant;
use slotwise_sandbox::Lookup;

use super::Check;
use super::generate::Dice;
use crate::player::{PlayError, Player};

/// With summer time, behind UTC, off the whole hour, and a whole day from others.
const TIME_ZONES: [&str; 4] =
    ["Europe/Paris", "America/Los_Angeles", "Asia/Kathmandu", "Pacific/Kiritimati"];
const FACT_VALUES: [&str; 9] = ["0", "1", "1", "8", "250", "1000000", "-1", "0.5", "high"];
const LABEL_VALUES: [&str; 7] = ["1", "1", "3", "0.5", "-1", "large", ""];
/// The other nodes have no facts.
const NODES_WITH_FACTS: usize = 3;
const UNSET: FactEntry = FactEntry::Flag(false);

/// The facts and labels that the plugin is known to ask about.
#[derive(Default)]
pub(super) struct Variety(BTreeSet<Lookup>);

pub(super) fn node_names(scenario: &Scenario) -> Result<Vec<String>, PlayError> {
    let bare = Scenario { cluster: scenario.cluster.clone(), ..Scenario::default() };
    let (state, _) = bare.into_events().map_err(PlayError::invalid)?;
    Ok(state.cluster().nodes().map(|node| state.cluster().node_name(node).into()).collect())
}

impl Variety {
    /// Returns whether the plugin has asked about anything new.
    pub(super) fn learn(&mut self, player: &Player<'_>, check: &Check) -> bool {
        let can_be_set = |key: &str| {
            let id = FactId { key: key.into(), node: None };
            id.check(&Fact { value: "1".into(), expires: None }).is_ok()
        };
        let is_open = |lookup: &Lookup| match lookup {
            Lookup::Fact(key) => can_be_set(key) && !check.facts.contains_key(key),
            Lookup::NodeFact(key) => can_be_set(key) && !check.node_facts.contains_key(key),
            Lookup::Label(key) => can_be_set(key),
        };
        let known = self.0.len();
        for loaded in player.loaded.iter().filter(|loaded| loaded.choice == check.choice) {
            for lookup in loaded.usage.lookups().into_iter().filter(is_open) {
                if self.0.len() < Lookup::KEPT_MAX {
                    self.0.insert(lookup);
                }
            }
        }
        self.0.len() > known
    }

    /// Puts a history at some site. Its facts are gone before its last step, so that a job which
    /// waits for one to change does not look starved.
    pub(super) fn vary(&self, history: Scenario, dice: &mut Dice) -> Result<Scenario, PlayError> {
        let time_zone = (!dice.one_in(3)).then(|| dice.pick(&TIME_ZONES));
        let mut history = at_a_site(history, time_zone, dice.one_in(2));
        let (nodes, now) = (node_names(&history)?, history.now.0);
        (history.facts, history.node_facts) = self.facts(&nodes, || fact(dice, now));
        for job in &mut history.jobs {
            self.vary_job(job, now, dice);
        }
        let calm = history.steps.len().saturating_sub(2);
        for (index, step) in history.steps.iter_mut().enumerate() {
            let changes_facts = index < calm && dice.one_in(2);
            self.vary_step(step, changes_facts.then_some(&nodes), dice);
            if index == calm {
                (step.facts, step.node_facts) = self.facts(&nodes, || UNSET);
            }
        }
        Ok(history)
    }

    /// With the names of `nodes`, the step also changes the facts.
    pub(super) fn vary_step(&self, step: &mut Step, nodes: Option<&[String]>, dice: &mut Dice) {
        let now = step.at.map_or(0, |at| at.0);
        if let Some(nodes) = nodes {
            (step.facts, step.node_facts) = self.facts(nodes, || fact(dice, now));
        }
        for job in &mut step.submit {
            self.vary_job(job, now, dice);
            job.given = dice.one_in(4).then(Given::new);
        }
    }

    fn vary_job(&self, job: &mut JobEntry, now: Time, dice: &mut Dice) {
        for lookup in &self.0 {
            if let Lookup::Label(key) = lookup
                && dice.one_in(3)
            {
                job.labels.insert(key.clone(), dice.pick(&LABEL_VALUES).into());
            }
        }
        if job.elastic.is_none() && dice.one_in(10) {
            job.begin = Some(Instant(now + 900));
        }
    }

    fn facts(
        &self,
        nodes: &[String],
        mut entry: impl FnMut() -> FactEntry,
    ) -> (FactTable, BTreeMap<String, FactTable>) {
        let (mut of_site, mut of_nodes) = (FactTable::new(), BTreeMap::<_, FactTable>::new());
        for lookup in &self.0 {
            match lookup {
                Lookup::Fact(key) => drop(of_site.insert(key.clone(), entry())),
                Lookup::NodeFact(key) => {
                    for node in nodes.iter().take(NODES_WITH_FACTS) {
                        of_nodes.entry(node.clone()).or_default().insert(key.clone(), entry());
                    }
                }
                Lookup::Label(_) => {}
            }
        }
        (of_site, of_nodes)
    }
}

fn fact(dice: &mut Dice, now: Time) -> FactEntry {
    let value = FactValue::of(dice.pick(&FACT_VALUES));
    match dice.below(5) {
        0 => UNSET,
        1 => {
            let expires = Some(Instant(now + dice.pick(&[1, 600, 7200])));
            FactEntry::Expiring(ExpiringFact { value, expires })
        }
        _ => FactEntry::Lasting(value),
    }
}

/// Gives the generated users their groups, and perhaps their accounts.
pub(super) fn at_a_site(
    scenario: Scenario,
    time_zone: Option<&str>,
    has_accounts: bool,
) -> Scenario {
    let user = |uid, groups: &[&str]| UserEntry {
        uid,
        gid: uid,
        groups: groups.iter().map(|&group| group.into()).collect(),
        admin: uid == 0,
    };
    let users = [
        ("user1".into(), user(1001, &["users", "gpu"])),
        ("user2".into(), user(1002, &["users"])),
        ("user3".into(), user(0, &["admin"])),
    ];
    Scenario {
        // A machine may have no database of time zones.
        time_zone: time_zone.map(String::from).filter(|zone| {
            Scenario { time_zone: Some(zone.clone()), ..Scenario::default() }.rulebook().is_ok()
        }),
        users: users.into(),
        accounts: if has_accounts { accounts() } else { Accounts::default() },
        ..scenario
    }
}

/// Every user may name either project, so that the host refuses no job for its account.
fn accounts() -> Accounts {
    let member = |user, shares| json!({ "user": user, "shares": shares, "default": true });
    let tables = json!({
        "science": { "shares": 3 },
        "project1": {
            "parent": "science",
            "members": [member("user1", 2), member("", 1), "user2", "user3"],
        },
        "project2": { "members": [member("user2", 1), member("user3", 0), "user1", ""] },
        "unused": { "parent": "science", "shares": 0 },
    });
    serde_json::from_value(tables).expect("these accounts form a tree")
}
