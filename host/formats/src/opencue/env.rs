//! The variables that a frame's process gets: those of the spec, and OpenCue's own `CUE_*`.

use std::collections::BTreeMap;
use std::path::Path;

use slotwise_core::{Cluster, Job};

use super::error::{CueError, ElementProblem};
use super::names::Names;
use super::needs::{Cores, Needs};
use super::xml::Element;
use crate::tasks::TaskGroupEntry;

pub(super) type Env = BTreeMap<String, String>;

/// A group that sets this is a layer of a spec.
const LAYER: &str = "CUE_LAYER";
/// No layer has a longer name. Each frame gets a copy of it.
const LAYER_BYTES_MAX: usize = 1024;
/// How many cores of its node a frame is to leave alone.
const SPARE_CORES: &str = "SLOTWISE_SPARE_CORES";
/// What Cuebot reserves for a layer that names no memory.
const USUAL_MEMORY_KIB: u64 = 3_355_443;
/// The kernel starts no process with a variable above 128 KiB.
const RANGE_BYTES_MAX: usize = 100_000;

/// What the `<env>` of a job or a layer says.
pub(super) fn stated(parent: &Element) -> Result<Env, CueError> {
    let variable = |key: &Element| {
        let name = key.attribute("name").ok_or_else(|| key.error(ElementProblem::NoName))?;
        Ok((name.into(), key.text().into()))
    };
    parent.all("env").flat_map(|env| env.all("key")).map(variable).collect()
}

/// OpenCue's variables that are the same for a whole job.
pub(super) fn of_job(names: &Names, job: &str) -> Env {
    let env = [
        ("CUE3", "1"),
        ("CUE_SHOW", &names.show),
        ("CUE_SHOT", &names.shot),
        ("CUE_USER", &names.user),
        ("CUE_JOB", job),
    ];
    env.map(|(name, value)| (name.into(), value.into())).into()
}

/// Those that are the same for a whole layer.
pub(super) fn of_layer(name: &str, needs: &Needs) -> Env {
    let mut env = Env::from([
        (LAYER.into(), name.into()),
        ("CUE_THREADABLE".into(), u8::from(needs.is_threadable).to_string()),
        ("CUE_GPU_MEMORY".into(), needs.gpu_memory_kib.to_string()),
    ]);
    if let Cores::AllBut(spare @ 1..) = needs.cores {
        env.insert(SPARE_CORES.into(), spare.to_string());
    }
    env
}

/// The name of the layer that a group is, if it is one.
fn layer_of(entry: &TaskGroupEntry) -> Option<&String> {
    entry.env.get(LAYER).filter(|name| name.len() <= LAYER_BYTES_MAX)
}

/// The variable that tells each frame of a layer of all its frames.
pub fn range_variable(entry: &TaskGroupEntry) -> Option<(String, String)> {
    let range = layer_of(entry).and(entry.frames.as_ref())?;
    (range.len() <= RANGE_BYTES_MAX).then(|| ("CUE_RANGE".into(), range.clone()))
}

/// The variables that are only known once a frame starts, or none if `entry`, the group of the
/// job, is not a layer of a spec. `granted` tells it what it holds, and `log` takes its output.
pub fn frame_env(
    job: &Job,
    entry: Option<&TaskGroupEntry>,
    cluster: &Cluster,
    granted: &[(String, String)],
    log: &Path,
) -> Vec<(String, String)> {
    let (Some(entry), Some(group), Some(booking)) = (entry, job.group(), job.state.booking())
    else {
        return Vec::new();
    };
    let Some(layer) = layer_of(entry) else { return Vec::new() };
    let (number, counts) = (group.number(job.id), cluster.counts(&booking.units));
    let held = |level: &str| counts.get(level).copied().unwrap_or(0);
    let spare = entry.env.get(SPARE_CORES).and_then(|spare| spare.parse().ok()).unwrap_or(0);
    let memory_kib = match held("memory") {
        0 => USUAL_MEMORY_KIB,
        gib => u64::from(gib) << 20,
    };
    let mut env = vec![
        ("CUE_IFRAME", number.to_string()),
        ("CUE_FRAME", format!("{number:04}-{layer}")),
        ("CUE_CHUNK", group.chunk().to_string()),
        ("CUE_JOB_ID", group.job.to_string()),
        ("CUE_LAYER_ID", format!("{}.{}", group.job, group.name)),
        ("CUE_FRAME_ID", format!("{}.{}.{number}", group.job, group.name)),
        ("CUE_THREADS", held("core").saturating_sub(spare).max(1).to_string()),
        ("CUE_MEMORY", memory_kib.to_string()),
        ("CUE_GPUS", held("gpu").to_string()),
        ("CUE_LOG_PATH", log.parent().unwrap_or(log).to_string_lossy().into()),
    ];
    if let Some((_, gpus)) = granted.iter().find(|(name, _)| name == "CUDA_VISIBLE_DEVICES") {
        env.push(("CUE_GPU_CORES", gpus.clone()));
    }
    env.into_iter().map(|(name, value)| (name.into(), value)).collect()
}
