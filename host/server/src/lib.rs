//! The daemon.
//!
//! One thread owns the core and writes the store, so events have one order and a swap falls between
//! two cycles. Everything that could be slow runs beside it: the API on tokio, compiling and trying
//! policies on the loader's thread, and forecasts and the shadow policy on theirs. Queries read the
//! store and the last forecast, and never wait for a policy.

mod active;
mod api;
mod attention;
mod audit;
mod capture;
mod changes;
mod check;
mod clock;
mod compare;
mod daemon;
mod end_caller;
mod error;
mod fingerprint;
mod folder;
mod forecast;
mod forecaster;
mod groups;
mod inventory;
mod lookahead;
mod message;
mod metrics;
mod problem;
mod pruner;
mod reply;
mod request;
mod serve;
mod shared;
mod standings;
mod store;
mod swap;
mod threads;
mod trouble;
mod urgency;
mod waiters;
mod warden;
pub mod wire;

pub use check::check_config;
pub use error::StartError;
pub use folder::StateFolder;
pub use serve::{Options, serve};
pub use store::{back_up, read_history};
