//! The core's policy traits, over a component's exports.

use std::sync::Arc;

use slotwise_core::{
    Admission, Admit, Answer, Board, Defer, Deferral, Depend, Edge, Hook, JobSummary, Observation,
    Observe, Order, Outcome, Place, Preempt, Progress, State, TIME_MAX, Verdict,
};
use slotwise_formats::text::excerpt;
use wasmtime::Store;
use wasmtime::component::{ComponentExportIndex, Instance, TypedFunc};

use crate::bindings::types::{self, Job};
use crate::bindings::{admit, defer, depend, observe, select, share};
use crate::guest::{Call, Export, Guest};
use crate::host::Host;
use crate::imports::REMARK_CHARACTERS_MAX;
use crate::lowering::{Listed, list};

pub(crate) const REFUSAL_CHARACTERS_MAX: usize = 1000;

macro_rules! export {
    ($name:ident, $hook:ident, $function:literal, $parameters:ty, $answer:ty) => {
        #[derive(Clone, Copy)]
        pub(crate) struct $name(pub(crate) TypedFunc<$parameters, (Result<$answer, String>,)>);

        impl Export for $name {
            const HOOK: Hook = Hook::$hook;
            const FUNCTION: &'static str = $function;

            fn find(
                store: &mut Store<Host>,
                instance: &Instance,
                index: &ComponentExportIndex,
            ) -> wasmtime::Result<Self> {
                instance.get_typed_func(store, index).map(Self)
            }
        }
    };
}

export!(Score, Order, "score", (Vec<Listed>,), Vec<f64>);
export!(Plan, Place, "plan", (Vec<Listed>,), ());
export!(Rank, Select, "rank", (Job, Vec<select::Candidate>), Vec<f64>);
export!(Judge, Depend, "judge", (Vec<depend::Edge>,), Vec<depend::Verdict>);
export!(JudgeJobs, Defer, "judge", (Vec<Listed>,), Vec<defer::Verdict>);
export!(Review, Admit, "review", (String,), admit::Admission);
export!(Ended, Observe, "ended", (Vec<observe::Observation>,), ());
export!(RankVictims, Preempt, "rank-victims", (Option<Job>, Vec<Listed>), Vec<f64>);
export!(
    Apportion,
    Share,
    "apportion",
    (Vec<share::ElasticJob>, Vec<types::Span>),
    Vec<share::Decision>
);

impl Order for Guest<Score> {
    fn score(&mut self, state: &Arc<State>, jobs: &[JobSummary]) -> Answer<Vec<f64>> {
        self.call(Call::new(state, jobs.len()), |store, Score(score)| {
            score.call(store, (list(jobs),))
        })
    }
}

impl Place for Guest<Plan> {
    fn plan(
        &mut self,
        state: &Arc<State>,
        jobs: &[JobSummary],
        board: Box<Board>,
    ) -> (Box<Board>, Answer<()>) {
        let (call, mut lent) = (Call::new(state, board.job_count()), Some(board));
        let call = Call { board: Some(&mut lent), ..call };
        let answer = self.call(call, |store, Plan(plan)| plan.call(store, (list(jobs),)));
        (lent.expect("a call hands the board back"), answer)
    }
}

impl Depend for Guest<Judge> {
    fn judge(&mut self, state: &Arc<State>, edges: &[Edge]) -> Answer<Vec<Verdict>> {
        let call = Call::new(state, edges.len());
        let (verdicts, notes) = self.call(call, |store, Judge(judge)| {
            judge.call(store, (edges.iter().map(depend::Edge::from).collect(),))
        })?;
        let lift = |verdict| match verdict {
            depend::Verdict::Satisfied => Verdict::Satisfied,
            depend::Verdict::PlanBehind => Verdict::PlanBehind,
            depend::Verdict::Wait => Verdict::Wait,
            depend::Verdict::Never => Verdict::Never,
        };
        Ok((verdicts.into_iter().map(lift).collect(), notes))
    }
}

impl Defer for Guest<JudgeJobs> {
    fn judge(&mut self, state: &Arc<State>, jobs: &[JobSummary]) -> Answer<Vec<Option<Deferral>>> {
        let call = Call::new(state, jobs.len());
        let (verdicts, notes) =
            self.call(call, |store, JudgeJobs(judge)| judge.call(store, (list(jobs),)))?;
        let lift = |verdict| {
            let (until, why) = match verdict {
                defer::Verdict::Go => return None,
                defer::Verdict::NotBefore(defer::Delay { until, reason }) => {
                    (Some(until).filter(|&until| until <= TIME_MAX), reason)
                }
                defer::Verdict::Wait(reason) => (None, reason),
            };
            Some(Deferral { until, why: excerpt(&why, REMARK_CHARACTERS_MAX).into() })
        };
        Ok((verdicts.into_iter().map(lift).collect(), notes))
    }
}

impl Admit for Guest<Review> {
    fn review(&mut self, state: &Arc<State>, submission: &str) -> Answer<Admission> {
        let call = Call { is_alone: true, ..Call::new(state, 1) };
        let (admission, notes) =
            self.call(call, |store, Review(review)| review.call(store, (submission.into(),)))?;
        let admission = match admission {
            admit::Admission::Accept => Admission::Accept,
            admit::Admission::Amend(changes) => Admission::Amend(changes),
            admit::Admission::Refuse(message) => {
                Admission::Refuse(excerpt(&message, REFUSAL_CHARACTERS_MAX))
            }
        };
        Ok((admission, notes))
    }
}

impl Observe for Guest<Ended> {
    fn ended(&mut self, state: &Arc<State>, observations: &[Observation]) -> Answer<()> {
        let lower = |&Observation { ref job, started, ended, outcome }: &Observation| {
            observe::Observation { job: job.into(), started, ended, outcome: outcome.into() }
        };
        let call = Call::new(state, observations.len());
        self.call(call, |store, Ended(ended)| {
            ended.call(store, (observations.iter().map(lower).collect(),))
        })
    }
}

impl Preempt for Guest<RankVictims> {
    fn rank_victims(
        &mut self,
        state: &Arc<State>,
        needy: Option<&JobSummary>,
        candidates: &[JobSummary],
    ) -> Answer<Vec<f64>> {
        let call =
            Call { salt: needy.map_or(0, |job| job.id.0), ..Call::new(state, candidates.len()) };
        self.call(call, |store, RankVictims(rank)| {
            rank.call(store, (needy.map(Job::from), list(candidates)))
        })
    }
}

impl From<&Edge> for depend::Edge {
    fn from(edge: &Edge) -> Self {
        let (upstream, exit_code) = match edge.upstream {
            Progress::Waiting => (depend::Progress::Waiting, None),
            Progress::Running => (depend::Progress::Running, None),
            Progress::Ended(ending) => {
                (depend::Progress::Ended(ending.outcome.into()), ending.exit_code)
            }
        };
        Self { job: edge.job.0, on: edge.on.0, kind: edge.kind.to_string(), upstream, exit_code }
    }
}

impl From<Outcome> for types::Outcome {
    fn from(outcome: Outcome) -> Self {
        match outcome {
            Outcome::Succeeded => Self::Succeeded,
            Outcome::Failed => Self::Failed,
            Outcome::Waived => Self::Waived,
            Outcome::Cancelled => Self::Cancelled,
            Outcome::TimedOut => Self::TimedOut,
            Outcome::Preempted => Self::Preempted,
            Outcome::Lost => Self::Lost,
        }
    }
}
