//! Which elements of a spec are acted on, so that no other is passed over in silence.

use std::collections::BTreeSet;

use super::error::{CueError, ElementProblem};
use super::xml::Element;
use crate::text::excerpt;

/// The children that are acted on: those that hold a value and appear once, then the others.
fn known(parent: &str) -> (&'static [&'static str], &'static [&'static str]) {
    match parent {
        "spec" => (&["show", "shot", "user"], &["job", "depends"]),
        "job" => (&["paused", "priority", "maxretries", "autoeat"], &["env", "layers"]),
        "layers" => (&[], &["layer"]),
        "layer" => (
            &["cmd", "range", "chunk", "cores", "threadable", "gpus", "memory", "timeout"],
            &["env"],
        ),
        "env" => (&[], &["key"]),
        "depends" => (&[], &["depend"]),
        "depend" => (&["depjob", "deplayer", "depframe", "onjob", "onlayer", "onframe"], &[]),
        _ => (&[], &[]),
    }
}

/// Adds the names of the elements below `parent` that say something but have no effect.
pub(super) fn check(parent: &Element, ignored: &mut BTreeSet<String>) -> Result<(), CueError> {
    let (values, lists) = known(&parent.name);
    let mut seen = Vec::new();
    for child in &parent.children {
        let name = child.name.as_str();
        if (values.contains(&name) || name == "key") && !child.children.is_empty() {
            return Err(child.error(ElementProblem::NotText));
        }
        if seen.contains(&name) {
            return Err(child.error(ElementProblem::Repeated));
        }
        if values.contains(&name) {
            seen.push(name);
        } else if lists.contains(&name) {
            check(child, ignored)?;
        } else if !child.is_blank() {
            ignored.insert(excerpt(name, 40));
        }
    }
    Ok(())
}
