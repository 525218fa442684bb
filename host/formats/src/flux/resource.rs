//! The `resources` of a jobspec, as the terms of a request.

use serde::Deserialize;
use serde_json::Value;
use slotwise_core::{Count, NODE, SLOT, Term};

use super::count::to_count;
use super::error::{JobspecError, Version1Error};

const CORE: &str = "core";
const GPU: &str = "gpu";
/// A request has no room for more.
const RESOURCES_MAX: usize = 4096;

#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "a resource, with `type` and `count`")]
pub(super) struct Resource {
    #[serde(rename = "type")]
    level: String,
    count: Value,
    #[serde(default)]
    with: Vec<Resource>,
    exclusive: Option<bool>,
    label: Option<Value>,
    unit: Option<Value>,
    id: Option<Value>,
}

/// The resources and all that are below them.
fn all(resources: &[Resource]) -> Vec<&Resource> {
    let (mut all, mut next) = (Vec::from_iter(resources), 0);
    while let Some(&resource) = all.get(next) {
        all.extend(&resource.with);
        next += 1;
    }
    all
}

pub(super) fn to_terms(resources: &[Resource]) -> Result<Vec<Term>, JobspecError> {
    if resources.is_empty() {
        return Err(JobspecError::NoResources);
    }
    if all(resources).len() > RESOURCES_MAX {
        return Err(JobspecError::TooManyResources { limit: RESOURCES_MAX });
    }
    siblings(resources, "resources", false)
}

/// `is_held` says whether the resources are below a slot or an exclusive resource.
fn siblings(resources: &[Resource], place: &str, is_held: bool) -> Result<Vec<Term>, JobspecError> {
    let mut terms = Vec::new();
    for (index, resource) in resources.iter().enumerate() {
        if !resource.is_left_out() {
            terms.push(resource.to_term(&format!("{place}[{index}]"), is_held)?);
        }
    }
    if terms.is_empty() && !resources.is_empty() {
        return Err(JobspecError::AllCountsZero { place: place.into() });
    }
    Ok(terms)
}

impl Resource {
    /// Flux takes a count of 0 for anything but these three.
    fn is_left_out(&self) -> bool {
        self.count == 0 && ![NODE, SLOT, CORE].contains(&self.level.as_str())
    }

    /// Its count, once its own keys are seen to be sound.
    fn checked_count(&self, place: &str) -> Result<Count, JobspecError> {
        for (key, value) in [("label", &self.label), ("unit", &self.unit), ("id", &self.id)] {
            if value.as_ref().is_some_and(|value| value.is_array() || value.is_object()) {
                return Err(JobspecError::NotText { place: place.into(), key });
            }
        }
        to_count(&self.count).map_err(|cause| JobspecError::Count { place: place.into(), cause })
    }

    fn to_term(&self, place: &str, is_held: bool) -> Result<Term, JobspecError> {
        let is_slot = self.level == SLOT;
        if is_slot && self.with.is_empty() {
            return Err(JobspecError::EmptySlot { place: place.into() });
        }
        if (is_held || is_slot) && self.exclusive == Some(false) {
            return Err(JobspecError::NotShareable { place: place.into() });
        }
        let count = self.checked_count(place)?;
        if let [only] = &self.with[..]
            && is_slot
            && !is_held
            && let Some(term) = only.to_shared_term(&format!("{place}.with[0]"), &count)?
        {
            return Ok(term);
        }
        let says_exclusive = self.exclusive == Some(true);
        let inside =
            siblings(&self.with, &format!("{place}.with"), is_held || is_slot || says_exclusive)?;
        let is_exclusive = says_exclusive && !is_held && !is_slot && !inside.is_empty();
        Ok(Term { filter: None, level: self.level.clone(), count, is_exclusive, inside })
    }

    /// A slot of nothing but shared blocks is those blocks, with what is named in them held whole.
    fn to_shared_term(&self, place: &str, slots: &Count) -> Result<Option<Term>, JobspecError> {
        if self.exclusive != Some(false) || self.with.is_empty() || self.level == SLOT {
            return Ok(None);
        }
        let count = match (slots.clone(), self.checked_count(place)?) {
            (Count::Exactly(1), count) | (count, Count::Exactly(1)) => count,
            (Count::Exactly(slots), Count::Exactly(each)) => {
                Count::Exactly(slots.saturating_mul(each))
            }
            _ => return Ok(None),
        };
        let mut inside = siblings(&self.with, &format!("{place}.with"), true)?;
        for term in &mut inside {
            term.is_exclusive = !term.inside.is_empty() && !term.is_slot();
        }
        Ok(Some(Term {
            filter: None,
            level: self.level.clone(),
            count,
            is_exclusive: false,
            inside,
        }))
    }

    fn is_slot_of_cores(&self) -> bool {
        let mut levels: Vec<&str> = self.with.iter().map(|member| &*member.level).collect();
        levels.sort_unstable();
        self.level == SLOT
            && matches!(levels[..], [CORE] | [CORE, GPU])
            && self.with.iter().all(|member| member.with.is_empty())
    }
}

/// The keys that some resource has, and that have no effect.
pub(super) fn ignored_keys(resources: &[Resource]) -> Vec<String> {
    let all = all(resources);
    let keys = [
        ("id", all.iter().any(|resource| resource.id.is_some())),
        ("unit", all.iter().any(|resource| resource.unit.is_some())),
    ];
    keys.into_iter().filter(|&(_, is_given)| is_given).map(|(key, _)| key.into()).collect()
}

/// RFC 25 allows nothing around the node, but Flux itself does, and sites put storage there. RFC 14
/// has an example of version 1 with slots of whole nodes.
pub(super) fn check_version_1(resources: &[Resource]) -> Result<(), Version1Error> {
    let all = all(resources);
    let mut nodes = all.iter().filter(|resource| resource.level == NODE);
    let members = match (nodes.next(), nodes.next()) {
        (None, _) => resources,
        (Some(node), None) => &node.with[..],
        _ => &[],
    };
    let inside = match (resources, members) {
        (_, [slot]) if slot.is_slot_of_cores() => &slot.with[..],
        ([slot], []) if slot.level == SLOT && all.len() == 2 && all[1].level == NODE => &[],
        _ => return Err(Version1Error::Structure),
    };
    if !all.iter().all(|resource| resource.count.is_number()) {
        return Err(Version1Error::Counts);
    }
    if inside.iter().any(|member| member.exclusive.is_some()) {
        return Err(Version1Error::Exclusive);
    }
    if all.iter().any(|resource| resource.level == SLOT && resource.label.is_none()) {
        return Err(Version1Error::NoLabel);
    }
    Ok(())
}
