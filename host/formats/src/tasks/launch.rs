//! How a task's process learns which task it is.

use slotwise_core::{Frame, Job};

use super::gang::gang_env;

/// Linux runs no command that is longer than this, whatever the limit on its stack.
const ARGUMENT_BYTES_MAX: usize = 6 << 20;

/// The variables that tell a task of its place. A job that it submits must not inherit them.
pub const TASK_VARIABLES: [&str; 5] = [
    "SLOTWISE_ARRAY_ID",
    "SLOTWISE_GROUP",
    "SLOTWISE_TASK",
    "SLOTWISE_LAST_FRAME",
    "SLOTWISE_FRAMES",
];

/// The values of [`TASK_VARIABLES`] if the job is a task, and those of its gang.
pub fn task_env(job: &Job) -> Vec<(String, String)> {
    let Some(group) = job.group() else { return gang_env(job) };
    let frames = group.frames_of(job.id);
    let [first, last] = [frames[0], frames[frames.len() - 1]].map(|frame| frame.to_string());
    let values = [group.job.to_string(), group.name.clone(), first, last, as_range(frames)];
    TASK_VARIABLES.map(String::from).into_iter().zip(values).chain(gang_env(job)).collect()
}

/// OpenCue's tokens with their values, if the job is a task of a named group.
pub fn task_tokens(job: &Job) -> Vec<(String, String)> {
    let Some(group) = job.group().filter(|group| !group.name.is_empty()) else {
        return Vec::new();
    };
    let frames = group.frames_of(job.id);
    let tokens = [
        ("#IFRAME#", frames[0].to_string()),
        ("#ZFRAME#", format!("{:04}", frames[0])),
        ("#FRAME_START#", frames[0].to_string()),
        ("#FRAME_END#", frames[frames.len() - 1].to_string()),
        ("#FRAME_CHUNK#", group.chunk().to_string()),
        ("#FRAMESPEC#", as_range(frames)),
        ("#FRAME#", format!("{:04}-{}", frames[0], group.name)),
        ("#LAYER#", group.name.clone()),
    ];
    tokens.map(|(token, value)| (token.into(), value)).into()
}

/// A command with [tokens](task_tokens) filled in. It stops growing once no kernel would run it.
pub fn fill_tokens(words: &[String], tokens: &[(String, String)]) -> Vec<String> {
    let (mut filled, mut bytes) = (Vec::with_capacity(words.len()), 0);
    for word in words {
        let (mut pieces, mut rest) = (String::with_capacity(word.len()), word.as_str());
        while let Some(at) = rest.find('#')
            && bytes + pieces.len() <= ARGUMENT_BYTES_MAX
        {
            let known = tokens.iter().find(|(token, _)| rest[at..].starts_with(token));
            let (token, value) = known.map_or(("#", "#"), |(token, value)| (token, value));
            pieces.extend([&rest[..at], value]);
            rest = &rest[at + token.len()..];
        }
        bytes += pieces.len();
        filled.push(pieces + rest);
    }
    filled
}

/// Frames in the notation of ranges, with evenly spaced ones folded. As in OpenCue, two frames
/// are folded only if they are neighbours.
fn as_range(mut frames: &[Frame]) -> String {
    let mut parts = Vec::new();
    while let [first, rest @ ..] = frames {
        let step = rest.first().map_or(0, |second| second - first);
        let steps = frames.windows(2).take_while(|pair| pair[1] - pair[0] == step).count();
        let steps = if steps == 1 && step != 1 { 0 } else { steps };
        parts.push(match step {
            _ if steps == 0 => first.to_string(),
            1 => format!("{first}-{}", frames[steps]),
            _ => format!("{first}-{}x{step}", frames[steps]),
        });
        frames = &frames[steps + 1..];
    }
    parts.join(",")
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::syntax::parse_frames;

    #[test]
    fn tokens_do_not_multiply_a_command_without_bound() {
        let tokens = [("#FRAMESPEC#".into(), "1,".repeat(50_000))];
        let filled = fill_tokens(&vec!["#FRAMESPEC#".into(); 10_000], &tokens);
        assert_eq!(filled[0], tokens[0].1);
        let bytes: usize = filled.iter().map(String::len).sum();
        assert!((ARGUMENT_BYTES_MAX..7 << 20).contains(&bytes), "{bytes}");
    }

    #[test]
    fn the_frames_of_a_chunk_read_back_as_they_were() {
        assert_eq!(as_range(&[1, 2, 3, 7, 9, 11, 4]), "1-3,7-11x2,4");
        assert_eq!(as_range(&[1, 5, 6, 7, 10, 9]), "1,5-7,10,9");
        for text in ["5", "1-10:5", "10-1:-5", "-2--6", "1-20y3"] {
            let frames = parse_frames(text).unwrap();
            assert_eq!(parse_frames(&as_range(&frames)).unwrap(), frames, "{text}");
        }
    }
}
