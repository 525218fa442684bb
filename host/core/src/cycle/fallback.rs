//! Asking a policy, falling back if it fails, and reporting each failure.

use std::sync::Arc;

use super::Draft;
use crate::{Cause, Failure, Hook, OnFailure, Recovery, State, Symbol};

/// Which of a hook's two policies is meant.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Choice {
    Configured,
    Fallback,
}

/// What a cycle asks of one hook.
pub(super) struct Question<'a> {
    pub(super) hook: Hook,
    /// The queues that it is about.
    pub(super) queues: &'a [Symbol],
    pub(super) on_failure: OnFailure,
    /// The name of the hook's fallback.
    pub(super) fallback: Arc<str>,
    /// What happens if the fallback fails too.
    pub(super) last_resort: Recovery,
    /// For a hook that one cycle may ask many times, the name of the configured policy. A policy
    /// that has failed is then not asked again, so that a failure costs its time limit only once.
    pub(super) repeated_for: Option<Arc<str>>,
}

impl<'a> Question<'a> {
    /// One that a cycle asks once, and without whose answer nothing is planned.
    pub(super) fn new(
        hook: Hook,
        queues: &'a [Symbol],
        on_failure: OnFailure,
        fallback: &Arc<str>,
    ) -> Self {
        let (fallback, last_resort) = (Arc::clone(fallback), Recovery::NothingPlanned);
        Self { hook, queues, on_failure, fallback, last_resort, repeated_for: None }
    }
}

impl Draft {
    /// The answer and whose it is, or `None` if nobody gave one. `ask` names the policy that fails.
    pub(super) fn ask<T>(
        &mut self,
        state: &State,
        question: Question<'_>,
        mut ask: impl FnMut(Choice) -> Result<T, (Arc<str>, Failure)>,
    ) -> Option<(T, Choice)> {
        let Question { hook, queues, on_failure, fallback, last_resort, repeated_for } = question;
        for choice in [Choice::Configured, Choice::Fallback] {
            let recovery = || match (choice, on_failure) {
                (Choice::Configured, OnFailure::Pause) => Recovery::Paused,
                (Choice::Configured, _) => Recovery::Fallback(Arc::clone(&fallback)),
                (Choice::Fallback, _) => last_resort.clone(),
            };
            let has_failed = repeated_for.as_ref().is_some_and(|configured| {
                let policy = if choice == Choice::Configured { configured } else { &fallback };
                let mut faults = self.cycle.faults.iter();
                faults.any(|it| {
                    (it.hook, &it.policy) == (hook, policy)
                        && it.recovery == recovery()
                        && it.offenders.is_empty()
                        // It is set aside for each queue by itself.
                        && (it.failure.cause != Cause::SetAside
                            || queues.iter().all(|&queue| it.queues.contains(state.queue_name(queue))))
                })
            });
            if self.cycle.is_interrupted {
                break;
            }
            if !has_failed {
                match ask(choice) {
                    Ok(answer) => return Some((answer, choice)),
                    Err((policy, failure)) => {
                        self.report(state, queues, (hook, &policy), failure, recovery());
                    }
                }
            }
            if on_failure == OnFailure::Pause {
                break;
            }
        }
        None
    }
}
