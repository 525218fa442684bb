//! A slot set that is carried from cycle to cycle is the one that would be built anew.

use std::sync::Arc;

use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};

use super::fixture::*;
use super::policies::{instance, policies};
use super::random::Dice;
use crate::board::Call;
use crate::{
    Alternative, Answer, Board, Cause, Event, EvictedBy, Eviction, Failure, Job, JobId, JobSummary,
    NODE, Notes, Outage, Outcome, Place, Policy, Request, Scheduler, Scope, Shape, State, Term,
    Time, Window, types,
};

impl Fixture {
    /// A cycle, which must have the plan and the slots of a scheduler that has had no earlier one.
    pub(super) fn cycle_as_from_scratch(&mut self, now: Time, scope: Scope) {
        let (mut new, mut its_policies) = (Scheduler::new(self.state().clone()), policies());
        its_policies.tree = Arc::clone(&self.policies.tree);
        let expected = new.cycle(now, &mut its_policies, scope);
        let cycle = self.cycle_with_faults(now, scope);
        if cycle.faults.is_empty() && &**self.policies.sets[0].place.name() == "simple" {
            assert_eq!(cycle.placements, expected.placements);
            assert_eq!(cycle.evictions, expected.evictions);
        }
    }

    /// Every slot of the kept workspace, as the next cycle would begin with it, against a new one's.
    fn check_slots(&mut self) {
        let state = Arc::clone(self.scheduler.state());
        let kept = self.scheduler.workspace.take().unwrap_or_default();
        let [mut kept, mut new] =
            [kept, Default::default()].map(|it| Board::new(Arc::clone(&state), true, it));
        assert_eq!(kept.slots(), new.slots());
        self.scheduler.workspace = Some(kept.finish().1);
    }
}

/// Books every job, takes every other booking back, and then fails if it is to.
struct Fickle(Arc<str>, bool);

impl Policy for Fickle {
    fn name(&self) -> &Arc<str> {
        &self.0
    }

    fn discard(&mut self) {}
}

impl Place for Fickle {
    fn plan(
        &mut self,
        state: &Arc<State>,
        jobs: &[JobSummary],
        mut board: Box<Board>,
    ) -> (Box<Board>, Answer<()>) {
        for job in jobs {
            let offer = board.book_earliest(job.id, state.now(), None).unwrap();
            board.free(None, Window::lasting(state.now(), 1)).unwrap();
            if offer.is_some() && job.id.0 % 2 == 0 {
                board.unbook(job.id).unwrap();
            }
        }
        let failure = Failure::new(Cause::Error, "gave up");
        (board, if self.1 { Err(failure) } else { Ok(((), Notes::default())) })
    }
}

fn new_job(id: u64, now: Time, dice: &mut Dice) -> Job {
    let cores = |count| Term::whole("core", count);
    let parts = match dice.below(6) {
        0 => vec![Term::whole(NODE, 1)],
        1 => {
            vec![Term { inside: vec![cores(2), Term::whole("memory", 30)], ..Term::whole(NODE, 1) }]
        }
        2 => vec![cores(1), Term { inside: vec![cores(3)], ..Term::whole(NODE, 1) }],
        _ => vec![cores(1 + dice.below(5) as u32)],
    };
    let only =
        Alternative { request: Request::new(parts), walltime: 10 + 10 * dice.below(30) as u32 };
    let job = Job::waiting(JobId(id), now, Arc::default(), only);
    match dice.below(30) {
        0 => job.dated(now + 40),
        1 => job.with_type(types::TIMESHARING, "*,*"),
        _ => job,
    }
}

fn step(it: &mut Fixture, id: u64, mut dice: Dice) {
    let (ids, now) =
        (Vec::from_iter(it.state().running().map(|job| job.id).chain([JobId(0)])), it.now);
    let (job, unit) = (dice.one_of(&ids), 104 * dice.below(8) as u32 + dice.below(4) as u32);
    let event = match dice.below(60) {
        0..18 => {
            it.cycle_as_from_scratch(now + dice.one_of(&[-3, 0, 1, 5, 10, 30]), Scope::Starts);
            return it.check_slots();
        }
        18..36 => Event::Submit(vec![new_job(id, now, &mut dice)]),
        36..49 => Event::End(job, Outcome::Succeeded.into(), now),
        49 | 50 => Event::ImposeWalltime(job, 10 + 10 * dice.below(30) as u32),
        51 | 52 => Event::Shrink(job, units(unit, unit + 1), now),
        53 => Event::Redate(job, now - 20),
        54 => Event::Unstart(job),
        55 if dice.below(4) == 0 => {
            Event::Evicting(job, Eviction { by: EvictedBy::Container, until: now + 5 })
        }
        55 | 56 => {
            let window = Window::lasting(now + dice.one_of(&[0, 20]), 50);
            Event::SetOutages(vec![Outage { units: units(unit, unit + 150), window }])
        }
        57 => return it.policies = policies(),
        roll => {
            let fickle: Box<dyn Place> = Box::new(Fickle("fickle".into(), roll == 58));
            return it.policies.sets[0].place = instance(fickle);
        }
    };
    let _may_be_refused = it.try_apply(event);
}

proptest! {
    #![proptest_config(Config { cases: 24, rng_seed: RngSeed::Fixed(18), failure_persistence: None, ..Config::default() })]

    #[test]
    fn through_swaps_faults_and_rollbacks(guard in 0..2u32, rolls in prop::collection::vec(any::<u64>(), 0..300)) {
        let inside = vec![Shape::new("core", 4, vec![]), Shape::new("memory", 100, vec![])];
        let cluster = cluster_of(vec![Shape::new(NODE, 8, inside)]);
        let mut it = Fixture::on(Arc::clone(&cluster));
        it.apply(Event::Reshape(cluster, 7 * guard));
        for (id, roll) in (1..).zip(rolls) {
            step(&mut it, id, Dice(roll));
        }
    }
}

proptest! {
    #![proptest_config(Config { cases: 600, rng_seed: RngSeed::Fixed(18), failure_persistence: None, ..Config::default() })]

    #[test]
    fn an_offer_beside_a_booking_is_the_same_before_the_slots_hold_that_as_after(rolls: [u64; 6]) {
        let inside = vec![Shape::new("core", 4, vec![]), Shape::new("memory", 100, vec![])];
        let mut it = Fixture::on(cluster_of(vec![Shape::new(NODE, 3, inside)]));
        let job = |id: u64| new_job(id, 0, &mut Dice(rolls[id as usize])).with(|it| it.start_at = None);
        it.submit([1, 2, 3].map(job));
        it.cycle_for(0, Scope::Starts);
        it.submit([4, 5].map(job));

        let state = Arc::clone(it.scheduler.state());
        let queues = [state.summary(JobId(4)).unwrap().queue].into_iter().collect();
        let (mut board, mut dice) = (Board::new(state, false, Box::default()), Dice(rolls[0]));
        board.open(&Call { queues, is_besteffort: false }, None);
        board.book_earliest(JobId(4), 0, None).unwrap();
        let (from, latest) = (dice.one_of(&[0, 0, 50]), dice.one_of(&[None, Some(100)]));
        let before = board.earliest(JobId(5), from, latest).unwrap();
        board.free(None, Window::lasting(0, 1)).unwrap();
        assert_eq!(before, board.earliest(JobId(5), from, latest).unwrap());
    }
}
