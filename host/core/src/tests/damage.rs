//! Damage that is done behind the scheduler's back must be found.

use super::fixture::*;
use crate::{
    Broken, EvictedBy, Eviction, Invariant, JobId, JobState, NodeId, Outcome, State, UnitSet,
};

/// Job 1 runs, 2 waits for it, 3 is reserved, 4 has succeeded and 5 runs.
fn damaged(damage: impl FnOnce(&mut State)) -> (Invariant, Option<u64>) {
    let mut jobs = vec![job(1, 1).running(0, units(0, 1)), job(2, 1).behind(1), job(3, 1)];
    jobs[2].state = JobState::Reserved(booking(500, units(0, 1)));
    jobs.extend([job(4, 1).behind(1), job(5, 1).running(0, units(1, 2))]);
    jobs[3].state = JobState::Ended(Outcome::Succeeded.into());
    let mut state =
        Fixture::new(2, [jobs, gang(10, 1, true), fitted_tasks(20, 2)].concat()).state().clone();
    damage(&mut state);
    let Broken { invariant, job } = state.validate().unwrap_err();
    (invariant, job.map(|job| job.0))
}

fn overwrite(id: u64, with: JobState) -> impl FnOnce(&mut State) {
    move |state| state.entry_mut(JobId(id)).job.state = with
}

fn move_to(units: UnitSet) -> impl FnOnce(&mut State) {
    overwrite(5, JobState::Running(booking(0, units)))
}

#[test]
fn a_job_that_changes_without_its_indexes_is_found() {
    assert_eq!(damaged(overwrite(4, JobState::Held)), (Invariant::Queued, Some(4)));
    let later = JobState::Running(booking(7, units(0, 1)));
    assert_eq!(damaged(overwrite(1, later)), (Invariant::Booked, Some(1)));
    let started = JobState::Running(booking(500, units(0, 1)));
    assert_eq!(damaged(overwrite(3, started)), (Invariant::Reserved, Some(3)));
    assert_eq!(damaged(|it| it.entry_mut(JobId(2)).priority = 9), (Invariant::Entries, Some(2)));
    let other_user = |state: &mut State| {
        let user = state.symbols.intern("b");
        let entry = state.entry_mut(JobId(2));
        entry.user = user;
        entry.job = entry.job.clone().with(|it| it.user = "b".into());
    };
    assert_eq!(damaged(other_user), (Invariant::UserCounts, Some(2)));
}

#[test]
fn evictions_and_claims_on_the_wrong_jobs_are_found() {
    let eviction = Eviction { by: EvictedBy::Share, until: 9 };
    assert_eq!(
        damaged(|it| it.evictions.begin(JobId(2), eviction)),
        (Invariant::Evictions, Some(2))
    );
    assert_eq!(damaged(|it| it.evictions.add_claim(JobId(1))), (Invariant::Claims, Some(1)));
    assert_eq!(
        damaged(|it| it.evictions.count_round(JobId(9))),
        (Invariant::EvictionRounds, Some(9))
    );
}

#[test]
fn records_that_disagree_with_their_jobs_are_found() {
    assert_eq!(damaged(|it| it.gangs.clear()), (Invariant::Gangs, Some(10)));
    assert_eq!(damaged(|it| it.sizings = Default::default()), (Invariant::Sizings, Some(20)));
    assert_eq!(damaged(|it| it.elastic.bind(JobId(2), NodeId(0))), (Invariant::Elastic, Some(2)));
}

#[test]
fn dependency_sets_that_disagree_with_their_jobs_are_found() {
    let members = |job| (Invariant::DependencyMembers, Some(job));
    assert_eq!(damaged(|it| drop(it.entries.remove(&JobId(4)))), members(4));
    assert_eq!(damaged(|it| it.entry_mut(JobId(2)).job.after = [after(5)].into()), members(2));
    let stale = damaged(|it| it.dependencies.update(&job(1, 1)));
    assert_eq!(stale, (Invariant::DependencyLinks, Some(1)));
}

#[test]
fn units_that_do_not_exist_or_are_held_twice_are_found() {
    assert_eq!(damaged(move_to(units(1, 3))), (Invariant::UnitsExist, Some(5)));
    assert_eq!(damaged(move_to(units(0, 2))), (Invariant::RunningApart, Some(5)));
}

#[test]
fn the_message_names_the_job_and_the_invariant() {
    let broken = Broken { invariant: Invariant::Evictions, job: Some(JobId(7)) };
    assert_eq!(
        broken.to_string(),
        "an invariant is broken at job 7: only running jobs are being evicted"
    );
}
