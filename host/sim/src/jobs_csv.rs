//! Each job's result in the columns of Batsim's `jobs.csv`, which evalys plots.

use std::io::{self, Write};

use slotwise_core::Time;
use slotwise_formats::text::inert;
use slotwise_formats::workload::Workload;

use crate::Replay;

const COLUMNS: &str = "job_id,workload_name,profile,submission_time,requested_number_of_resources,\
    requested_time,success,final_state,starting_time,execution_time,finish_time,waiting_time,\
    turnaround_time,stretch,allocated_resources,consumed_energy,metadata";

/// Writes a row for each job. Times count from the workload's origin.
pub fn write_jobs_csv(
    out: impl Write,
    name: &str,
    workload: &Workload,
    replay: &Replay,
) -> io::Result<()> {
    let mut csv = csv::Writer::from_writer(out);
    csv.write_record(COLUMNS.split(','))?;
    for (record, run) in workload.records.iter().zip(&replay.runs) {
        let (submitted, start) = (record.submitted - workload.origin, run.start - workload.origin);
        let end = start + Time::from(run.runtime);
        let is_killed = run.runtime < record.runtime;
        let state = match record.is_cut {
            _ if is_killed => "COMPLETED_KILLED",
            true => "COMPLETED_WALLTIME_REACHED",
            false => "COMPLETED_SUCCESSFULLY",
        };
        csv.write_record([
            inert(&record.id),
            inert(name),
            inert(&record.attributes.name),
            submitted.to_string(),
            run.processors.len().to_string(),
            record.walltime.to_string(),
            u8::from(!record.is_cut && !is_killed).to_string(),
            state.into(),
            start.to_string(),
            run.runtime.to_string(),
            end.to_string(),
            (start - submitted).to_string(),
            (end - submitted).to_string(),
            format!("{:.6}", (end - submitted) as f64 / f64::from(run.runtime)),
            run.processors.to_string(),
            "-1".into(),
            inert(&record.attributes.user),
        ])?;
    }
    csv.flush()
}
