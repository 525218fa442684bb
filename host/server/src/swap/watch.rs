//! Noticing that the configuration, or a file that it names, has changed.
//!
//! Folders are watched, not files, since editors and build tools replace a file by renaming another.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::mpsc::Sender;
use std::sync::{Arc, Mutex};

use notify::event::{AccessKind, AccessMode, ModifyKind};
use notify::{Event, EventKind, RecommendedWatcher, RecursiveMode, Watcher};

use crate::request::Request;
use crate::threads::lock;

pub(super) struct Watch {
    /// `None` if the system has no watcher left, when only an explicit reload works.
    watcher: Option<RecommendedWatcher>,
    /// The files, and each folder and link on the way to them.
    paths: Arc<Mutex<BTreeSet<PathBuf>>>,
    folders: BTreeSet<PathBuf>,
}

impl Watch {
    pub(super) fn new(loader: Sender<Request>) -> Self {
        let paths = Arc::<Mutex<BTreeSet<PathBuf>>>::default();
        let theirs = Arc::clone(&paths);
        let watcher = notify::recommended_watcher(move |event: notify::Result<Event>| {
            let Ok(event) = event else { return };
            let is_open = match event.kind {
                EventKind::Modify(ModifyKind::Data(_)) => true,
                EventKind::Access(AccessKind::Close(AccessMode::Write)) => false,
                EventKind::Access(_) => return,
                _ => false,
            };
            let mut ours: Vec<PathBuf> =
                event.paths.iter().filter(|&path| lock(&theirs).contains(path)).cloned().collect();
            if event.need_rescan() {
                ours.push(PathBuf::new());
            }
            for path in ours {
                let _stopped = loader.send(Request::Edited { path, is_open });
            }
        });
        let warn = |error: &_| {
            tracing::warn!(
                "edits will need `slotwise policy reload`, since files cannot be watched: {error}"
            )
        };
        Self { watcher: watcher.inspect_err(warn).ok(), paths, folders: BTreeSet::new() }
    }

    /// Watches these files, and unless they are `all`, those from before too.
    pub(super) fn cover(&mut self, files: &[PathBuf], all: bool) {
        let mut paths = if all { BTreeSet::new() } else { lock(&self.paths).clone() };
        for file in files {
            trace(file, &mut paths, 0);
        }
        let folders: BTreeSet<PathBuf> =
            paths.iter().filter_map(|path| Some(path.parent()?.to_owned())).collect();
        *lock(&self.paths) = paths;
        let Some(watcher) = &mut self.watcher else { return };
        for folder in self.folders.difference(&folders) {
            let _gone_already = watcher.unwatch(folder);
        }
        // A folder that does not exist yet is noticed from its parent.
        for folder in &folders {
            let _missing = watcher.watch(folder, RecursiveMode::NonRecursive);
        }
        self.folders = folders;
    }
}

/// Adds each step that resolving `path` takes, by its real name; returns where it leads.
fn trace(path: &Path, steps: &mut BTreeSet<PathBuf>, depth: u32) -> PathBuf {
    const LINKS_MAX: u32 = 8;
    let mut reached = PathBuf::new();
    for component in path.components() {
        if component == std::path::Component::ParentDir {
            reached.pop();
            continue;
        }
        reached.push(component);
        steps.insert(reached.clone());
        if let Some(target) = reached.read_link().ok().filter(|_| depth < LINKS_MAX) {
            reached = trace(&reached.with_file_name("").join(target), steps, depth + 1);
        }
    }
    reached
}
