//! What is sent to the thread that drives the controller, and to those that work for it.

use std::collections::BTreeSet;
use std::sync::Arc;

use slotwise_controller::{Action, Owner, Selection, Terms};
use slotwise_core::{Fact, FactId, JobId, Policies, State, Time};
use slotwise_engines::external;
use slotwise_engines::local::keeper::News;
use slotwise_formats::spec::Spec;

use crate::active::Active;
use crate::reply::Reply;
use crate::store::{Drain, Ids, Piece, SwapRecord, WholeJob};
use crate::wire::{Acted, ClearNotes, Prune, Pruned, Report, Selected, Shrunk, Submitted, Updated};

/// Everything that can reach the daemon.
pub(crate) enum Message {
    Submit(Box<Intake>, Reply<Submitted>),
    /// With the uid of whoever asks.
    Act(Action, Ids, u32, Reply<Acted>),
    ActOnSelection(Action, Box<Selection>, u32, Reply<Selected>),
    Update(Box<Edit>, Reply<Updated>),
    /// The job returns the nodes with these names.
    Shrink(JobId, Vec<String>, Reply<Shrunk>),
    Report(JobId, Report, Reply<Acted>),
    /// With no drain the node is resumed.
    Drain(String, Option<Drain>, Reply<()>),
    DrainQueue(String, Reply<()>),
    ResumeQueue(String, Reply<()>),
    SetFact(FactId, Fact, Reply<()>),
    UnsetFact(FactId, Reply<()>),
    Keeper(News),
    /// The thread of an engine has started.
    Linked(external::Link),
    Engine(external::News),
    /// The groups of these owners of external jobs have been looked up.
    LookedUp(BTreeSet<Owner>),
    /// There is a new one.
    Forecast,
    /// Slurm's priorities are about to be put back.
    StopOrdering(Reply<()>),
    /// Makes other policies active, or with none only records that a swap was refused.
    Swap(SwapRecord, Option<Box<(Arc<Active>, Policies)>>, Reply<()>),
    ClearNotes(Box<Clearing>, Reply<()>),
    /// The call of the site's command with this id is no longer due.
    Called(u64),
    Prune(PruneStep),
    Snapshot(Reply<Snapshot>),
    /// A file of the database has been removed.
    WriteBack(Reply<()>),
    Stop,
}

/// What the pruner has the daemon do.
pub(crate) enum PruneStep {
    /// The answer is those of the jobs that may go.
    Condemn {
        jobs: Vec<WholeJob>,
        before: Time,
        is_dry_run: bool,
        reply: Reply<Vec<WholeJob>>,
    },
    Erase(Vec<Piece>, Reply<()>),
    /// The answer is whether the database can shrink further.
    Shrink(Reply<bool>),
}

/// What reaches the pruner.
pub(crate) struct PruneRequest {
    pub(crate) prune: Prune,
    /// The admin who asks.
    pub(crate) user: String,
    pub(crate) reply: Reply<Pruned>,
}

/// What reaches the thread that calls the site's command.
pub(crate) enum CallerNews {
    /// The store has new calls.
    Due,
    /// One of the calls under way is over.
    Over,
    Stop,
}

/// A submission, with who made it.
pub(crate) struct Intake {
    pub(crate) spec: Spec,
    pub(crate) owner: Owner,
    pub(crate) user: String,
    pub(crate) submitted: Time,
    pub(crate) key: Option<String>,
    /// Tells a repetition from another submission under the same key.
    pub(crate) fingerprint: String,
}

/// An update, with who asks for it.
pub(crate) struct Edit {
    pub(crate) ids: Ids,
    pub(crate) terms: Terms,
    pub(crate) uid: u32,
    pub(crate) user: String,
}

/// Notes to remove, and fresh instances of the active policies to go on with.
pub(crate) struct Clearing {
    pub(crate) notes: ClearNotes,
    pub(crate) record: SwapRecord,
    pub(crate) active: Arc<Active>,
    pub(crate) policies: Policies,
}

/// The live state, which its receiver may plan on without changing it.
pub(crate) struct Snapshot {
    pub(crate) state: Arc<State>,
    pub(crate) active: Arc<Active>,
    pub(crate) version: u64,
}
