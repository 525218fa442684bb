//! `#SBATCH` lines, and the syntax of options that `sbatch` shares with `srun`.

mod filters;
mod options;
mod request;
mod sbatch;
#[cfg(test)]
mod tests;
mod values;

pub use filters::constraint;
pub use options::{Given, OptionError, read_options};
pub use sbatch::translate_slurm;
pub use values::{Resource, count, mebibytes, parse_begin, resources, time_limit};
