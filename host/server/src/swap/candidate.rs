//! A configuration together with the bytes of its plugins, and building a generation from that.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::PathBuf;
use std::sync::Arc;

use slotwise_core::{DEFAULT_QUEUE, Hook, Policies};
use slotwise_engines::local::{Gpus, Hardware};
use slotwise_formats::cluster::{self, GroupEntry};
use slotwise_formats::config::Config;
use slotwise_formats::outage;
use slotwise_formats::policy::{Choice, queue_tree};
use slotwise_formats::quota::check_quota_levels;
use slotwise_sandbox::{ActivePolicies, Digest, LoadError, PolicyLoader, Sandbox};

use super::SwapError;
use crate::active::Active;
use crate::error::Cause;
use crate::folder::{StateFolder, mode_of_copy, write_durably};
use crate::inventory::Inventory;
use crate::store::Generation;

/// Where a pinned plugin is looked for first.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Sources {
    Files,
    Stored,
}

/// Each file is read once, so that what is tried is what is stored and made active.
pub(crate) struct Candidate {
    /// With every plugin file pinned to its digest, and the contents of the quota file.
    pub(crate) config: Config,
    files: BTreeMap<String, (Hook, Choice, Vec<u8>)>,
}

impl Candidate {
    /// Whether it has a plugin that is not bundled.
    pub(super) fn has_files(&self) -> bool {
        !self.files.is_empty()
    }
}

/// What it takes to build generations.
pub(crate) struct ConfigBuilder {
    pub(crate) folder: StateFolder,
    pub(crate) config_file: Option<PathBuf>,
    pub(crate) cache: Option<PathBuf>,
    /// This machine, for a configuration that describes no cluster.
    pub(crate) own_shape: String,
    pub(crate) gpus: Gpus,
}

fn each_file_choice(config: &mut Config, mut visit: impl FnMut(Hook, &mut Choice)) {
    for policy_config in config.policy_configs() {
        policy_config.each_choice(|hook, choice| {
            if choice.path().is_some() {
                visit(hook, choice);
            }
        });
    }
}

/// The plugins and the quota file.
pub(super) fn named_files(config: &mut Config) -> Vec<PathBuf> {
    let mut files = Vec::new();
    if let Some(path) = config.quotas.path() {
        files.push(PathBuf::from(path));
    }
    each_file_choice(config, |_, choice| files.extend(choice.path().map(PathBuf::from)));
    files
}

/// Checks the queues, the quotas and the outages. An engine's nodes are not known yet.
fn check_against_cluster(config: &Config) -> Result<(), Cause> {
    if config.engine.is_some() {
        queue_tree(&config.policy_config.queues, None)?;
        return Ok(());
    }
    let cluster = cluster::build(&config.cluster)?;
    queue_tree(&config.policy_config.queues, Some(&cluster))?;
    check_quota_levels(&config.quotas.listed, &cluster)?;
    config.accounting.check_levels(&cluster, &[])?;
    outage::build(&config.unavailable, &cluster)?;
    Ok(())
}

impl ConfigBuilder {
    pub(crate) fn new(
        folder: StateFolder,
        config_file: Option<PathBuf>,
        cache: Option<PathBuf>,
        hardware: &Hardware,
    ) -> Self {
        let (own_shape, gpus) = (hardware.shape(), hardware.gpus().clone());
        Self { folder, config_file, cache, own_shape, gpus }
    }

    pub(crate) fn read_config(&self) -> Result<Config, SwapError> {
        let mut config = Config::default();
        if let Some(path) = &self.config_file {
            // An empty file would be valid, but is far more likely one that is being written.
            if fs::metadata(path).is_ok_and(|file| file.is_file() && file.len() == 0) {
                return Err(SwapError::EmptyFile(path.clone()));
            }
            config = Config::read(path).map_err(SwapError::invalid)?;
        }
        if config.engine.is_none() && config.cluster.is_empty() {
            config.cluster.push(GroupEntry::of_shape(self.own_shape.clone()));
        }
        let file = self.config_file.clone().unwrap_or_default();
        check_against_cluster(&config).map_err(|cause| SwapError::InFile { file, cause })?;
        Ok(config)
    }

    pub(crate) fn gather(
        &self,
        mut config: Config,
        sources: Sources,
    ) -> Result<Candidate, SwapError> {
        config.quotas.pin().map_err(SwapError::invalid)?;
        let (mut files, mut error) = (BTreeMap::new(), None);
        each_file_choice(&mut config, |hook, choice| {
            let source = choice.source();
            if !files.contains_key(&source) {
                match self.read_plugin(choice, sources) {
                    Ok(bytes) => {
                        let digest = Some(Digest::of(&bytes).to_string());
                        files.insert(
                            source.clone(),
                            (hook, Choice { digest, ..choice.clone() }, bytes),
                        );
                    }
                    Err(cause) => {
                        error.get_or_insert(SwapError::from(cause.of(hook, choice)));
                    }
                }
            }
            if let Some((_, pinned, _)) = files.get(&source) {
                choice.digest = choice.digest.take().or_else(|| pinned.digest.clone());
            }
        });
        error.map_or(Ok(Candidate { config, files }), Err)
    }

    fn read_plugin(&self, choice: &Choice, sources: Sources) -> Result<Vec<u8>, LoadError> {
        let stored = || fs::read(self.folder.component(choice)?).ok();
        let first = if sources == Sources::Stored { stored() } else { None };
        let bytes = first
            .map_or_else(|| PolicyLoader::read(choice), Ok)
            .or_else(|error| stored().ok_or(error))?;
        Digest::of(&bytes).check_pin(choice).map(|()| bytes)
    }

    pub(super) fn new_sandbox(&self, config: &Config) -> Result<Sandbox, SwapError> {
        Ok(Sandbox::new(config.policy_config.limits, self.cache.as_deref())?)
    }

    pub(crate) fn build(
        &self,
        generation: Generation,
        candidate: &Candidate,
    ) -> Result<(Active, Policies), SwapError> {
        self.build_in(self.new_sandbox(&candidate.config)?, generation, candidate)
    }

    /// The sandbox has the candidate's limits.
    pub(super) fn build_in(
        &self,
        sandbox: Sandbox,
        generation: Generation,
        candidate: &Candidate,
    ) -> Result<(Active, Policies), SwapError> {
        let config = &candidate.config;
        // An engine's nodes are put in by whoever knows them.
        let groups = if config.engine.is_some() {
            Inventory::default().groups()
        } else {
            config.cluster.clone()
        };
        let cluster = Arc::new(cluster::build(&groups).map_err(SwapError::invalid)?);
        let rulebook = config.quotas.rulebook().map_err(SwapError::invalid)?;
        let (mut warnings, mut unavailable) = (rulebook.warnings(), config.unavailable.clone());
        // A generation is stored, and may be served again when the machine has other GPUs.
        if config.engine.is_none() {
            warnings.extend(self.gpus.warnings(&cluster).iter().map(ToString::to_string));
            unavailable.extend(self.gpus.outage(&cluster));
        }
        let outages = outage::build(&unavailable, &cluster).map_err(SwapError::invalid)?;
        let mut policy_loader = PolicyLoader::new(sandbox);
        for (hook, choice, bytes) in candidate.files.values() {
            policy_loader.provide(choice, bytes).map_err(|error| error.of(*hook, choice))?;
        }
        if let Some(shadow) = &config.shadow {
            policy_loader.instantiate(shadow)?;
        }
        let ActivePolicies { policies, loaded } =
            policy_loader.instantiate(&config.policy_config)?;
        let queues = policies.queues.keys().map(String::as_str).chain([DEFAULT_QUEUE]);
        let policy_sets =
            queues.map(|queue| (queue.to_owned(), policies.queue(queue).policy_set)).collect();
        Ok((
            Active {
                generation,
                groups,
                cluster,
                unavailable,
                outages,
                rulebook,
                warnings,
                node_warnings: Vec::new(),
                policy_loader,
                loaded,
                policy_sets,
            },
            policies,
        ))
    }

    pub(crate) fn store_components(&self, candidate: &Candidate) -> Result<(), SwapError> {
        for (_, choice, bytes) in candidate.files.values() {
            let Some(path) = self.folder.component(choice) else { continue };
            if !fs::read(&path).is_ok_and(|stored| stored == *bytes) {
                // A site's script may hold lists of users or budgets.
                let script = choice.script_language().and(choice.path());
                write_durably(&path, script.map_or(0o644, mode_of_copy), bytes)
                    .map_err(|cause| SwapError::Unwritable { file: path, cause })?;
            }
        }
        Ok(())
    }

    /// Removes the components that none of these generations uses.
    pub(super) fn sweep_components(&self, generations: Vec<Generation>) {
        let mut used = BTreeSet::new();
        for mut generation in generations {
            each_file_choice(&mut generation.config, |_, choice| {
                used.extend(self.folder.component(choice));
            });
        }
        let Ok(stored) = fs::read_dir(self.folder.components()) else { return };
        for entry in stored.flatten() {
            if !used.contains(&entry.path()) {
                let _the_next_sweep_tries_again = fs::remove_file(entry.path());
            }
        }
    }
}
