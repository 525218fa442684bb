//! One module for each command.

pub(crate) mod backup;
pub(crate) mod compare;
pub(crate) mod config;
pub(crate) mod describe;
pub(crate) mod import;
pub(crate) mod oar_scheduler;
pub(crate) mod plan;
pub(crate) mod plugin;
pub(crate) mod remote;
pub(crate) mod run;
pub(crate) mod scontrol;
pub(crate) mod script;
pub(crate) mod serve;
pub(crate) mod simulate;
pub(crate) mod slurm;
pub(crate) mod srun;
pub(crate) mod test;
pub(crate) mod tune;
