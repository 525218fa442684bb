//! Flux's formats: resource graphs and jobspecs are read, and resource sets written.

mod bounded;
mod constraint;
mod count;
mod error;
mod graph;
mod jgf;
mod jobspec;
mod resource;
mod resource_set;
mod task;
mod vertices;

pub use graph::read_graph;
pub(crate) use graph::read_graphs;
pub use jobspec::Jobspec;
pub use resource_set::ResourceSet;
pub use task::NoCommand;
