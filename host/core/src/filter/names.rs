//! What the names in a filter mean on one cluster.

use std::collections::{BTreeMap, BTreeSet};

use super::operand::Scalar;
use super::{Filter, HOST, Operand, Operator, Properties, RANK, Value};
use crate::{Cluster, Misfit, Term};

/// OAR's name for a node's name. It is empty outside the nodes.
const NETWORK_ADDRESS: &str = "network_address";

/// OAR's kind of resource, which is `default` for nodes.
const TYPE: &str = "type";

/// OAR's other columns that users test, with the values that a resource in service has there.
const OAR_DEFAULTS: [(&str, &str); 5] = [
    ("state", "Alive"),
    ("drain", "NO"),
    ("besteffort", "YES"),
    ("deploy", "NO"),
    ("desktop_computing", "NO"),
];

/// OAR's columns that differ between the cores of one node.
const OAR_CORE_COLUMNS: [&str; 4] = ["resource_id", "cpuset", "core", "cpu"];

/// A name with more is not tried as a subtraction, since each pair of them is a term to look up.
const HYPHENS_MAX: usize = 16;

const NAMES_SHOWN: usize = 12;
const NAME_CHARACTERS_SHOWN: usize = 64;
const LIKENESS_MIN: f64 = 0.8;

/// Every property that some of a cluster's hardware has.
#[derive(Debug, Default)]
pub(crate) struct Columns(BTreeMap<String, Column>);

#[derive(Debug, Default)]
struct Column {
    is_on_a_node: bool,
    has_fractions: bool,
}

/// The hardware that a filter is asked about.
pub(crate) struct Subject<'a> {
    pub(crate) properties: &'a Properties,
    /// Its name and its rank, if it is a node.
    pub(crate) node: Option<(&'a str, u32)>,
    /// With `None`, OAR's names mean nothing.
    pub(crate) columns: Option<&'a Columns>,
}

impl<'a> Subject<'a> {
    /// Whether the value under this name can differ between hardware of equal properties.
    pub(crate) fn depends_on_node(name: &str) -> bool {
        [HOST, RANK, NETWORK_ADDRESS, TYPE].contains(&name)
    }

    pub(super) fn own(&self, name: &str) -> Option<Scalar<'a>> {
        match (self.properties.get(name), name, self.node) {
            (Some(Value::Text(text)), ..) => Some(Scalar::Text(text)),
            (Some(Value::Number(number)), ..) => Some(Scalar::Number(*number)),
            (None, HOST, Some((host, _))) => Some(Scalar::Text(host)),
            (None, RANK, Some((_, rank))) => Some(Scalar::Number(rank.into())),
            _ => None,
        }
    }

    pub(super) fn value(&self, name: &str) -> Option<Scalar<'a>> {
        self.own(name).or_else(|| self.as_in_oar(name).map(Scalar::Text))
    }

    /// A site that gives its nodes a property of the same name has its own meaning for it.
    fn as_in_oar(&self, name: &str) -> Option<&'a str> {
        if self.columns?.0.get(name).is_some_and(|column| column.is_on_a_node) {
            return None;
        }
        match name {
            NETWORK_ADDRESS => Some(self.node.map_or("", |(host, _)| host)),
            TYPE => self.node.map(|_| "default"),
            _ => OAR_DEFAULTS.iter().find(|(column, _)| *column == name).map(|&(_, value)| value),
        }
    }

    /// Whether the property is a fraction anywhere, so that its 2 stands for 2.0.
    pub(super) fn has_fractions(&self, name: &str) -> bool {
        self.columns.and_then(|columns| columns.0.get(name)).is_some_and(|it| it.has_fractions)
    }
}

impl Columns {
    pub(crate) fn add(&mut self, properties: &Properties, has_nodes: bool) {
        for (name, value) in properties {
            let column = self.0.entry(name.clone()).or_default();
            column.is_on_a_node |= has_nodes;
            column.has_fractions |= matches!(value, Value::Number(number) if number.fract() != 0.0);
        }
    }

    fn names(&self) -> impl Iterator<Item = &str> {
        let built_in = [HOST, RANK, NETWORK_ADDRESS, TYPE].into_iter();
        let built_in = built_in.chain(OAR_DEFAULTS.map(|(name, _)| name));
        let own = self.0.keys().map(String::as_str);
        own.chain(built_in.filter(|name| !self.0.contains_key(*name)))
    }

    /// As in SQL, letter case does not matter, unless only it tells two properties apart.
    fn find(&self, name: &str) -> Option<&str> {
        if let Some((exact, _)) = self.0.get_key_value(name) {
            return Some(exact);
        }
        let mut alike = self.names().filter(|known| known.eq_ignore_ascii_case(name));
        let (first, second) = (alike.next()?, alike.next());
        let is_rival = second.is_some_and(|second| self.0.contains_key(second));
        (!is_rival).then_some(first)
    }

    fn unknown(&self, name: &str, may_be_text: bool) -> Misfit {
        let name = String::from_iter(name.chars().take(NAME_CHARACTERS_SHOWN));
        let lowered = name.to_lowercase();
        if OAR_CORE_COLUMNS.contains(&lowered.as_str()) {
            return Misfit::CoreProperty(name);
        }
        let likeness = |known: &str| strsim::jaro_winkler(&lowered, &known.to_lowercase());
        let mut known = Vec::from_iter(self.names().map(|known| (likeness(known), known)));
        known.sort_by(|a, b| b.0.total_cmp(&a.0));
        let mut advice = match known.first() {
            Some(&(likeness, nearest)) if likeness > LIKENESS_MIN => {
                format!("did you mean `{nearest}`?")
            }
            _ => {
                let names = known.iter().map(|&(_, known)| known);
                let given = names.filter(|&known| known == HOST || self.0.contains_key(known));
                format!("choose from {}", Vec::from_iter(given.take(NAMES_SHOWN)).join(", "))
            }
        };
        if may_be_text {
            advice.insert_str(0, "put text in 'quotes', or else ");
        }
        Misfit::UnknownProperty { name, advice }
    }
}

/// Spells each name in the terms' filters as the cluster does, or says which one it lacks.
pub(crate) fn resolve_names(terms: &mut [Term], cluster: &Cluster) -> Result<(), Misfit> {
    for term in terms {
        if let Some(filter) = &mut term.filter {
            let mut resolver = Resolver { columns: cluster.columns(), optional: BTreeSet::new() };
            resolver.note_optional(filter);
            resolver.filter(filter)?;
        }
        resolve_names(&mut term.inside, cluster)?;
    }
    Ok(())
}

struct Resolver<'a> {
    columns: &'a Columns,
    /// The properties of which the filter asks whether they are there. Its author knows that they
    /// may be missing, so they are no mistake if no node has them.
    optional: BTreeSet<String>,
}

impl Resolver<'_> {
    fn note_optional(&mut self, filter: &Filter) {
        match filter {
            Filter::Has(name) => drop(self.optional.insert(name.clone())),
            Filter::Not(filter) => self.note_optional(filter),
            Filter::All(filters) | Filter::Any(filters) => {
                for filter in filters {
                    self.note_optional(filter);
                }
            }
            _ => {}
        }
    }

    fn find(&self, name: &str) -> Option<String> {
        let optional = self.optional.get(name).map(String::as_str);
        optional.or_else(|| self.columns.find(name)).map(String::from)
    }

    fn filter(&self, filter: &mut Filter) -> Result<(), Misfit> {
        let (value, others): (_, &mut [Operand]) = match filter {
            Filter::Has(_) => return Ok(()),
            Filter::In(name, _) => {
                *name = self.find(name).ok_or_else(|| self.columns.unknown(name, false))?;
                return Ok(());
            }
            Filter::Not(filter) => return self.filter(filter),
            Filter::All(filters) | Filter::Any(filters) => {
                return filters.iter_mut().try_for_each(|filter| self.filter(filter));
            }
            Filter::Compare(left, _, right) => (left, std::slice::from_mut(right)),
            Filter::Among(value, others) => (value, others.as_mut_slice()),
            Filter::Between(value, bounds) => (value, bounds.as_mut_slice()),
            Filter::Like(value, _) | Filter::IsNull(value) => (value, &mut []),
        };
        self.operand(value, false)?;
        let may_be_text = matches!(value, Operand::Property(_));
        others.iter_mut().try_for_each(|other| self.operand(other, may_be_text))
    }

    fn operand(&self, operand: &mut Operand, may_be_text: bool) -> Result<(), Misfit> {
        let mut terms = Vec::new();
        if let Operand::Arithmetic(first, rest) = operand {
            self.add_term(&mut terms, Operator::Add, first, false)?;
            for (operator, term) in rest {
                self.add_term(&mut terms, *operator, term, false)?;
            }
        } else {
            self.add_term(&mut terms, Operator::Add, operand, may_be_text)?;
        }
        let (_, first) = terms.remove(0);
        *operand = if terms.is_empty() { first } else { Operand::Arithmetic(first.into(), terms) };
        Ok(())
    }

    fn add_term(
        &self,
        terms: &mut Vec<(Operator, Operand)>,
        operator: Operator,
        term: &mut Operand,
        may_be_text: bool,
    ) -> Result<(), Misfit> {
        let Operand::Property(name) = term else {
            if matches!(term, Operand::Arithmetic(..)) {
                self.operand(term, false)?;
            }
            terms.push((operator, term.clone()));
            return Ok(());
        };
        let whole = self.find(name).map(|known| vec![Operand::Property(known)]);
        let parts = whole.or_else(|| self.subtraction(name));
        let parts = parts.ok_or_else(|| self.columns.unknown(name, may_be_text))?;
        let operators = [operator].into_iter().chain(std::iter::repeat(Operator::Subtract));
        terms.extend(operators.zip(parts));
        Ok(())
    }

    /// A name may have hyphens, so only the cluster tells `memory-8` from `gpu-count`. Each term is
    /// the longest name or number that fits.
    fn subtraction(&self, mut rest: &str) -> Option<Vec<Operand>> {
        if rest.matches('-').count() > HYPHENS_MAX {
            return None;
        }
        let read = |text: &str| Operand::number(text).or(self.find(text).map(Operand::Property));
        let mut terms = Vec::new();
        loop {
            let unsigned = rest.trim_start_matches('-');
            let is_negative = (rest.len() - unsigned.len()) % 2 == 1;
            let hyphens = unsigned.rmatch_indices('-').map(|(index, _)| index);
            let mut ends = [unsigned.len()].into_iter().chain(hyphens);
            let (term, end) = ends.find_map(|end| Some((read(&unsigned[..end])?, end)))?;
            terms.push(if is_negative { term.negated() } else { term });
            match unsigned[end..].strip_prefix('-') {
                Some(next) => rest = next,
                None => return Some(terms),
            }
        }
    }
}
