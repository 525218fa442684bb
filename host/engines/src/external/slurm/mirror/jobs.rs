//! All of Slurm's jobs, as a mirror.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::Arc;

use slotwise_core::{DEFAULT_QUEUE, Ending, Outcome, Seconds, Time};
use slotwise_formats::engine::Slurm;
use slotwise_formats::types::qos_types;

use super::holdings::{Hardware, request_for, rough_request};
use crate::external::slurm::destination::behind_gates;
use crate::external::slurm::listing::JobRecord;
use crate::external::slurm::obstacle::Obstacle;
use crate::external::slurm::requests::{Need, is_eligible, need, terms_of};
use crate::external::slurm::rules::Rules;
use crate::external::slurm::task_list::TaskList;
use crate::external::{
    ExternalJob, Mirror, MirroredEnd, MirroredJob, MirroredRun, Stage, UNLIMITED, identity,
};

/// How many waiting tasks of one array are mirrored. The next come in as these start.
const TASKS_MAX: usize = 10_000;
/// How many of all arrays together are, beyond the first of each.
const ALL_TASKS_MAX: usize = 200_000;
/// The reason that Slurm gives for a task whose array runs as many as it may.
const THROTTLED: &str = "JobArrayTaskLimit";

/// Makes a [`Mirror`], record by record.
pub(super) struct Builder<'a> {
    settings: &'a Slurm,
    rules: &'a Rules<'a>,
    hardware: &'a Hardware<'a>,
    now: Time,
    jobs: Vec<MirroredJob>,
    identities: HashSet<String>,
    /// By array, how many of its tasks run or could start.
    begun: HashMap<u32, usize>,
    /// By the option that is not understood, how many waiting jobs have it, and the id of the first.
    unsupported: BTreeMap<&'static str, (usize, u32)>,
    tasks: usize,
    tasks_left_out: usize,
}

impl<'a> Builder<'a> {
    pub(super) fn new(
        settings: &'a Slurm,
        (rules, hardware): (&'a Rules<'a>, &'a Hardware<'a>),
        records: impl Iterator<Item = &'a JobRecord>,
        now: Time,
    ) -> Self {
        let mut begun = HashMap::new();
        for job in records.filter(|it| it.array_max_tasks > 0 && !it.is_pending()) {
            *begun.entry(job.array_job_id).or_default() += usize::from(job.outcome().is_none());
        }
        let (jobs, identities, unsupported) = Default::default();
        let (tasks, tasks_left_out) = (0, 0);
        Self {
            settings,
            rules,
            hardware,
            now,
            jobs,
            identities,
            begun,
            unsupported,
            tasks,
            tasks_left_out,
        }
    }

    /// Of two records of one job, the first counts.
    pub(super) fn add(&mut self, job: &JobRecord) {
        match job.is_pending() {
            true => self.add_pending(job),
            false => self.add_started(job, job.outcome()),
        }
    }

    /// For a record of the accounting, in which a run that was requeued has ended too.
    pub(super) fn add_past(&mut self, job: &JobRecord) {
        self.add_started(job, job.outcome().or(Some(Outcome::Lost)));
    }

    fn add_started(&mut self, job: &JobRecord, outcome: Option<Outcome>) {
        let nodes = self.hardware.held_by(job);
        // It was cancelled while it waited.
        if nodes.is_empty() && outcome.is_some() {
            return;
        }
        let walltime = walltime_of(job);
        let terms = self.terms(job, request_for(&nodes), walltime);
        let run = MirroredRun { start: job.charged_from(), walltime, nodes };
        let stage = match outcome {
            Some(outcome) => Stage::Ended(run, end_of(job, outcome)),
            None if job.is_completing() => Stage::Completing,
            None if job.is_suspended() => Stage::Suspended,
            None => Stage::Running(run),
        };
        self.push(terms, stage);
    }

    fn add_pending(&mut self, job: &JobRecord) {
        // A list that cannot be read leaves the array as one job.
        let list = TaskList::of(job);
        let count = list.as_ref().map_or(1, TaskList::count);
        let itself = list.is_none().then_some(None);
        let tasks = list.iter().flat_map(TaskList::tasks).map(Some).chain(itself);
        let (terms, obstacle) = match self.need_of(job, count) {
            Ok(need) => {
                let terms = self.terms(job, need.request.to_string(), need.walltime);
                (ExternalJob { or: need.alternatives(), ..terms }, None)
            }
            Err(obstacle) => {
                (self.terms(job, rough_request(job), walltime_of(job)), Some(obstacle))
            }
        };
        let room = ALL_TASKS_MAX.saturating_sub(self.tasks).clamp(1, TASKS_MAX).min(count);
        self.tasks += room - 1;
        self.tasks_left_out += count - room;
        for task in tasks.take(room) {
            let stage = match (self.hold_of(job), &obstacle) {
                (_, Some(Obstacle::Reservation(name))) => {
                    Stage::Held(format!("waits in Slurm's reservation `{name}`"))
                }
                (Some(reason), _) => Stage::Held(format!("is held back by Slurm: {reason}")),
                (None, Some(obstacle)) => Stage::Held(format!("cannot start, since {obstacle}")),
                (None, None) => Stage::Waiting,
            };
            self.push(ExternalJob { key: job.key(task), ..terms.clone() }, stage);
        }
    }

    /// Slurm starts a job whose options `place` does not support, so it is planned without them.
    fn need_of(&mut self, job: &JobRecord, tasks: usize) -> Result<Need, Obstacle> {
        let gated =
            behind_gates(job, self.settings).filter(|_| !self.settings.partition.is_empty());
        let partitions =
            gated.map_or_else(|| job.partition.split(',').collect(), |(_, behind)| behind);
        let option = match need(job, &partitions, self.rules) {
            Err(Obstacle::Unsupported(option)) => option,
            understood => return understood,
        };
        self.unsupported.entry(option).or_insert((0, job.job_id)).0 += tasks;
        let (licenses, tres_per_socket) = Default::default();
        let plain = JobRecord {
            het_job_id: 0,
            contiguous: false,
            licenses,
            tres_per_socket,
            ..job.clone()
        };
        match need(&plain, &partitions, self.rules) {
            Err(Obstacle::Unsupported(_)) => {
                need(&JobRecord { features: String::new(), ..plain }, &partitions, self.rules)
            }
            understood => understood,
        }
    }

    /// Why Slurm would not start this job, or its array's next task, even on an idle cluster.
    fn hold_of<'j>(&mut self, job: &'j JobRecord) -> Option<&'j str> {
        if !is_eligible(job, self.now) {
            return Some(match job.standing.reason.as_str() {
                // Slurm gives a reason only once its scheduler has looked at the job.
                "None" if !job.dependency.is_empty() => "Dependency",
                "None" => "BeginTime",
                reason => reason,
            });
        }
        if job.array_max_tasks == 0 {
            return None;
        }
        let begun = self.begun.entry(job.array_job_id).or_default();
        *begun += 1;
        (*begun > job.array_max_tasks as usize).then_some(THROTTLED)
    }

    fn push(&mut self, job: ExternalJob, stage: Stage) {
        if self.identities.insert(identity(&job.key).into()) {
            self.jobs.push(MirroredJob { job: Arc::new(job), stage });
        }
    }

    fn terms(&self, job: &JobRecord, request: String, walltime: u32) -> ExternalJob {
        let Slurm { queues, gates, .. } = self.settings;
        let queue_of = |name| queues.get(name).or_else(|| Some(&gates.get(name)?.queue));
        let queue = job.partition.split(',').find_map(queue_of);
        // Slurm gives no name, or this one, for an id that this machine does not know.
        let user = match job.user_name.as_str() {
            "" | "nobody" => job.user_id.to_string(),
            name => name.into(),
        };
        // A job may list several, and has the first unless another starts it sooner.
        let types = qos_types(job.qos.split(',').next().unwrap_or(""));
        let queue = queue.map_or(DEFAULT_QUEUE, String::as_str);
        ExternalJob { user, types, ..terms_of(job, queue, request, walltime) }
    }

    pub(super) fn finish(mut self, mut warnings: Vec<String>) -> Mirror {
        for (option, (count, first)) in &self.unsupported {
            warnings.push(format!(
                "waiting jobs that are planned with no regard to {option}: {count}, such as Slurm's job {first}"
            ));
        }
        let suspended = self.jobs.iter().filter(|it| it.stage == Stage::Suspended).count();
        let counts = [
            (
                "tasks of large arrays that are mirrored only as earlier ones start",
                self.tasks_left_out,
            ),
            ("suspended jobs show as held, and what they keep counts as load", suspended),
        ];
        let counts = counts.into_iter().filter(|&(_, count)| count > 0);
        warnings.extend(counts.map(|(what, count)| format!("{what}: {count}")));
        self.jobs.sort_by_key(|it| it.job.submitted);
        Mirror { jobs: self.jobs, warnings, ..Mirror::default() }
    }
}

fn walltime_of(job: &JobRecord) -> Seconds {
    let limit = job.time_limit.map(|minutes| minutes.saturating_mul(60));
    limit.filter(|it| (1..UNLIMITED).contains(it)).unwrap_or(UNLIMITED)
}

fn end_of(job: &JobRecord, outcome: Outcome) -> MirroredEnd {
    MirroredEnd {
        ending: Ending { outcome, exit_code: job.status() },
        at: job.end_time,
        why: job.why_ended(),
    }
}
