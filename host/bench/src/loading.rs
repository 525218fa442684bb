//! How long policies take to load.

use std::path::Path;
use std::time::Instant;

use anyhow::Result;
use slotwise_formats::scenario::Scenario;
use slotwise_sandbox::{PolicyLoader, Sandbox};

use crate::lab::{Lab, best_of, succeed, timed};

pub(crate) fn run(lab: &Lab, plugin: &Path) -> Result<()> {
    let file = lab.write("one.toml", "cluster = [{ shape = 'core=1' }]\njobs = []")?;
    let cache = lab.folder.path().join("cache");
    let policy_config = Scenario::read(Path::new(&file))?.policy_config(Path::new(&file));
    let [bundled] = best_of(10, [()], |()| {
        let began = Instant::now();
        let active_policies = PolicyLoader::new(Sandbox::new(policy_config.limits, Some(&cache))?)
            .instantiate(&policy_config);
        Ok(active_policies.map(|_| began.elapsed())?)
    })?;
    let plan = |flags: &[&str]| {
        timed(|| succeed(lab.slotwise(&["plan", &file]).args(flags).env("SLOTWISE_CACHE", &cache)))
    };
    let [whole] = best_of(10, [()], |()| plan(&[]))?;
    println!(
        "the default policies load from the cache in {bundled:.1?}; all of `plan` takes {whole:.1?}"
    );

    let Ok(plugin) = plugin.canonicalize() else {
        println!("skipped: there is no {}; `slotwise plugin build` makes it", plugin.display());
        return Ok(());
    };
    let flags = ["--order", &plugin.display().to_string()];
    let (first, [cached]) = (plan(&flags)?, best_of(5, [()], |()| plan(&flags))?);
    let ratio = first.div_duration_f64(cached);
    println!(
        "`plan` with a large plugin: {first:.2?} at first, then {cached:.2?}, {ratio:.0} times as fast"
    );
    Ok(())
}
