//! A daemon to measure.

use std::fs::{self, File};
use std::io::{Read, Write};
use std::os::unix::net::UnixStream;
use std::process::Child;
use std::thread;
use std::time::Duration;

use anyhow::{Context, Result, ensure};

use crate::lab::{Lab, succeed};

/// A command that runs for as long as its [`Daemon`] does.
pub(crate) const BLOCKED: [&str; 4] = ["flock", "--shared", "lock", "true"];

pub(crate) struct Daemon {
    pub(crate) lab: Lab,
    process: Child,
    _lock: File,
}

impl Daemon {
    pub(crate) fn start(lab: &Lab, shape: &str) -> Result<Self> {
        let lab = Lab::of(lab.binary.clone())?;
        lab.write("config.toml", format!("cluster = [{{ shape = '{shape}' }}]"))?;
        let lock = File::open(lab.write("lock", "")?)?;
        lock.lock()?;
        let mut serve = lab.slotwise(&["serve", "--state=state", "--config=config.toml"]);
        let process = serve.env("SLOTWISE_LOG", "error").spawn()?;
        let mut daemon = Self { lab, process, _lock: lock };
        while daemon.http("GET /health", "").is_err() {
            ensure!(daemon.process.try_wait()?.is_none(), "the daemon did not start");
            thread::sleep(Duration::from_millis(20));
        }
        Ok(daemon)
    }

    pub(crate) fn cli(&self, arguments: &[&str]) -> Result<()> {
        succeed(self.lab.slotwise(&["--state=state"]).args(arguments))
    }

    /// Fills a small cluster, so that all later jobs wait.
    pub(crate) fn block(&self) -> Result<()> {
        self.cli(&[&["submit", "-l", "node=1", "--"][..], &BLOCKED].concat())
    }

    pub(crate) fn ask(&self, request_line: &str, body: &str) -> Result<UnixStream> {
        let mut stream = UnixStream::connect(self.lab.folder.path().join("state/slotwise.sock"))?;
        stream.set_read_timeout(Some(Duration::from_secs(60)))?;
        let length = body.len();
        let request = format!("{request_line} HTTP/1.0\r\ncontent-length: {length}\r\n\r\n{body}");
        stream.write_all(request.as_bytes())?;
        Ok(stream)
    }

    pub(crate) fn http(&self, request_line: &str, body: &str) -> Result<String> {
        let mut response = String::new();
        self.ask(request_line, body)?.read_to_string(&mut response)?;
        ensure!(response.starts_with("HTTP/1.0 20"), "{request_line}: {response}");
        Ok(response.split_once("\r\n\r\n").context("the answer has no body")?.1.into())
    }

    /// Its resident memory in KiB, its open files and its threads.
    pub(crate) fn footprint(&self) -> Result<[usize; 3]> {
        let folder = format!("/proc/{}", self.process.id());
        let status = fs::read_to_string(format!("{folder}/status"))?;
        let resident = status.split_whitespace().skip_while(|&word| word != "VmRSS:").nth(1);
        let count = |part| fs::read_dir(format!("{folder}/{part}")).map(Iterator::count);
        Ok([resident.context("no VmRSS")?.parse()?, count("fd")?, count("task")?])
    }

    /// The most memory that it has had, in MB.
    pub(crate) fn peak_megabytes(&self) -> Result<u64> {
        let status = fs::read_to_string(format!("/proc/{}/status", self.process.id()))?;
        let peak = status.split_whitespace().skip_while(|&word| word != "VmHWM:").nth(1);
        Ok(peak.context("no VmHWM")?.parse::<u64>()? * 1024 / 1_000_000)
    }

    pub(crate) fn cpu_ticks(&self) -> Result<u64> {
        let status = fs::read_to_string(format!("/proc/{}/stat", self.process.id()))?;
        let user_and_system = status.split(' ').skip(13).take(2);
        Ok(user_and_system.map(str::parse::<u64>).sum::<Result<_, _>>()?)
    }
}

impl Drop for Daemon {
    fn drop(&mut self) {
        let _gone_already = self.process.kill().and_then(|()| self.process.wait());
    }
}
