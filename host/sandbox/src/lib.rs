//! Policies as WebAssembly components.
//!
//! A [`Sandbox`] compiles a file into a [`Plugin`], and puts plugins behind the core's policy
//! traits. Whatever a component does, a call ends within its [limits](slotwise_formats::policy::Limits)
//! with an answer or a [`Failure`](slotwise_core::Failure).

mod accounts;
mod bindings;
mod budget;
mod bundled;
mod cache;
mod code;
mod compiler;
mod description;
mod guest;
mod hooks;
mod host;
mod imports;
mod keys;
mod ledger;
mod libraries;
mod loader;
mod lowering;
mod meter;
mod plugin;
mod queues;
mod sandbox;
mod script;
mod share;
mod traceback;
mod usage;
mod vacancy;
mod wasi;

pub use bundled::{BUNDLED, bundled_names};
pub use compiler::{CompileError, compile_in_children, work_for_parent};
pub use description::{Description, Shortcut};
pub use keys::UnknownKeys;
pub use loader::{ActivePolicies, LoadedPolicy, PolicyLoader};
pub use plugin::{Digest, LoadError, Plugin};
pub use sandbox::{Sandbox, THREAD_STACK_BYTES};
pub use script::name_of_copy;
pub use usage::{Lookup, Usage};
