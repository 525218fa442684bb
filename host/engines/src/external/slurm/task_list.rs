//! The tasks of an array that have no record of their own.

use std::ops::RangeInclusive;

use super::listing::JobRecord;

/// Their numbers, which may be millions: ranges, each with its step.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct TaskList(Vec<(RangeInclusive<u32>, usize)>);

impl TaskList {
    /// `None` unless `job` stands for such tasks.
    pub(super) fn of(job: &JobRecord) -> Option<Self> {
        Self::parse(&job.array_task_string)
    }

    /// Reads the like of `1-9:2,20%4`. It has at least one task.
    fn parse(text: &str) -> Option<Self> {
        let range = |part: &str| {
            let (range, step) = part.split_once(':').unwrap_or((part, "1"));
            let (first, last) = range.split_once('-').unwrap_or((range, range));
            let (first, last): (u32, u32) = (first.parse().ok()?, last.parse().ok()?);
            let step: usize = step.parse().ok()?;
            (step > 0 && first <= last).then_some((first..=last, step))
        };
        text.split('%').next()?.split(',').map(range).collect::<Option<_>>().map(Self)
    }

    /// From the first task to the last.
    pub(super) fn bounds(&self) -> RangeInclusive<u32> {
        let first = self.0.iter().map(|(range, _)| *range.start()).min().unwrap_or(0);
        first..=self.0.iter().map(|(range, _)| *range.end()).max().unwrap_or(0)
    }

    pub(super) fn count(&self) -> usize {
        self.0.iter().map(|(range, step)| range.clone().step_by(*step).size_hint().0).sum()
    }

    pub(super) fn tasks(&self) -> impl Iterator<Item = u32> {
        self.0.iter().flat_map(|(range, step)| range.clone().step_by(*step))
    }

    /// Its task, if it has no other.
    pub(super) fn only(&self) -> Option<u32> {
        let (first, last) = self.bounds().into_inner();
        (first == last).then_some(first)
    }

    /// Each number or range, with no steps, which `scontrol` does not take.
    pub(super) fn parts(&self) -> impl Iterator<Item = String> {
        self.0.iter().flat_map(|(range, step)| {
            let is_whole = *step == 1 && range.start() < range.end();
            let whole = is_whole.then(|| format!("{}-{}", range.start(), range.end()));
            let each = (!is_whole).then(|| range.clone().step_by(*step)).into_iter().flatten();
            whole.into_iter().chain(each.map(|task| task.to_string()))
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn steps_are_written_out_and_a_list_with_no_task_is_none() {
        let tasks = TaskList::parse("1-9:4,12,20-21%2").unwrap();
        assert_eq!(Vec::from_iter(tasks.parts()), ["1", "5", "9", "12", "20-21"]);
        assert_eq!(tasks.bounds(), 1..=21);
        assert_eq!(["", "3-1", "1-5:0"].map(TaskList::parse), [None, None, None]);
    }
}
