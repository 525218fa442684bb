//! Generating the histories, and counting what a plugin does in them.

use std::collections::BTreeMap;

use slotwise_controller::Auditor;
use slotwise_core::{Cause, Hook};
use slotwise_formats::audit::Audit;
use slotwise_formats::scenario::Scenario;

use super::generate::{self, Dice};
use super::probes::{Prober, invalid_amendments, open, play_steps};
use super::variety::Variety;
use super::{Answers, Check};
use crate::player::{PlayError, Player};

#[derive(Default)]
pub(super) struct Survey {
    pub(super) histories: Vec<Scenario>,
    /// The first of them with a fault.
    pub(super) faulty: Option<Scenario>,
    pub(super) variety: Variety,
    pub(super) answers: BTreeMap<&'static str, Answers>,
    pub(super) submissions: Audit,
    pub(super) has_started_a_job: bool,
}

fn plain_histories(&Check { ref hooks, seed, scenarios, .. }: &Check) -> Vec<Scenario> {
    let mut all = Vec::from_iter((0..scenarios).map(|number| generate::history(seed, number)));
    if hooks.contains(&Hook::Preempt) {
        all.extend(all.clone().into_iter().map(generate::with_victims));
    }
    if hooks.contains(&Hook::Share) {
        all.extend((0..scenarios).map(|number| generate::farm(seed, number)));
    }
    all
}

impl Survey {
    pub(super) fn of(prober: &mut Prober<'_>) -> Result<Self, PlayError> {
        let (check, mut survey, mut auditor) = (prober.check, Self::default(), Auditor::default());
        let (plain, mut dice) = (plain_histories(check), Dice::of(check.seed, u64::MAX));
        prober.reporter.begin("playing histories", plain.len() as u64);
        'all: for history in &plain {
            // A history is played again once it has shown which facts and labels to give it.
            let mut has_learned = true;
            while has_learned {
                let history = survey.variety.vary(history.clone(), &mut dice)?;
                let mut player =
                    open(&check.cast(&history)?, &mut prober.policy_loader, Default::default())?;
                player.script.history.auditor = auditor;
                play_steps(&mut player, &history)?;
                auditor = std::mem::take(&mut player.script.history.auditor);
                has_learned = survey.variety.learn(&player, check);
                survey.add(history, &player, check);
                // To meet a limit again in every history would take minutes.
                let mut causes = player.history().faults.iter().map(|it| it.1.failure.cause);
                if causes.any(|cause| matches!(cause, Cause::Timeout | Cause::Limit)) {
                    break 'all;
                }
            }
            prober.reporter.advance();
        }
        Ok(Self { submissions: auditor.finish(), ..survey })
    }

    fn add(&mut self, history: Scenario, player: &Player<'_>, check: &Check) {
        for loaded in player.loaded.iter().filter(|loaded| loaded.choice == check.choice) {
            self.answers.entry(loaded.hook.name()).or_default().calls += loaded.usage.calls();
        }
        let faults = player.history().faults.iter().map(|(_, it)| (it.hook, it.failure.cause));
        let amendments = invalid_amendments(player).map(|_| (Hook::Admit, Cause::BadAnswer));
        for (hook, cause) in faults.chain(amendments) {
            let answers = self.answers.entry(hook.name()).or_default();
            match cause {
                Cause::Stalled | Cause::SetAside => continue,
                Cause::Refused | Cause::BadAnswer => answers.refused += 1,
                _ => answers.failed += 1,
            }
            self.faulty.get_or_insert_with(|| history.clone());
        }
        self.has_started_a_job |= !player.history().runs.is_empty();
        self.histories.push(history);
    }
}
