//! Slurm's command line, which finds its controller through `slurm.conf` or `$SLURM_CONF`.

use std::ffi::OsStr;
use std::process::{Command, Stdio};

use slotwise_formats::text::excerpt;

use super::error::Error;
use super::records::Listing;

/// Variables with which a shell changes what Slurm's commands do.
const STEERING: [&str; 5] = ["SBATCH_", "SCANCEL_", "SCONTROL_", "SINFO_", "SQUEUE_"];

/// Returns what the program printed, or what it complained of.
pub(super) fn run<T: AsRef<OsStr>>(
    program: &'static str,
    arguments: &[T],
) -> Result<Vec<u8>, Error> {
    let mut command = Command::new(program);
    for (name, _) in std::env::vars_os() {
        if STEERING.iter().any(|prefix| name.as_encoded_bytes().starts_with(prefix.as_bytes())) {
            command.env_remove(name);
        }
    }
    // Otherwise the list of an array's tasks is cut short.
    command.args(arguments).env("SLURM_BITSTR_LEN", "0").stdin(Stdio::null());
    let output = command.output().map_err(|cause| Error::CannotRun { program, cause })?;
    if output.status.success() {
        return Ok(output.stdout);
    }
    let complaint = String::from_utf8_lossy(&output.stderr);
    Err(Error::Failed { program, complaint: excerpt(&complaint.trim().replace('\n', "; "), 300) })
}

/// The jobs and the nodes.
pub(super) fn look() -> Result<Listing, Error> {
    let jobs = list("squeue")?.jobs;
    Ok(Listing { jobs, ..list("sinfo")? })
}

fn list(program: &'static str) -> Result<Listing, Error> {
    // A job's name may be in any encoding.
    let listing: Listing =
        serde_json::from_str(&String::from_utf8_lossy(&run(program, &["--json"])?))
            .map_err(|cause| Error::UnknownListing { program, cause })?;
    match listing.errors.first() {
        Some(error) => {
            let said = ["error", "description"].iter().find_map(|key| error[key].as_str());
            Err(Error::Failed {
                program,
                complaint: excerpt(said.unwrap_or("it gave no cause"), 300),
            })
        }
        None => Ok(listing),
    }
}

pub(super) fn update(id: &str, fields: &[(&str, &str)]) -> Result<(), Error> {
    let fields = fields.iter().map(|(key, value)| format!("{key}={value}"));
    run(
        "scontrol",
        &Vec::from_iter(["update".into(), format!("JobId={id}")].into_iter().chain(fields)),
    )
    .map(drop)
}

/// It succeeds for any id, so only the next look tells what it did.
pub(super) fn cancel(id: &str, flags: &[&str]) -> Result<(), Error> {
    run("scancel", &[flags, &[id]].concat()).map(drop)
}

pub(super) fn is_answering() -> bool {
    run("scontrol", &["ping"]).is_ok()
}
