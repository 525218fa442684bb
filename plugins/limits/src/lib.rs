//! Upper bounds on what may be submitted. A bound that is not set does not apply.

use serde::{Deserialize, Serialize};
use slotwise_sdk::{Admission, Admit, Amendment, Result, Submission, plugin};

#[derive(Default, Deserialize, Serialize)]
struct Limits {
    /// In seconds.
    max_walltime: Option<u32>,
    /// If true, a longer walltime is cut to the bound instead of being refused.
    clamp_walltime: bool,
    max_cores: Option<u32>,
    max_gpus: Option<u32>,
    max_tasks: Option<u32>,
    max_jobs_per_user: Option<u32>,
    max_priority: Option<u32>,
}

impl Admit for Limits {
    fn review(&mut self, job: &Submission) -> Result<Admission> {
        let count = |level| job.counts.get(level).map_or(0, |&count| count.into());
        let bounds = [
            (
                "seconds of walltime",
                job.walltime.into(),
                self.max_walltime.filter(|_| !self.clamp_walltime),
            ),
            ("cores", count("core"), self.max_cores),
            ("GPUs", count("gpu"), self.max_gpus),
            ("tasks in an array", job.tasks, self.max_tasks),
            ("live jobs for one user", job.user_jobs + job.tasks, self.max_jobs_per_user),
            ("as a priority", job.priority.try_into().unwrap_or(0), self.max_priority),
        ];
        for (what, asked, most) in bounds {
            if let Some(most) = most.filter(|&most| asked > most.into()) {
                return Ok(Admission::Refuse(format!(
                    "queue `{}` allows at most {most} {what}, not {asked}",
                    job.queue
                )));
            }
        }
        let walltime = self.max_walltime.filter(|&most| job.walltime > most);
        Ok(if walltime.is_some() {
            Admission::Amend(Amendment { walltime, ..Amendment::default() })
        } else {
            Admission::Accept
        })
    }
}

plugin!(Limits: admit);
