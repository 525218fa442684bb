//! Against the schedulers of OAR and Kubernetes, beside an engine that `tests/engines/within` runs.

use std::fs;
use std::io::{BufRead, BufReader};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use serde_json::{Value, json};

use crate::lab::{Lab, best_of, output, succeed, timed};

const JOBS: usize = 1000;
const NOW: &str = "1800000000";

/// 128 idle hosts of four cores, and jobs of seven shapes.
const OAR_WORKLOAD: &str = "
    DELETE FROM resources;
    INSERT INTO resources (network_address, cpu, core, state, state_num)
        SELECT 'node' || lpad((n / 4)::text, 3, '0'), n / 2, n, 'Alive', 1 FROM generate_series(0, 511) n;
    CREATE TEMPORARY TABLE shapes (shape, level, count, place) AS VALUES
        (0, 'core', 1, 0), (1, 'core', 6, 0), (2, 'cpu', 2, 0), (3, 'network_address', 1, 0),
        (4, 'network_address', 4, 0), (5, 'network_address', 16, 0),
        (6, 'network_address', 2, 0), (6, 'core', 2, 1);
    INSERT INTO jobs (job_id, job_user, queue_name, properties, launching_directory, checkpoint_signal)
        SELECT n, 'user' || n % 10, 'default', 'drain = ''NO''', '/', 12 FROM generate_series(1, 1000) n;
    INSERT INTO moldable_job_descriptions SELECT job_id, job_id, 600 * (1 + job_id * 37 % 12) FROM jobs;
    INSERT INTO job_resource_groups SELECT job_id, job_id, 'type = ''default''' FROM jobs;
    INSERT INTO job_resource_descriptions SELECT job_id, level, count, place FROM jobs JOIN shapes ON shape = job_id % 7;
    SET client_min_messages = error;
    ANALYZE";

pub(crate) fn against(lab: &Lab, engine: &str) -> Result<()> {
    let folder = PathBuf::from(std::env::var_os("ENGINE_FOLDER").context("there is no engine")?);
    match engine {
        "oar" => oar(lab),
        "kubernetes" => kubernetes(lab, &folder),
        _ => bail!("Slurm's scheduler still starts each job, so there is nothing to set beside it"),
    }
}

fn shell(line: &str) -> Result<Vec<u8>> {
    output(Command::new("bash").args(["-eo", "pipefail", "-c", line]))
}

fn oar(lab: &Lab) -> Result<()> {
    // A copy of the database, which OAR's server does not empty in the middle of a run.
    shell(
        "export PGHOST=127.0.0.1 PGUSER=postgres; createdb -O oar copy; pg_dump oar | psql -q copy",
    )?;
    let sql = |text: &str| {
        let arguments =
            ["-h", "127.0.0.1", "-U", "oar", "-Atq", "-v", "ON_ERROR_STOP=1", "copy", "-c"];
        anyhow::Ok(String::from_utf8(output(Command::new("psql").args(arguments).arg(text))?)?)
    };
    sql(OAR_WORKLOAD)?;
    let conf = fs::read_to_string("/etc/oar/oar.conf")?
        + "DB_BASE_NAME=\"copy\"\nSCHEDULER_TIMEOUT=\"3600\"\n";
    let conf = lab.write("oar.conf", conf)?;
    let cycle = |command: &mut Command| {
        sql("TRUNCATE gantt_jobs_predictions, gantt_jobs_resources; UPDATE jobs SET message = ''")?;
        command
            .args(["default", NOW, "2027-01-15 08:00:00"])
            .env("OARCONFFILE", &conf)
            .env("OARDIR", "/usr/lib/oar");
        let time = timed(|| succeed(command))?;
        let plan = sql(&format!(
            "SELECT count(*) || ' jobs, mean wait ' || round(avg(start_time - {NOW})) FROM gantt_jobs_predictions"
        ))?;
        ensure!(plan.starts_with(&format!("{JOBS} ")), "{command:?} planned {plan}");
        Ok((time, plan.trim().to_owned()))
    };
    let (theirs, plan) =
        cycle(&mut Command::new("/usr/lib/oar/schedulers/oar_sched_gantt_with_timesharing"))?;
    println!("OAR's scheduler: {theirs:.1?} ({plan} s)");
    for run in ["with nothing cached", "second run", "third run"] {
        let (ours, plan) = cycle(
            lab.slotwise(&["oar-scheduler"]).env("SLOTWISE_CACHE", lab.folder.path().join("cache")),
        )?;
        println!(
            "slotwise, {run}: {ours:.0?} ({plan} s), {:.0} times as fast",
            theirs.div_duration_f64(ours)
        );
    }
    Ok(())
}

fn create(lab: &Lab, items: impl Iterator<Item = Value>) -> Result<()> {
    let list = json!({"apiVersion": "v1", "kind": "List", "items": Vec::from_iter(items)});
    let file = lab.write("list.json", list.to_string())?;
    succeed(Command::new("kubectl").args(["create", "--validate=false", "-f", &file]))
}

fn kubernetes(lab: &Lab, folder: &Path) -> Result<()> {
    let room = json!({"cpu": "16", "memory": "64Gi", "pods": "110"});
    let status = json!({"capacity": room, "allocatable": room, "conditions": [{"type": "Ready", "status": "True"}]});
    create(lab, (0..100).map(|n| json!({"apiVersion": "v1", "kind": "Node", "metadata": {"name": format!("n{n}")}, "status": status})))?;
    let theirs = json!({
        "apiVersion": "kubescheduler.config.k8s.io/v1", "kind": "KubeSchedulerConfiguration",
        "leaderElection": {"leaderElect": false},
        "clientConnection": {"kubeconfig": folder.join("admin.conf"), "qps": 5000, "burst": 5000},
    });
    let theirs = lab.write("scheduler.json", theirs.to_string())?;
    // Both are admins, whom the API server never holds back.
    let ours = lab.write("slotwise.toml", "engine.use = 'kubernetes'")?;

    let (mut round, mut spans) = (0, [Duration::MAX; 2]);
    let totals = best_of(3, [0, 1], |&side| {
        round += 1;
        let mut scheduler =
            lab.slotwise(&["serve", "--config", &ours, "--state", &format!("state{round}")]);
        if side == 0 {
            scheduler = Command::new("kube-scheduler");
            scheduler.args(["--secure-port=0", "--config", &theirs]);
        }
        let (total, span) = bind_all(lab, ["default-scheduler", "slotwise"][side], &mut scheduler)?;
        spans[side] = spans[side].min(span);
        Ok(total)
    })?;
    for (what, [theirs, ours]) in
        [("from the first binding", spans), ("from the scheduler's start", totals)]
    {
        let ratio = theirs.div_duration_f64(ours);
        println!(
            "{JOBS} pods, {what} to the last: kube-scheduler {theirs:.2?}, slotwise {ours:.2?}, {ratio:.2} times as fast"
        );
    }
    Ok(())
}

/// The time to the last binding: from the scheduler's start, and from the first.
fn bind_all(lab: &Lab, name: &str, scheduler: &mut Command) -> Result<(Duration, Duration)> {
    shell("kubectl delete --raw '/api/v1/namespaces/default/pods?gracePeriodSeconds=0'")?;
    // The last round's daemon was killed while it led.
    shell("kubectl delete leases --all --namespace slotwise")?;
    create(lab, (0..JOBS).map(|n| {
        let requests = json!({"cpu": format!("{}m", 250 << (n % 3)), "memory": format!("{}Mi", 256 << (n % 4))});
        let spec = json!({"schedulerName": name, "containers": [{"name": "c", "image": "none", "resources": {"requests": requests}}]});
        json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": format!("p{n}")}, "spec": spec})
    }))?;
    let watch =
        "/api/v1/pods?watch=1&timeoutSeconds=120&resourceVersion=0&fieldSelector=spec.nodeName!%3D";
    let mut watch =
        Command::new("kubectl").args(["get", "--raw", watch]).stdout(Stdio::piped()).spawn()?;
    let lines =
        BufReader::new(watch.stdout.take().context("no pipe")?).lines().map_while(Result::ok);
    let (began, mut scheduler) = (Instant::now(), scheduler.stderr(Stdio::null()).spawn()?);
    let bindings = lines.filter(|line| line.starts_with(r#"{"type":"ADDED""#));
    let times = Vec::from_iter(bindings.take(JOBS).map(|_| began.elapsed()));
    for child in [&mut scheduler, &mut watch] {
        child.kill().and_then(|()| child.wait())?;
    }
    ensure!(times.len() == JOBS, "{name} bound {} pods", times.len());
    Ok((times[JOBS - 1], times[JOBS - 1] - times[0]))
}
