//! Flux's formats: resource graphs and jobspecs are read, and resource sets written.

mod constraint;
mod count;
mod graph;
mod jgf;
mod jobspec;
mod resource_set;

pub use graph::read_graph;
pub use jobspec::Jobspec;
pub(crate) use jobspec::read_jobspecs;
pub use resource_set::ResourceSet;
