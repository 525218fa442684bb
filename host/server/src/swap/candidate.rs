//! A configuration together with the bytes of its plugins, and building a generation from that.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::PathBuf;
use std::sync::Arc;

use slotwise_core::{DEFAULT_QUEUE, Hook, Policies};
use slotwise_formats::cluster::{self, GroupEntry};
use slotwise_formats::config::Config;
use slotwise_formats::outage;
use slotwise_formats::policy::{Choice, queue_tree};
use slotwise_sandbox::{ActivePolicies, Digest, LoadError, PolicyLoader, Sandbox};

use crate::StateFolder;
use crate::folder::write_durably;
use crate::inventory::Inventory;
use crate::shared::Active;
use crate::store::Generation;

/// Where a pinned plugin is looked for first.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Sources {
    Files,
    Stored,
}

/// Each file is read once, so that what is tried is what is stored and put in office.
pub(crate) struct Candidate {
    /// With every plugin file pinned to its digest, and the contents of the quota file.
    pub(crate) config: Config,
    files: BTreeMap<String, (Hook, Choice, Vec<u8>)>,
}

/// What it takes to build generations.
pub(crate) struct ConfigBuilder {
    pub(crate) folder: StateFolder,
    pub(crate) config_file: Option<PathBuf>,
    pub(crate) cache: Option<PathBuf>,
    /// This machine, for a configuration that describes no cluster.
    pub(crate) own_shape: String,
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
    let mut files = Vec::from_iter(config.quotas.path().map(PathBuf::from));
    each_file_choice(config, |_, choice| files.push(choice.plugin.clone().into()));
    files
}

impl ConfigBuilder {
    pub(crate) fn read_config(&self) -> Result<Config, String> {
        let mut config = Config::default();
        if let Some(path) = &self.config_file {
            // An empty file would be valid, but is far more likely one that is being written.
            if fs::metadata(path).is_ok_and(|file| file.is_file() && file.len() == 0) {
                return Err(format!(
                    "{}: is empty; for all the defaults, put a comment in it",
                    path.display()
                ));
            }
            config = Config::read(path).map_err(|error| error.to_string())?;
        }
        let in_file =
            |error| format!("{}: {error}", self.config_file.clone().unwrap_or_default().display());
        if config.engine.is_some() {
            return queue_tree(&config.policy_config.queues, None)
                .map(|_| config.clone())
                .map_err(in_file);
        }
        if config.cluster.is_empty() {
            config.cluster.push(GroupEntry::of_shape(self.own_shape.clone()));
        }
        let cluster = cluster::build(&config.cluster).map_err(in_file)?;
        queue_tree(&config.policy_config.queues, Some(&cluster)).map_err(in_file)?;
        outage::build(&config.unavailable, &cluster).map(|_| config).map_err(in_file)
    }

    pub(crate) fn gather(&self, mut config: Config, sources: Sources) -> Result<Candidate, String> {
        config.quotas.pin()?;
        let (mut files, mut error) = (BTreeMap::new(), None);
        each_file_choice(&mut config, |hook, choice| {
            if !files.contains_key(&choice.plugin) {
                match self.read_plugin(choice, sources) {
                    Ok(bytes) => {
                        drop(files.insert(choice.plugin.clone(), (hook, choice.clone(), bytes)))
                    }
                    Err(cause) => drop(error.get_or_insert(cause.of(hook, choice).to_string())),
                }
            }
            if let Some((.., bytes)) = files.get(&choice.plugin) {
                choice.digest.get_or_insert_with(|| Digest::of(bytes).to_string());
            }
        });
        error.map_or(Ok(Candidate { config, files }), Err)
    }

    fn read_plugin(&self, choice: &Choice, sources: Sources) -> Result<Vec<u8>, LoadError> {
        let stored =
            || fs::read(self.folder.component(&Digest::parse(choice.digest.as_ref()?)?)).ok();
        let first = if sources == Sources::Stored { stored() } else { None };
        let bytes = first
            .map_or_else(|| PolicyLoader::read(choice), Ok)
            .or_else(|error| stored().ok_or(error))?;
        Digest::of(&bytes).check_pin(choice).map(|()| bytes)
    }

    pub(crate) fn build(
        &self,
        generation: Generation,
        candidate: &Candidate,
    ) -> Result<(Active, Policies), String> {
        let config = &candidate.config;
        // An engine's nodes are put in by whoever knows them.
        let groups = if config.engine.is_some() {
            Inventory::default().groups()
        } else {
            config.cluster.clone()
        };
        let cluster = Arc::new(cluster::build(&groups)?);
        let outages = outage::build(&config.unavailable, &cluster)?;
        let rulebook = config.quotas.rulebook()?;
        let warnings = rulebook.warnings();
        let instance = || {
            let mut policy_loader = PolicyLoader::new(Sandbox::new(
                config.policy_config.limits,
                self.cache.as_deref(),
            )?);
            for (hook, choice, bytes) in candidate.files.values() {
                policy_loader.provide(choice, bytes).map_err(|error| error.of(*hook, choice))?;
            }
            config
                .shadow
                .iter()
                .try_for_each(|shadow| policy_loader.instantiate(shadow).map(drop))?;
            policy_loader
                .instantiate(&config.policy_config)
                .map(|active_policies| (policy_loader, active_policies))
        };
        let (policy_loader, ActivePolicies { policies, loaded }) =
            instance().map_err(|error: LoadError| error.to_string())?;
        let queues = policies.queues.keys().map(String::as_str).chain([DEFAULT_QUEUE]);
        let policy_sets =
            queues.map(|queue| (queue.to_owned(), policies.queue(queue).policy_set)).collect();
        Ok((
            Active {
                generation,
                groups,
                cluster,
                outages,
                rulebook,
                warnings,
                policy_loader,
                loaded,
                policy_sets,
            },
            policies,
        ))
    }

    pub(crate) fn store_components(&self, candidate: &Candidate) -> Result<(), String> {
        for (.., bytes) in candidate.files.values() {
            let path = self.folder.component(&Digest::of(bytes));
            if !fs::read(&path).is_ok_and(|stored| stored == *bytes) {
                write_durably(&path, bytes)
                    .map_err(|error| format!("{} cannot be written: {error}", path.display()))?;
            }
        }
        Ok(())
    }

    /// Removes the components that none of these generations uses.
    pub(super) fn sweep_components(&self, generations: Vec<Generation>) {
        let mut used = BTreeSet::new();
        for mut generation in generations {
            each_file_choice(&mut generation.config, |_, choice| {
                used.extend(
                    choice
                        .digest
                        .as_deref()
                        .and_then(Digest::parse)
                        .map(|digest| self.folder.component(&digest)),
                );
            });
        }
        let stored = fs::read_dir(self.folder.components())
            .into_iter()
            .flatten()
            .flatten()
            .map(|entry| entry.path());
        stored.filter(|path| !used.contains(path)).for_each(|path| drop(fs::remove_file(path)));
    }
}
