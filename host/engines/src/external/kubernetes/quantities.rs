//! Kubernetes' quantities as units.

use std::collections::BTreeMap;

use slotwise_core::{MEMORY_MIB, NODE, STORAGE_MIB};

use super::objects::{PodSpec, Quantities};
use crate::external::Amounts;

const PODS: &str = "pods";
const MIB: u128 = 1000 << 20;

/// Thousandths, by resource.
type Exact<'a> = BTreeMap<&'a str, u128>;

/// A resource's level, and the thousandths in one unit of it.
fn level(resource: &str) -> (String, u128) {
    match resource {
        "cpu" => ("millicore".into(), 1),
        "memory" => (MEMORY_MIB.into(), MIB),
        "ephemeral-storage" => (STORAGE_MIB.into(), MIB),
        PODS => ("pod".into(), 1000),
        // A node may list anything, and these names are taken.
        "millicore" | MEMORY_MIB | STORAGE_MIB | "pod" | NODE => {
            (format!("resource/{resource}"), 1000)
        }
        _ if resource.starts_with("hugepages-") => (format!("{resource}_mib"), MIB),
        _ => (resource.into(), 1000),
    }
}

/// The API server has checked the text. What cannot be read all the same is more than any node has.
pub(super) fn thousandths(text: &str) -> Option<u128> {
    let end = text.find(|c: char| c.is_ascii_alphabetic()).unwrap_or(text.len());
    let (number, suffix) = text.split_at(end);
    let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
    let digits: u128 = format!("{whole}{fraction}").parse().ok()?;
    let step = |letter| ["k", "M", "G", "T", "P", "E"].iter().position(|&it| it == letter);
    let (twos, tens) = match suffix {
        "" => (0, 0),
        "n" => (0, -9),
        "u" => (0, -6),
        "m" => (0, -3),
        "Ki" => (10, 0),
        _ if let Some(step) = step(suffix) => (0, 3 + 3 * step as i32),
        _ if let Some(step) = suffix.strip_suffix('i').and_then(step) => (10 + 10 * step as u32, 0),
        _ => (0, suffix.strip_prefix(['e', 'E'])?.parse::<i16>().ok()?.into()),
    };
    let (scaled, tens) = (digits.checked_mul(1 << twos)?, tens + 3 - fraction.len() as i32);
    let power = 10u128.checked_pow(tens.unsigned_abs())?;
    if tens < 0 { Some(scaled.div_ceil(power)) } else { scaled.checked_mul(power) }
}

fn exact(quantities: &Quantities) -> impl Iterator<Item = (&str, u128)> {
    quantities.iter().map(|(name, text)| (name.as_str(), thousandths(text).unwrap_or(u128::MAX)))
}

fn merge<'a>(
    into: &mut Exact<'a>,
    more: impl IntoIterator<Item = (&'a str, u128)>,
    by: fn(u128, u128) -> u128,
) {
    for (resource, amount) in more {
        let total = into.entry(resource).or_default();
        *total = by(*total, amount);
    }
}

fn units<'a>(
    exact: impl IntoIterator<Item = (&'a str, u128)>,
    divide: fn(u128, u128) -> u128,
) -> Amounts {
    let units = exact.into_iter().map(|(resource, amount)| {
        let (level, unit) = level(resource);
        (level, u64::try_from(divide(amount, unit)).unwrap_or(u64::MAX))
    });
    units.filter(|&(_, count)| count > 0).collect()
}

/// What a node offers, rounded down.
pub(super) fn offered(allocatable: &Quantities) -> Amounts {
    units(exact(allocatable), |amount, unit| amount / unit)
}

/// What a pod takes, rounded up. Init containers run one by one, each beside the sidecars that
/// were started before it; the sidecars then stay for the other containers.
pub(super) fn requested(spec: &PodSpec) -> Amounts {
    let (mut running, mut peak) = (Exact::new(), Exact::new());
    for container in &spec.init_containers {
        let mut during = running.clone();
        merge(&mut during, exact(&container.resources.requests), u128::saturating_add);
        if container.restart_policy == "Always" {
            running.clone_from(&during);
        }
        merge(&mut peak, during, u128::max);
    }
    let requests = spec.containers.iter().flat_map(|it| exact(&it.resources.requests));
    merge(&mut running, requests, u128::saturating_add);
    merge(&mut peak, running, u128::max);
    merge(&mut peak, exact(&spec.resources.requests), u128::max);
    merge(&mut peak, exact(&spec.overhead).chain([(PODS, 1000)]), u128::saturating_add);
    units(peak, u128::div_ceil)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn quantities_read_in_all_their_spellings() {
        for (text, expected) in [
            ("2", 2000),
            ("250m", 250),
            ("0.5", 500),
            ("100u", 1),
            ("1k", 1_000_000),
            ("1Ki", 1_024_000),
            ("1.5Gi", 1536 * MIB),
            ("129e6", 129_000_000_000),
            ("1E", 10u128.pow(21)),
        ] {
            assert_eq!(thousandths(text), Some(expected), "{text}");
        }
        assert_eq!((thousandths("1e99"), thousandths("x")), (None, None));
    }

    #[test]
    fn a_pod_takes_its_peak_and_its_overhead() {
        let asks = |cpu, memory| json!({"resources": {"requests": {"cpu": cpu, "memory": memory}}});
        let mut sidecar = asks("100m", "10Mi");
        sidecar["restartPolicy"] = "Always".into();
        let spec = json!({
            "initContainers": [asks("2050m", "1Mi"), sidecar, asks("2", "1Mi")],
            "containers": [asks("500m", "100Mi"), asks("500m", "1")],
            "overhead": {"cpu": "50m"},
        });
        let expected = [(MEMORY_MIB, 111), ("millicore", 2150), ("pod", 1)];
        assert_eq!(
            requested(&serde_json::from_value(spec).unwrap()),
            expected.map(|(level, count)| (level.into(), count)).into()
        );
    }
}
