//! The daemon.
//!
//! One thread owns the core and writes the store, so events have one order and a swap falls between
//! two cycles. Everything that could be slow runs beside it: the API on tokio, compiling and trying
//! policies on the loader's thread, and forecasts and the shadow policy on theirs. Queries read the
//! store and the last forecast, and never wait for a policy.

mod api;
mod capture;
mod clock;
mod compare;
mod daemon;
mod fingerprint;
mod folder;
mod forecaster;
mod inventory;
mod lookahead;
mod metrics;
mod problem;
mod serve;
mod shared;
mod store;
mod swap;
pub mod wire;

pub use folder::StateFolder;
pub use serve::{Options, StartError, serve};
pub use store::{back_up, read_history};
pub use swap::check_config;
