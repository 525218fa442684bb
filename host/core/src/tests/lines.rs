//! Lines that are kept from cycle to cycle read as the lists that a new scheduler makes.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};

use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};

use super::fixture::*;
use super::policies::{instance, policies};
use super::quotas::units_for_each_user;
use super::random::Dice;
use super::throttles::array;
use crate::{
    AFTER_FAILURE, Answer, Board, Cause, Dependency, Event, Failure, Hindrance, Job, JobId,
    JobState, JobSummary, Notes, OnFailure, Order, Outage, Outcome, Place, Policies, Policy, Queue,
    QueueRules, QueueTree, RetryPause, Scheduler, Scope, Scoring, Seconds, Shortcuts, State,
    Window, types,
};

#[derive(Clone, Copy, Debug)]
struct Setup {
    scoring: Scoring,
    wait_limit: Option<Seconds>,
    queue_depth: Option<u32>,
    on_failure: OnFailure,
    max_running: Option<u32>,
}

#[derive(Default)]
struct Seen {
    /// Every answer of the board.
    transcript: Mutex<Vec<Option<JobSummary>>>,
    scored: AtomicUsize,
    order_fails: AtomicBool,
    place_fails: AtomicBool,
}

struct Witness {
    name: Arc<str>,
    scoring: Scoring,
    shortcuts: Shortcuts,
    seen: Arc<Seen>,
}

impl Setup {
    fn policies(self, takes_shortcuts: bool, seen: &Arc<Seen>) -> Policies {
        let Self { scoring, wait_limit, queue_depth, on_failure, max_running } = self;
        let all = Shortcuts { skips_when_full: false, scoring: Some(scoring), pulls_jobs: true };
        let shortcuts = if takes_shortcuts { all } else { Shortcuts::default() };
        let witness =
            || Box::new(Witness { name: "w".into(), scoring, shortcuts, seen: seen.clone() });
        let mut policies = policies();
        policies.queues.insert("urgent".into(), Queue { priority: 1, policy_set: 0 });
        let rules = QueueRules { max_running, ..QueueRules::default() };
        policies.tree = Arc::new(QueueTree::new(&[("x".into(), rules)].into()).unwrap());
        let set = &mut policies.sets[0];
        set.order = vec![(1.0, instance(witness()))];
        set.place = instance(witness());
        (set.wait_limit, set.queue_depth, set.on_failure) = (wait_limit, queue_depth, on_failure);
        policies
    }
}

impl Policy for Witness {
    fn name(&self) -> &Arc<str> {
        &self.name
    }

    fn discard(&mut self) {}

    fn shortcuts(&self) -> Shortcuts {
        self.shortcuts
    }
}

fn unless<T>(fails: &AtomicBool, answer: T) -> Answer<T> {
    match fails.load(Ordering::Relaxed) {
        true => Err(Failure::new(Cause::Error, "gave up")),
        false => Ok((answer, Notes::default())),
    }
}

impl Order for Witness {
    fn score(&mut self, state: &Arc<State>, jobs: &[JobSummary]) -> Answer<Vec<f64>> {
        self.seen.scored.fetch_add(jobs.len(), Ordering::Relaxed);
        let score = |job: &JobSummary| match self.scoring {
            Scoring::Lasting => f64::from(job.walltime % 3) - 1.0,
            Scoring::ByOwner => ((state.now() + i64::from(job.user.0)) % 2) as f64,
        };
        unless(&self.seen.order_fails, jobs.iter().map(score).collect())
    }
}

/// Reads all jobs. Then it backfills beside the first that must wait, and takes some bookings back.
impl Place for Witness {
    fn plan(
        &mut self,
        state: &Arc<State>,
        _: &[JobSummary],
        mut board: Box<Board>,
    ) -> (Box<Board>, Answer<()>) {
        let (now, mut transcript) = (state.now(), self.seen.transcript.lock().unwrap());
        let mut note = |job: Result<Option<JobSummary>, Failure>| {
            transcript.push(job.clone().unwrap());
            job.unwrap().map(|job| job.id)
        };
        let soon = |board: &mut Board, after| {
            Ok(board.next_job_before(after, now + 1 + now.rem_euclid(30))?.map(|(job, _)| job))
        };
        let (mut last, mut head) = (None, None);
        while let Some(job) = note(board.next_job(last, false)) {
            note(board.next_bookable_job(last));
            note(soon(&mut board, last));
            note(board.next_job(last.replace(job), true));
            let later = board.earliest(job, now, None).unwrap().filter(|it| it.start > now);
            head = head.or(later.map(|offer| (job, offer.start)));
        }
        last = None;
        while let Some(job) = note(board.next_startable_job(last, head)) {
            last = Some(job);
            head.take_if(|(head, _)| *head == job);
            board.book_earliest(job, now, Some(now)).unwrap().unwrap();
            note(board.next_startable_job(None, None));
            note(board.next_bookable_job(last));
            note(soon(&mut board, None));
            if (job.0 + now.unsigned_abs()) % 5 == 0 {
                board.unbook(job).unwrap();
            }
        }
        (board, unless(&self.seen.place_fails, ()))
    }
}

fn new_jobs(id: u64, now: i64, other: JobId, dice: &mut Dice) -> Vec<Job> {
    let (user, queue) = (dice.one_of(&["a", "b", "c"]), dice.one_of(&["default", "x", "urgent"]));
    let mut one = job(id, dice.one_of(&[1, 1, 2, 4]));
    let mut ways = one.alternatives.to_vec();
    ways[0].walltime = 5 + dice.below(40) as u32;
    ways.extend(job(id, 1).alternatives.iter().filter(|_| dice.below(8) == 0).cloned());
    one.alternatives = ways.into();
    let kind = dice.one_of(&[after(0).kind, AFTER_FAILURE.into()]);
    let jobs = match dice.below(14) {
        0 => array(id, 4, 1 + dice.below(2) as u32),
        1 | 2 => vec![one.depending(Dependency { kind, ..after(other.0) })],
        3 => vec![one.with(|it| it.begin = Some(now + 12))],
        4 => vec![one.with_type(types::BESTEFFORT, "")],
        5 => vec![one.with_type(types::TIMESHARING, "*,*")],
        6 if dice.below(6) == 0 => vec![one.dated(now + 30)],
        7 | 8 => {
            let shared: Arc<[_]> = Arc::from([after(other.0)]);
            let behind = |task| Job { after: Arc::clone(&shared), ..task };
            array(id, 4, 4).into_iter().map(behind).collect()
        }
        _ => vec![one],
    };
    let owned =
        |job: Job| job.with(|it| (it.user, it.queue, it.retries) = (user.into(), queue.into(), 3));
    jobs.into_iter().map(|job| Job { submitted: now, ..owned(job) }).collect()
}

struct Case {
    it: Fixture,
    setup: Setup,
    seen: Arc<Seen>,
}

impl Case {
    fn new(setup: Setup, nodes: u32) -> Self {
        let (mut it, seen) = (Fixture::new(nodes, []), Arc::default());
        it.policies = setup.policies(true, &seen);
        Self { it, setup, seen }
    }

    fn cycle_as_from_scratch(&mut self, now: i64) {
        let (mut new, seen) = (Scheduler::new(self.it.state().clone()), Arc::default());
        let expected = new.cycle(now, &mut self.setup.policies(false, &seen), Scope::Starts);
        let cycle = self.it.cycle_with_faults(now, Scope::Starts);
        let transcript = std::mem::take(&mut *self.seen.transcript.lock().unwrap());
        if cycle.faults.is_empty() {
            assert_eq!(transcript, *seen.transcript.lock().unwrap());
            assert_eq!(cycle.placements, expected.placements);
        }
        for fails in [&self.seen.order_fails, &self.seen.place_fails] {
            fails.store(false, Ordering::Relaxed);
        }
    }

    fn step(&mut self, id: u64, mut dice: Dice) {
        let (jobs, now) = (self.it.jobs(), self.it.now);
        let mut pick = |is_wanted: fn(&JobState) -> bool| {
            let ids = jobs.iter().filter(|job| is_wanted(&job.state)).map(|job| job.id);
            dice.one_of(&Vec::from_iter(ids.chain([JobId(0)])))
        };
        let (any, running) = (pick(|_| true), pick(|it| matches!(it, JobState::Running(_))));
        let waiting = pick(|it| matches!(it, JobState::Waiting | JobState::Held));
        let event = match dice.below(80) {
            0..22 => return self.cycle_as_from_scratch(now + dice.one_of(&[0, 1, 1, 2, 7])),
            22..46 => Event::Submit(new_jobs(id, now, any, &mut dice)),
            46..58 => {
                Event::End(running, dice.one_of(&[Outcome::Succeeded, Outcome::Failed]).into(), now)
            }
            58 | 59 => Event::Hold(waiting),
            60..63 => Event::Release(waiting),
            63 => Event::Cancel(waiting),
            64 => dice.one_of(&[Event::Retry(any), Event::Forget(any), Event::Rejudge]),
            65 | 66 => Event::RecallRetryPause(waiting, RetryPause { failures: 4, since: now + 1 }),
            67 | 68 => {
                let hindrance = Hindrance { why: "".into(), is_lasting: false };
                Event::SetHindrances(BTreeMap::from([(waiting, hindrance)]))
            }
            69 => Event::PauseQueue("x".into(), "".into()),
            70..73 => Event::ResumeQueue(dice.one_of(&["default", "x", "urgent"]).into()),
            73 => dice.one_of(&[units_for_each_user(2), Event::SetQuotas(Arc::default())]),
            74 => Event::SetOutages(vec![Outage {
                units: units(0, 2),
                window: Window::lasting(now + 9, 9),
            }]),
            75 => {
                let Some(job) = self.it.state().job(waiting).cloned() else { return };
                self.it.apply(Event::TakeOut(vec![waiting]));
                Event::Restore(vec![job.with(|it| it.queue = "urgent".into())])
            }
            76 => return self.cycle_as_from_scratch(now - 3),
            77 => {
                self.setup.scoring = dice.one_of(&[Scoring::Lasting, Scoring::ByOwner]);
                return self.it.policies = self.setup.policies(true, &self.seen);
            }
            78 => return self.seen.order_fails.store(true, Ordering::Relaxed),
            _ => return self.seen.place_fails.store(true, Ordering::Relaxed),
        };
        let _may_be_refused = self.it.try_apply(event);
    }
}

proptest! {
    #![proptest_config(Config { cases: 40, rng_seed: RngSeed::Fixed(18), failure_persistence: None, ..Config::default() })]

    #[test]
    fn through_swaps_faults_and_rollbacks(choices: u64, rolls in prop::collection::vec(any::<u64>(), 0..250)) {
        let mut dice = Dice(choices);
        let setup = Setup {
            scoring: dice.one_of(&[Scoring::Lasting, Scoring::ByOwner]),
            wait_limit: dice.one_of(&[None, Some(15)]),
            queue_depth: dice.one_of(&[None, None, None, Some(3)]),
            on_failure: dice.one_of(&[OnFailure::Fallback, OnFailure::Fallback, OnFailure::Pause]),
            max_running: dice.one_of(&[None, Some(1)]),
        };
        let mut case = Case::new(setup, 5);
        for (index, roll) in (0..).zip(rolls) {
            case.step(1 + 4 * index, Dice(roll));
        }
    }
}

#[test]
fn a_job_is_scored_once_or_one_for_its_owner() {
    for (scoring, expected) in [(Scoring::Lasting, 50), (Scoring::ByOwner, 10)] {
        let on_failure = OnFailure::Fallback;
        let mut case = Case::new(
            Setup { scoring, wait_limit: None, queue_depth: None, on_failure, max_running: None },
            1,
        );
        case.it.submit(Vec::from_iter((1..=50).map(|id| job(id, 1))));
        for now in 0..10 {
            case.it.cycle_for(now, Scope::Starts);
        }
        assert_eq!(case.seen.scored.load(Ordering::Relaxed), expected);
    }
}

#[test]
fn a_snapshot_shares_all_jobs_but_those_beside_a_change() {
    let mut it = Fixture::new(1, Vec::from_iter((1..=1000).map(|id| job(id, 1))));
    let snapshot = Arc::clone(it.scheduler.state());
    it.apply(Event::Hold(JobId(500)));
    let is_copied = |job: &&Job| !std::ptr::eq(*job, snapshot.job(job.id).unwrap());
    assert_eq!(it.state().queued().filter(is_copied).count(), 64);
    assert_eq!(snapshot.job(JobId(500)).unwrap().state, JobState::Waiting);
}
