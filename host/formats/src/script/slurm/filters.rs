//! The options that choose among nodes, as filters on their properties.

use slotwise_core::{Comparison, Filter, HOST, Hostlist, Value};

use crate::script::error::Flaw;
use crate::script::offer::Offer;
use crate::syntax::parse_hostlist;
use crate::text::excerpt;

fn equals((name, value): (&str, &str)) -> Filter {
    Filter::compare(name, Comparison::Equal, Value::Text(value.into()))
}

/// A feature is the name of a property, or the value of one.
fn feature(name: &str, offer: &Offer) -> Vec<Filter> {
    let by_name = offer.properties.contains_key(name).then(|| Filter::Has(name.into()));
    let by_value = offer.described().filter(|(_, value)| value.eq_ignore_ascii_case(name));
    by_name.into_iter().chain(by_value.map(equals)).collect()
}

/// Reads `a&b` or `a|b`.
pub fn constraint(text: &str, offer: &Offer) -> Result<Filter, Flaw> {
    if text.contains(['[', '(', '*']) || text.contains('|') && text.contains(['&', ',']) {
        return Err(Flaw::Unsupported("join features with either & or |, or give -l"));
    }
    let mut all = Vec::new();
    for choices in text.split(['&', ',']).filter(|choices| !choices.is_empty()) {
        let any = Vec::from_iter(choices.split('|').flat_map(|name| feature(name, offer)));
        if any.is_empty() {
            let name = excerpt(choices, 60);
            let fix = format!("none has the property `{name}`; drop it, or override it with -l");
            return Err(Flaw::NoNode { fix });
        }
        all.push(Filter::any(any));
    }
    Ok(Filter::all(all))
}

/// The nodes whose `level` is of this kind, or `None` if the cluster does not say what kinds it has.
///
/// Slurm's nodes have a property such as `gpu:a100`. Others say it in a property whose name begins
/// with the level's, such as `gpu_model = "NVIDIA A100"`.
pub(super) fn kind(level: &str, kind: &str, offer: &Offer) -> Result<Option<Filter>, Flaw> {
    let (prefix, exact) = (format!("{level}:"), format!("{level}:{kind}"));
    if offer.properties.contains_key(&exact) {
        return Ok(Some(Filter::Has(exact)));
    }
    let words = |text: &str| {
        let words = text.split(|letter: char| !letter.is_alphanumeric());
        format!(" {} ", Vec::from_iter(words).join(" ").to_lowercase())
    };
    let is_about_it = |name: &str| name.starts_with(level) && !name.starts_with(&prefix);
    let described = Vec::from_iter(offer.described().filter(|(name, _)| is_about_it(name)));
    let matching = described.iter().filter(|(_, value)| words(value).contains(&words(kind)));
    let matching = Vec::from_iter(matching.copied().map(equals));
    let named = offer.properties.keys().filter_map(|name| name.strip_prefix(&prefix));
    let known = Vec::from_iter(named.chain(described.iter().map(|&(_, value)| value)));
    match (matching.is_empty(), known.is_empty()) {
        (false, _) => Ok(Some(Filter::any(matching))),
        (true, true) => Ok(None),
        (true, false) => {
            let fix = format!("name no type, or one of {}", excerpt(&known.join(", "), 400));
            Err(Flaw::NoNode { fix })
        }
    }
}

/// Reads a list of nodes. A script knows a cluster's only node by the name of its `machine`.
fn nodes(text: &str, offer: &Offer, machine: &str) -> Result<Hostlist, Flaw> {
    let list = parse_hostlist(text)?;
    let hosts = offer.properties.get(HOST).filter(|hosts| hosts.len() == 1);
    match hosts.and_then(|hosts| hosts.first()) {
        Some(only) if list.contains(machine) && length(&list) == 1 => Ok(parse_hostlist(only)?),
        _ => Ok(list),
    }
}

/// The nodes of `--nodelist`, which must all exist, and how many they are.
pub(super) fn listed(text: &str, offer: &Offer, machine: &str) -> Result<(Filter, u32), Flaw> {
    let list = nodes(text, offer, machine)?;
    let hosts = offer.properties.get(HOST).into_iter().flatten();
    let found = hosts.filter(|host| list.contains(host)).count() as u64;
    if found == 0 || found < length(&list) {
        let fix = "not all of those exist, and `slotwise nodes` lists the ones that do".into();
        return Err(Flaw::NoNode { fix });
    }
    Ok((Filter::In(HOST.into(), list), found as u32))
}

fn length(list: &Hostlist) -> u64 {
    let lengths = list.0.iter().flat_map(|hosts| {
        let ranges = hosts.numbers.iter().map(|it| (it.end() - it.start()).saturating_add(1));
        ranges.chain(hosts.numbers.is_empty().then_some(1))
    });
    lengths.fold(0, u64::saturating_add)
}

/// The nodes that `--exclude` leaves.
pub(super) fn unlisted(text: &str, offer: &Offer, machine: &str) -> Result<Filter, Flaw> {
    let list = parse_hostlist(text)?;
    if let Some(hosts) = offer.properties.get(HOST).filter(|hosts| !hosts.is_empty())
        && (hosts.iter().all(|host| list.contains(host))
            || hosts.len() == 1 && list.contains(machine))
    {
        return Err(Flaw::NoNode { fix: "it excludes all that there are".into() });
    }
    Ok(Filter::Not(Box::new(Filter::In(HOST.into(), list))))
}
