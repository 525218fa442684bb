//! `slotwise test`.

use std::path::PathBuf;
use std::time::{Duration, SystemTime};

use anyhow::{Context, Result, bail, ensure};
use clap::Args;
use slotwise_harness::{Case, Suite, Verdict, junit};

use crate::policy_flags::PolicyFlags;
use crate::{Status, output};

const WATCH_PACE: Duration = Duration::from_millis(200);

#[derive(Args)]
pub(crate) struct Test {
    /// Scenario files, or folders to look for them in
    #[arg(default_value = "tests", value_name = "PATH")]
    paths: Vec<PathBuf>,
    /// Rewrite the expectations to what happens now; write them, in a file that has none
    #[arg(long)]
    bless: bool,
    /// Run again whenever a scenario or one of its plugins changes
    #[arg(long, conflicts_with = "bless")]
    watch: bool,
    /// Also write the results to this file as JUnit XML
    #[arg(long, value_name = "FILE")]
    junit: Option<PathBuf>,
    #[command(flatten)]
    policies: PolicyFlags,
}

impl Test {
    pub(crate) fn execute(self) -> Result<Status> {
        loop {
            let began = SystemTime::now();
            let files = Suite::files(&self.paths);
            let cases = self.run(&files)?;
            if !self.watch {
                return status(&cases);
            }
            output::note("waiting for a change");
            let plugins = cases.iter().flat_map(|case| &case.plugins);
            let stamps = || -> Vec<Option<SystemTime>> {
                let files = Suite::files(&self.paths).into_iter().chain(plugins.clone().cloned());
                files.map(|file| file.metadata().and_then(|file| file.modified()).ok()).collect()
            };
            let seen = stamps();
            let changed_meanwhile =
                seen.iter().flatten().any(|time| (began..SystemTime::now()).contains(time));
            while !changed_meanwhile && stamps() == seen {
                std::thread::sleep(WATCH_PACE);
            }
            // Whatever writes the file may not have finished.
            std::thread::sleep(WATCH_PACE);
            output::text("")?;
        }
    }

    fn run(&self, files: &[PathBuf]) -> Result<Vec<Case>> {
        let adjust = |policy_config| self.policies.apply(policy_config).map_err(Into::into);
        let cases = Suite { blesses: self.bless, adjust: Some(&adjust) }
            .run(files, |case| drop(output::text(case)));
        let passed = cases
            .iter()
            .filter(|case| matches!(case.verdict, Verdict::Passed | Verdict::Blessed))
            .count();
        output::text(format_args!("{passed} passed, {} failed", cases.len() - passed))?;
        if let Some(path) = &self.junit {
            std::fs::write(path, junit(&cases))
                .with_context(|| format!("cannot write {}", path.display()))?;
        }
        Ok(cases)
    }
}

fn status(cases: &[Case]) -> Result<Status> {
    ensure!(!cases.is_empty(), "there are no scenarios there; they end in .toml, .json or .jsonl");
    if let Some(Case { file, verdict: Verdict::Broken(error), .. }) =
        cases.iter().find(|case| matches!(case.verdict, Verdict::Broken(_)))
    {
        bail!(slotwise_formats::Error::new(file, slotwise_formats::text::printable(error)));
    }
    Ok(Status::success_if(cases.iter().all(|case| !matches!(case.verdict, Verdict::Failed(_)))))
}
