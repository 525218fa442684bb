//! Seeded queues on a busy cluster. Each kind stresses one path of the planner.

use clap::ValueEnum;
use serde_json::{Value, json};

const NOW: u32 = 1_000_000;
const NODES_IN_A_SWITCH: u32 = 32;
const CORES: u32 = 32;
/// How many jobs share a container.
const INNER_JOBS: u32 = 20;

#[derive(Clone, Copy, Debug, PartialEq, ValueEnum)]
pub(crate) enum Kind {
    /// Whole nodes.
    Nodes,
    /// Cores, parts of nodes, nodes and switches, on 1,024 nodes. The later kinds are variants of it.
    Mixed,
    /// Runs of a hundred equal jobs.
    Arrays,
    /// A limit on each user's units and jobs.
    Quotas,
    /// 10,240 nodes.
    Large,
    /// Each node also has 4 GPUs and 512 units of memory.
    Gpus,
    /// As `Gpus`, and the jobs for part of a node ask for memory too.
    Memory,
    /// Most jobs want one model of node, and some also avoid one host.
    Filters,
    /// Each job waits for the first, or for an earlier one that may be far back.
    Dependencies,
    /// Containers, each with its inner jobs.
    Containers,
    /// The `pack` policy chooses the nodes.
    Select,
}

impl Kind {
    pub(crate) fn all() -> impl Iterator<Item = Self> {
        Self::value_variants().iter().copied()
    }

    pub(crate) fn name(self) -> String {
        format!("{self:?}").to_lowercase()
    }

    /// A scenario with this many waiting jobs. A shorter queue is the start of a longer one.
    pub(crate) fn scenario(self, waiting: u32) -> String {
        let (mut dice, switches) = (Dice(1), if self == Self::Large { 320 } else { 32 });
        let (node, units) = match self {
            Self::Gpus | Self::Memory => {
                (format!("(core={CORES} + gpu=4 + memory=512)"), CORES + 516)
            }
            _ => (format!("core={CORES}"), CORES),
        };
        let cluster = (0..4).map(|model| {
            let shape = format!("switch={}/node={NODES_IN_A_SWITCH}/{node}", switches / 4);
            json!({ "shape": shape, "properties": { "model": model } })
        });
        let running = (0..switches * NODES_IN_A_SWITCH / 4).filter_map(|block| {
            let (first, walltime) = (4 * block * units, dice.walltime());
            let (start, units) = (NOW - dice.below(walltime), format!("{first}-{}", first + 4 * units - 1));
            (dice.below(5) > 0).then(|| json!({
                "id": u32::MAX - block, "state": "running", "start": start, "walltime": walltime, "units": units,
            }))
        });
        let mut jobs: Vec<Value> = running.collect();
        let mut last = Value::Null;
        for id in 1..=waiting {
            if self != Self::Arrays || id % 100 == 1 {
                last = self.job(id, &mut dice);
            }
            last["id"] = id.into();
            jobs.push(last.clone());
        }
        let mut scenario = json!({ "now": NOW, "cluster": Vec::from_iter(cluster), "jobs": jobs });
        match self {
            Self::Quotas => {
                scenario["quotas"] = json!([{ "user": "/", "max_units": 6000, "max_jobs": 32 }])
            }
            Self::Select => scenario["policy"] = json!({ "select": { "use": "pack" } }),
            _ => {}
        }
        scenario.to_string()
    }

    fn job(self, id: u32, dice: &mut Dice) -> Value {
        let (mut request, user) = (dice.request(), format!("user{}", dice.size(64)));
        let mut job = json!({ "walltime": dice.walltime(), "user": user });
        match self {
            Self::Nodes => request = format!("node={}", dice.size(128)),
            Self::Memory => {
                if let Some((nodes, cores)) = request.split_once("/core=") {
                    let memory = 8 * cores.parse::<u32>().expect("it ends with a number");
                    request = format!("{nodes}/(core={cores} + memory={memory})");
                }
            }
            Self::Filters => match (dice.below(4), dice.below(10)) {
                (_, 0..3) => {}
                (model, 3) => {
                    request =
                        format!("{{model={model} AND host!='node{}'}}/{request}", dice.below(1024))
                }
                (model, _) => request = format!("{{model={model}}}/{request}"),
            },
            Self::Dependencies if id > 1 => {
                job["after"] =
                    json!([if dice.below(2) == 0 { 1 } else { id - dice.scale(id - 1) }]);
            }
            Self::Containers => {
                let name = format!("c{}", (id - 1) / (INNER_JOBS + 1));
                let (kind, walltime);
                (kind, request, walltime) = match id % (INNER_JOBS + 1) {
                    1 => ("container", format!("node={}", 4 + dice.size(32)), INNER_JOBS * 3600),
                    _ => ("inner", format!("core={}", dice.size(4 * CORES)), 60 * dice.scale(60)),
                };
                job["types"] = json!({ kind: name });
                job["walltime"] = walltime.into();
            }
            _ => {}
        }
        job["request"] = request.into();
        job
    }
}

/// A linear congruential generator, so that a workload is the same everywhere.
pub(crate) struct Dice(pub(crate) u64);

impl Dice {
    pub(crate) fn below(&mut self, bound: u32) -> u32 {
        self.0 = self.0.wrapping_mul(0x5851_f42d_4c95_7f2d).wrapping_add(1);
        (self.0 >> 33) as u32 % bound
    }

    /// From 1 to `most`, with each order of magnitude as likely as the next.
    pub(crate) fn scale(&mut self, most: u32) -> u32 {
        let floor = 1 << self.below(most.ilog2() + 1);
        (floor + self.below(floor)).min(most)
    }

    /// From 1 to `most`; mostly small, and mostly a power of two.
    pub(crate) fn size(&mut self, most: u32) -> u32 {
        let size = self.scale(most).min(self.scale(most));
        if self.below(4) == 0 { size } else { 1 << size.ilog2() }
    }

    /// From minutes to days. Half are whole hours.
    pub(crate) fn walltime(&mut self) -> u32 {
        if self.below(2) == 0 { 3600 * self.size(96) } else { 60 * (4 + self.scale(2880)) }
    }

    pub(crate) fn request(&mut self) -> String {
        match self.below(10) {
            0..3 => format!("core={}", self.size(8 * CORES)),
            3..5 => format!("node=1/core={}", self.size(CORES - 1)),
            5 => format!("node={}/core={}", self.size(32), self.size(CORES - 1)),
            6..8 => format!("node={}", self.size(128)),
            8 => format!("switch=1/node={}", self.size(NODES_IN_A_SWITCH - 1)),
            _ => format!(
                "switch={}/node={}/core={}",
                self.size(4),
                self.size(16),
                self.size(CORES - 1)
            ),
        }
    }
}
