//! Scripts that were written for Slurm, as the `admit` policy.

use serde_json::json;

use crate::daemon::{Daemon, TWO_CORES};
use crate::support::{Finished, Folder, workspace};

const CLUSTER: &str =
    "cluster = [{ shape = 'node=4/(core=8 + gpu=2 + memory=64)' }, { shape = 'matlab=4' }]";
const ADMIT: &str = "policy.admit = { use = 'job-submit', script = 'job_submit.lua' }";

/// Submits a job with these keys to a script whose `slurm_job_submit`, from line 2 on, is this.
fn submit(keys: &str, body: &str, expected: &str) -> Finished {
    submit_to(CLUSTER, keys, body, expected)
}

fn submit_to(cluster: &str, keys: &str, body: &str, expected: &str) -> Finished {
    let script = format!(
        "function slurm_job_submit(d, part_list, uid)\n{body}\nend\nfunction slurm_job_modify() end"
    );
    let scenario = format!(
        "{cluster}\n{ADMIT}\nqueues.long = {{}}\n[[steps]]
        submit = [{{ id = 1, walltime = 90, {keys} }}]\nexpect = [{{ job = 1, {expected} }}]"
    );
    Folder::new().write("job_submit.lua", script).write("s.toml", scenario).run(&["test", "s.toml"])
}

#[test]
fn the_example_passes_and_is_fit() {
    let (folder, example) = (Folder::new(), workspace("examples/job-submit"));
    folder.run(&["test", &example]).exits(0);
    let script = format!("--set=script={example}/job_submit.lua");
    folder
        .run(&["plugin", "check", "job-submit", &script, "--scenarios=5", "--calls=200"])
        .exits(0);
    folder.run(&["plugin", "check", "job-submit"]).complains(2, "`script` is not set");
}

#[test]
fn fields_read_as_slurm_would_give_them() {
    for (keys, fields, values) in [
        (
            "request = 'core=1', given = []",
            "d.time_limit, d.partition, d.account, d.min_nodes, d.shared, d.begin_time, d.min_cpus",
            "4294967294 nil nil 4294967294 65534 0 1",
        ),
        (
            "request = 'core=1', queue = 'long', project = 'p', labels = { qos = 'q' }",
            "d.time_limit, d.partition, d.account, d.qos, uid, part_list.long.name, part_list.default.flag_default",
            "2 long p q 1000 long 1",
        ),
        (
            "request = 'node=2/(core=3 + gpu=1 + memory=2G) + matlab=2'",
            "d.min_nodes, d.min_cpus, d.gres, d.min_mem_per_node, d.min_mem_per_cpu, d.licenses",
            "2 6 gres/gpu:1 2048 nil matlab:2",
        ),
        ("request = 'node=2'", "d.shared, d.min_cpus, d.tres_per_node", "0 16 gres/gpu:2"),
        ("request = 'gpu=3'", "d.tres_per_job, d.tres_per_node", "gres/gpu:3 gres/gpu:2"),
        ("request = 'node=2..3/core=1'", "d.min_nodes, d.min_cpus", "3 3"),
        (
            "request = \"{host IN 'node[0-1]'}/node=1/core=1\"",
            "d.req_nodes, d.exc_nodes, d.features",
            "node[0-1] nil nil",
        ),
        (
            "request = 'core=1'",
            "slurm.time_str2mins('1-2:03:04'), slurm.time_str2mins('x'), slurm.ESLURM_RARE",
            "1564 4294967294 -1",
        ),
    ] {
        let body = format!(
            "slurm.log_user('<%s>', ('%s '):rep(select('#', {fields})):sub(1, -2):format({fields}))"
        );
        submit(keys, &body, &format!("said = '<{values}>'")).exits(0);
    }
}

#[test]
fn a_script_never_sees_less_than_the_job_would_take() {
    const NESTED: &str =
        "cluster = [{ shape = 'switch=1/node=2/(socket=2/core=4 + gpu=2/slice=7 + mic=2)' }]";
    let body =
        "slurm.log_user('<%s %s %s %s>', d.min_cpus, d.gres, d.min_mem_per_node, d.licenses)";
    for (cluster, request, seen) in [
        (CLUSTER, "node=1/core=1+gpu=2+core=20", "21 gres/gpu:2 nil nil"),
        (CLUSTER, "node=1/core=1+memory=100G+matlab=1", "1 nil 65536 matlab:1"),
        (CLUSTER, "node=1:exclusive/core=1", "8 gres/gpu:2 65536 nil"),
        (NESTED, "node=1/core=1+switch=1/socket=1", "5 nil nil nil"),
        (NESTED, "node=1/(socket=1+core=1)", "5 nil nil nil"),
        (NESTED, "node=1/core=1+gpu=2", "1 gres/gpu:2 nil nil"),
        (NESTED, "core=1+mic=1", "1 gres/mic:1 nil nil"),
        (NESTED, "switch=1/node=2/(core=1+gpu=1)", "2 gres/gpu:1 nil nil"),
    ] {
        let (keys, expected) = (format!("request = '{request}'"), format!("said = '<{seen}>'"));
        submit_to(cluster, &keys, body, &expected).exits(0);
    }
}

#[test]
fn no_way_of_asking_reads_as_fewer_cpus_nodes_or_gpus() {
    const THREADS: &str =
        "cluster = [{ shape = 'node=4/(socket=2/core=4/hw=2 + gpu=2/slice=7 + memory=4x16)' }]";
    const MIXED: &str = "cluster = [{ shape = 'node=2/core=2', properties = { age = 'old' } },
        { shape = 'node=2/(core=16 + gpu=4)' }]";
    const NO_CORES: &str = "cluster = [{ shape = 'node=2/thread=8' }]";
    let body = "local function set(n) return n ~= slurm.NO_VAL and n ~= slurm.NO_VAL16 and n or '-' end
        slurm.log_user('<%s=%sx%s on %s, %s %s %s>', d.min_cpus, set(d.num_tasks), set(d.cpus_per_task),
          set(d.min_nodes), d.gres, d.tres_per_job, d.min_mem_per_node)";
    for (cluster, request, seen) in [
        (THREADS, "core=4", "4=-x4 on -, nil nil nil"),
        (THREADS, "core=20", "20=1x20 on 3, nil nil nil"),
        (THREADS, "hw=6", "6=-x6 on -, nil nil nil"),
        (THREADS, "core=3/hw=1", "3=-x3 on -, nil nil nil"),
        (THREADS, "socket=2", "8=-x8 on -, nil nil nil"),
        (THREADS, "node=2", "16=2x8 on 2, gres/gpu:2 nil 65536"),
        (THREADS, "node=2/socket=1", "8=2x4 on 2, nil nil nil"),
        (THREADS, "node=ALL", "32=4x8 on 4, gres/gpu:2 nil 65536"),
        (THREADS, "core=BEST", "32=1x32 on 4, nil nil nil"),
        (THREADS, "slot=2..3/(socket=1+memory=1)", "12=1x12 on 2, nil nil 49152"),
        (THREADS, "core=1+core=2+socket=1", "7=-x7 on -, nil nil nil"),
        (THREADS, "slice=14", "1=-x- on -, gres/gpu:2 gres/gpu:8 nil"),
        (MIXED, "node=1", "16=-x16 on 1, gres/gpu:4 nil nil"),
        (MIXED, "{age='old'}/node=1", "2=-x2 on 1, nil nil nil"),
        (MIXED, "node=1/core=1..99", "16=-x16 on 1, nil nil nil"),
        (NO_CORES, "node=1", "8=-x8 on 1, nil nil nil"),
        (NO_CORES, "thread=3", "3=-x3 on -, nil nil nil"),
    ] {
        let (keys, expected) = (format!("request = \"{request}\""), format!("said = '<{seen}>'"));
        submit_to(cluster, &keys, body, &expected).exits(0);
    }
}

#[test]
fn the_walltime_of_a_later_alternative_is_never_unset() {
    let script = "function slurm_job_submit(d)
          if d.time_limit ~= slurm.NO_VAL and d.time_limit > 600 then return 2051 end
        end
        function slurm_job_modify() end";
    let mut daemon = Daemon::stopped(&format!("{ADMIT}\n{TWO_CORES}"));
    daemon.write("job_submit.lua", script);
    daemon.start();
    let job = json!({"command": ["true"], "or": [{"request": "core=2", "walltime": 864_000}]});
    let (_, answer) = daemon.http("POST /v1/jobs", &job.to_string());
    assert!(answer.contains("ESLURM_INVALID_TIME_LIMIT"), "{answer}");
}

#[test]
fn setting_features_changes_the_filter() {
    const KINDS: &str = "cluster = [
        { shape = 'node=1/core=2', properties = { cpu = 'Milan', year = 2021, gpu_model = 'a100' } },
        { shape = 'node=1/core=2', properties = { cpu = 'rome', year = 2021, ssd = 1, gpu_model = 'a100' } },
        { shape = 'matlab=1' }]";
    for (request, features, amended) in [
        ("core=1+matlab=1", "'rome'", "{cpu='rome'}/core=1+matlab=1"),
        (
            "node=1+core=1",
            "'milan|ssd'",
            "{(cpu='Milan' OR ssd)}/node=1+{(cpu='Milan' OR ssd)}/core=1",
        ),
        ("{cpu='Milan'}/core=1", "'ssd'", "{ssd}/core=1"),
        ("{cpu='Milan'}/core=1", "''", "core=1"),
        ("{year >= 2020}/core=1", "d.features .. '&ssd'", "{year >= 2020 AND ssd}/core=1"),
        (
            "{year < 5 OR ssd}/core=1",
            "d.features .. '&rome'",
            "{(year < 5 OR ssd) AND cpu='rome'}/core=1",
        ),
        (
            "{gpu_model='a100' AND host='node1'}/core=1",
            "'ssd'",
            "{gpu_model='a100' AND host='node1' AND ssd}/core=1",
        ),
    ] {
        let keys = format!("request = \"{request}\"");
        let expected = format!("amended = {{ request = \"{amended}\" }}");
        submit_to(KINDS, &keys, &format!("d.features = {features}"), &expected).exits(0);
    }
    let failed = submit_to(KINDS, "request = 'core=1'", "d.features = 'knl'", "state = 'running'");
    assert!(failed.exits(1).stdout.contains("names `knl`, which is no property"));
}

#[test]
fn a_job_starts_no_sooner_than_the_script_says() {
    let body = "d.begin_time = os.time() + 500";
    submit("request = 'core=1'", body, "amended = { begin = 500 }, state = 'waiting'").exits(0);
    submit("request = 'core=1', begin = 900", "d.begin_time = 0", "state = 'running'").exits(0);
}

#[test]
fn a_module_or_a_log_file_fails_only_where_it_is_used() {
    let run = |top: &str, rule: &str| {
        let script = format!(
            "{top}\nfunction slurm_job_submit(d) {rule} end function slurm_job_modify() end"
        );
        let scenario = format!(
            "{CLUSTER}\n{ADMIT}\n[[steps]]\nsubmit = [{{ id = 1, request = 'core=1', walltime = 9 }}]
            expect = [{{ job = 1, state = 'running' }}]"
        );
        Folder::new()
            .write("job_submit.lua", script)
            .write("s.toml", scenario)
            .run(&["test", "s.toml"])
    };
    let top = "local m, log = require 'm', io.open('log', 'a')";
    run(top, "qos = d.qos; if qos then m.check(log) end").exits(0);
    for (top, rule, words) in [
        (top, "m.check(d)", "job_submit.lua:2: the module `m` is not available"),
        (top, "log:write('x')", "job_submit.lua:2: `io.open` is not available"),
        (
            "require 'm'",
            "if BANNED then return -1 end",
            "`BANNED` is not set, and may be from the module `m`",
        ),
        ("local rules = io.open('rules')", "", "job_submit.lua:1: `io.open` is not available"),
        ("function slurm_job_submit() end require 'm'", "", "`require` is not available"),
    ] {
        let failed = run(top, rule);
        assert!(format!("{}{}", failed.stdout, failed.stderr).contains(words), "{failed:?}");
    }
}

#[test]
fn a_default_does_not_replace_a_request_that_never_fits() {
    for request in ["node=98..99/core=1", "node=1/core=1+core=60"] {
        let body = "d.min_mem_per_node = 1024; d.shared = 1";
        submit(&format!("request = '{request}'"), body, "state = 'refused'").exits(0);
    }
}

#[test]
fn setting_a_size_changes_the_request() {
    for (request, body, amended) in [
        ("node=1/gpu=2", "d.num_tasks = 2; d.cpus_per_task = 3.0", "node=1/(core=6+gpu=2)"),
        ("node=2/core=4", "d.shared = 0", "node=2:exclusive/core=4"),
        ("core=4", "d.min_nodes = 2", "node=2/core=2"),
        ("core=4", "d.min_mem_per_cpu = 512", "node=1/(core=4+memory=2G)"),
        ("core=4", "d.min_mem_per_node = 1024", "node=1/(core=4+memory=1G)"),
        ("core=4", "d.gres = 'gpu:1'", "node=1/(core=4+gpu=1)"),
        ("core=4", "d.ntasks_per_node = 2", "node=1/core=8"),
        ("core=4", "d.cpus_per_task = 2", "core=2"),
        ("core=4", "d.max_nodes = 2", "node=1/core=4"),
        ("node=1", "d.min_cpus = 2", "node=1/(core=2+gpu=2+memory=64G)"),
        ("node=1:exclusive/core=1", "d.gres = ''", "node=1/(core=8+memory=64G)"),
        ("node=1..2/core=4", "d.max_nodes = 1", "node=1/core=4"),
        ("core=12", "d.gres = 'gpu:1'", "node=2/(core=6+gpu=1)"),
        ("node=1/gpu=2", "d.gres = ''", "node=1/core=1"),
        ("node=2..2/core=1+matlab=1", "d.gres = 'gpu:1'", "node=2/(core=1+gpu=1)+matlab=1"),
        ("node=9/core=1", "d.max_nodes = 3", "node=3/core=1"),
        ("node=1/(core=1+gpu=2)", "d.gres = ''; d.licenses = 'matlab'", "node=1/core=1+matlab=1"),
    ] {
        submit(
            &format!("request = '{request}'"),
            body,
            &format!("amended = {{ request = '{amended}' }}"),
        )
        .exits(0);
    }
}

#[test]
fn what_cannot_be_followed_is_reported_and_an_error_lets_nothing_in() {
    for (body, expected) in [
        (
            "d.reservation = 'short'",
            "amended = {}, said = 'sets `reservation` to short, which slotwise cannot follow'",
        ),
        ("d.environment.A = 'b'", "said = 'sets `environment`'"),
        ("d.gres = 'gpu:a100:1'", "amended = {}, said = 'sets `tres_per_node`'"),
        ("local _ = slurm.jobs", "said = '`slurm.jobs`, which is always empty'"),
        ("d.priority = 0", "state = 'held'"),
        ("return 2072", "state = 'refused', reason = 'ESLURM_INVALID_GRES'"),
    ] {
        submit("request = 'core=1'", body, expected).exits(0);
    }
    let failed = submit("request = 'core=1'", "io.popen('id')", "state = 'running'").exits(1);
    assert!(failed.stdout.contains("job_submit.lua:2: `io.popen` is not available"), "{failed:?}");
}

#[test]
fn a_daemon_calls_both_functions_and_follows_the_file() {
    let script = |most: u32| {
        format!(
            "function slurm_job_submit(d)
              d.comment = ('%sx%s/%s/%s'):format(d.num_tasks, d.cpus_per_task, d.ntasks_per_node, d.min_mem_per_cpu)
              if d.time_limit > {most} then slurm.log_user('at most {most}') return slurm.ERROR end
            end
            function slurm_job_modify(d, job, _, uid)
              if d.time_limit < job.time_limit then return end
              slurm.log_user('%d of %s: %d to %d in %s by %s', job.job_id, job.comment, job.time_limit, d.time_limit, d.partition, uid == job.user_id)
              return slurm.ERROR
            end"
        )
    };
    let mut daemon =
        Daemon::stopped(&format!("cluster = [{{ shape = 'node=1/core=2' }}]\n{ADMIT}"));
    let batch = "#SBATCH -H --ntasks-per-node=1 -c 2 --mem-per-cpu=7\ntrue";
    daemon.write("job_submit.lua", script(10)).write("job.sh", batch);
    daemon.start();
    let submit = |daemon: &Daemon, time| daemon.run(&["submit", "-t", time, "job.sh"]);
    submit(&daemon, "20m").complains(1, "at most 10");
    submit(&daemon, "5m").exits(0);
    daemon.run(&["update", "1", "-t", "6m"]).complains(1, "1 of 1x2/1/7: 5 to 6 in nil by true");
    daemon.ok(&["update", "1", "-t", "4m"]);

    daemon.replace("job_submit.lua", script(30));
    daemon.status_when("the script is swapped in", |status| status["generation"] == json!(2));
    submit(&daemon, "20m").exits(0);
    std::fs::remove_file(daemon.path("job_submit.lua")).unwrap();
    daemon.status_when("the file is missed", |status| status["last_error"].is_string());
    daemon.ok(&["policy", "rollback"]);
    submit(&daemon, "20m").complains(1, "at most 10");
}
