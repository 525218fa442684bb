//! What is wrong with the daemon just now, for `/health`, the metrics and `policy status`.

use std::collections::BTreeMap;

/// A kind of trouble. The graver come first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Trouble {
    /// Changes are not reaching the disk.
    Store,
    /// The state folder is damaged in a way that the daemon cannot mend.
    Folder,
    /// The disk of the state or of the logs is almost full.
    Room,
    /// The engine starts nothing.
    Engine,
    /// Another replica leads.
    Standby,
    /// The keeper does not answer.
    Keeper,
    /// The daemon's thread has been in one turn for too long.
    Loop,
    /// A gate of Slurm's is open or missing, so its jobs are not adopted.
    Gate,
    /// A policy has failed too often in a queue.
    SetAside,
    /// In mode `order`, Slurm's priorities are not being set.
    Order,
    /// Forecasts cannot be made, or not by the chosen policies.
    Forecast,
    /// The last call of the command for ended jobs failed.
    OnEnd,
    /// The engine's account lacks a right, and slotwise does without it.
    Rights,
}

impl Trouble {
    pub(crate) const ALL: &[Self] = &[
        Self::Store,
        Self::Folder,
        Self::Room,
        Self::Engine,
        Self::Standby,
        Self::Keeper,
        Self::Loop,
        Self::Gate,
        Self::SetAside,
        Self::Order,
        Self::Forecast,
        Self::OnEnd,
        Self::Rights,
    ];

    /// Its key in JSON, and its label in the metrics.
    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Store => "store",
            Self::Folder => "folder",
            Self::Room => "room",
            Self::Engine => "engine",
            Self::Standby => "standby",
            Self::Keeper => "keeper",
            Self::Loop => "loop",
            Self::Gate => "gate",
            Self::SetAside => "set-aside",
            Self::Order => "order",
            Self::Forecast => "forecast",
            Self::OnEnd => "on-end",
            Self::Rights => "rights",
        }
    }

    /// Whether no job starts for as long as it lasts.
    fn stops_jobs(self) -> bool {
        use Trouble::{Forecast, Gate, Loop, OnEnd, Order, Rights, SetAside};
        !matches!(self, Loop | Gate | SetAside | Order | Forecast | OnEnd | Rights)
    }
}

/// Each trouble that has begun and not ended, with a sentence that says what is wrong.
#[derive(Clone, Default)]
pub(crate) struct Troubles(BTreeMap<Trouble, String>);

impl Troubles {
    /// `None` ends the trouble. Returns the sentence that it had before.
    pub(crate) fn set(&mut self, trouble: Trouble, problem: Option<String>) -> Option<String> {
        match problem {
            Some(problem) => self.0.insert(trouble, problem),
            None => self.0.remove(&trouble),
        }
    }

    pub(crate) fn has(&self, trouble: Trouble) -> bool {
        self.0.contains_key(&trouble)
    }

    pub(crate) fn get(&self, trouble: Trouble) -> Option<&String> {
        self.0.get(&trouble)
    }

    /// What keeps every job from starting.
    pub(crate) fn obstacle(&self) -> Option<String> {
        self.gravest(Trouble::stops_jobs)
    }

    /// What makes the daemon unhealthy. Jobs start as they should without forecasts, mail or some rights.
    pub(crate) fn problem(&self) -> Option<String> {
        self.gravest(|trouble| {
            !matches!(trouble, Trouble::Forecast | Trouble::OnEnd | Trouble::Rights)
        })
    }

    fn gravest(&self, counts: impl Fn(Trouble) -> bool) -> Option<String> {
        self.0.iter().find(|(trouble, _)| counts(**trouble)).map(|(_, problem)| problem.clone())
    }

    pub(crate) fn by_name(&self) -> BTreeMap<String, String> {
        self.0.iter().map(|(trouble, problem)| (trouble.name().into(), problem.clone())).collect()
    }
}
