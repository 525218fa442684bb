//! Facts as a scenario and the API write them.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::de::Error as _;
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::{Number, Value};
use slotwise_core::{Cluster, Event, Fact, FactError, FactId, State, Time};

use crate::syntax::Instant;
use crate::text::{excerpt, suggest};

/// By key.
pub type FactTable = BTreeMap<String, FactEntry>;

/// A number or a text, a table with that `value` and the time when it `expires`, `true` for 1, or
/// `false` for no fact.
#[derive(Clone, Debug, PartialEq, Serialize, JsonSchema)]
#[serde(untagged)]
#[expect(missing_docs, reason = "the manual is the reference")]
pub enum FactEntry {
    Flag(bool),
    Lasting(FactValue),
    Expiring(ExpiringFact),
}

/// A fact that may expire.
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[expect(missing_docs, reason = "the names say it all")]
pub struct ExpiringFact {
    pub value: FactValue,
    pub expires: Option<Instant>,
}

/// A number or a text.
#[derive(Clone, Debug, PartialEq, Serialize, JsonSchema)]
#[serde(untagged)]
#[expect(missing_docs, reason = "the names say it all")]
pub enum FactValue {
    Number(Number),
    Text(String),
}

impl<'de> Deserialize<'de> for FactValue {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        match Value::deserialize(deserializer)? {
            Value::Number(number) => Ok(Self::Number(number)),
            Value::String(text) => Ok(Self::Text(text)),
            _ => Err(D::Error::custom("a fact's value is a finite number or a text")),
        }
    }
}

impl<'de> Deserialize<'de> for FactEntry {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let entry = match Value::deserialize(deserializer)? {
            Value::Bool(flag) => Ok(Self::Flag(flag)),
            Value::Object(table) if !table.contains_key("value") => {
                let fix = "a fact that is a table needs a `value`; put a key with dots in quotes";
                return Err(D::Error::custom(fix));
            }
            table @ Value::Object(_) => ExpiringFact::deserialize(table).map(Self::Expiring),
            value => FactValue::deserialize(value).map(Self::Lasting),
        };
        entry.map_err(D::Error::custom)
    }
}

impl FactValue {
    /// A number if that would be written just so, since `007` or `1.10` may be a name.
    pub fn of(text: &str) -> Self {
        let number = text.parse::<Number>().ok().filter(|number| number.to_string() == text);
        number.map_or_else(|| Self::Text(text.into()), Self::Number)
    }
}

impl std::fmt::Display for FactValue {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Number(number) => number.fmt(f),
            Self::Text(text) => text.fmt(f),
        }
    }
}

impl FactEntry {
    fn fact(&self) -> Option<Fact> {
        let (value, expires) = match self {
            Self::Flag(false) => return None,
            Self::Flag(true) => ("1".into(), None),
            Self::Lasting(value) => (value.to_string(), None),
            Self::Expiring(ExpiringFact { value, expires }) => (value.to_string(), *expires),
        };
        Some(Fact { value: value.into(), expires: expires.map(|expires| expires.0) })
    }
}

/// What is wrong with `facts` or `node_facts`.
#[derive(Debug, thiserror::Error)]
#[expect(missing_docs, reason = "the messages say it all")]
pub enum FactsError {
    #[error("there is no node `{}` to have facts; {fix}", excerpt(name, 60))]
    UnknownNode { name: String, fix: String },
    #[error("fact `{}`: {cause}", excerpt(key, 60))]
    Invalid { key: String, cause: FactError },
    #[error("fact `{}` has expired already; `expires` is a time, and counts from 0", excerpt(.0, 60))]
    Expired(String),
}

/// Fails unless the cluster has this node.
pub fn check_node(cluster: &Cluster, name: &str) -> Result<(), FactsError> {
    cluster.find_node(name).map(drop).ok_or_else(|| {
        let fix = suggest(name, cluster.nodes().map(|node| cluster.node_name(node)));
        FactsError::UnknownNode { name: name.into(), fix }
    })
}

/// The events that set the facts of the site and of nodes at `now`.
pub fn events(
    of_site: &FactTable,
    of_nodes: &BTreeMap<String, FactTable>,
    cluster: &Cluster,
    now: Time,
) -> Result<Vec<Event>, FactsError> {
    of_nodes.keys().try_for_each(|node| check_node(cluster, node))?;
    let of_nodes = of_nodes.iter().map(|(node, table)| (Some(node.as_str()), table));
    let mut events = Vec::new();
    for (node, table) in [(None, of_site)].into_iter().chain(of_nodes) {
        for (key, entry) in table {
            let (id, fact) =
                (FactId { key: key.as_str().into(), node: node.map(Into::into) }, entry.fact());
            if let Some(fact) = &fact {
                id.check(fact).map_err(|cause| FactsError::Invalid { key: key.clone(), cause })?;
                if !fact.holds_at(now) {
                    return Err(FactsError::Expired(key.clone()));
                }
            }
            events.push(Event::SetFact(id, fact, now));
        }
    }
    Ok(events)
}

/// The facts that policies can read in a state: those of the site, and those of each node.
pub(crate) fn capture(state: &State) -> (FactTable, BTreeMap<String, FactTable>) {
    let (mut of_site, mut of_nodes) = (FactTable::new(), BTreeMap::<_, FactTable>::new());
    for (FactId { key, node }, fact) in state.facts().iter().filter(|it| it.1.holds_at(state.now()))
    {
        let (value, expires) = (FactValue::of(&fact.value), fact.expires.map(Instant));
        let entry = match expires {
            Some(_) => FactEntry::Expiring(ExpiringFact { value, expires }),
            None => FactEntry::Lasting(value),
        };
        let table = node.map_or(&mut of_site, |node| of_nodes.entry(node.to_string()).or_default());
        table.insert(key.to_string(), entry);
    }
    of_nodes.retain(|node, _| state.cluster().find_node(node).is_some());
    (of_site, of_nodes)
}
