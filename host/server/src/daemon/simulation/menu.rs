//! The policies and the jobs that an episode draws from.

use std::sync::LazyLock;

use serde_json::{Value, json};
use slotwise_core::split_mix;

use crate::active::Active;
use crate::folder::StateFolder;
use crate::store::Generation;
use crate::swap::{ConfigBuilder, Sources};

pub(super) const NODES: u32 = 4;
pub(super) const CORES_PER_NODE: u32 = 4;
pub(super) const UNITS_PER_USER: usize = 12;
pub(super) const QUEUES: [&str; 4] = ["default", "high", "red", "blue"];
/// The queues in `team`. Each is guaranteed a node.
pub(super) const TEAM: [&str; 2] = ["red", "blue"];
pub(super) const TEAM_CORES_MAX: usize = 12;

/// The priority of the jobs that break some of the policies, and the one user who submits them.
pub(super) const POISON: i32 = 13;
pub(super) const POISONER: &str = "u4";

pub(super) struct Dice(pub(super) u64);

impl Dice {
    pub(super) fn below(&mut self, bound: u64) -> u64 {
        split_mix(&mut self.0) % bound
    }

    pub(super) fn one_in(&mut self, odds: u64) -> bool {
        self.below(odds) == 0
    }

    pub(super) fn pick<'a, T>(&mut self, choices: &'a [T]) -> &'a T {
        &choices[self.below(choices.len() as u64) as usize]
    }
}

/// A configuration, compiled, with the misdeed that its rogue commits in a hook.
pub(super) struct Setup {
    pub(super) active: Active,
    pub(super) hook: &'static str,
    pub(super) misdeed: &'static str,
}

impl Setup {
    /// Whether its policy fails on poison, and on nothing else.
    pub(super) fn is_poisoned(&self) -> bool {
        matches!(self.misdeed, "choke" | "hang")
    }
}

/// The first is sound. Those that misbehave would not pass a trial, and are made active without one.
pub(super) static SETUPS: LazyLock<Vec<Setup>> = LazyLock::new(|| {
    let policies = [
        ("", "", json!({})),
        ("", "", json!({"order": "sjf", "place": "easy", "select": "spread"})),
        ("", "", json!({"order": "fairshare", "select": "pack", "preempt": "least-invested"})),
        ("", "", json!({"order": "adaptive", "place": "adaptive", "eviction": {"grace": 20}})),
        ("", "", json!({"order": "drf", "eviction": {"delay": 0, "min_run": 0, "grace": 10}})),
        ("", "", json!({"order": "sjf", "queue_depth": 2})),
        ("", "", json!({"order": "drf", "place": "easy", "queue_depth": 3})),
        ("", "", json!({"order": "saf", "place": "fcfs", "queue_depth": 1})),
        ("order", "trap", json!({})),
        ("order", "nan", json!({})),
        ("order", "trap", json!({"on_failure": "pause"})),
        ("order", "hang", json!({"on_failure": "pause"})),
        ("order", "hang", json!({"queue_depth": 2})),
        ("place", "choke", json!({})),
        ("place", "choke", json!({"on_failure": "pause", "queue_depth": 2})),
        ("select", "choke", json!({"on_failure": "pause"})),
        ("place", "double-book", json!({})),
        ("place", "start-now", json!({})),
        ("place", "wrong-shape", json!({})),
        ("place", "take-the-last-units", json!({})),
        ("place", "avenge", json!({})),
        ("select", "wrong-length", json!({})),
        ("depend", "error", json!({})),
        ("admit", "trap", json!({})),
        ("observe", "forget-itself", json!({})),
        ("preempt", "nan", json!({})),
        ("share", "plunder", json!({})),
        ("share", "grant-everything", json!({})),
    ];
    let scratch = tempfile::tempdir().unwrap();
    let file = scratch.path().join("config.json");
    let builder = ConfigBuilder {
        folder: StateFolder::at(scratch.path()).unwrap(),
        config_file: Some(file.clone()),
        cache: Some(scratch.path().join("cache")),
        own_shape: format!("node={NODES}/core={CORES_PER_NODE}"),
        gpus: Default::default(),
    };
    let compile = |(hook, misdeed, mut policy): (&'static str, &'static str, Value)| {
        if !hook.is_empty() {
            let rogue = concat!(env!("CARGO_MANIFEST_DIR"), "/../../tests/plugins/dist/rogue.wasm");
            policy[hook] = match misdeed {
                "choke" => json!({"use": rogue, "misdeed": "trap", "poison": POISON}),
                _ => json!({"use": rogue, "misdeed": misdeed}),
            };
        }
        let leaf = json!({"parent": "team", "guaranteed": {"core": CORES_PER_NODE}});
        let queues = json!({
            "high": {"priority": 1}, "team": {"max": {"core": TEAM_CORES_MAX}}, "red": leaf, "blue": leaf,
        });
        // The clock of a busy machine must not decide an episode.
        let config = json!({
            "policy": policy, "queues": queues, "limits": {"time": "1h"},
            "quotas": [{"user": "/", "max_units": UNITS_PER_USER}],
        });
        std::fs::write(&file, config.to_string()).unwrap();
        let candidate = builder.gather(builder.read_config().unwrap(), Sources::Files).unwrap();
        let (active, _) =
            builder.build(Generation::first(1, candidate.config.clone()), &candidate).unwrap();
        Setup { active, hook, misdeed }
    };
    policies.map(compile).into()
});

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Kind {
    Plain,
    Besteffort,
    Reservation,
    Gang,
    Elastic,
    Container,
    Inner,
    Timesharing,
}

impl Kind {
    /// Whether two such jobs may run on one unit at once.
    pub(super) fn shares_with(self, other: Self) -> bool {
        matches!(
            (self, other),
            (Self::Container, Self::Inner)
                | (Self::Inner, Self::Container)
                | (Self::Timesharing, Self::Timesharing)
        )
    }
}

/// What the checker knows of a submission.
#[derive(Clone, Debug)]
pub(super) struct Wish {
    pub(super) kind: Kind,
    pub(super) user: &'static str,
    pub(super) queue: &'static str,
    /// How many cores it takes on each of its nodes, or with no nodes in all.
    pub(super) cores: u32,
    pub(super) nodes: Option<u32>,
    pub(super) after: Option<u64>,
}

impl Wish {
    /// Those of one task.
    pub(super) fn units(&self) -> usize {
        (self.cores * self.nodes.unwrap_or(1)) as usize
    }
}

/// A wish, and the submission that says it. `upstream` is a job that it may wait for.
pub(super) fn wish(dice: &mut Dice, now: i64, upstream: Option<u64>) -> (Wish, Value) {
    use Kind::{Besteffort, Container, Elastic, Gang, Inner, Plain, Reservation, Timesharing};
    let special =
        [Besteffort, Besteffort, Reservation, Gang, Gang, Elastic, Container, Inner, Timesharing];
    let kind = if dice.one_in(3) { Plain } else { *dice.pick(&special) };
    let shapes = [
        ("core=1", None, 1),
        ("node=1/core=3", Some(1), 3),
        ("node=1", Some(1), CORES_PER_NODE),
        ("core=5", None, 5),
        ("node=2/core=2", Some(2), 2),
        ("node=3", Some(3), CORES_PER_NODE),
        ("core=13", None, 13),
    ];
    let &(request, nodes, cores) =
        dice.pick(if matches!(kind, Gang | Elastic | Inner) { &shapes[..3] } else { &shapes });
    let (mut user, queue) = (*dice.pick(&["u1", "u2", "u3"]), *dice.pick(&QUEUES));
    let mut spec = json!({
        "command": ["work"], "folder": "/", "request": request, "queue": queue, "retries": dice.below(4),
    });
    if matches!(kind, Plain | Besteffort) && dice.one_in(5) {
        user = POISONER;
        spec["priority"] = json!(POISON);
    }
    if kind != Elastic {
        spec["walltime"] = json!(dice.pick(&[30, 100, 600]));
    }
    match kind {
        Plain if dice.one_in(5) => spec["array"] = json!(dice.pick(&["1-3", "1-3%1"])),
        Plain => spec["hold"] = json!(dice.one_in(10)),
        Besteffort if dice.one_in(2) => spec["types"] = json!({"besteffort": ""}),
        Besteffort => {
            spec["types"] = json!({"besteffort": "", "idempotent": ""});
            spec["checkpoint"] = json!(dice.pick(&[20, 500]));
        }
        Container => spec["types"] = json!({"container": "box"}),
        Inner => spec["types"] = json!({"inner": "box"}),
        Timesharing => spec["types"] = json!({"timesharing": "*,*"}),
        Reservation => spec["at"] = json!(now + 1 + dice.below(600) as i64),
        Gang => {
            spec["groups"] = json!([{"name": "ranks", "count": 2 + dice.below(3)}]);
            spec["gang"] = json!({"timeout": dice.pick(&[120, 900]), "hard": dice.one_in(2)});
        }
        Elastic => spec["elastic"] = json!({"max": 3}),
    }
    let after = upstream.filter(|_| kind == Plain && dice.one_in(3));
    spec["after"] = after.iter().map(|job| json!({"job": job})).collect();
    (Wish { kind, user, queue, cores, nodes, after }, spec)
}
