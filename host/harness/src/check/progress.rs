//! Telling how far a check is.

/// How far a check is.
#[derive(Clone, Debug, Default)]
pub struct Progress {
    /// What it is doing, such as "playing histories".
    pub stage: String,
    /// How much of that is done.
    pub done: u64,
    /// How much there is to do; 0 if that is not known. It may rise.
    pub total: u64,
}

pub(super) struct Reporter<'a> {
    progress: Progress,
    show: &'a mut dyn FnMut(&Progress),
}

impl<'a> Reporter<'a> {
    pub(super) fn begun(stage: &str, show: &'a mut dyn FnMut(&Progress)) -> Self {
        let mut reporter = Self { progress: Progress::default(), show };
        reporter.begin(stage, 0);
        reporter
    }

    pub(super) fn begin(&mut self, stage: impl Into<String>, total: u64) {
        self.progress.stage = stage.into();
        self.set(0, total);
    }

    pub(super) fn advance(&mut self) {
        self.set(self.progress.done + 1, self.progress.total);
    }

    pub(super) fn set(&mut self, done: u64, total: u64) {
        (self.progress.done, self.progress.total) = (done.min(total), total);
        (self.show)(&self.progress);
    }
}
