use std::collections::BTreeMap;

use jiff::tz::TimeZone;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::{translate_slurm, values};
use crate::cluster::{self, GroupEntry};
use crate::script::{Circumstances, DirectiveError, Directives, Offer, Translation};

fn offer(shape: &str) -> Offer {
    let cluster = cluster::build(&[GroupEntry::of_shape(shape.into())]).unwrap();
    Offer::of(&cluster, ["default".into()])
}

fn servers() -> Offer {
    offer("node=2/(core=16+gpu=4+memory=64)")
}

fn translate(options: &str, offer: &Offer) -> Result<Translation, DirectiveError> {
    let env = &BTreeMap::from([("EDITOR".into(), "ed".into())]);
    let around =
        Circumstances { offer, env, host: "gpu1", now: 0, has_request: false, has_queue: false };
    translate_slurm(&Directives::of(&format!("#!/bin/sh\n#SBATCH {options}")).slurm, &around)
}

#[track_caller]
fn flags(options: &str, offer: &Offer) -> String {
    let lines = translate(options, offer).unwrap().flags;
    Vec::from_iter(lines.into_iter().flat_map(|line| line.words)).join(" ")
}

#[track_caller]
fn refuses(options: &str, offer: &Offer, words: &str) {
    let error = translate(options, offer).unwrap_err().to_string();
    assert!(error.starts_with("line 2: `") && error.contains(words), "{options}: {error}");
}

#[test]
fn options_have_slurms_units_and_syntax() {
    for (options, expected) in [
        ("-t 30", "--walltime=1800"),
        ("-t1:30 # and a half", "--walltime=90"),
        ("--time 1:02:03", "--walltime=3723"),
        ("--time=2-0", "--walltime=172800"),
        ("-t 1 -t 1-2:03", "--walltime=93780"),
        ("--time=UNLIMITED", "--walltime=31536000"),
        ("--job 'a # b' -Ax#y", "--project=x --name=a # b"),
        (r"-HJa\ b", "--hold --name=a b"),
        ("--out=%x.%j --open-mode=append", "--append --output=%x.%j"),
        ("-d afterok:1:2_3,4", "--after=1 --after=2.3 --after-any=4"),
        ("-a 1-100%4 --nice", "--array=1-100%4 --priority=-100"),
        ("--export=EDITOR,A=1", "--clean-env --env=EDITOR=ed --env=A=1"),
        ("--export=ALL,A=1", "--env=A=1"),
        ("--mail-type=begin --mail-type=end", "--label=mail-type=begin,end"),
        ("--signal=B:USR1", "--checkpoint=60 --signal=USR1"),
        ("--begin=now+1hour", "--begin=1970-01-01T01:00:00Z"),
    ] {
        assert_eq!(flags(options, &servers()), expected, "{options}");
    }
}

#[test]
fn what_a_job_needs_is_spread_evenly_over_as_few_nodes_as_will_do() {
    for (options, request) in [
        ("-c3", "node=1/core=3"),
        ("-n4 -c2 --mem-per-cpu=500", "node=1/(core=8+memory=4)"),
        ("-n 20 --mem=1025", "node=2/(core=10+memory=2)"),
        ("-N2 --tasks-per-node=3 --gpus-per-task=1", "node=2/(core=3+gpu=3)"),
        ("-N1-2 -n5 --ntasks-per-node=4", "node=2/core=3"),
        ("--gres=gpu --cpus-per-gpu=6 --mem-per-gpu=8GB", "node=1/(core=6+gpu=1+memory=8)"),
        ("-G 6", "node=2/(core=1+gpu=3)"),
        ("-G2 --ntasks-per-gpu=2", "node=1/(core=4+gpu=2)"),
        ("--exclusive --gres=gpu:0", "node=1:exclusive/core=1"),
        ("--mem=0", "node=1:exclusive/core=1"),
        ("-w node[0-1]", "{host IN 'node[0-1]'}/node=2/core=1"),
    ] {
        assert_eq!(flags(options, &servers()), format!("--request={request}"), "{options}");
    }
    let in_mib = offer("node=1/(core=2+memory_mib=900)");
    assert_eq!(flags("--mem=500", &in_mib), "--request=node=1/(core=1+memory_mib=500)");
    assert_eq!(flags("-c2", &offer("core=4")), "--request=core=2");
}

#[test]
fn what_does_no_harm_on_a_plain_server_is_noted() {
    let server = offer("node=1/(core=4+gpu=1)");
    for options in ["-p gpu", "--mem=8G", "--gres=gpu:a100:1", "--hint=nomultithread", "-q long"] {
        let notes = translate(options, &server).unwrap().notes;
        assert!(notes.len() == 1 && notes[0].line == 2, "{options}: {notes:?}");
    }
}

#[test]
fn the_only_node_goes_by_the_name_of_its_machine_too() {
    let server = offer("node=1/core=4");
    assert_eq!(flags("-w gpu1", &server), flags("-w node0", &server));
    refuses("-x gpu[1-2]", &server, "excludes all");
    refuses("-w gpu1", &servers(), "not all of those exist");
}

#[test]
fn types_features_and_queues_must_exist_where_the_cluster_has_any() {
    let mut site = servers();
    site.queues.insert("long".into());
    site.properties.insert("gpu_model".into(), ["NVIDIA A100-SXM4".into()].into());
    site.properties.insert("cpu".into(), ["Rome".into()].into());
    assert_eq!(
        flags("-p x,long -G a100:1 -C rome|milan", &site),
        "--queue=long --request={gpu_model='NVIDIA A100-SXM4' AND cpu='Rome'}/node=1/(core=1+gpu=1)"
    );
    refuses("-G a10:1", &site, "one of NVIDIA A100-SXM4");
    refuses("-C rome&ib", &site, "none has the property `ib`");
    refuses("-p lnog", &site, "names no queue here; did you mean `long`?");
}

#[test]
fn what_cannot_be_honoured_is_refused_by_name() {
    for (options, words) in [
        ("-N3", "`--nodes=3` needs 3 nodes, but 2 is the most"),
        ("-c 17", "`--cpus-per-task=17` needs 17 of `core`"),
        ("-N1 -n 17 -c 1", "`--ntasks=17` needs 17 of `core`"),
        ("-N 2-1", "the smaller number first"),
        ("-a 1-$LAST", "`--array=1-$LAST` cannot be read"),
        ("-x node[0-5]", "excludes all"),
        ("--mem=1T", "`--mem=1T` needs 1024 GiB"),
        ("--mem=1 --mem-per-cpu=1", "contradicts --mem"),
        ("--gres=fpga:1", "needs `fpga`"),
        ("-w node[1-2]", "not all of those exist"),
        ("-d after:7+10", "write `#SLOTWISE --after-kind after+MINUTES=ID`"),
        ("-d singleton", "`--dependency=singleton` is not supported"),
        ("--reservation=x", "is not supported"),
        ("--tiem=1", "did you mean `time`?"),
        ("--cpus=1", "--cpus-per-task or --cpus-per-gpu"),
        ("-t 1h", "MINUTES"),
        ("-t 1:2:3:4", "MINUTES"),
        ("-J my job", "`job` is no option"),
        ("–time=1", "typographic dash"),
        ("-J 'x", "not closed"),
        ("-J", "needs a value"),
        ("hetjob", "--gang"),
    ] {
        refuses(options, &servers(), words);
    }
}

#[test]
fn a_time_of_day_that_has_passed_is_tomorrows() {
    let noon = 12 * 3600;
    for (text, hours) in
        [("16:00", 16), ("8am", 32), ("teatime", 16), ("tomorrow", 24), ("1970-01-03T01:00", 49)]
    {
        assert_eq!(values::begin(text, noon, TimeZone::UTC).unwrap(), hours * 3600, "{text}");
    }
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 500, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn any_options_are_refused_or_give_a_request_that_reads_back(
        options in prop::collection::vec((
            prop::sample::select(vec![
                "-N", "-n", "-c", "-G", "-t", "-w", "-x", "-C", "-L", "--gres=", "--mem=", "--mem-per-cpu=",
                "--mem-per-gpu=", "--ntasks-per-node=", "--ntasks-per-gpu=", "--gpus-per-task=", "--cpus-per-gpu=",
            ]),
            prop::sample::select(vec!["1", "2", "2", "0", "4294967295", "gpu:4294967295", "é:1", "2-1", ":", "99999999T"]),
        ), 0..5),
    ) {
        let options: String = options.iter().map(|(name, value)| format!("{name}{value} ")).collect();
        for line in translate(&options, &servers()).into_iter().flat_map(|it| it.flags) {
            if let Some(request) = line.words[0].strip_prefix("--request=") {
                prop_assert!(crate::syntax::parse_request(request).is_ok(), "{}", request);
            }
        }
    }
}
