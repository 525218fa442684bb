//! Making a scenario smaller while it still shows the same kind of finding.

use std::collections::BTreeSet;

use slotwise_formats::facts::FactTable;
use slotwise_formats::scenario::{JobEntry, Scenario};

use super::Finding;
use crate::PlayError;

/// A finding on a long queue may need all of it, and each try may take a time limit.
const TRIES_MAX: u32 = 400;

type Probe<'a> = &'a mut dyn FnMut(&Scenario) -> Result<Option<Finding>, PlayError>;

/// The finding of the first scenario that has one, shrunk.
pub(super) fn first<'a>(
    scenarios: impl IntoIterator<Item = &'a Scenario>,
    mut probe: impl FnMut(&Scenario) -> Result<Option<Finding>, PlayError>,
) -> Result<Option<Finding>, PlayError> {
    for scenario in scenarios {
        if let Some(finding) = probe(scenario)? {
            let mut shrinker = Shrinker {
                scenario: scenario.clone(),
                finding,
                probe: &mut probe,
                tries_left: TRIES_MAX,
            };
            while shrinker.round() {}
            return Ok(Some(shrinker.finding));
        }
    }
    Ok(None)
}

struct Shrinker<'a> {
    scenario: Scenario,
    finding: Finding,
    probe: Probe<'a>,
    tries_left: u32,
}

fn each_job(scenario: &mut Scenario) -> impl Iterator<Item = &mut JobEntry> {
    scenario.jobs.iter_mut().chain(scenario.steps.iter_mut().flat_map(|step| &mut step.submit))
}

/// Removes a fact from the table with this index, or from all tables.
fn remove_fact(scenario: &mut Scenario, key: &str, table: Option<usize>) {
    for (index, facts) in fact_tables(scenario).enumerate() {
        if table.is_none_or(|table| table == index) {
            facts.remove(key);
        }
    }
    let of_steps = scenario.steps.iter_mut().map(|step| &mut step.node_facts);
    for of_nodes in of_steps.chain([&mut scenario.node_facts]) {
        of_nodes.retain(|_, facts| !facts.is_empty());
    }
}

fn fact_tables(scenario: &mut Scenario) -> impl Iterator<Item = &mut FactTable> {
    let of_steps = scenario.steps.iter_mut().map(|step| (&mut step.facts, &mut step.node_facts));
    (of_steps.chain([(&mut scenario.facts, &mut scenario.node_facts)]))
        .flat_map(|(of_site, of_nodes)| of_nodes.values_mut().chain([of_site]))
}

impl Shrinker<'_> {
    /// Returns whether anything could be left out.
    fn round(&mut self) -> bool {
        let before = self.scenario.clone();
        self.thin(|scenario| &mut scenario.steps);
        self.thin(|scenario| &mut scenario.jobs);
        for step in 0..self.scenario.steps.len() {
            self.thin(|scenario| &mut scenario.steps[step].submit);
        }
        self.thin_site();
        self.thin(|scenario| &mut scenario.unavailable);
        self.thin(|scenario| &mut scenario.cluster);
        let plainer: [fn(&mut JobEntry); 8] = [
            |job| job.begin = None,
            |job| job.given = None,
            |job| job.after.clear(),
            |job| job.labels.clear(),
            |job| {
                job.name = Default::default();
                job.project = Default::default();
            },
            |job| job.user.clear(),
            |job| {
                job.priority = 0;
                job.retries = 0;
            },
            |job| job.queue = None,
        ];
        for simplify in plainer {
            self.attempt(|scenario| {
                for job in each_job(scenario) {
                    simplify(job);
                }
            });
        }
        self.attempt(|scenario| scenario.guard = Default::default());
        self.attempt(|scenario| {
            for step in &mut scenario.steps {
                step.down.clear();
                step.up.clear();
            }
        });
        self.scenario != before
    }

    fn thin_site(&mut self) {
        self.attempt(|scenario| scenario.time_zone = None);
        self.attempt(|scenario| scenario.accounts = Default::default());
        for user in self.scenario.users.clone().keys() {
            self.attempt(|scenario| drop(scenario.users.remove(user)));
        }
        let keys = fact_tables(&mut self.scenario).flat_map(|facts| facts.keys().cloned());
        for key in BTreeSet::from_iter(keys) {
            self.attempt(|scenario| remove_fact(scenario, &key, None));
            // Backwards, since a table that becomes empty takes its index with it.
            for table in (0..fact_tables(&mut self.scenario).count()).rev() {
                self.attempt(|scenario| remove_fact(scenario, &key, Some(table)));
            }
        }
    }

    /// Drops the whole list if it can, then halves of it, then quarters...
    fn thin<T>(&mut self, list: impl Fn(&mut Scenario) -> &mut Vec<T>) {
        let mut size = list(&mut self.scenario).len();
        while size > 0 {
            let mut start = 0;
            while start < list(&mut self.scenario).len() && self.tries_left > 0 {
                let end = (start + size).min(list(&mut self.scenario).len());
                if !self.attempt(|scenario| drop(list(scenario).drain(start..end))) {
                    start = end;
                }
            }
            size /= 2;
        }
    }

    /// Keeps a change if the finding survives it. One that makes the scenario invalid does not.
    fn attempt(&mut self, change: impl FnOnce(&mut Scenario)) -> bool {
        let mut smaller = self.scenario.clone();
        change(&mut smaller);
        if smaller == self.scenario || self.tries_left == 0 {
            return false;
        }
        self.tries_left -= 1;
        let Ok(Some(finding)) = (self.probe)(&smaller) else { return false };
        self.scenario = smaller;
        self.finding = finding;
        true
    }
}
