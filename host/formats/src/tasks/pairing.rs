//! Which tasks of one group wait for which of another, frame by frame.

use slotwise_core::{Frame, JobId, TaskGroup};

/// A task that waits, and one that it waits for.
pub(super) type Pair = (JobId, JobId);

/// A frame has no counterpart in the group that it waits for.
#[derive(Debug, thiserror::Error)]
#[error("frame {number} comes before the first of `{target}`; make the ranges match")]
pub struct RangeMismatch {
    number: Frame,
    target: String,
}

/// Each frame waits for the one before its own place in the target's range, if both number a task.
pub(super) fn previous_frame(waiting: &TaskGroup, target: &TaskGroup) -> Vec<Pair> {
    let frames = waiting.frames().iter().skip(1).zip(target.frames());
    frames.filter_map(|(&own, &theirs)| waiting.find(own).zip(target.find(theirs))).collect()
}

/// Whether frame by frame comes down to the whole of one group on the whole of the other.
pub(super) fn is_one_piece(group: &TaskGroup) -> bool {
    group.chunk() > 1 && group.size() == 1
}

/// OpenCue's pairs, which are not always those whose frames overlap.
pub(super) fn frame_by_frame(
    waiting: &TaskGroup,
    target: &TaskGroup,
) -> Result<Vec<Pair>, RangeMismatch> {
    let numbers = target.ids().map(|id| target.number(JobId(id)));
    let highest_so_far: Vec<Frame> = numbers
        .scan(Frame::MIN, |highest, number| {
            *highest = number.max(*highest);
            Some(*highest)
        })
        .collect();
    let holder = |number| {
        let before = highest_so_far.partition_point(|&highest| highest <= number).checked_sub(1);
        target.find(number).or(before.map(|position| JobId(target.first.0 + position as u64)))
    };
    let (extra, mut pairs) = (waiting.chunk().saturating_sub(target.chunk()) as u64, Vec::new());
    for task in waiting.ids().map(JobId) {
        let number = waiting.number(task);
        if waiting.chunk() == target.chunk() {
            if let Some(on) = target.find(number) {
                pairs.push((task, on));
            }
            continue;
        }
        let first =
            holder(number).ok_or_else(|| RangeMismatch { number, target: target.name.clone() })?;
        let last = (first.0 + extra).min(*target.ids().end());
        pairs.extend((first.0..=last).map(|on| (task, JobId(on))));
    }
    Ok(pairs)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::syntax::parse_frames;

    fn group(first: u64, frames: &str, chunk: u32) -> TaskGroup {
        TaskGroup::new(JobId(1), JobId(first), "a".into(), parse_frames(frames).unwrap(), chunk)
    }

    /// As `1: 1 3; 5: 5`.
    fn shown(waiting: &TaskGroup, target: &TaskGroup, pairs: &[Pair]) -> String {
        let line = |pairs: &[Pair]| {
            let targets = pairs.iter().map(|&(_, on)| format!(" {}", target.number(on)));
            format!("{}:{}", waiting.number(pairs[0].0), targets.collect::<String>())
        };
        pairs.chunk_by(|a, b| a.0 == b.0).map(line).collect::<Vec<_>>().join("; ")
    }

    #[test]
    fn a_task_is_numbered_after_its_first_frame() {
        let numbers =
            |group: TaskGroup| Vec::from_iter(group.ids().map(|id| group.number(JobId(id))));
        assert_eq!(numbers(group(1, "1-10", 4)), [1, 5, 9]);
        assert_eq!(numbers(group(1, "1-10x2,1-10", 2)), [1, 5, 9, 4, 8]);
    }

    #[test]
    fn frames_pair_up_across_chunk_sizes() {
        for (own, chunk, theirs, their_chunk, expected) in [
            ("1-12", 4, "1-12", 2, "1: 1 3 5; 5: 5 7 9; 9: 9 11"),
            ("1-12", 2, "1-12", 3, "1: 1; 3: 1; 5: 4; 7: 7; 9: 7; 11: 10"),
            ("1-4", 1, "3-9", 1, "3: 3; 4: 4"),
            ("4,8", 1, "1-10x2,1-10", 2, "4: 4; 8: 8"),
            ("3,6,20", 1, "1-10x2,1-10", 2, "3: 1; 6: 5; 20: 8"),
        ] {
            let (waiting, target) = (group(100, own, chunk), group(1, theirs, their_chunk));
            let pairs = frame_by_frame(&waiting, &target).unwrap();
            assert_eq!(shown(&waiting, &target, &pairs), expected);
        }
        assert!(frame_by_frame(&group(100, "1-9", 1), &group(1, "2-9", 2)).is_err());
    }

    #[test]
    fn the_previous_frame_goes_by_place_and_skips_frames_inside_chunks() {
        let (waiting, target) = (group(100, "11-15", 1), group(1, "1-5", 2));
        assert_eq!(shown(&waiting, &target, &previous_frame(&waiting, &target)), "12: 1; 14: 3");
    }
}
