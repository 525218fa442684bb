//! Plugin projects in seven languages: starting one, and turning one into a component.
//!
//! A project holds only what its author edits. What comes from slotwise, such as the WIT, the SDK
//! and bindings, goes into its `.slotwise` folder, which every build brings up to date. This crate
//! runs compilers, but never a plugin.

mod build;
mod create;
mod embedded;
mod error;
mod language;
mod project;
mod tool;
mod world;

pub use create::{create, name_for};
pub use error::Error;
pub use language::Language;
pub use project::Project;
pub use tool::quoted;
