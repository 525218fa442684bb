//! Edits that were made while the daemon was down.
//!
//! A start begins with the last generation, and an edit is an ordinary swap from there. One that
//! runs no new plugin file takes a moment, so clients and jobs never see what it replaces. For
//! any other, the daemon serves first.

use std::time::{Duration, Instant};

use slotwise_formats::config::Config;

use super::candidate::Candidate;
use super::selection::Selection;
use crate::reply::ask;
use crate::request::Request;
use crate::shared::Shared;

/// How long serving waits for a swap that should be quick. A file may be on a mount that hangs.
const PATIENCE: Duration = Duration::from_secs(5);
/// How long jobs wait for a swap that changes the nodes that they could start on.
const HOLD_MAX: Duration = Duration::from_secs(30);

/// Returns when the daemon should begin to serve. `edited` is what the file says.
pub(crate) async fn take_up_edits(shared: &Shared, edited: &Config) {
    let active = shared.active();
    let last = &active.generation.config;
    if (&last.cluster, &last.unavailable) != (&edited.cluster, &edited.unavailable) {
        shared.status().cycles_held_until = Some(Instant::now() + HOLD_MAX);
    }
    let is_awaited = needs_restart(last, edited);
    let swapped = ask(&shared.loader, |reply| Request::Start { is_awaited, reply });
    if is_awaited {
        let _reported = swapped.await;
    } else {
        let _reported_when_it_ends = tokio::time::timeout(PATIENCE, swapped).await;
    }
}

/// Whether they differ in what is settled when the daemon begins to serve.
pub(super) fn needs_restart(old: &Config, new: &Config) -> bool {
    (&old.tcp, &old.engine) != (&new.tcp, &new.engine)
}

/// Whether a swap may compile or try a plugin that is not bundled.
pub(super) fn runs_new_files(old: &Config, candidate: &Candidate) -> bool {
    let new = &candidate.config;
    let has_new_setting =
        old.policy_config.limits != new.policy_config.limits || old.shadow != new.shadow;
    (has_new_setting && candidate.has_files())
        || Selection::changed(&old.policy_config, &new.policy_config).has_files()
}
