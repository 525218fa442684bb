//! Refusing the requests that are plainly wrong, and bringing the others to one form.

use crate::cluster::LevelId;
use crate::{Cluster, Count, Filter, NODE, Term};

/// Slots that have a range in them are filled one at a time.
const UNEVEN_SLOTS_MAX: u64 = 1 << 20;

/// Why a request does not fit even the idle cluster.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[expect(missing_docs, reason = "the messages say it all")]
pub enum Misfit {
    #[error("asks for `{level}`, which the cluster lacks; its levels are {known}")]
    UnknownLevel { level: String, known: String },
    #[error("has a filter on `{name}`, a property that no node has; {advice}")]
    UnknownProperty { name: String, advice: String },
    #[error(
        "has a filter on `{0}`, which in OAR tells a node's cores apart; here a filter picks whole nodes, so filter on `host` and count the cores in the request"
    )]
    CoreProperty(String),
    #[error("asks for `{inner}` inside `{outer}`, where the cluster has none")]
    NotInside { inner: String, outer: String },
    #[error("asks for {asked} of `{level}`; the cluster has {have}")]
    TooMany { level: String, asked: u64, have: u64 },
    #[error("asks for {asked} of `{level}`; only {have} pass the filter {{{filter}}}")]
    Filtered { level: String, asked: u64, have: u64, filter: String },
    #[error("asks for {asked} of `{level}` in one node; no node has more than {most}")]
    TooManyInANode { level: String, asked: u64, most: u64 },
    #[error("`ALL`, `BEST` and `BESTHALF` count only a level that stands alone, not `{0}`")]
    NestedCount(String),
    #[error(
        "has `{0}` twice in one slot; name each level once, and put no slot directly in another"
    )]
    TwiceInASlot(String),
    #[error(
        "asks for a slot of {0}, but what is in one slot has one parent, and no block has those directly in it"
    )]
    NoCommonParent(String),
    #[error(
        "could take more than {UNEVEN_SLOTS_MAX} slots that each have a range in them; give plain counts"
    )]
    TooManyUnevenSlots,
    #[error("asks for `{0}`, which even the idle cluster cannot supply in that arrangement")]
    Arrangement(String),
}

/// Marks what is in a slot as exclusive, and turns a slot of one block into that block, which is
/// far cheaper to match: `slot=4/core=1` is `core=4`.
pub(super) fn simplify(term: &Term, cluster: &Cluster) -> Term {
    let mut inside: Vec<Term> = term.inside.iter().map(|term| simplify(term, cluster)).collect();
    if term.is_slot() {
        for member in inside.iter_mut() {
            member.is_exclusive = true;
        }
    }
    let is_one_block = |member: &Term| {
        let level = cluster.find_level(&member.level).map(|level| cluster.level(level));
        member.count == Count::Exactly(1) && level.is_some_and(|level| !level.has_pools)
    };
    let (filter, count) = (term.filter.clone(), term.count.clone());
    if term.is_slot() && matches!(&inside[..], [only] if is_one_block(only)) {
        let only = inside.remove(0);
        let filter = filter.into_iter().chain(only.filter).reduce(|a, b| Filter::all([a, b]));
        return Term { filter, count, ..only };
    }
    Term { filter, level: term.level.clone(), count, is_exclusive: term.is_exclusive, inside }
}

/// What checking a request finds out about it.
#[derive(Default)]
pub(super) struct RequestFacts {
    pub(super) competes: bool,
    pub(super) has_ranges: bool,
}

impl RequestFacts {
    /// Also bounds every product of counts by the cluster's size.
    pub(super) fn of(terms: &[Term], cluster: &Cluster) -> Result<Self, Misfit> {
        let mut facts = Self::default();
        facts.check(terms, cluster, None, 1).map(|_| facts)
    }

    /// Returns a bit for each level whose blocks the terms may take.
    fn check(
        &mut self,
        terms: &[Term],
        cluster: &Cluster,
        parent: Option<LevelId>,
        copies: u64,
    ) -> Result<u64, Misfit> {
        let all_of = |id: LevelId| 1 << id.0 | cluster.level(id).below;
        let mut claimed = 0;
        for term in terms {
            let stands_alone = parent.is_none() && term.inside.is_empty();
            let count = term.count.fewest().or(stands_alone.then_some(1));
            let count = count.ok_or_else(|| Misfit::NestedCount(term.to_string()))?;
            let asked = copies.saturating_mul(count);
            self.has_ranges |= matches!(term.count, Count::Among(_));
            let reach = if term.is_slot() {
                check_slot(term)?;
                check_uneven(term, cluster, if self.has_ranges { u64::MAX } else { asked })?;
                self.check(&term.inside, cluster, parent, asked)?;
                // Members are taken whole, whatever they name inside.
                let members =
                    term.inside.iter().filter_map(|member| cluster.find_level(&member.level));
                members.map(all_of).fold(0, |reach, member| reach | member)
            } else {
                let id = check_level(term, cluster, parent, count, asked)?;
                let inside = self.check(&term.inside, cluster, Some(id), asked)?;
                if term.is_whole() { all_of(id) } else { inside }
            };
            self.competes |= claimed & reach != 0;
            claimed |= reach;
        }
        Ok(claimed)
    }
}

fn check_slot(slot: &Term) -> Result<(), Misfit> {
    for (index, member) in slot.inside.iter().enumerate() {
        if member.count.fewest().is_none() {
            return Err(Misfit::NestedCount(member.to_string()));
        }
        if member.is_slot() || slot.inside[..index].iter().any(|other| other.level == member.level)
        {
            return Err(Misfit::TwiceInASlot(member.level.clone()));
        }
    }
    Ok(())
}

/// No match has more than `most` copies of the slot.
fn check_uneven(slot: &Term, cluster: &Cluster, most: u64) -> Result<(), Misfit> {
    let room = |member: &Term| cluster.total(&member.level).checked_div(member.count.fewest()?);
    let most = slot.inside.iter().filter_map(room).fold(most, u64::min);
    let is_uneven = slot.inside.iter().any(|member| matches!(member.count, Count::Among(_)));
    if is_uneven && most > UNEVEN_SLOTS_MAX { Err(Misfit::TooManyUnevenSlots) } else { Ok(()) }
}

fn check_level(
    term: &Term,
    cluster: &Cluster,
    parent: Option<LevelId>,
    count: u64,
    asked: u64,
) -> Result<LevelId, Misfit> {
    let name = || term.level.clone();
    let id = cluster.find_level(&term.level).ok_or_else(|| Misfit::UnknownLevel {
        level: name(),
        known: cluster.level_names().collect::<Vec<_>>().join(", "),
    })?;
    let (level, parent) = (cluster.level(id), parent.map(|parent| cluster.level(parent)));
    if let Some(parent) = parent.filter(|parent| parent.below >> id.0 & 1 == 0) {
        return Err(Misfit::NotInside { inner: name(), outer: parent.name.clone() });
    }
    if parent.is_some_and(|parent| parent.name == NODE) && count > level.most_in_a_cell {
        let most = level.most_in_a_cell;
        return Err(Misfit::TooManyInANode { level: name(), asked: count, most });
    }
    if asked == 0 || asked > level.total {
        return Err(Misfit::TooMany { level: name(), asked, have: level.total });
    }
    Ok(id)
}
