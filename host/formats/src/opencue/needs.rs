//! What each frame of a layer needs, as a request.

use super::error::CueError;
use super::xml::Element;

/// Cuebot counts cores in hundredths.
const POINTS: i64 = 100;
/// Cuebot gives no frame more, unless it asks for a whole host.
const CORES_MAX: u32 = 24;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Cores {
    Exactly(u32),
    /// Those of an idle node, less this many.
    AllBut(u32),
}

#[derive(Debug)]
pub(super) struct Needs {
    pub(super) cores: Cores,
    pub(super) is_threadable: bool,
    pub(super) gpu_memory_kib: u64,
    /// Why a frame gets fewer cores than `<cores>` says.
    pub(super) note: Option<String>,
    gpus: u32,
    memory_gib: u32,
}

impl Needs {
    pub(super) fn read(layer: &Element) -> Result<Self, CueError> {
        let expected =
            "100 or 1.0 for each core, 0 for all, or a negative number for all but those";
        let points = layer.value("cores", expected, to_points)?.unwrap_or(POINTS);
        let whole = points.unsigned_abs().div_ceil(POINTS.unsigned_abs()) as u32;
        let asked = if points > 0 { Cores::Exactly(whole) } else { Cores::AllBut(whole) };
        // Where the spec does not say, the layer's service does, and only Cuebot knows that.
        let is_threadable = layer.flag("threadable")?.unwrap_or(asked != Cores::Exactly(1))
            && !(1..POINTS).contains(&points);
        let (cores, cause) = match asked {
            Cores::Exactly(1) => (asked, None),
            _ if !is_threadable => {
                (Cores::Exactly(1), Some("is not threadable, so each frame gets one core".into()))
            }
            Cores::Exactly(count) if count > CORES_MAX => (
                Cores::Exactly(CORES_MAX),
                Some(format!("gets {CORES_MAX} cores, which is OpenCue's most; 0 asks for all")),
            ),
            _ => (asked, None),
        };
        let size = |name| layer.value(name, "a size such as 512m or 4g", to_kib);
        Ok(Self {
            cores,
            is_threadable,
            gpu_memory_kib: size("gpu_memory")?.or(size("gpu")?).unwrap_or(0),
            note: cause.map(|cause: String| layer.note(&cause)),
            gpus: layer.value("gpus", "a whole number", |text| text.parse().ok())?.unwrap_or(0),
            memory_gib: size("memory")?.unwrap_or(0).div_ceil(1 << 20) as u32,
        })
    }

    /// Whole cores, GPUs and GiB, on one node.
    pub(super) fn request(&self) -> String {
        let (suffix, cores) = match self.cores {
            Cores::Exactly(count) => ("", count),
            Cores::AllBut(spare) => (":exclusive", spare + 1),
        };
        let mut terms = Vec::new();
        for (level, count) in [("core", cores), ("gpu", self.gpus), ("memory", self.memory_gib)] {
            if count > 0 {
                terms.push(format!("{level}={count}"));
            }
        }
        format!("node=1{suffix}/({})", terms.join("+"))
    }
}

/// A number with a point counts cores, and one without counts hundredths.
fn to_points(text: &str) -> Option<i64> {
    if !text.contains('.') {
        return text.parse::<i32>().ok().map(i64::from);
    }
    let points = (text.parse::<f64>().ok()? * POINTS as f64).round();
    (points.abs() <= f64::from(i32::MAX)).then_some(points as i64)
}

/// Cuebot goes by the first letter of the unit, and takes a bare number as GiB.
fn to_kib(text: &str) -> Option<u64> {
    let number = text.trim_end_matches(|c: char| c.is_ascii_alphabetic());
    let unit: u32 = match text[number.len()..].chars().next() {
        Some('m') => 1 << 10,
        Some('g') | None => 1 << 20,
        Some(_) => return None,
    };
    let number = number.trim().parse::<f64>().ok()?;
    (0.0..=f64::from(u32::MAX)).contains(&number).then(|| (number * f64::from(unit)) as u64)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(elements: &str) -> Result<Needs, CueError> {
        Needs::read(&Element::parse(&format!("<layer>{elements}</layer>"))?)
    }

    #[test]
    fn cores_are_read_as_cuebot_reads_them() {
        for (cores, threadable, request, has_note) in [
            ("", "", "node=1/(core=1)", false),
            ("4", "", "node=1/(core=1)", false),
            ("0.5", "True", "node=1/(core=1)", false),
            ("250", "", "node=1/(core=3)", false),
            ("2.004", "yes", "node=1/(core=2)", false),
            ("32.0", "", "node=1/(core=24)", true),
            ("4.0", "False", "node=1/(core=1)", true),
            ("0", "False", "node=1/(core=1)", true),
            ("0.0", "", "node=1:exclusive/(core=1)", false),
            ("-2.0", "True", "node=1:exclusive/(core=3)", false),
            ("-150", "", "node=1:exclusive/(core=3)", false),
        ] {
            let needs =
                read(&format!("<cores>{cores}</cores><threadable>{threadable}</threadable>"));
            let needs = needs.unwrap();
            assert_eq!((&*needs.request(), needs.note.is_some()), (request, has_note), "{cores}");
        }
        for cores in ["two", "1,5", "1.0e99", "9999999999"] {
            assert!(read(&format!("<cores>{cores}</cores>")).is_err(), "{cores}");
        }
    }

    #[test]
    fn memory_is_rounded_up_to_whole_gib() {
        for (size, gib) in [("4", 4), ("4G", 4), ("1.5 GiB", 2), ("2048MB", 2), ("2049m", 3)] {
            assert_eq!(read(&format!("<memory>{size}</memory>")).unwrap().memory_gib, gib);
        }
        for size in ["4k", "1t", "-1g", "g", "inf"] {
            assert!(read(&format!("<memory>{size}</memory>")).is_err(), "{size}");
        }
    }
}
