//! The ways in which a job can run in one partition: on how many nodes, on which, and for how long.

use slotwise_core::{Comparison, Filter, HOST, Hostlist, Request, Seconds, Value};
use slotwise_formats::engine::partition_property;
use slotwise_formats::syntax::parse_hostlist;

use super::gres::{CORE, gres};
use super::hosts;
use super::listing::{JobRecord, REAL_MEMORY};
use super::obstacle::{Bar, Obstacle};
use super::rules::{Model, Rules};
use super::share::{Ask, Share};
use crate::external::snapshot::on_nodes;
use crate::external::{Amounts, UNLIMITED};

#[derive(Debug)]
pub(super) struct Way {
    pub(super) partition: String,
    pub(super) nodes: u32,
    /// What it needs of each.
    pub(super) each: Amounts,
    pub(super) request: Request,
    pub(super) walltime: Seconds,
}

/// What a job says of the nodes that it will take, in any partition.
pub(super) struct Wishes {
    /// A node must have one property of each.
    properties: Vec<Vec<String>>,
    required: (Vec<String>, Hostlist),
    excluded: (Vec<String>, Hostlist),
}

impl Wishes {
    pub(super) fn of(job: &JobRecord, rules: &Rules<'_>) -> Result<Self, Obstacle> {
        let mut properties = Vec::new();
        for list in [&job.tres_per_node, &job.tres_per_job, &job.tres_per_task] {
            for it in gres(list) {
                let uncounted = || (!rules.is_counted(it.name)).then(|| it.name.into());
                properties.extend(it.typed().or_else(uncounted).map(|name| vec![name]));
            }
        }
        let features = job.features.split(['&', ',']).filter(|it| !it.is_empty());
        properties.extend(features.map(|any| any.split('|').map(String::from).collect()));
        properties.dedup();
        let read = |list: &str| match list {
            "" => Ok::<_, Obstacle>(Default::default()),
            list => {
                let parsed = parse_hostlist(list)?;
                Ok((
                    hosts::names(list)
                        .map_err(|_| Obstacle::Unsupported("so long a list of nodes"))?,
                    parsed,
                ))
            }
        };
        let (required, excluded) = (read(&job.required_nodes)?, read(&job.excluded_nodes)?);
        Ok(Self { properties, required, excluded })
    }

    fn suit(&self, model: &Model<'_>) -> bool {
        let has = |name: &String| model.node.properties.contains_key(name);
        self.properties.iter().all(|any| any.iter().any(has))
    }

    /// `--nodelist` names nodes that the job must have, and it may need others too.
    fn request(&self, partition: &str, nodes: u32, share: &Share) -> Request {
        let mut filters = vec![Filter::Has(partition_property(partition))];
        let one_of = |any: &Vec<String>| Filter::any(any.iter().cloned().map(Filter::Has));
        filters.extend(self.properties.iter().map(one_of));
        if share.untracked_memory > 0 {
            let least = Value::Number(share.untracked_memory as f64);
            filters.push(Filter::compare(REAL_MEMORY, Comparison::AtLeast, least));
        }
        let among = |list: &Hostlist| Filter::In(HOST.into(), list.clone());
        let outside = |list| Filter::Not(Box::new(among(list)));
        filters.extend((!self.excluded.0.is_empty()).then(|| outside(&self.excluded.1)));
        let (names, list) = &self.required;
        let named = nodes.min(names.len() as u32);
        let groups =
            [(named, Some(among(list))), (nodes - named, (named > 0).then(|| outside(list)))];
        let mut parts = Vec::new();
        for (count, filter) in groups.into_iter().filter(|&(count, _)| count > 0) {
            let filters = filters.iter().cloned().chain(filter).collect();
            parts.extend_from_slice(on_nodes(filters, count, &share.amounts).parts());
        }
        for part in &mut parts {
            part.is_exclusive = share.is_whole;
        }
        Request::new(parts)
    }
}

/// Some of a partition's nodes, of one model.
struct Stock<'a> {
    model: &'a Model<'a>,
    /// Without those that the job excludes.
    count: u32,
    /// How many of them it names.
    required: u32,
}

/// One way, or two for a job with a range of nodes: the widest, and the narrowest.
pub(super) fn ways(
    (job, wishes): (&JobRecord, &Wishes),
    name: &str,
    rules: &Rules<'_>,
) -> Result<Vec<Way>, Bar> {
    let (partition, positions) = rules.partition(name)?;
    partition.admit(job, rules.lookups)?;
    let limit = partition.minutes(job, rules.lookups)?.map(|minutes| minutes.saturating_mul(60));
    let walltime = limit.filter(|limit| (1..UNLIMITED).contains(limit)).unwrap_or(UNLIMITED);
    let (ask, stocks) = (Ask::of(job, partition, rules)?, stocks(wishes, positions, rules)?);

    let asked = job.least_nodes().max(ask.fewest_nodes());
    let least = partition.floor(asked, job, rules.lookups).unwrap_or(asked);
    let most = match job.max_nodes {
        0 => ask.most_nodes().max(least),
        most if most < least && least > asked => return Err(Bar::MinNodes(least)),
        most => most.max(least),
    };
    let most = most.min(stocks.iter().map(|stock| stock.count).sum());
    // On more nodes, it needs less of each. So each model has a count from which it will do.
    let first_fit = |stock: &Stock<'_>| first(least, most, |it| ask.share(it, stock.model).is_ok());
    let mut counts = Vec::from_iter(stocks.iter().filter_map(first_fit));
    counts.sort_unstable();
    counts.dedup();
    let on = |nodes| Some((nodes, share_on(nodes, &ask, &stocks)?));
    let Some(narrowest) = counts.into_iter().find_map(on) else {
        let mut bars = stocks.iter().filter_map(|it| ask.share(most.max(1), it.model).err());
        return Err(bars.find(|bar| *bar != Bar::NoFit).unwrap_or(Bar::NoFit));
    };
    if let Some(most) = partition.ceiling(narrowest.0, job, rules.lookups) {
        return Err(Bar::MaxNodes(most));
    }
    let most = partition.ceiling(most, job, rules.lookups).unwrap_or(most);
    let widest = (job.max_nodes > 0 && most > narrowest.0).then_some(most).and_then(on);
    let way = |(nodes, share): (u32, Share)| Way {
        partition: name.into(),
        nodes,
        request: wishes.request(name, nodes, &share),
        each: share.amounts,
        walltime,
    };
    Ok(widest.into_iter().chain([narrowest]).map(way).collect())
}

fn stocks<'a>(
    wishes: &Wishes,
    positions: &[usize],
    rules: &'a Rules<'a>,
) -> Result<Vec<Stock<'a>>, Bar> {
    let is_here = |name: &&String| rules.model_of(name).is_some_and(|at| positions.contains(&at));
    if let Some(name) = wishes.required.0.iter().find(|name| !is_here(name)) {
        return Err(Bar::ForeignNode(name.clone()));
    }
    let stock = |&position: &usize| {
        let model = &rules.models[position];
        let among = |names: &[String]| {
            names.iter().filter(|name| rules.model_of(name) == Some(position)).count() as u32
        };
        let count = model.count.saturating_sub(among(&wishes.excluded.0));
        Stock { model, count, required: among(&wishes.required.0) }
    };
    let stocks = positions.iter().map(stock).filter(|it| it.count > 0 && wishes.suit(it.model));
    Ok(stocks.collect())
}

/// The largest of its shares, if enough of the nodes would do. A request has one for all of them.
fn share_on(nodes: u32, ask: &Ask<'_>, stocks: &[Stock<'_>]) -> Option<Share> {
    let named = stocks.iter().map(|stock| stock.required).sum::<u32>();
    let fitting = stocks.iter().filter(|stock| stock.required > 0 || named < nodes);
    let fitting = fitting.filter_map(|stock| Some((stock, ask.share(nodes, stock.model).ok()?)));
    let (stocks, mut shares): (Vec<_>, Vec<_>) = fitting.unzip();
    let is_enough = |share: &Share| {
        let holds = |stock: &&&Stock<'_>| {
            let has = &stock.model.node.amounts;
            share.amounts.iter().all(|(level, count)| has.get(level) >= Some(count))
        };
        let sum =
            |of: fn(&Stock<'_>) -> u32| stocks.iter().filter(holds).map(|it| of(it)).sum::<u32>();
        nodes <= sum(|it| it.count) && nodes.min(named) <= sum(|it| it.required)
    };
    shares.sort_by_cached_key(|it| (it.amounts.get(CORE).copied(), it.amounts.clone()));
    shares.into_iter().rfind(is_enough)
}

/// The first number from `low` to `high` that passes a test, which all after it pass too.
fn first(mut low: u32, mut high: u32, passes: impl Fn(u32) -> bool) -> Option<u32> {
    if low > high {
        return None;
    } else if passes(low) {
        return Some(low);
    }
    while low + 1 < high {
        let middle = low.midpoint(high);
        (low, high) = if passes(middle) { (low, middle) } else { (middle, high) };
    }
    passes(high).then_some(high)
}
