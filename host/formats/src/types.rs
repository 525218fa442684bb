//! Job types, as people write them.

use std::collections::BTreeMap;

use crate::text::excerpt;

/// A job's types, each with its value, which may be empty.
pub type Types = BTreeMap<String, String>;

/// The types that mean something to the host. Any other is a site's own.
pub const KNOWN: [&str; 11] = [
    "allow",
    "besteffort",
    "container",
    "evict_last",
    "guests",
    "idempotent",
    "inner",
    "no_quotas",
    "patient",
    "placeholder",
    "timesharing",
];

const TYPES_MAX: usize = 32;
const TYPE_BYTES_MAX: usize = 1024;

/// What is wrong with a job's types.
#[derive(Debug, thiserror::Error)]
#[expect(missing_docs, reason = "the messages say it all")]
pub enum TypeError {
    #[error("a job has at most {TYPES_MAX} types, of 1 KiB each")]
    TooLarge,
    #[error(
        "the type `{}` is not a word; give each type on its own, as NAME or NAME=VALUE",
        excerpt(name, 40)
    )]
    NotAWord { name: String },
    #[error("the type `{}` needs a name, as in {name}=work", excerpt(name, 40))]
    NameNeeded { name: String },
    #[error("the type `{}` needs users, as in guests=ann,bob or guests=*", excerpt(name, 40))]
    UsersNeeded { name: String },
    #[error("the type `{}` needs a user and a name, as in timesharing=user,*", excerpt(name, 40))]
    PairNeeded { name: String },
    #[error("the type `{}` takes no value", excerpt(name, 40))]
    TakesNoValue { name: String },
}

/// Reads `NAME` or `NAME=VALUE`.
pub fn parse_type(text: &str) -> (String, String) {
    let (name, value) = text.split_once('=').unwrap_or((text, ""));
    let (name, value) = (name.trim(), value.trim());
    let value = match (name, value.split_once(',')) {
        // OAR takes the two words in either order.
        ("timesharing", Some((first, second))) if first == "name" || second == "user" => {
            format!("{second},{first}")
        }
        _ => value.into(),
    };
    (name.into(), value)
}

/// The type of the jobs that have this QOS in Slurm, unless they have none.
pub fn qos_type(qos: &str) -> Option<String> {
    (!qos.is_empty()).then(|| format!("qos:{qos}"))
}

/// The types of a job that has only that one.
pub fn qos_types(qos: &str) -> Types {
    qos_type(qos).map(|name| (name, String::new())).into_iter().collect()
}

/// `besteffort, inner=work`.
pub fn format_types(types: &Types) -> String {
    let one = |(name, value): (&String, &String)| match value.as_str() {
        "" => name.clone(),
        value => format!("{name}={value}"),
    };
    types.iter().map(one).collect::<Vec<_>>().join(", ")
}

/// The known type that a site's own looks like a misspelling of.
pub fn near_miss(name: &str) -> Option<&'static str> {
    let is_near = |known: &&str| strsim::damerau_levenshtein(&name.to_lowercase(), known) <= 2;
    KNOWN.into_iter().find(is_near).filter(|_| !KNOWN.contains(&name))
}

/// Fails if a submission's types are malformed, or too large.
pub fn check(types: &Types) -> Result<(), TypeError> {
    if types.len() > TYPES_MAX
        || types.iter().any(|(name, value)| name.len() + value.len() > TYPE_BYTES_MAX)
    {
        return Err(TypeError::TooLarge);
    }
    for (name, value) in types {
        let is_word = |c: char| c.is_alphanumeric() || matches!(c, '_' | '-' | '.' | ':');
        let error = match (name.as_str(), value.as_str()) {
            _ if name.is_empty() || !name.chars().all(is_word) => {
                TypeError::NotAWord { name: name.clone() }
            }
            ("inner" | "allow" | "placeholder", "") => TypeError::NameNeeded { name: name.clone() },
            ("guests", "") => TypeError::UsersNeeded { name: name.clone() },
            ("timesharing", _) if value.split(',').count() != 2 => {
                TypeError::PairNeeded { name: name.clone() }
            }
            ("besteffort" | "evict_last" | "idempotent" | "no_quotas" | "patient", value)
                if !value.is_empty() =>
            {
                TypeError::TakesNoValue { name: name.clone() }
            }
            _ => continue,
        };
        return Err(error);
    }
    Ok(())
}
