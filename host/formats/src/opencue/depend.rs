//! A `<depend>` as entries of the `after` of groups.

use slotwise_core::Frame;

use super::error::{CueError, ElementProblem};
use super::job::{AFTER_COMPLETE, CueJob};
use super::names::{Names, group_name, layer_name};
use super::xml::{Element, boolean};
use crate::job::{JobName, RetryWord};
use crate::tasks::{GroupAfter, Link};
use crate::text::suggest;

const TYPES: [&str; 12] = [
    "JOB_ON_JOB",
    "JOB_ON_LAYER",
    "JOB_ON_FRAME",
    "LAYER_ON_JOB",
    "LAYER_ON_LAYER",
    "LAYER_ON_FRAME",
    "FRAME_ON_JOB",
    "FRAME_ON_LAYER",
    "FRAME_ON_FRAME",
    "FRAME_BY_FRAME",
    "PREVIOUS_FRAME",
    "LAYER_ON_SIM_FRAME",
];

/// The group and the frame that one side names. `prefix` is `dep` or `on`.
fn side(
    depend: &Element,
    prefix: &str,
    size: &str,
) -> Result<(Option<String>, Option<Frame>), CueError> {
    if size == "JOB" {
        return Ok((None, None));
    }
    let group = |name: &str, element: &Element| layer_name(name, element).map(|it| group_name(&it));
    let stated_group = || {
        let layer = depend.required(&format!("{prefix}layer"))?;
        group(layer.text(), layer)
    };
    if size == "LAYER" {
        return Ok((Some(stated_group()?), None));
    }
    let frame = depend.required(&format!("{prefix}frame"))?;
    let text = frame.text();
    // A dash at the very start is a sign.
    let dash = text.match_indices('-').map(|(at, _)| at).find(|&at| at > 0);
    let number = text[..dash.unwrap_or(text.len())].parse().map_err(|_| {
        frame.error(ElementProblem::BadValue {
            text: text.into(),
            expected: "a frame such as 0012-render",
        })
    })?;
    // Cuebot finds a frame by its name alone, whatever layer stands beside it.
    let name = match dash {
        Some(at) => group(&text[at + 1..], frame)?,
        None => stated_group()?,
    };
    Ok((Some(name), Some(number)))
}

/// Adds the dependency to the groups of `job` that it holds back, and returns how many they are.
pub(super) fn add(depend: &Element, names: &Names, job: &mut CueJob) -> Result<usize, CueError> {
    let kind = depend.attribute("type").unwrap_or_default().to_uppercase();
    let is_any = depend.attribute("anyframe").map_or(Some(false), |it| boolean(&it.to_lowercase()));
    let is_any = is_any.ok_or_else(|| depend.error(ElementProblem::BadAnyFrame))?;
    let (link, waiting, target) = match (kind.as_str(), kind.split_once("_ON_")) {
        ("FRAME_BY_FRAME", _) => (Link::FrameByFrame, "LAYER", "LAYER"),
        ("PREVIOUS_FRAME", _) => (Link::PreviousFrame, "LAYER", "LAYER"),
        ("LAYER_ON_SIM_FRAME", _) => (Link::SimFrame, "LAYER", "FRAME"),
        ("LAYER_ON_LAYER", _) if is_any => (Link::AnyFrame, "LAYER", "LAYER"),
        (known, Some((waiting, target))) if TYPES.contains(&known) => (Link::All, waiting, target),
        _ => {
            let types = TYPES.map(str::to_lowercase);
            let fix = suggest(&kind, types.iter().map(String::as_str));
            return Err(depend.error(ElementProblem::UnknownType { kind: kind.clone(), fix }));
        }
    };
    let ((layer, only), (group, task)) =
        (side(depend, "dep", waiting)?, side(depend, "on", target)?);
    let on = names.of(depend.required("onjob")?)?;
    if on == job.name && group.is_none() {
        return Err(depend.error(ElementProblem::WaitsForItself));
    }
    let after = GroupAfter {
        job: (on != job.name).then_some(JobName::Name(on)),
        kind: group.is_none().then(|| AFTER_COMPLETE.into()),
        on_retry: layer.is_none().then_some(RetryWord::Stay),
        group,
        task,
        link,
        only,
    };
    let mut count = 0;
    for group in
        job.groups.iter_mut().filter(|it| layer.as_ref().is_none_or(|name| *name == it.name))
    {
        group.after.push(after.clone());
        count += 1;
    }
    match layer.filter(|_| count == 0) {
        Some(name) => {
            let fix = suggest(&name, job.groups.iter().map(|group| group.name.as_str()));
            Err(depend.error(ElementProblem::NoSuchLayer { name, fix }))
        }
        None => Ok(count),
    }
}
