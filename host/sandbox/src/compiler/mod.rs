//! Compiling a plugin where it can do no harm.
//!
//! A few kilobytes can keep a compiler busy for hours, and make it take all memory. So a child
//! process compiles the plugin. A second child then loads the code and starts an instance, since
//! the host's share of that work is not metered either. Only then does the code enter this process.

mod child;
mod parent;
mod task;

pub use child::work_for_parent;
pub use parent::compile_in_children;
pub(crate) use parent::{compile, has_children};
pub use task::CompileError;
