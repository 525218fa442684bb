//! The `share` hook over a component's export, and the keys that elastic jobs answer to.

use std::sync::Arc;

use slotwise_core::{
    Answer, Decision, ElasticJob, Grant, Job, JobId, JobState, NodeId, Phase, Process, Room, Share,
    State, UnitSet,
};
use slotwise_formats::text::excerpt;

use crate::bindings::share;
use crate::guest::{Call, Guest};
use crate::hooks::{Apportion, REFUSAL_CHARACTERS_MAX};

impl Share for Guest<Apportion> {
    fn apportion(
        &mut self,
        state: &Arc<State>,
        jobs: &[ElasticJob],
        open: &UnitSet,
    ) -> Answer<Vec<Decision>> {
        let items = jobs.iter().map(|job| job.most as usize + job.nodes.len()).sum();
        let (decisions, notes) =
            self.call(Call::new(state, items), |store, Apportion(apportion)| {
                let open = open.spans().iter().map(|&span| span.into()).collect();
                apportion.call(store, (jobs.iter().map(lower).collect(), open))
            })?;
        Ok((decisions.into_iter().map(lift).collect(), notes))
    }
}

fn lower(ElasticJob { job, most, nodes, processes }: &ElasticJob) -> share::ElasticJob {
    let process = |&Process { id, node, phase }: &Process| share::Process {
        id: id.0,
        node: node.0,
        phase: match phase {
            Phase::Pending => share::Phase::Pending,
            Phase::Assigned => share::Phase::Assigned,
            Phase::Removing => share::Phase::Removing,
        },
    };
    share::ElasticJob {
        job: job.into(),
        most: *most,
        nodes: nodes.iter().map(|node| node.0).collect(),
        processes: processes.iter().map(process).collect(),
    }
}

fn lift(decision: share::Decision) -> Decision {
    let words = |text: String| excerpt(&text, REFUSAL_CHARACTERS_MAX).into();
    let room = |share::Room { node, donors }| Room {
        node: NodeId(node),
        donors: donors.into_iter().map(|jobs| jobs.into_iter().map(JobId).collect()).collect(),
    };
    match decision {
        share::Decision::Grant(share::Grant { processes, rooms, until }) => {
            Decision::Grant(Grant {
                processes,
                rooms: rooms.into_iter().map(room).collect(),
                until,
            })
        }
        share::Decision::Defer(why) => Decision::Defer(words(why)),
        share::Decision::Refuse(why) => Decision::Refuse(words(why)),
    }
}

/// The value of a key that only a process has.
pub(crate) fn number(state: &State, process: &Job, key: &str) -> Option<f64> {
    let (elastic, effort) = (process.attributes.elastic?, state.effort(process.id));
    match key {
        "threads" => Some(elastic.threads.into()),
        "left" => Some(state.work(elastic.job)?.left? as f64),
        "item-time" => state.work(elastic.job)?.item_time,
        "initialised" if matches!(process.state, JobState::Running(_)) => {
            Some(u8::from(effort.is_some()).into())
        }
        "init-time" => Some(effort?.init_time as f64),
        "investment" => Some(effort?.investment),
        _ => None,
    }
}
