//! A configuration that describes a Slurm cluster, from its controller or from its files.

mod accounts;
mod entry;
mod error;
mod files;
mod groups;
mod left_out;
mod levels;
mod limits;
mod live;
mod nodes;
mod partitions;
mod priority;
mod toml;

use std::path::{Path, PathBuf};

use entry::Entry;
pub use error::ImportError;
use left_out::LeftOut;
use nodes::Nodes;
use partitions::Partitions;
use toml::Toml;

type Result<T> = std::result::Result<T, ImportError>;

/// What a configuration is made for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Purpose {
    /// It lists the nodes, whose cores are what Slurm calls CPUs.
    Replay,
    /// A daemon in mode `watch`, which gets the nodes from Slurm.
    Watch,
}

/// A configuration, and what it lacks of the cluster.
#[derive(Debug)]
pub struct Import {
    /// In TOML.
    pub config: String,
    /// One sentence for each kind of thing, safe to print.
    pub left_out: Vec<String>,
}

/// What Slurm says of a cluster, with the defaults of its files filled in.
#[derive(Default)]
pub struct SlurmSite {
    settings: Entry,
    nodes: Vec<Entry>,
    node_sets: Vec<Entry>,
    partitions: Vec<Entry>,
    gres: Vec<Entry>,
    switches: Vec<Entry>,
    associations: Vec<Entry>,
    qos: Vec<Entry>,
    users: Vec<Entry>,
    left_out: LeftOut,
}

impl SlurmSite {
    /// Asks the controller and the accounting database. From then on this process cannot write to Slurm.
    pub fn ask() -> Result<Self> {
        live::ask()
    }

    /// Reads `slurm.conf`, the files beside it, and saved tables of `sacctmgr`.
    pub fn read(conf: &Path, tables: &[PathBuf]) -> Result<Self> {
        files::read(conf, tables)
    }

    /// Writes the configuration.
    pub fn import(mut self, purpose: Purpose) -> Result<Import> {
        let (mut left_out, mut toml) = (std::mem::take(&mut self.left_out), Toml::default());
        let mut nodes = Nodes::of(&self, &mut left_out)?;
        let partitions = Partitions::of(&self, &mut nodes, &mut left_out)?;
        let levels = nodes.levels(purpose);
        limits::write(&self, &partitions, &levels, &mut toml, &mut left_out)?;
        match purpose {
            Purpose::Replay => groups::write(&nodes, &mut toml, &mut left_out)?,
            Purpose::Watch => partitions.write_engine(&mut toml)?,
        }
        partitions.write_queues(purpose, &mut toml)?;
        accounts::write(&self, &mut toml, &mut left_out)?;
        priority::write_billing(&partitions, &levels, &mut toml, &mut left_out)?;
        priority::write_policy(&self, &partitions, &levels, &mut toml, &mut left_out)?;
        left_out.add_unread(&self);
        let left_out = left_out.sentences();
        let name = self.settings.text("ClusterName").unwrap_or("");
        Ok(Import { config: toml.finish(name, &left_out), left_out })
    }
}
