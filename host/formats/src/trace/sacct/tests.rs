use super::super::tests::skips;
use super::*;

const HEADER: &str =
    "JobID|JobName|User|State|Submit|Start|Elapsed|Timelimit|NCPUS|NodeList|Constraints";
const ROW: &str =
    "7_1|fit|u1|COMPLETED|1970-01-01T00:01:00|1970-01-01T00:02:00|00:10:00|1-00:00:00|4|n1|";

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
    assert_eq!(job.size, Size::Counted(Counts { processors: 8, nodes: 2, gpus: 2 }));
    assert_eq!((job.is_cut, job.profile.queue.as_str(),), (true, "gpu"));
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
        "the rest of a comment",
    ]);
    let expected = [
        ("a time is not like 2024-03-01T12:00:00", 1),
        (DID_NOT_RUN, 2),
        (NOT_ENDED, 2),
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
        assert_eq!((&*job.profile.name, &*job.profile.user, job.runtime), (name, "u1", 600));
    }
}

#[test]
fn a_bar_that_could_belong_to_either_text_is_not_guessed_at() {
    let text = "JobID|JobName|User|Comment|Submit|ElapsedRaw|NCPUS\n1|a|b|c|d|1000000000|5|1";
    let expected = [("a `|` in a text makes the row ambiguous", 1)];
    assert_eq!(skips(&parse(text.as_bytes()).unwrap()), expected);
}

#[test]
fn the_machine_is_at_least_what_was_busy_at_once() {
    let beside = ROW.replace("7_1", "8").replace("1-00:00:00", "Partition_Limit");
    let after = ROW.replace("7_1", "9").replace("00:02:00", "00:12:00");
    let workload = export(&[ROW, &beside, &after]);
    assert_eq!((workload.hardware, workload.unlimited), (Hardware::AtLeast(8), 1));
}

#[test]
fn an_export_without_the_needed_columns_gets_the_command_that_makes_them() {
    let error = parse("JobID|AllocCPUS|State\n1|1|FAILED".as_bytes()).unwrap_err();
    assert!(error.starts_with("line 1: the header lacks Submit, Elapsed; export with"), "{error}");
    assert!(parse(ROW.as_bytes()).unwrap_err().starts_with("has no header"));
}
