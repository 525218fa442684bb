//! A cluster's nodes: what each has, and where it is in the network.

use std::cell::Cell;
use std::collections::{BTreeMap, BTreeSet, HashMap};

use slotwise_formats::cluster::PropertyTable;
use slotwise_formats::text::excerpt;

use super::levels::Levels;
use super::{Entry, LeftOut, Purpose, Result, SlurmSite};
use crate::external::Amounts;
use crate::external::slurm::gres::{CORE, cores_and_memory, gres, gres_amounts};
use crate::external::slurm::hosts::{NODES_MAX, spell_out};
use crate::external::snapshot::add;

pub(super) const DOWN: &str = "that these nodes are down or drained, since a log has their past";
pub(super) const SWITCH: &str = "switch";
/// What all that is said of nodes may weigh once it is spelled out for each.
const BYTES_MAX: usize = 512 << 20;
/// What one thing that is said of one node weighs, beside its text.
const MENTION_BYTES: usize = 64;
/// In Slurm's trees, of which none is near so deep.
const SWITCH_DEPTH_MAX: usize = 32;

#[derive(Clone)]
pub(super) struct Node {
    pub(super) name: String,
    /// Its cores are what Slurm calls CPUs.
    pub(super) amounts: Amounts,
    pub(super) properties: PropertyTable,
    /// Slurm prefers the lowest.
    pub(super) weight: u32,
    /// The one that it is plugged into.
    pub(super) switch: Option<String>,
    cpus_per_core: u32,
}

impl Node {
    fn of(entry: &Entry, site: &SlurmSite) -> Result<Self> {
        let count = |key| Ok::<_, super::ImportError>(entry.number(key)?.unwrap_or(1).max(1));
        let sockets = match entry.number("SocketsPerBoard")? {
            Some(each) => each.saturating_mul(count("Boards")?),
            None => count("Sockets")?,
        };
        let cores = sockets.saturating_mul(count("CoresPerSocket")?).max(1);
        let threads = count("ThreadsPerCore")?;
        let cpus = entry.number("CPUs")?.unwrap_or(cores.saturating_mul(threads)).max(1);
        let cpus_per_core = if cpus == cores { 1 } else { threads };
        let listed = spell_out(&format!("[{}]", entry.name("CpuSpecList")));
        let kept_cores = entry.number("CoreSpecCount")?.map(|it| it.saturating_mul(cpus_per_core));
        let kept =
            kept_cores.filter(|&it| it > 0).unwrap_or(listed.map_or(0, |it| it.len() as u32));
        let cpus = entry.number("CPUEfctv")?.unwrap_or(cpus.saturating_sub(kept)).max(1);
        // A node whose memory is not configured has 1.
        let memory = entry.number("RealMemory")?.filter(|&it| it > 1).unwrap_or(0);
        let memory = memory.saturating_sub(entry.number("MemSpecLimit")?.unwrap_or(0));

        let resources = entry.text("Gres").unwrap_or("");
        let mut amounts = gres_amounts(resources);
        add(&mut amounts, &cores_and_memory(cpus, if site.tracks_memory() { memory } else { 0 }));
        let of_resources = gres(resources)
            .flat_map(|it| it.typed().into_iter().chain((!it.is_counted).then(|| it.name.into())));
        let names = entry.list("Features").map(String::from).chain(of_resources);
        let properties = PropertyTable::from_iter(names.map(|name| (name, 1.into())));
        let (name, weight) = (String::new(), entry.number("Weight")?.unwrap_or(1));
        Ok(Self { name, amounts, properties, weight, switch: None, cpus_per_core })
    }

    pub(super) fn cpus(&self) -> u64 {
        self.amounts.get(CORE).copied().unwrap_or(0)
    }
}

#[derive(Default)]
pub(super) struct Nodes {
    all: Vec<Node>,
    indexes: HashMap<String, usize>,
    /// They are configured, but do not exist yet.
    future: BTreeSet<String>,
    bytes: Cell<usize>,
}

impl Nodes {
    pub(super) fn of(site: &SlurmSite, left_out: &mut LeftOut) -> Result<Self> {
        let mut nodes = Self::default();
        for entry in &site.nodes {
            let (like, names) = (Node::of(entry, site)?, entry.hosts("NodeName")?);
            nodes.weigh(entry, names.len(), like.properties.keys().chain(like.amounts.keys()))?;
            let state = entry.name("State").to_uppercase();
            if nodes.all.len() + nodes.future.len() + names.len() > NODES_MAX {
                return Err(entry.odd("NodeName", format_args!("the limit is {NODES_MAX} nodes")));
            } else if state.starts_with("FUTURE") {
                left_out.add_for("nodes in the state FUTURE", entry.name("NodeName"));
                nodes.future.extend(names);
                continue;
            } else if ["DOWN", "DRAIN", "FAIL"]
                .iter()
                .any(|it| state.replace("_DOWN", "").contains(it))
            {
                left_out.add_for(DOWN, entry.name("NodeName"));
            }
            for name in names {
                if nodes.indexes.insert(name.clone(), nodes.all.len()).is_some() {
                    let problem = format!("`{}` is defined twice; keep one", excerpt(&name, 60));
                    return Err(entry.odd("NodeName", problem));
                }
                nodes.all.push(Node { name, ..like.clone() });
            }
        }
        nodes.add_types(&site.gres)?;
        nodes.add_switches(&site.switches, left_out)?;
        for node in &nodes.all {
            if node.properties.keys().filter(|name| name.starts_with("gpu:")).count() > 1 {
                left_out.add_for("how many GPUs of each type these nodes have", &node.name);
            }
        }
        Ok(nodes)
    }

    /// `gres.conf` may give the types that `slurm.conf` leaves out.
    fn add_types(&mut self, lines: &[Entry]) -> Result<()> {
        for line in lines {
            let Some((name, kind)) = line.text("Name").zip(line.text("Type")) else { continue };
            let indexes = match line.has("NodeName") {
                true => {
                    self.listed(line, "NodeName")?.iter().filter_map(|it| self.find(it)).collect()
                }
                false => Vec::from_iter(0..self.all.len()),
            };
            self.weigh(line, indexes.len(), [kind])?;
            let prefix = format!("{name}:");
            for node in indexes {
                let Node { amounts, properties, .. } = &mut self.all[node];
                // A line for no node in particular may be another node's.
                let is_typed = properties.keys().any(|known| known.starts_with(&prefix));
                if amounts.contains_key(name) && (line.has("NodeName") || !is_typed) {
                    properties.insert(format!("{prefix}{kind}"), 1.into());
                }
            }
        }
        Ok(())
    }

    /// A node gets a property for its own switch and for each above that.
    fn add_switches(&mut self, switches: &[Entry], left_out: &mut LeftOut) -> Result<()> {
        let name_of =
            |it: &Entry| it.text("SwitchName").or(it.text("BlockName")).unwrap_or("").to_owned();
        let mut parents = HashMap::new();
        for switch in switches {
            parents.extend(
                self.listed(switch, "Switches")?.into_iter().map(|it| (it, name_of(switch))),
            );
        }
        for leaf in switches.iter().filter(|switch| switch.text("Switches").is_none()) {
            let own = name_of(leaf);
            let path = std::iter::successors(Some(&own), |below| parents.get(*below));
            let path =
                path.take(SWITCH_DEPTH_MAX).map(|name| (format!("{SWITCH}:{name}"), 1.into()));
            let path = PropertyTable::from_iter(path);
            let names = self.listed(leaf, "Nodes")?;
            self.weigh(leaf, names.len(), path.keys())?;
            for name in names {
                match self.find(&name).map(|index| &mut self.all[index]) {
                    Some(Node { switch: switch @ None, properties, .. }) => {
                        *switch = Some(own.clone());
                        properties.extend(path.clone());
                    }
                    Some(_) => left_out.add_for("the second switch of these nodes", &name),
                    None => left_out.add_for("nodes that only the topology names", &name),
                }
            }
        }
        Ok(())
    }

    /// Counts that an entry says these things of so many nodes, and fails once too much has been said.
    pub(super) fn weigh(
        &self,
        entry: &Entry,
        nodes: usize,
        texts: impl IntoIterator<Item = impl AsRef<str>>,
    ) -> Result<()> {
        let each: usize = texts.into_iter().map(|text| MENTION_BYTES + text.as_ref().len()).sum();
        self.bytes.set(self.bytes.get().saturating_add(nodes.saturating_mul(each)));
        let problem = "the features, partitions and switches of all nodes are over the limit of 512 MiB; import a part of the cluster";
        if self.bytes.get() > BYTES_MAX { Err(entry.odd("", problem)) } else { Ok(()) }
    }

    /// The names under a key, which count toward that limit.
    pub(super) fn listed(&self, entry: &Entry, key: &str) -> Result<Vec<String>> {
        let names = entry.hosts(key)?;
        self.weigh(entry, names.len(), [""])?;
        Ok(names)
    }

    pub(super) fn find(&self, name: &str) -> Option<usize> {
        self.indexes.get(name).copied()
    }

    pub(super) fn is_future(&self, name: &str) -> bool {
        self.future.contains(name)
    }

    pub(super) fn all(&self) -> &[Node] {
        &self.all
    }

    pub(super) fn mark(&mut self, node: usize, property: &str) {
        self.all[node].properties.insert(property.into(), 1.into());
    }

    /// Drops the others.
    pub(super) fn keep(&mut self, is_kept: impl FnMut(&Node) -> bool) {
        self.all.retain(is_kept);
        self.indexes = self.all.iter().map(|node| node.name.clone()).zip(0..).collect();
    }

    pub(super) fn levels(&self, purpose: Purpose) -> Levels {
        let mut totals = BTreeMap::new();
        for node in &self.all {
            add(&mut totals, &node.amounts);
        }
        let sum = |of: fn(&Node) -> u64| self.all.iter().map(of).sum::<u64>().max(1) as f64;
        let cpus_per_core = match purpose {
            Purpose::Replay => 1.0,
            Purpose::Watch => sum(Node::cpus) / sum(|it| it.cpus() / u64::from(it.cpus_per_core)),
        };
        let widest = self.all.iter().map(Node::cpus).max().unwrap_or(1);
        Levels::new(totals, cpus_per_core, widest)
    }
}

impl SlurmSite {
    fn tracks_memory(&self) -> bool {
        match self.settings.text("SelectTypeParameters") {
            Some(parameters) => parameters.to_uppercase().contains("MEMORY"),
            None => !self.settings.lists("SelectType", "select/linear"),
        }
    }
}
