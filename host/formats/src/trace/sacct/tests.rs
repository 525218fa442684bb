use super::super::tests::skips;
use super::*;
use crate::skip::Skip;
use crate::trace::error::TraceError;
use crate::workload::Counts;

const HEADER: &str =
    "JobID|JobName|User|State|Submit|Start|Elapsed|Timelimit|NCPUS|NodeList|Constraints";
const ROW: &str =
    "7_1|fit|u1|COMPLETED|1970-01-01T00:01:00|1970-01-01T00:02:00|00:10:00|1-00:00:00|4|n1|";

fn parse(text: &[u8]) -> Result<Workload, TraceError> {
    super::parse(text, Pass::Keep)
}

/// Each job's id, arrival, runtime and walltime. Times count from 1,000,000,000.
fn runs(text: &str) -> Vec<(String, Time, u32, u32)> {
    let jobs = parse(text.as_bytes()).unwrap().records.into_iter();
    jobs.map(|job| (job.id.into(), job.submitted - 1_000_000_000, job.runtime, job.walltime))
        .collect()
}

fn export(rows: &[&str]) -> Workload {
    parse(format!("{HEADER}\n{}\n", rows.join("\n")).as_bytes()).unwrap()
}

#[test]
fn columns_are_found_by_name_in_any_order_and_spelling() {
    let text = "ReqCPUS|timelimitraw|End|AllocTRES|Partition|JobIDRaw|Start|Submit|\r\n\
        1|2|1000000400|cpu=8,gres/gpu=2,node=2|gpu|9|1000000200|1000000000|\r\n";
    let workload = parse(text.as_bytes()).unwrap();
    let job = &workload.records[0];
    assert_eq!((&*job.id, job.walltime, job.runtime), ("9", 120, 120));
    assert_eq!(job.size, Size::Counted(Counts { processors: 8, nodes: 2, gpus: 2, memory_mib: 0 }));
    assert_eq!((job.is_cut, job.attributes.queue.as_str(),), (true, "gpu"));
    assert_eq!([job.submitted, workload.origin], [1_000_000_000; 2]);
}

#[test]
fn steps_repeats_and_jobs_that_did_not_run_to_an_end_are_counted() {
    let workload = export(&[
        ROW,
        &ROW.replace("7_1", "7_1.extern"),
        &ROW.replace("7_1", "7_[2-9]").replace("COMPLETED", "PENDING"),
        &ROW.replace("7_1", "8").replace("COMPLETED", "RUNNING"),
        &ROW.replace("7_1", "9").replace("n1", "None assigned"),
        &ROW.replace("7_1", "10").replace("1970-01-01T00:02:00", "None"),
        &ROW.replace("1970-01-01T00:01:00", "01/02 10:00"),
        HEADER,
        ROW,
        "12|a row that was cut short",
        "the rest of its constraints",
    ]);
    let expected = [
        ("a time is not like 2024-03-01T12:00:00", 1),
        (Skip::DidNotRun.reason(), 2),
        (Skip::NotEnded.reason(), 2),
        ("the row has fewer fields than the header", 1),
        ("the row is a step of a job", 1),
        ("the row repeats an earlier one", 1),
    ];
    assert_eq!((workload.records.len(), skips(&workload)), (1, expected.to_vec()));
}

#[test]
fn bars_in_a_name_and_in_constraints_shift_nothing() {
    for (name, constraints) in [("a|b", ""), ("fit", "x|y|z"), ("a|b|c", "x|y")] {
        let job = &export(&[&(ROW.replace("fit", name) + constraints)]).records[0];
        assert_eq!((&*job.attributes.name, &*job.attributes.user, job.runtime), (name, "u1", 600));
    }
}

#[test]
fn a_bar_that_could_belong_to_either_text_is_not_guessed_at() {
    let text = "JobID|JobName|User|Comment|Submit|ElapsedRaw|NCPUS\n1|a|b|c|d|1000000000|5|1";
    let expected = [("a delimiter in a text makes the row ambiguous", 1)];
    assert_eq!(skips(&parse(text.as_bytes()).unwrap()), expected);
}

#[test]
fn the_machine_is_at_least_what_was_busy_at_once() {
    let beside = ROW.replace("7_1", "8").replace("1-00:00:00", "Partition_Limit");
    let after = ROW.replace("7_1", "9").replace("00:02:00", "00:12:00");
    let workload = export(&[ROW, &beside, &after]);
    assert_eq!((workload.unlimited(), workload.hardware), (1, Hardware::AtLeast(8)));
}

#[test]
fn an_export_without_the_needed_columns_gets_the_command_that_makes_them() {
    let error = parse("JobID|AllocCPUS|State\n1|1|FAILED".as_bytes()).unwrap_err().to_string();
    assert!(error.starts_with("line 1: the header lacks Submit, Elapsed; export with"), "{error}");
    assert!(parse(ROW.as_bytes()).unwrap_err().to_string().starts_with("has no header"));
}

#[test]
fn a_job_arrives_when_it_became_eligible_within_its_submission_and_its_start() {
    for (eligible, arrival) in
        [("1000000030", 30), ("Unknown", 10), ("None", 10), ("1000000005", 10), ("1000000070", 50)]
    {
        let text = format!(
            "JobID|Submit|Eligible|Start|ElapsedRaw|NCPUS\n1|1000000010|{eligible}|1000000050|5|1"
        );
        assert_eq!(runs(&text)[0].1, arrival, "{eligible}");
        assert!(parse(text.as_bytes()).unwrap().notes.is_empty());
    }
    assert!(export(&[ROW]).notes.contains(NO_ELIGIBLE));
}

#[test]
fn the_completion_log_has_minutes_numbered_users_and_start_in_place_of_submit() {
    let text = "JobID|User|Submit|Eligible|Start|End|Timelimit|NCPUS|State
        1|ann(1001)|1000000050|1000000010|1000000050|1000000080|2|1|PENDING
        1|ann(1001)|1000000300|1000000200|1000000300|1000000390|2|1|COMPLETED
        2|ann(1001)|1000000300|Unknown|1000000300|1000000390|UNLIMITED|1|COMPLETED";
    let expected =
        [("1".into(), 10, 30, 120), ("1".into(), 200, 90, 120), ("2".into(), 300, 90, 90)];
    assert_eq!(runs(text), expected);
    let workload = parse(text.as_bytes()).unwrap();
    assert_eq!(workload.records[0].attributes.user, "ann");
    assert!(workload.notes.contains(NO_ARRIVAL));
}

#[test]
fn every_run_under_one_id_is_replayed_once() {
    let text = "JobID|Cluster|Submit|Start|ElapsedRaw|NCPUS|State
        1|a|1000000000|1000000010|20|4|REQUEUED
        1|a|1000000000|1000000040|10|4|RESIZING
        1|a|1000000050|1000000050|70|2|COMPLETED
        1|a|1000000000|1000000010|20|4|REQUEUED
        1|b|1000000000|1000000010|5|4|COMPLETED
        1|c|1000000000|1000000010|5|4|REVOKED
        2+0|a|1000000000|1000000010|6|1|COMPLETED
        2+0.0|a|1000000000|1000000010|6|1|COMPLETED
        1|a|1000009000|1000009000|8|1|FAILED";
    let runs: Vec<_> = runs(text).into_iter().map(|run| (run.1, run.2)).collect();
    assert_eq!(runs, [(0, 20), (30, 10), (50, 70), (0, 5), (0, 6), (9000, 8)]);
}

#[test]
fn gpus_that_were_given_come_before_those_asked_for() {
    for (cells, gpus) in [
        ("cpu=1,gres/gpu:a100=4|gpu:3|cpu=1,gres/gpu=2|gpu:1", 4),
        ("cpu=1|7696487:3|cpu=1,gres/gpu=2|gpu:1", 3),
        ("||cpu=1,gres/gpu=2|gpu:1", 2),
        ("cpu=1|||gpu:tesla:1", 1),
    ] {
        let header = "JobID|Submit|ElapsedRaw|AllocTRES|AllocGRES|ReqTRES|ReqGRES";
        let workload = parse(format!("{header}\n1|1000000000|5|{cells}").as_bytes()).unwrap();
        assert_eq!(
            workload.records[0].size,
            Size::Counted(Counts { processors: 1, nodes: 0, gpus, memory_mib: 0 })
        );
    }
}

const WIDE: [&str; 10] = [
    "JobID",
    "JobName",
    "User",
    "Submit",
    "NodeList",
    "Elapsed",
    "ReqTRES",
    "AllocTRES",
    "SubmitLine",
    "State",
];

fn wide_row<'a>(name: &'a str, command: &'a str) -> [&'a str; 10] {
    let (asked, given) = ("cpu=2,node=1", "cpu=4,gres/gpu=1,node=2");
    ["7", name, "ann", "1000000000", "n[1,3]", "00:01:00", asked, given, command, "FAILED"]
}

#[track_caller]
fn assert_is_the_wide_row(text: &str, name: &str) {
    let workload = parse(text.as_bytes()).unwrap();
    assert_eq!((workload.records.len(), skips(&workload)), (1, vec![]), "{text}");
    let job = &workload.records[0];
    assert_eq!(
        (&*job.attributes.name, &*job.attributes.user, job.runtime),
        (name, "ann", 60),
        "{text}"
    );
    assert_eq!(
        job.size,
        Size::Counted(Counts { processors: 4, nodes: 2, gpus: 1, memory_mib: 0 }),
        "{text}"
    );
}

#[test]
fn any_delimiter_will_do_even_with_itself_and_line_breaks_in_the_texts() {
    for delimiter in ["|", ",", ";", "\t", ", ", "||", ";|;", "<SEP>", "☃"] {
        let name = format!("a{delimiter}b\nc");
        let long = format!("x {delimiter} y\n\n{}z", format!("u {delimiter} v\n").repeat(100));
        for (name, command) in [("fit", ""), (&name, &long), ("\"open", "echo shut\""), ("a", "\n")]
        {
            let rows = [WIDE, wide_row(name, command)].map(|row| row.join(delimiter));
            assert_is_the_wide_row(&rows.join("\n"), name);
            assert_is_the_wide_row(&rows.map(|row| row + delimiter + "\r\n").concat(), name);
        }
    }
}

#[test]
fn a_spreadsheets_quotes_and_empty_rows_are_dropped() {
    for delimiter in [",", ";", "\t", "|"] {
        let name = "say \"a,b;c\"\nagain";
        let quote = |cell: &str| format!("\"{}\"", cell.replace('"', "\"\""));
        let rows = [WIDE, [""; 10], wide_row(name, "a,\nb\n")];
        assert_is_the_wide_row(&rows.map(|row| row.map(quote).join(delimiter)).join("\n"), name);
    }
}

#[test]
fn a_quoted_line_break_is_kept_inside_its_cell_whatever_the_column() {
    let text = "JobID,Submit,ElapsedRaw,NCPUS,Note,SubmitLine,User\n\
        1,1000000000,5,1,\"x\ny\",a,ann\n2,1000000000,5,1,,\"a,b\nc\",bob";
    let workload = parse(text.as_bytes()).unwrap();
    let users: Vec<_> = workload.records.iter().map(|job| &*job.attributes.user).collect();
    assert_eq!((users, skips(&workload)), (vec!["ann", "bob"], vec![]));
}

#[test]
fn empty_columns_do_not_make_a_row_ambiguous() {
    let text = "JobID|AdminComment|AllocCPUS|AveCPU|AveRSS|Constraints|Elapsed|Submit
        1||4|||a|b|c|00:01:00|1000000000";
    assert_eq!(parse(text.as_bytes()).unwrap().records[0].size, Size::of_processors(4));
}

#[test]
fn a_row_that_was_cut_short_does_not_swallow_the_next() {
    let cut = wide_row("cut", "srun")[..9].join("|");
    for command in ["one line", "two\nlines"] {
        let text = [WIDE.join("|"), cut.clone(), wide_row("whole", command).join("|")].join("\n");
        let workload = parse(text.as_bytes()).unwrap();
        assert_eq!((workload.records[0].line, &*workload.records[0].attributes.name), (3, "whole"));
        assert_eq!(skips(&workload), [("the row has fewer fields than the header", 1)]);
    }
}

#[test]
fn a_command_that_names_columns_is_not_a_header() {
    let command =
        "sacct -o User,JobID,State\n  --format=User,JobID,State\nsort by JobID and User\nend";
    let text = [WIDE, wide_row("jobid", command)].map(|row| row.join("|")).join("\n");
    assert_is_the_wide_row(&text, "jobid");
}

const TABLE: &str = "\
JobID           JobName      User              Submit    Elapsed  Timelimit  AllocCPUS      State
------------ ---------- --------- ------------------- ---------- ---------- ---------- ----------
7                 a b c       ann 2001-09-09T01:46:40   00:01:00   00:02:00          4 CANCELLED+
123456789.b+      batch           2001-09-09T01:46:40   00:01:00                     4  CANCELLED
8            long name+       bob 2001-09-09T01:46:50 10-00:00:00 Partition+          2  COMPLETED
";

#[test]
fn the_default_table_is_read_unless_a_value_that_matters_is_cut_short() {
    assert_eq!(runs(TABLE), [("7".into(), 0, 60, 120), ("8".into(), 10, 864_000, 864_000)]);
    let error = parse(TABLE.replace("      bob", "bobbybob+").as_bytes()).unwrap_err().to_string();
    assert!(error.starts_with("line 5: sacct has cut User short; export with"), "{error}");
}
