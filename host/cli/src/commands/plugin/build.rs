//! `slotwise plugin build`.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, ensure};
use clap::Args;
use serde_json::{Map, Value};
use slotwise_core::Hook;
use slotwise_formats::policy::{Choice, Limits};
use slotwise_sandbox::{LoadError, Plugin, Sandbox};
use slotwise_scaffold::Project;

use crate::{Status, output, policy_flags};

const FIX: &str = "Change the defaults. If a setting must come from the site, give an example with --set KEY=VALUE.";

#[derive(Args)]
pub(crate) struct Build {
    /// The project
    #[arg(value_name = "DIR", default_value = ".")]
    folder: PathBuf,
    /// Give a setting that the plugin cannot start without. It is only tried, and not built in
    #[arg(long, value_name = "KEY=VALUE", value_parser = policy_flags::parse_pair)]
    set: Vec<(String, Value)>,
}

impl Build {
    pub(crate) fn execute(self) -> Result<Status> {
        let (project, settings) = (Project::open(&self.folder)?, Map::from_iter(self.set));
        let Some(component) = project.build()? else {
            return check_script(&project.source(), &settings);
        };
        // Loading comes first, so that a plugin that works is never replaced by one that cannot.
        // It also leaves the compiled code in the cache, for whatever runs the plugin next.
        let sandbox = Sandbox::new(Limits::default(), Sandbox::usual_cache().as_deref())?;
        let built = format!("the plugin built from {}", self.folder.display());
        let plugin = Plugin::load(&sandbox, &component).with_context(|| built.clone())?;
        let hooks: Vec<_> = plugin.hooks().map(Hook::name).collect();
        ensure!(!hooks.is_empty(), "{built} exports no hook; give it at least one");
        start(&plugin, &settings).context(built)?;
        output::text(format_args!(
            "Built {}: `{}` for {}, {} KiB",
            project.install(&component)?.display(),
            plugin.description().name,
            hooks.join(", "),
            component.len().div_ceil(1024),
        ))?;
        Ok(Status::Success)
    }
}

fn start(plugin: &Plugin, settings: &Map<String, Value>) -> Result<()> {
    plugin.try_settings(settings).map_err(|error| match error {
        LoadError::BadSettings(message) if settings.is_empty() => {
            anyhow!("cannot start on its own defaults: {message}\n{FIX}")
        }
        error if settings.is_empty() => anyhow!("{error}\n{FIX}"),
        error => error.into(),
    })
}

/// A script runs as it is, so starting it is all there is to do.
fn check_script(path: &Path, settings: &Map<String, Value>) -> Result<Status> {
    let choice = Choice { settings: settings.clone(), ..Choice::of(&path.to_string_lossy()) };
    let plugin = policy_flags::policy_loader(Limits::default())?.plugin(&choice);
    let plugin = plugin.with_context(|| path.display().to_string())?;
    start(&plugin, settings).with_context(|| path.display().to_string())?;
    output::text(format_args!(
        "Checked {}: `{}` for {}. A script needs no build.",
        path.display(),
        plugin.description().name,
        plugin.hooks().map(Hook::name).collect::<Vec<_>>().join(", "),
    ))?;
    Ok(Status::Success)
}
