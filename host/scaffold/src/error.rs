//! Why a project cannot be made or built.

use std::fmt::Display;
use std::io;
use std::path::{Path, PathBuf};

/// Why a project cannot be made or built.
#[derive(Debug, thiserror::Error)]
#[expect(missing_docs, reason = "the messages say it all")]
pub enum Error {
    #[error("{path}: {cause}")]
    File { path: PathBuf, cause: io::Error },
    #[error("{0} is not empty; name a new or empty folder")]
    NotEmpty(PathBuf),
    #[error(
        "`{0}` cannot name a plugin; use up to 64 ASCII letters, digits, `-` and `_`, with a letter first, and not the name of a crate that the SDK needs"
    )]
    BadName(String),
    #[error(
        "{0} has no Cargo.toml, policy.py, policy.js, policy.ts, policy.c, policy.go or policy.lua; start a project with `slotwise plugin new`"
    )]
    NotAProject(PathBuf),
    #[error("{folder} has both {first} and {second}; keep the one that is the plugin")]
    Ambiguous { folder: PathBuf, first: &'static str, second: &'static str },
    #[error("{path}: {cause}")]
    BadWorld { path: PathBuf, cause: String },
    #[error("{what} is missing; install it with:\n    {install}")]
    Missing { what: &'static str, install: String },
    #[error("{folder} does not build: {tool} failed, as it says above")]
    Failed { folder: PathBuf, tool: String },
    #[error("{folder} does not build:\n{traceback}")]
    Exception { folder: PathBuf, traceback: String },
    #[error("{0} builds no WebAssembly module; its [lib] needs crate-type = [\"cdylib\"]")]
    NoModule(PathBuf),
    #[error("{folder} compiles, but cannot be made a component: {cause}")]
    NoComponent { folder: PathBuf, cause: String },
    #[error("a file inside slotwise is broken, which is a bug: {0}")]
    Embedded(String),
}

impl Error {
    pub(crate) fn at(path: &Path) -> impl Fn(io::Error) -> Self {
        move |cause| Self::File { path: path.into(), cause }
    }

    pub(crate) fn embedded(cause: impl Display) -> Self {
        Self::Embedded(format!("{cause:#}"))
    }
}

pub(crate) type Result<T = ()> = std::result::Result<T, Error>;
