//! What is learnt from jobs that end, and its form in bytes.
//!
//! Other versions of this plugin share the store, so bytes that make no sense read as nothing learnt.

const VERSION: u8 = 1;
/// By this many, a run has too little weight in a forecast to be worth keeping.
const RUNS_KEPT: usize = 32;
/// The site's past fades by a factor of e with this many seconds of work for the whole cluster.
const SITE_MEMORY: f64 = 30.0 * 86_400.0;

/// One job that has ended.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Run {
    pub walltime: u32,
    pub units: u32,
    pub runtime: u32,
}

/// A user's latest runs, newest first.
#[derive(Debug, Default, PartialEq)]
pub struct History(Vec<Run>);

impl History {
    pub fn runs(&self) -> &[Run] {
        &self.0
    }

    pub fn record(&mut self, run: Run) {
        self.0.truncate(RUNS_KEPT - 1);
        self.0.insert(0, run);
    }

    pub fn encode(&self) -> Vec<u8> {
        let mut bytes = Vec::with_capacity(1 + 12 * self.0.len());
        bytes.push(VERSION);
        for &Run { walltime, units, runtime } in &self.0 {
            bytes.extend([walltime, units, runtime].map(u32::to_le_bytes).as_flattened());
        }
        bytes
    }

    pub fn decode(bytes: &[u8]) -> Self {
        let Some((runs, [])) = bytes.strip_prefix(&[VERSION]).map(<[u8]>::as_chunks::<12>) else {
            return Self::default();
        };
        let decode = |run: &[u8; 12]| {
            let word = |index: usize| u32::from_le_bytes(run.as_chunks().0[index]);
            Run { walltime: word(0), units: word(1), runtime: word(2) }
        };
        Self(runs.iter().take(RUNS_KEPT).map(decode).collect())
    }
}

/// The site's time scale: how long the job on a busy unit typically runs.
///
/// Runtimes are weighted by work, so a flood of tiny jobs hardly moves it.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Pace {
    work: f64,
    runtime: f64,
}

impl Pace {
    /// In seconds, or `None` before any work was seen.
    pub fn typical_runtime(self) -> Option<f64> {
        (self.work > 0.0).then_some(self.runtime.max(1.0))
    }

    pub fn record(&mut self, run: Run, total_units: u32) {
        let runtime = f64::from(run.runtime);
        let work = runtime * f64::from(run.units) / f64::from(total_units.max(1));
        if work > 0.0 {
            self.work = self.work * (-work / SITE_MEMORY).exp() + work;
            self.runtime += (runtime - self.runtime) * (work / self.work);
        }
    }

    pub fn encode(self) -> Vec<u8> {
        encode_pair([self.work, self.runtime])
    }

    pub fn decode(bytes: &[u8]) -> Self {
        decode_pair(bytes).map_or_else(Self::default, |[work, runtime]| Self { work, runtime })
    }
}

pub fn encode_pair([first, second]: [f64; 2]) -> Vec<u8> {
    [&[VERSION][..], &first.to_le_bytes(), &second.to_le_bytes()].concat()
}

pub fn decode_pair(bytes: &[u8]) -> Option<[f64; 2]> {
    let (&[first, second], []) = bytes.strip_prefix(&[VERSION])?.as_chunks() else { return None };
    let is_sane = |seconds: &f64| (0.0..=f64::from(u32::MAX)).contains(seconds);
    Some([first, second].map(f64::from_le_bytes)).filter(|pair| pair.iter().all(is_sane))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn run(units: u32, runtime: u32) -> Run {
        Run { walltime: 100_000, units, runtime }
    }

    #[test]
    fn a_history_keeps_the_latest_runs_and_survives_the_store() {
        let mut history = History::default();
        (0..100).for_each(|runtime| history.record(run(4, runtime)));
        assert_eq!((history.runs().len(), history.runs()[0]), (RUNS_KEPT, run(4, 99)));
        assert_eq!(History::decode(&history.encode()), history);
    }

    #[test]
    fn garbage_reads_as_nothing_learnt() {
        for bytes in [&[][..], &[VERSION], &[VERSION, 2, 3], &[9; 13], &[9; 17]] {
            assert_eq!(History::decode(bytes), History::default());
            assert_eq!(Pace::decode(bytes), Pace::default());
        }
        for runtime in [f64::NAN, f64::INFINITY, -1.0] {
            assert_eq!(Pace::decode(&Pace { work: 1.0, runtime }.encode()), Pace::default());
        }
    }

    #[test]
    fn the_pace_follows_work_rather_than_the_number_of_jobs() {
        let mut pace = Pace::default();
        pace.record(run(1, 0), 100);
        assert_eq!(pace.typical_runtime(), None);
        pace.record(run(50, 36_000), 100);
        (0..1000).for_each(|_| pace.record(run(1, 10), 100));
        assert!(pace.typical_runtime() > Some(35_000.0));
        assert_eq!(Pace::decode(&pace.encode()), pace);

        (0..5000).for_each(|_| pace.record(run(100, 3600), 100));
        assert!(pace.typical_runtime() < Some(3610.0));
    }
}
