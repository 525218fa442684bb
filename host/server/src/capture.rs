//! Live cycles as scenarios that `slotwise plan` reproduces.

use std::fs;
use std::io;
use std::path::PathBuf;

use slotwise_core::State;
use slotwise_formats::scenario::Scenario;
use slotwise_sandbox::Digest;

use crate::active::Active;
use crate::folder::{StateFolder, write_durably};

const CAPTURES_KEPT: usize = 20;

/// Plugins are named by their stored copies, since their own files may have changed since.
pub(crate) fn scenario(folder: &StateFolder, active: &Active, state: &State) -> Scenario {
    let config = &active.generation.config;
    let mut policy_config = config.policy_config.clone();
    policy_config.each_choice(|_, choice| {
        if let Some(digest) =
            choice.digest.as_deref().and_then(Digest::parse).filter(|_| choice.path().is_some())
        {
            choice.plugin = folder.component(&digest).to_string_lossy().into_owned();
        }
    });
    let description = format!("captured in generation {}", active.generation.number);
    let accounting = config.accounting.clone();
    Scenario {
        description,
        accounting,
        ..Scenario::capture(state, active.groups.clone(), policy_config, config.quotas.clone())
    }
}

/// Keeps the scenario of a cycle with a fault, in place of the oldest.
pub(crate) fn keep(folder: &StateFolder, scenario: &Scenario, cycle: u64) -> io::Result<PathBuf> {
    let path = folder.captures().join(format!("fault-{}-{cycle:09}.json", scenario.now.0));
    write_durably(&path, &serde_json::to_vec(scenario)?)?;
    let mut kept: Vec<PathBuf> =
        fs::read_dir(folder.captures())?.flatten().map(|entry| entry.path()).collect();
    kept.retain(|path| path.extension().is_some_and(|extension| extension == "json"));
    kept.sort();
    for old in kept.iter().rev().skip(CAPTURES_KEPT) {
        fs::remove_file(old)?;
    }
    Ok(path)
}
