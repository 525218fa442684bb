//! Measuring the daemon, through the release binary.

use std::io::{Read, Write};
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};
use std::{fs, thread};

use anyhow::{Result, ensure};
use tempfile::TempDir;

const TASKS: u32 = 2000;
const ROUNDS: usize = 7;
const CLIENTS: u32 = 16;
const SUBMISSIONS_EACH: u32 = 1000;
const QUERIES: usize = 100;

pub(crate) fn run(workspace: &Path) -> Result<()> {
    ensure!(
        Command::new(env!("CARGO"))
            .args(["build", "--release"])
            .current_dir(workspace)
            .status()?
            .success(),
        "the build failed"
    );
    let target = workspace.join("target");
    array_throughput(&Daemon::start(&target)?)?;
    submission_rate(&Daemon::start(&target)?)?;
    query_latency(&Daemon::start(&target)?)
}

fn array_throughput(daemon: &Daemon) -> Result<()> {
    let mut pairs = Vec::new();
    for _ in 0..ROUNDS {
        let xargs = timed(|| {
            succeed(
                Command::new("sh")
                    .args(["-c", &format!("seq {TASKS} | xargs -P8 -n1 /bin/true")])
                    .env_remove("LD_LIBRARY_PATH"),
            )
        })?;
        let ours = timed(|| {
            daemon
                .cli(&["submit", "--array", &format!("1-{TASKS}"), "/bin/true"])
                .and_then(|()| daemon.cli(&["wait"]))
        })?;
        pairs.push((xargs.div_duration_f64(ours), ours, xargs));
    }
    pairs.sort_by(|a, b| a.0.total_cmp(&b.0));
    let ((ratio, ours, xargs), (worst, best)) =
        (pairs[ROUNDS / 2], (pairs[0].0, pairs[ROUNDS - 1].0));
    println!(
        "array of {TASKS}: {ratio:.2} of the rate of xargs ({ours:.2?} against {xargs:.2?}); from {worst:.2} to {best:.2} in {ROUNDS} rounds"
    );
    Ok(())
}

fn submission_rate(daemon: &Daemon) -> Result<()> {
    daemon.block()?;
    let client = || {
        (0..SUBMISSIONS_EACH).try_for_each(|_| {
            daemon.http("POST /v1/jobs", r#"{"command": ["/bin/true"]}"#).map(drop)
        })
    };
    let time = timed(|| {
        thread::scope(|scope| {
            let clients: Vec<_> = (0..CLIENTS).map(|_| scope.spawn(client)).collect();
            clients
                .into_iter()
                .try_for_each(|client| client.join().expect("a client does not panic"))
        })
    })?;
    let mut file = fs::File::create(daemon.folder.path().join("probe"))?;
    let syncs = timed(|| {
        (0..500).try_for_each(|_| Ok(file.write_all(&[0; 4096]).and_then(|()| file.sync_data())?))
    })?;
    let rate = f64::from(CLIENTS * SUBMISSIONS_EACH) / time.as_secs_f64();
    println!(
        "{rate:.0} durable submissions a second from {CLIENTS} clients; the disk syncs {:.0} times a second",
        500.0 / syncs.as_secs_f64()
    );
    Ok(())
}

fn query_latency(daemon: &Daemon) -> Result<()> {
    daemon.block()?;
    daemon.cli(&["submit", "--array", "1-100000", "/bin/true"])?;
    while !daemon.http("GET /v1/jobs/100000", "")?.contains(r#""code":"planned""#) {
        thread::sleep(Duration::from_millis(100));
    }
    for route in [
        "/v1/jobs/50000",
        "/v1/jobs?limit=100&after=50000",
        "/v1/jobs?limit=1000",
        "/v1/nodes",
        "/v1/policy",
    ] {
        let mut times = Vec::new();
        for _ in 0..QUERIES {
            // Each submission sets off a cycle and a forecast, for the query to compete with.
            daemon.http("POST /v1/jobs", r#"{"command": ["/bin/true"]}"#)?;
            times.push(timed(|| daemon.http(&format!("GET {route}"), "").map(drop))?);
        }
        times.sort();
        println!(
            "{route} with 100,000 jobs waiting: median {:.1?}, longest {:.1?}",
            times[QUERIES / 2],
            times[QUERIES - 1]
        );
    }
    Ok(())
}

fn timed(work: impl FnOnce() -> Result<()>) -> Result<Duration> {
    let began = Instant::now();
    work().map(|()| began.elapsed())
}

fn succeed(command: &mut Command) -> Result<()> {
    ensure!(command.stdout(Stdio::null()).status()?.success(), "{command:?} failed");
    Ok(())
}

struct Daemon {
    binary: PathBuf,
    folder: TempDir,
    process: Child,
}

impl Daemon {
    /// The state is under `target`, since the system's temporary folder may be in memory.
    fn start(target: &Path) -> Result<Self> {
        let (binary, folder) = (target.join("release/slotwise"), TempDir::new_in(target)?);
        fs::write(folder.path().join("config.toml"), "[[cluster]]\nshape = \"node=1/core=8\"\n")?;
        let mut serve = Command::new(&binary);
        let process = serve
            .args(["serve", "--state=.", "--config=config.toml"])
            .env("SLOTWISE_LOG", "warn")
            .current_dir(&folder)
            .spawn()?;
        let mut daemon = Self { binary, folder, process };
        while daemon.http("GET /health", "").is_err() {
            ensure!(daemon.process.try_wait()?.is_none(), "the daemon did not start");
            thread::sleep(Duration::from_millis(20));
        }
        Ok(daemon)
    }

    /// Cargo's library path would slow the start of every task.
    fn cli(&self, arguments: &[&str]) -> Result<()> {
        succeed(
            Command::new(&self.binary)
                .arg("--state=.")
                .args(arguments)
                .current_dir(&self.folder)
                .env_remove("LD_LIBRARY_PATH"),
        )
    }

    /// Fills the cluster for as long as the folder exists, so that all later jobs wait.
    fn block(&self) -> Result<()> {
        self.cli(&[
            "submit",
            "-l",
            "node=1",
            "sh",
            "-c",
            "while test -e config.toml; do sleep 1; done",
        ])
    }

    fn http(&self, request_line: &str, body: &str) -> Result<String> {
        let (mut stream, mut response) =
            (UnixStream::connect(self.folder.path().join("slotwise.sock"))?, String::new());
        stream.write_all(
            format!("{request_line} HTTP/1.0\r\ncontent-length: {}\r\n\r\n{body}", body.len())
                .as_bytes(),
        )?;
        stream.read_to_string(&mut response)?;
        ensure!(response.starts_with("HTTP/1.0 20"), "{request_line}: {response}");
        Ok(response)
    }
}

impl Drop for Daemon {
    fn drop(&mut self) {
        let _gone_already = self.process.kill().and_then(|()| self.process.wait());
    }
}
