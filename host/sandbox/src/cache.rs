//! Compiled code, kept between runs.
//!
//! Wasmtime's own cache cannot be asked for code without compiling what it lacks.

use std::fs::{self, DirBuilder, File};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io::{self, Read, Write};
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use wasmtime::Engine;

use crate::Digest;

/// Beyond this, the entries that have gone unused for longest are removed.
const BYTES_MAX: u64 = 1 << 30;
/// The folder may hold other files, which are left alone.
const PREFIX: &str = "code-";

/// The code of one engine's plugins and of their libraries. An entry is a file of the code and its CRC-32.
pub(crate) struct Cache {
    root: PathBuf,
    folder: PathBuf,
    /// Stands for this release and all the settings that the code depends on.
    settings: u64,
}

fn is_ours_alone(metadata: &fs::Metadata) -> bool {
    metadata.uid() == nix::unistd::geteuid().as_raw() && metadata.mode() & 0o022 == 0
}

impl Cache {
    /// Cached code is run unchecked, so whoever can write to the cache can run anything.
    pub(crate) fn open(root: &Path, engine: &Engine) -> io::Result<Self> {
        let root = std::path::absolute(root)?;
        let folder = root.join("modules");
        for folder in [&root, &folder] {
            DirBuilder::new().recursive(true).mode(0o700).create(folder)?;
        }
        if !is_ours_alone(&fs::metadata(&root)?) {
            return Err(io::Error::other("another user can write there"));
        }
        let mut hasher = DefaultHasher::new();
        (env!("CARGO_PKG_VERSION"), engine.precompile_compatibility_hash()).hash(&mut hasher);
        Ok(Self { root, folder: folder.canonicalize()?, settings: hasher.finish() })
    }

    /// What another process opens to share this cache.
    pub(crate) fn root(&self) -> &Path {
        &self.root
    }

    fn path(&self, plugin: &Digest) -> PathBuf {
        self.folder.join(format!("{PREFIX}{plugin}-{:016x}", self.settings))
    }

    /// `None` if there is no entry, or a damaged one.
    pub(crate) fn get(&self, plugin: &Digest) -> Option<Vec<u8>> {
        let (mut file, mut entry) = (File::open(self.path(plugin)).ok()?, Vec::new());
        // Whoever owns a folder above the cache can put another in its place.
        file.metadata().ok().filter(is_ours_alone)?;
        file.read_to_end(&mut entry).ok()?;
        let (code, checksum) = entry.split_last_chunk()?;
        if crc32fast::hash(code).to_le_bytes() != *checksum {
            return None;
        }
        let _it_is_only_removed_sooner = file.set_modified(SystemTime::now());
        entry.truncate(code.len());
        Some(entry)
    }

    pub(crate) fn put(&self, plugin: &Digest, code: &[u8]) {
        let write = || {
            self.trim_to(BYTES_MAX.saturating_sub(code.len() as u64))?;
            let mut file = tempfile::Builder::new().prefix(PREFIX).tempfile_in(&self.folder)?;
            file.write_all(code)?;
            file.write_all(&crc32fast::hash(code).to_le_bytes())?;
            io::Result::Ok(file.persist(self.path(plugin))?)
        };
        if let Err(error) = write() {
            tracing::warn!("compiled code is not cached in {}: {error}", self.folder.display());
        }
    }

    fn trim_to(&self, bytes_max: u64) -> io::Result<()> {
        let mut entries = Vec::new();
        for entry in fs::read_dir(&self.folder)?.flatten() {
            if entry.file_name().to_string_lossy().starts_with(PREFIX)
                && let Ok(metadata) = entry.metadata()
            {
                entries.push((metadata.modified()?, metadata.len(), entry.path()));
            }
        }
        entries.sort_unstable();
        let mut kept = 0;
        for (_, bytes, path) in entries.into_iter().rev() {
            kept += bytes;
            if kept > bytes_max {
                let _another_process_was_first = fs::remove_file(path);
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    #[test]
    fn the_entry_that_was_used_longest_ago_goes_first() {
        let root = tempfile::tempdir().unwrap();
        let cache = Cache::open(&root.path().join("cache"), &Engine::default()).unwrap();
        let plugins = [b"a", b"b", b"c"].map(|bytes| Digest::of(bytes));
        for (plugin, age) in plugins.iter().zip([300, 200, 100]) {
            cache.put(plugin, &[7; 96]);
            let used = SystemTime::now() - Duration::from_secs(age);
            File::open(cache.path(plugin)).unwrap().set_modified(used).unwrap();
        }
        assert_eq!(cache.get(&plugins[0]), Some(vec![7; 96]));
        cache.trim_to(250).unwrap();
        assert_eq!(plugins.map(|plugin| cache.get(&plugin).is_some()), [true, false, true]);
    }
}
