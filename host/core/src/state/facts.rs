//! What a site feeds in for its policies to read.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use crate::{TIME_MAX, Time};

const FACTS_MAX: usize = 20_000;
const KEY_BYTES_MAX: usize = 256;
const VALUE_BYTES_MAX: usize = 4096;
/// Stands for the site among the names of nodes, none of which is empty.
const SITE: &str = "";

/// Names a fact.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct FactId {
    /// What policies ask for, after `fact.`.
    pub key: Arc<str>,
    /// The name of the node that it is about, unless it is about the site.
    pub node: Option<Arc<str>>,
}

/// What a fact says.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Fact {
    /// As it was written.
    pub value: Arc<str>,
    /// From this time on it counts as unset.
    pub expires: Option<Time>,
}

impl Fact {
    /// The value, if it is a number.
    pub fn number(&self) -> Option<f64> {
        self.value.trim().parse().ok().filter(|number: &f64| number.is_finite())
    }

    /// Whether it has not expired.
    pub fn holds_at(&self, now: Time) -> bool {
        self.expires.is_none_or(|expires| now < expires)
    }
}

/// Why a fact cannot be set.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[expect(missing_docs, reason = "the messages say it all")]
pub enum FactError {
    #[error(
        "a fact's key has 1 to {KEY_BYTES_MAX} bytes, no control characters, and no space at either end"
    )]
    BadKey,
    #[error("policies put `fact.` before a key to read it; leave that out of the key itself")]
    Prefixed,
    #[error("a fact's value has at most {VALUE_BYTES_MAX} bytes; split it over several keys")]
    TooLong,
    #[error("the value is empty, so the fact stays as it was; give a value, or unset the fact")]
    Empty,
    #[error("a fact must expire by the time {TIME_MAX}")]
    TooLate,
    #[error("there are {FACTS_MAX} facts, which is the limit; unset some, or let them expire")]
    TooMany,
}

impl FactId {
    /// Fails unless this may be set to that.
    pub fn check(&self, fact: &Fact) -> Result<(), FactError> {
        let is_odd = self.key.contains(char::is_control) || self.key.trim() != &*self.key;
        if !(1..=KEY_BYTES_MAX).contains(&self.key.len()) || is_odd {
            Err(FactError::BadKey)
        } else if self.key.starts_with("fact.") {
            Err(FactError::Prefixed)
        } else if fact.value.trim().is_empty() {
            Err(FactError::Empty)
        } else if fact.value.len() > VALUE_BYTES_MAX {
            Err(FactError::TooLong)
        } else if fact.expires.is_some_and(|expires| expires > TIME_MAX) {
            Err(FactError::TooLate)
        } else {
            Ok(())
        }
    }
}

/// The facts of the site and of its nodes. One that has expired stays until the next cycle.
#[derive(Clone, Debug, Default)]
pub struct Facts {
    /// By key, and then by node.
    by_key: BTreeMap<Arc<str>, BTreeMap<Arc<str>, Fact>>,
    expiries: BTreeSet<(Time, FactId)>,
    count: usize,
}

impl Facts {
    /// The fact of the node with this name, or else of the site, if it holds at `now`.
    pub fn get(&self, key: &str, node: Option<&str>, now: Time) -> Option<&Fact> {
        self.stored(key, node).filter(|fact| fact.holds_at(now))
    }

    /// Each of them, by key and then by node.
    pub fn iter(&self) -> impl Iterator<Item = (FactId, &Fact)> {
        self.by_key.iter().flat_map(|(key, by_node)| {
            by_node.iter().map(|(node, fact)| {
                let node = (**node != *SITE).then(|| Arc::clone(node));
                (FactId { key: Arc::clone(key), node }, fact)
            })
        })
    }

    fn stored(&self, key: &str, node: Option<&str>) -> Option<&Fact> {
        self.by_key.get(key)?.get(node.unwrap_or(SITE))
    }

    pub(crate) fn check_room(&self, id: &FactId) -> Result<(), FactError> {
        let has_room = self.count < FACTS_MAX || self.stored(&id.key, id.node.as_deref()).is_some();
        if has_room { Ok(()) } else { Err(FactError::TooMany) }
    }

    pub(crate) fn next_expiry(&self) -> Option<&(Time, FactId)> {
        self.expiries.first()
    }

    /// Sets or removes a fact. Returns whether its value is another now.
    pub(crate) fn set(&mut self, id: &FactId, fact: Option<Fact>) -> bool {
        let node = id.node.clone().unwrap_or_else(|| SITE.into());
        let by_node = self.by_key.entry(Arc::clone(&id.key)).or_default();
        let old = by_node.remove(&node);
        let is_changed = old.as_ref().map(|it| &it.value) != fact.as_ref().map(|it| &it.value);
        self.count = self.count + usize::from(fact.is_some()) - usize::from(old.is_some());
        if let Some(expires) = old.and_then(|old| old.expires) {
            self.expiries.remove(&(expires, id.clone()));
        }
        if let Some(fact) = fact {
            self.expiries.extend(fact.expires.map(|expires| (expires, id.clone())));
            by_node.insert(node, fact);
        } else if by_node.is_empty() {
            self.by_key.remove(&id.key);
        }
        is_changed
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn id(key: &str) -> FactId {
        FactId { key: key.into(), node: None }
    }

    fn until(expires: Time) -> Option<Fact> {
        Some(Fact { value: "1".into(), expires: Some(expires) })
    }

    #[test]
    fn a_renewed_fact_loses_its_earlier_expiry() {
        let mut facts = Facts::default();
        assert!(facts.set(&id("a"), until(10)));
        assert!(!facts.set(&id("a"), until(20)));
        assert_eq!(facts.next_expiry(), Some(&(20, id("a"))));
        assert_eq!([19, 20].map(|now| facts.get("a", None, now).is_some()), [true, false]);
    }

    #[test]
    fn at_the_limit_only_known_facts_can_be_set() {
        let mut facts = Facts::default();
        for number in 0..FACTS_MAX {
            facts.set(&id(&number.to_string()), until(10));
        }
        assert_eq!(facts.check_room(&id("7")), Ok(()));
        assert_eq!(facts.check_room(&id("new")), Err(FactError::TooMany));
        facts.set(&id("7"), None);
        assert_eq!(facts.check_room(&id("new")), Ok(()));
    }
}
