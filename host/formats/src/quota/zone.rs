//! The name of a time zone.

use jiff::tz::TimeZone;

use super::QuotaError;
use crate::text::excerpt;

/// A shorter name that is one letter off another, as `PST` is off `EST`, is no misspelling of it.
const MISSPELT_MIN: usize = 5;

pub(super) fn named(name: &str) -> Result<TimeZone, QuotaError> {
    TimeZone::get(name.trim()).map_err(|_| {
        let known = Vec::from_iter(jiff::tz::db().available().map(|name| name.to_string()));
        QuotaError::NoTimeZone { name: name.into(), fix: fix(&excerpt(name.trim(), 60), &known) }
    })
}

/// It names no zone that is only spelt alike, since that would have other hours.
fn fix(name: &str, known: &[String]) -> String {
    let by_place = "write the name of your place, in the form \"Europe/Paris\"";
    if known.is_empty() {
        "install this system's `tzdata` package".into()
    } else if let Some(fixed) = of_offset(name).filter(|fixed| known.contains(fixed)) {
        format!("{by_place}, or \"{fixed}\" for that offset all year")
    } else if let Some(meant) = misspelt(name, known) {
        format!("did you mean \"{meant}\"?")
    } else {
        by_place.into()
    }
}

/// The zone for whole hours ahead of UTC, such as `+01:00` or `UTC+1`. Its name has the other sign.
fn of_offset(name: &str) -> Option<String> {
    let name = name.to_uppercase();
    let offset = name.strip_prefix("UTC").or(name.strip_prefix("GMT")).unwrap_or(&name).trim();
    let without_minutes = offset.strip_suffix("00").filter(|hours| hours.len() > 1);
    let hours: i8 = without_minutes.unwrap_or(offset).trim_end_matches(':').parse().ok()?;
    Some(if hours == 0 { "UTC".into() } else { format!("Etc/GMT{:+}", -i16::from(hours)) })
}

fn misspelt<'a>(name: &str, known: &'a [String]) -> Option<&'a String> {
    let name = name.to_lowercase();
    if name.len() < MISSPELT_MIN || name.contains(|c: char| c.is_ascii_digit()) {
        return None;
    }
    let place = |name: &str| name.rsplit('/').next().unwrap_or_default().to_lowercase();
    let distance = |known: &String| {
        let of_whole = strsim::damerau_levenshtein(&name, &known.to_lowercase());
        if place(known) == place(&name) { of_whole.min(1) } else { of_whole }
    };
    let places = known.iter().filter(|known| known.contains('/'));
    places.min_by_key(|known| distance(known)).filter(|known| distance(known) <= 2)
}
