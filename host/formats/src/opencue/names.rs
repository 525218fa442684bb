//! The names of jobs and layers, as Cuebot spells them.

use slotwise_core::Frame;

use super::error::{CueError, ElementProblem};
use super::xml::Element;

const JOB_BYTES_MAX: usize = 256;
/// One less than a group's name may have, for what [`group_name`] adds.
const LAYER_BYTES_MAX: usize = 199;

/// Whose jobs a file holds.
pub(super) struct Names {
    pub(super) show: String,
    pub(super) shot: String,
    pub(super) user: String,
    /// What the full name of every job begins with.
    prefix: String,
}

impl Names {
    pub(super) fn read(spec: &Element) -> Result<Self, CueError> {
        let [show, shot, user] =
            ["show", "shot", "user"].map(|name| spec.required(name).map(Element::text));
        let (show, shot, user) = (show?.to_owned(), lower(shot?), user?.to_owned());
        let prefix = format!("{show}-{shot}-{user}").to_lowercase();
        Ok(Self { show, shot, user, prefix })
    }

    /// The full name of a job, which `name` may be already.
    pub(super) fn full(&self, name: &str, element: &Element) -> Result<String, CueError> {
        let name = name.to_lowercase();
        let own = name.strip_prefix(&self.prefix).filter(|rest| rest.starts_with('_'));
        // Cuebot folds the underscores first, so those that were dashes stay.
        let mut folded: Vec<char> = own.unwrap_or(&name).chars().collect();
        folded.dedup_by(|next, last| *next == '_' && *last == '_');
        let own = conform(&String::from_iter(folded), element)?;
        let full = format!("{}_{}", self.prefix.trim_end_matches('_'), own.trim_start_matches('_'));
        if full.len() > JOB_BYTES_MAX {
            return Err(element.error(ElementProblem::FullNameTooLong { limit: JOB_BYTES_MAX }));
        }
        Ok(full)
    }

    /// The full name of the job that an element holds.
    pub(super) fn of(&self, element: &Element) -> Result<String, CueError> {
        self.full(element.text(), element)
    }
}

fn lower(name: &str) -> String {
    name.to_lowercase().replace('-', "_")
}

fn conform(name: &str, element: &Element) -> Result<String, CueError> {
    let name = lower(name);
    if name.len() >= 3 && name.chars().all(|c| c.is_ascii_alphanumeric() || "_.".contains(c)) {
        return Ok(name);
    }
    Err(element.error(ElementProblem::BadName { name }))
}

pub(super) fn layer_name(name: &str, element: &Element) -> Result<String, CueError> {
    if name.len() > LAYER_BYTES_MAX {
        return Err(element.error(ElementProblem::NameTooLong { limit: LAYER_BYTES_MAX }));
    }
    conform(name, element)
}

/// A layer may be called `pass.1`, which here would name a task of the group `pass`.
pub(super) fn group_name(layer: &str) -> String {
    let last = layer.rsplit('.').next().unwrap_or_default();
    if last.is_empty() || last.parse::<Frame>().is_ok() {
        format!("{layer}_")
    } else {
        layer.into()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_job_has_one_full_name_however_it_is_written() {
        let spec = "<spec><show>Film</show><shot>SH-010</shot><user>ann</user></spec>";
        let spec = Element::parse(spec).unwrap();
        let names = Names::read(&spec).unwrap();
        for (name, own) in [
            ("Look-Dev__v2", "look_dev_v2"),
            ("__look--dev", "look__dev"),
            ("film-sh_010-ann_v2", "v2"),
        ] {
            assert_eq!(names.full(name, &spec).unwrap(), format!("film-sh_010-ann_{own}"));
        }
    }
}
