//! Ranges of frames, as render farms write them: `1-100`, `1-100x5`, `1-100y5` and `1-100:8`.

use foldhash::HashSet;
use slotwise_core::Frame;

use super::SyntaxError;

/// The most frames that the ranges of one job may pass over, repeats and gaps of `y` included.
pub const FRAMES_MAX: usize = 1_000_000;

/// What is wrong with one part of a range.
#[derive(Debug, thiserror::Error)]
enum PartError {
    #[error("write parts such as 7, 1-100, 1-100x5, 1-100y5 or 1-100:8, with commas between")]
    Malformed,
    #[error("a step cannot be 0")]
    ZeroStep,
    #[error("a falling range needs a negative step")]
    FallingRange,
    #[error("only a falling range can have a negative step")]
    RisingRange,
}

/// Reads parts with commas between. The frames keep their order, and a repeated one its first place.
pub fn parse_frames(text: &str) -> Result<Vec<Frame>, SyntaxError> {
    count_frames(text)?;
    let (mut frames, mut seen) = (Vec::new(), HashSet::default());
    for part in parts(text) {
        let Part { first, last, step, form } = part?;
        let every = |step: Frame| {
            let direction = if last < first { -step } else { step };
            (0..=(last - first).abs() / step).map(move |index| first + index * direction)
        };
        let mut add = |frame| {
            if seen.insert(frame) {
                frames.push(frame);
            }
        };
        match form {
            'x' => {
                for frame in every(step) {
                    add(frame);
                }
            }
            'y' => {
                for frame in every(1).filter(|frame| (frame - first) % step != 0) {
                    add(frame);
                }
            }
            _ => {
                for frame in (0..=step.ilog2()).flat_map(|halvings| every(step >> halvings)) {
                    add(frame);
                }
            }
        }
    }
    if frames.is_empty() { Err(error(text, "it leaves out every frame")) } else { Ok(frames) }
}

/// How many frames a range passes over, as [`FRAMES_MAX`] counts them, without listing any.
pub fn count_frames(text: &str) -> Result<usize, SyntaxError> {
    let mut passed = 0;
    for part in parts(text) {
        let Part { first, last, step, form } = part?;
        passed += (last - first).abs() / if form == 'x' { step } else { 1 } + 1;
        if passed > FRAMES_MAX as Frame {
            return Err(error(text, &format!("it has more than {FRAMES_MAX} frames")));
        }
    }
    Ok(passed as usize)
}

/// As in OpenCue, the last part may have a comma after it.
fn parts(text: &str) -> impl Iterator<Item = Result<Part, SyntaxError>> {
    let parts = text.trim_end().trim_end_matches(',').split(',');
    parts.map(move |part| {
        Part::parse(part.trim()).map_err(|problem| error(text, &problem.to_string()))
    })
}

fn error(text: &str, problem: &str) -> SyntaxError {
    SyntaxError::new(text, "a range of frames", problem)
}

struct Part {
    first: Frame,
    last: Frame,
    /// Without its sign.
    step: Frame,
    form: char,
}

impl Part {
    fn parse(text: &str) -> Result<Self, PartError> {
        let number = |text: &str| match text.parse::<i32>() {
            Ok(number) if !text.starts_with('+') => Ok(Frame::from(number)),
            _ => Err(PartError::Malformed),
        };
        let (range, form, step) = match text.find(['x', 'y', ':']) {
            Some(at) => {
                (&text[..at], char::from(text.as_bytes()[at]), Some(number(&text[at + 1..])?))
            }
            None => (text, 'x', None),
        };
        // A dash at the very start is a sign.
        let (first, last) = match range.match_indices('-').find(|&(at, _)| at > 0) {
            Some((at, _)) => (number(&range[..at])?, number(&range[at + 1..])?),
            None if step.is_none() => (number(range)?, number(range)?),
            None => return Err(PartError::Malformed),
        };
        match step.unwrap_or(1) {
            0 => Err(PartError::ZeroStep),
            2.. if last < first => Err(PartError::FallingRange),
            ..0 if last >= first => Err(PartError::RisingRange),
            step => Ok(Self { first, last, step: step.abs(), form }),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_form_gives_its_frames_in_order() {
        let cases: [(&str, &[Frame]); 9] = [
            ("1-8x2", &[1, 3, 5, 7]),
            ("8-1x-2", &[8, 6, 4, 2]),
            ("1-8y2", &[2, 4, 6, 8]),
            ("-2--6", &[-2, -3, -4, -5, -6]),
            ("1-10:5", &[1, 6, 3, 5, 7, 9, 2, 4, 8, 10]),
            ("10-1:-5", &[10, 5, 8, 6, 4, 2, 9, 7, 3, 1]),
            ("1-5x2, 1-5", &[1, 3, 5, 2, 4]),
            ("-3", &[-3]),
            ("1,3,", &[1, 3]),
        ];
        for (text, frames) in cases {
            assert_eq!(parse_frames(text).as_deref(), Ok(frames), "{text}");
        }
    }

    #[test]
    fn a_bad_or_huge_range_is_refused() {
        let bad =
            ["1-8x-2", "1-10-20", "1x10-20", "1-5xc", "1-5x0", "8-1x2", "", "1,,2", "1-5y1", "é"];
        for text in bad.into_iter().chain(["1-2000000000", "1-600000,1-600000", "9999999999"]) {
            assert!(parse_frames(text).is_err(), "{text}");
        }
    }
}
