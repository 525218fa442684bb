//! Fair share: the lowest karma goes first.

mod karma;

use karma::Karma;
use slotwise_sdk::{Job, Order, Result, plugin};

impl Order for Karma {
    fn score(&mut self, jobs: &[Job]) -> Result<Vec<f64>> {
        // Subtracting gives no -0, which would be shown as such.
        Ok(self.of(jobs)?.into_iter().map(|karma| 0.0 - karma).collect())
    }
}

plugin!(Karma: order; ScoresByOwner);

#[cfg(test)]
mod tests {
    use slotwise_sdk::testing::{self, Usage, symbol, with_world};

    use super::*;

    const DAY: i64 = 86_400;

    fn job(user: &str, project: &str) -> Job {
        Job { user: symbol(user), project: symbol(project), ..testing::job(1) }
    }

    /// Ada has 3/4 of what was used and 1/2 of what was asked for.
    fn history() -> [Job; 3] {
        let usage = [
            Usage { user: "ada", project: "p", used: 300, asked: 400, ..Usage::default() },
            Usage { user: "bo", project: "q", used: 100, asked: 400, ..Usage::default() },
        ];
        with_world(|world| world.usage = usage.into());
        [job("ada", "p"), job("bo", "q"), job("cy", "p")]
    }

    #[test]
    fn by_default_the_users_two_shares_count_once_each_and_the_projects_not() -> Result {
        assert_eq!(Karma::default().score(&history())?, [-1.25, -0.75, 0.0]);
        Ok(())
    }

    #[test]
    fn each_term_has_its_coefficient_and_targets_are_in_percent() -> Result {
        let karma = Karma {
            used_by_project: 4.0,
            used_by_user: 2.0,
            asked_by_user: 8.0,
            user_targets: [("ada".into(), 25.0)].into(),
            project_targets: [("p".into(), 50.0)].into(),
            ..Karma::default()
        };
        assert_eq!(karma.of(&history())?, [1.0 + 1.0 + 2.0, 1.0 + 0.5 + 4.0, 1.0]);
        Ok(())
    }

    #[test]
    fn with_no_history_only_targets_count_and_default_is_just_a_name() -> Result {
        let karma = Karma { user_targets: [("default".into(), 50.0)].into(), ..Karma::default() };
        assert_eq!(karma.of(&[job("ada", ""), job("default", "")])?, [0.0, -1.0]);
        Ok(())
    }

    #[test]
    fn only_the_window_and_the_groups_queues_count() -> Result {
        let used = |user, queue, at| Usage { user, queue, at, used: 1, ..Usage::default() };
        with_world(|world| {
            (world.now, world.queue_groups) = (40 * DAY, vec![vec!["default", "twin"]]);
            world.usage = vec![
                used("ada", "default", 10 * DAY),
                used("bo", "default", 10 * DAY - 1),
                used("bo", "other", 39 * DAY),
                used("cy", "twin", 40 * DAY),
            ];
        });
        let jobs = ["ada", "bo", "cy"].map(|user| job(user, ""));
        assert_eq!(Karma::default().of(&jobs)?, [0.5, 0.0, 0.5]);
        assert_eq!(Karma { window_days: 7, ..Karma::default() }.of(&jobs)?, [0.0, 0.0, 1.0]);
        Ok(())
    }

    #[test]
    fn only_a_users_oldest_job_gets_a_remark() -> Result {
        let [ada, ..] = history();
        Karma::default().of(&[ada, Job { id: 2, ..ada }])?;
        let remarks = with_world(|world| world.remarks.clone());
        assert!(matches!(&remarks[..], [(1, remark)] if remark.contains("75% of what was used")));
        Ok(())
    }
}
