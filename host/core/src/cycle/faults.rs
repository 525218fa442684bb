//! Noting a cycle's faults, and telling the owners of the jobs that cause them.

use std::sync::Arc;

use super::{Draft, Scope};
use crate::policy::withheld::{Offence, Withheld};
use crate::{Cause, Failure, Fault, Hook, JobSummary, Reason, Recovery, State, Symbol, offence};

impl Draft {
    /// A failure that is the policy's own.
    pub(super) fn report(
        &mut self,
        state: &State,
        queues: &[Symbol],
        (hook, policy): (Hook, &Arc<str>),
        failure: Failure,
        recovery: Recovery,
    ) {
        if failure.cause == Cause::Interrupted {
            self.cycle.is_interrupted = true;
            return;
        }
        self.cycle.faults.push(Fault {
            queues: names(state, queues),
            hook,
            policy: Arc::clone(policy),
            failure,
            recovery,
            offenders: Vec::new(),
            barred_user: None,
        });
    }

    /// A job is named in a fault once, when it is found. Every forecast has a remark for its owner.
    pub(super) fn report_withheld(
        &mut self,
        state: &State,
        (hook, policy): (Hook, &Arc<str>),
        withheld: Withheld,
        recovery: Recovery,
    ) {
        if matches!(recovery, Recovery::Waiting | Recovery::NothingReleased)
            && let Some(time) = withheld.retry_at
        {
            self.wake_at(time);
        }
        for (job, message) in withheld.jobs.into_values().filter(|_| self.scope == Scope::Forecast)
        {
            let remark = match message {
                Some(message) => offence(hook, policy, &message, &recovery),
                None => format!(
                    "is kept from the {hook} policy `{policy}` for a while, since too many of its owner's jobs break that; {recovery}"
                ),
            };
            self.cycle.notes.remarks.push((job, remark));
        }
        if let Some(Offence { failure, offenders, queues, barred_user }) = withheld.offence {
            self.cycle.faults.push(Fault {
                queues: names(state, &queues),
                hook,
                policy: Arc::clone(policy),
                failure,
                recovery,
                offenders,
                barred_user: barred_user.and_then(|user| state.text(user)).map(Arc::from),
            });
        }
    }

    /// Where a failure would pause the queue, the jobs that break a policy wait instead.
    pub(super) fn hold_back(
        &mut self,
        state: &State,
        (hook, policy): (Hook, &Arc<str>),
        withheld: Withheld,
        jobs: &mut Vec<JobSummary>,
    ) {
        if withheld.is_empty() {
            return;
        }
        for job in withheld.among(jobs) {
            self.leave_out(job.id, || Reason::BreaksPolicy { hook, policy: Arc::clone(policy) });
        }
        *jobs = withheld.others(jobs).into_owned();
        self.report_withheld(state, (hook, policy), withheld, Recovery::Waiting);
    }

    /// Whether a fault of this cycle has paused the queue.
    pub(super) fn is_paused(&self, state: &State, queue: Symbol) -> bool {
        let mut pauses =
            self.cycle.faults.iter().filter(|fault| fault.recovery == Recovery::Paused);
        pauses.any(|fault| fault.queues.contains(state.queue_name(queue)))
    }

    /// Why the queues of the last fault go unplanned.
    pub(super) fn reason_of_fault(&self) -> Reason {
        self.cycle
            .faults
            .iter()
            .rfind(|fault| fault.offenders.is_empty())
            .and_then(pause_cause)
            .map_or(Reason::NoPolicy, |cause| Reason::Paused { cause })
    }
}

pub(super) fn pause_cause(Fault { hook, policy, recovery, .. }: &Fault) -> Option<Arc<str>> {
    (*recovery == Recovery::Paused).then(|| format!("its {hook} policy `{policy}` failed").into())
}

fn names(state: &State, queues: &[Symbol]) -> Vec<Arc<str>> {
    let mut names = Vec::from_iter(queues.iter().map(|&queue| Arc::clone(state.queue_name(queue))));
    names.sort();
    names.dedup();
    names
}
