//! The daemon's configuration.

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use crate::cluster::GroupEntry;
use crate::policy::{Limits, Lineup, PolicyTable, QueueTable};
use crate::syntax::Length;
use crate::usage::Accounting;
use crate::{Error, document};

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct ConfigFile {
    cluster: Vec<GroupEntry>,
    guard: Length,
    grace: Option<Length>,
    policy: PolicyTable,
    queues: BTreeMap<String, QueueTable>,
    limits: Limits,
    shadow: Option<PolicyTable>,
    accounting: Accounting,
    admins: Vec<String>,
    tcp: Option<Tcp>,
}

/// The `tcp` table.
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
pub struct Tcp {
    /// The address and port.
    pub listen: SocketAddr,
    /// Holds the token that every request must bear.
    pub token_file: PathBuf,
    /// Whom the token stands for, if not the daemon's own user.
    pub user: Option<String>,
}

/// A configuration, with no path left relative to its file.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
#[serde(default)]
pub struct Config {
    /// The hardware; if empty, this machine's.
    pub cluster: Vec<GroupEntry>,
    /// The idle time that plans keep after every job.
    pub guard: Length,
    /// The time between TERM and KILL.
    pub grace: Option<Length>,
    /// Who decides.
    pub lineup: Lineup,
    /// Who is compared with that all the time, and decides nothing.
    pub shadow: Option<Lineup>,
    /// How usage is charged.
    pub accounting: Accounting,
    /// Who may change policies and nodes, besides root and the daemon's own user.
    pub admins: Vec<String>,
    /// Where the API listens besides its Unix socket.
    pub tcp: Option<Tcp>,
}

impl Config {
    /// Reads a TOML or JSON file.
    pub fn read(path: &Path) -> Result<Self, Error> {
        let ConfigFile {
            cluster,
            guard,
            grace,
            policy,
            queues,
            limits,
            shadow,
            accounting,
            admins,
            mut tcp,
        } = document::read(path)?;
        let path = &std::path::absolute(path).map_err(|error| Error::new(path, error))?;
        let lineup = Lineup::new(path, &policy, &queues, limits);
        let shadow = shadow.map(|over| {
            let mut shadow = lineup.clone();
            shadow.overlay(&over);
            shadow.resolve_paths(&path.with_file_name(""));
            shadow
        });
        tcp.iter_mut()
            .for_each(|tcp| tcp.token_file = path.with_file_name("").join(&tcp.token_file));
        Ok(Self { cluster, guard, grace, lineup, shadow, accounting, admins, tcp })
    }

    /// The real lineup and the shadow one.
    pub fn lineups(&mut self) -> impl Iterator<Item = &mut Lineup> {
        [&mut self.lineup].into_iter().chain(&mut self.shadow)
    }
}
