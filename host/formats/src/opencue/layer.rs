//! A `<layer>` as a group of tasks.

use std::collections::BTreeMap;

use slotwise_core::{JobId, Seconds};

use super::xml::Element;
use crate::job::CommandLine;
use crate::syntax::Length;
use crate::tasks::TaskGroupEntry;
use crate::text::excerpt;

/// OpenCue ends any frame after twelve hours.
const MINUTES_MAX: Seconds = 12 * 60;
const CORES_MAX: f64 = 24.0;

/// A job's or a layer's name as OpenCue spells it.
pub(super) fn conform(name: &str, element: &Element) -> Result<String, String> {
    let name = name.to_lowercase().replace('-', "_");
    if name.len() >= 3 && name.chars().all(|c| c.is_ascii_alphanumeric() || "_.".contains(c)) {
        return Ok(name);
    }
    Err(element.error(format_args!(
        "has the name `{}`; a name has three or more letters, digits, `_`, `-` or `.`",
        excerpt(&name, 60)
    )))
}

pub(super) fn env(parent: &Element) -> Result<BTreeMap<String, String>, String> {
    let variable = |key: &Element| {
        let name = key.attribute("name").ok_or_else(|| key.error("needs a `name`"))?;
        Ok((name.into(), key.text().into()))
    };
    parent.all("env").flat_map(|env| env.all("key")).map(variable).collect()
}

/// The group, and how many frames it has.
pub(super) fn group(layer: &Element, job_name: &str) -> Result<(TaskGroupEntry, usize), String> {
    layer.required("chunk")?;
    let command = layer.required("cmd")?.text();
    let minutes = layer.value("timeout", "whole minutes", |text| text.parse::<Seconds>().ok())?;
    let entry = TaskGroupEntry {
        name: conform(layer.attribute("name").unwrap_or_default(), layer)?,
        frames: Some(layer.required("range")?.text().into()),
        chunk: layer
            .value("chunk", "a number from 1", |text| text.parse().ok().filter(|&it| it > 0))?,
        command: Some(CommandLine::Shell(command.replace("#JOB#", job_name))),
        env: env(layer)?,
        request: Some(request(layer)?),
        walltime: Some(Length(
            60 * minutes.filter(|&it| it > 0).unwrap_or(MINUTES_MAX).min(MINUTES_MAX),
        )),
        timeout_is_final: true,
        fit_memory: true,
        ..TaskGroupEntry::default()
    };
    let frames =
        entry.lay_out(JobId(1), JobId(1)).map_err(|error| layer.error(error))?.frames().len();
    Ok((entry, frames))
}

/// Whole cores, GPUs and GiB, on one node.
fn request(layer: &Element) -> Result<String, String> {
    let cores = layer.value("cores", "100 or 1.0 for each core, up to 24 cores", |text| {
        let cores = text.parse::<f64>().ok()? / if text.contains('.') { 1.0 } else { 100.0 };
        (0.0..=CORES_MAX).contains(&cores).then(|| cores.ceil() as u32)
    })?;
    let gpus = layer.value("gpus", "a number", |text| text.parse::<u32>().ok())?;
    let memory = layer.value("memory", "a size such as 512m or 4g", |text| {
        let text = text.strip_suffix('b').unwrap_or(text);
        let gib = match text.strip_suffix('m') {
            Some(mib) => mib.trim().parse::<f64>().ok()? / 1024.0,
            None => text.strip_suffix('g').unwrap_or(text).trim().parse().ok()?,
        };
        (0.0..=f64::from(u32::MAX)).contains(&gib).then(|| gib.ceil() as u32)
    })?;
    let amounts = [("core", cores.max(Some(1))), ("gpu", gpus), ("memory", memory)];
    let term = |(level, count): (&str, Option<u32>)| {
        Some(format!("{level}={}", count.filter(|&it| it > 0)?))
    };
    Ok(format!("node=1/({})", Vec::from_iter(amounts.into_iter().filter_map(term)).join("+")))
}
