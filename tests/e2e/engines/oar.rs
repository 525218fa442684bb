//! OAR has node1 to node4, of four cores each; the last two have `mem` 64.

use serde_json::Value;

use super::{engine, engine_path, prints, sh};
use crate::support::{column, eventually, rogue};

const SCHEDULER: &str = "/usr/lib/oar/schedulers/slotwise";

fn sql(query: &str) -> String {
    format!("psql -h 127.0.0.1 -U oar -At oar -c \"{query}\"")
}

/// Installs slotwise as the manual says, as the scheduler of the queue `wasm`.
fn install(config: &str) {
    if !engine_path("slotwise").exists() {
        sh(&format!("cp {} slotwise; cp {} rogue.wasm", env!("CARGO_BIN_EXE_slotwise"), rogue()));
        sh(&format!("ln -s $PWD/slotwise {SCHEDULER}; oarnotify --add-queue wasm,5,slotwise"));
    }
    let live = sql("SELECT job_id FROM jobs WHERE state NOT IN ('Terminated', 'Error')");
    sh(&format!("{live} | xargs -r oardel || true; : >/etc/oar/scheduler_quotas.conf"));
    prints(&live, "");
    configure(config);
}

fn configure(config: &str) {
    std::fs::write("/etc/oar/slotwise.toml", config).unwrap();
}

fn oarsub(flags: &str, line: &str) -> String {
    let submit = format!("cd home; runuser -u worker -- oarsub -q wasm {flags} '{line}'");
    sh(&format!("{submit} | sed -n 's/^OAR_JOB_ID=//p'"))
}

#[track_caller]
fn is(job: &str, state: &str) {
    prints(&sql(&format!("SELECT state FROM jobs WHERE job_id = {job}")), state);
}

#[track_caller]
fn says(job: &str, words: &str) {
    let line = sql(&format!("SELECT message FROM jobs WHERE job_id = {job}"));
    crate::support::settles(job, words, || {
        Some(sh(&line)).filter(|it| !it.contains(words)).unwrap_or(words.into())
    });
}

/// Runs a job to its end, and returns the host of each of its resources, as the job itself saw them.
#[track_caller]
fn hosts(flags: &str) -> String {
    let job = oarsub(flags, "cat $OAR_NODEFILE");
    is(&job, "Terminated");
    sh(&format!("xargs <home/OAR.{job}.stdout"))
}

fn dry_run(queue: &str, flags: &str) -> Value {
    serde_json::from_str(&sh(&format!("./slotwise oar-scheduler {queue} --dry-run --json {flags}")))
        .unwrap()
}

#[test]
#[ignore = "needs OAR"]
fn a_job_runs_where_the_policy_put_it_and_an_edit_moves_the_next() {
    install("");
    is(&oarsub("-l /core=1", "sleep 600"), "Running");
    assert_eq!(hosts("-l /core=1"), "node1");
    configure("policy.select = 'spread'");
    assert_eq!(hosts("-l /core=1"), "node2");
    configure("");
    assert_eq!(hosts("-l /nodes=2/cpu=1/core=1 -p mem=64"), "node3 node4");
    assert_eq!(hosts("-l \"{core=7}/core=1+{mem=64}/cpu=1\""), "node2 node3 node3");
    assert_eq!(hosts("-l /nodes=4,walltime=0:5 -l /cpu=1,walltime=0:10"), "node1 node1");
}

#[test]
#[ignore = "needs OAR"]
fn a_bad_constraint_or_a_bad_plugin_stops_nobody_else() {
    install("");
    let constraints = [
        ("no_such_column = 1", "does not exist"),
        ("pg_sleep(5) IS NULL", "timeout"),
        ("true); DELETE FROM jobs; SELECT (1", "has a constraint that fails"),
        ("nextval('jobs_job_id_seq') > 0", "has a constraint that fails"),
        ("mem > 999", "more than the resources that match"),
    ];
    // `oarsub` would not take them, so they are put in afterwards.
    let held = constraints.map(|(text, _)| {
        let job = oarsub("--hold -l /core=1", "true");
        sh(&sql(&format!(
            "UPDATE jobs SET properties = '{}' WHERE job_id = {job}",
            text.replace('\'', "''")
        )));
        job
    });
    sh(&format!("oarresume {}", held.join(" ")));
    assert_eq!(hosts("-l /core=1"), "node1");
    held.iter().zip(constraints).for_each(|(job, (_, words))| says(job, words));

    install(&format!(
        "policy.order = {{ use = {:?}, misdeed = 'trap' }}",
        engine_path("rogue.wasm")
    ));
    assert_eq!(hosts("-l /core=1"), "node1");
    configure("policy.order = 'missing.wasm'");
    assert_eq!(hosts("-l /core=1"), "node1");
    let log = sh("cat oar.log");
    assert!(
        log.contains("`fifo` ran in its place") && log.contains("the default policies decide"),
        "{log}"
    );
    assert_eq!(sh(&sql("SELECT state FROM queues WHERE queue_name = 'wasm'")), "Active");
}

#[test]
#[ignore = "needs OAR"]
fn dependencies_quotas_containers_and_past_usage_are_read() {
    install("");
    let container = oarsub("-t container -l /nodes=1,walltime=1 -p mem=64", "sleep 600");
    is(&container, "Running");
    assert_eq!(hosts(&format!("-t inner={container} -l /core=1,walltime=0:5")), "node3");
    let after = oarsub(&format!("-a {container} -l /core=1"), "true");
    says(&after, "is planned");
    let gap = format!(
        "SELECT p.start_time - c.start_time >= 3600 FROM gantt_jobs_predictions_visu p, jobs c WHERE c.job_id = {container} AND p.moldable_job_id = (SELECT moldable_id FROM moldable_job_descriptions WHERE moldable_job_id = {after})"
    );
    prints(&sql(&gap), "t");

    sh(
        r#"echo "\$Gantt_quotas->{'*'}->{'*'}->{'*'}->{'/'} = [6, -1, -1];" >/etc/oar/scheduler_quotas.conf"#,
    );
    says(&oarsub("-l /core=8", "true"), "alone exceeds");

    install("policy.order = { use = 'fairshare', used_by_project = 1 }");
    is(&oarsub("-l /nodes=4", "sleep 600"), "Running");
    let day = slotwise_engines::now() - 86_400;
    sh(&sql(&format!(
        "INSERT INTO accounting VALUES ({day}, {day} + 1, 'worker', 'greedy', 'wasm', 'USED', 99999)"
    )));
    let jobs = ["greedy", "modest"]
        .map(|project| oarsub(&format!("--project {project} -l /nodes=4"), "true"));
    says(&jobs[1], "is planned");
    let plan = dry_run("wasm", "");
    assert!(
        plan["jobs"][1]["planned"]["start"].as_i64() < plan["jobs"][0]["planned"]["start"].as_i64(),
        "{plan}"
    );
}

#[test]
#[ignore = "needs OAR"]
fn only_oar3_holds_a_job_behind_a_failed_command() {
    install("");
    let [failed, succeeded, killed] =
        ["exit 3", "true", "sleep 600"].map(|line| oarsub("-l /core=1", line));
    is(&killed, "Running");
    sh(&format!("oardel {killed}"));
    for (job, state) in [(&failed, "Terminated"), (&succeeded, "Terminated"), (&killed, "Error")] {
        is(job, state);
    }
    sh("oarnotify -d wasm");
    let jobs =
        [&failed, &succeeded, &killed].map(|it| oarsub(&format!("-a {it} -l /core=1"), "true"));
    sh(&sql("INSERT INTO schema VALUES ('3.0.0', '')"));
    let as_oar3 = dry_run("wasm", "");
    sh(&sql("DELETE FROM schema WHERE version = '3.0.0'"));
    sh("oarnotify -e wasm");
    assert_eq!(column(&as_oar3["jobs"], "change"), "unplanned newly-planned newly-planned");
    assert!(column(&as_oar3["jobs"], "message").contains(&format!("depends on job {failed}")));
    for job in &jobs {
        is(job, "Terminated");
    }
}

#[test]
#[ignore = "needs OAR"]
fn a_dry_run_agrees_with_oars_own_scheduler_and_writes_nothing() {
    install("");
    is(&oarsub("-l /nodes=4", "sleep 600"), "Running");
    let requests = ["/nodes=2,walltime=3", "/nodes=2/cpu=1,walltime=2", "/core=3,walltime=1"];
    let jobs = requests.map(|request| oarsub(&format!("-q default -l {request}"), "true"));
    says(&jobs[2], "R=3");
    let mut plan = Value::Null;
    // OAR empties its tables at the start of each cycle.
    eventually("OAR's plan is in place", || {
        plan = dry_run("default", "");
        !column(&plan["jobs"], "change").contains("newly")
    });
    for job in plan["jobs"].as_array().unwrap() {
        let (theirs, ours) = (&job["in_place"], &job["planned"]);
        assert_eq!(theirs["resources"], ours["resources"]);
        // OAR leaves a second more after each job.
        assert!(
            (0..=3)
                .contains(&(theirs["start"].as_i64().unwrap() - ours["start"].as_i64().unwrap())),
            "{job}"
        );
    }
    assert_eq!(
        dry_run("default", "--order sjf")["jobs"][2]["planned"]["resources"],
        serde_json::json!([1, 2, 3])
    );
    assert_eq!(
        sh(&sql(
            "SELECT count(*) FROM jobs WHERE queue_name = 'default' AND message LIKE 'slotwise%'"
        )),
        "0"
    );
}

#[test]
#[ignore = "needs OAR"]
fn killing_either_side_leaves_no_half_of_a_plan() {
    install("");
    sh("oarnotify -d wasm");
    let jobs = [0; 3].map(|_| oarsub("-l /core=1", "echo $OAR_JOB_ID >>ran"));
    // The last statement of the plan's transaction waits for this lock.
    let hold =
        sql("BEGIN; SELECT 1 FROM jobs WHERE state = 'Waiting' FOR UPDATE; SELECT pg_sleep(50)");
    let blocked = sql(
        "SELECT count(*) FROM pg_stat_activity WHERE application_name = 'slotwise' AND wait_event_type = 'Lock'",
    );
    let interrupt = |how: &dyn Fn(&mut std::process::Child)| {
        sh(&format!("{hold} &>/dev/null &"));
        prints(&sql("SELECT count(*) FROM pg_stat_activity WHERE wait_event = 'PgSleep'"), "1");
        let now = slotwise_engines::now().to_string();
        let mut cycle = std::process::Command::new(SCHEDULER)
            .args(["wasm", &now, "2027-01-01 00:00:00"])
            .spawn()
            .unwrap();
        prints(&blocked, "1");
        how(&mut cycle);
        cycle.wait().unwrap().code()
    };
    let release = || {
        drop(sh(&sql(
            "SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE wait_event = 'PgSleep'",
        )))
    };
    assert_eq!(interrupt(&|cycle| cycle.kill().map(|()| release()).unwrap()), None);
    prints(&blocked, "0");
    assert_eq!(interrupt(&|_| ["kill", "start"].into_iter().for_each(engine)), Some(0));
    assert_eq!(sh(&sql("SELECT count(*) FROM gantt_jobs_resources")), "0");

    sh("oarnotify -e wasm");
    jobs.iter().for_each(|job| is(job, "Terminated"));
    assert_eq!(sh("sort -n home/ran | xargs"), jobs.join(" "));
}
