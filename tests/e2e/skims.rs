//! In a deep queue, `conservative` leaves out bookings, and must start the same jobs on the same units.

use serde_json::{Value, json};

use crate::dice::{Dice, seeds};
use crate::support::Folder;

const REQUESTS: [&str; 9] = [
    "core=1",
    "core=1",
    "core=2",
    "core=3",
    "core=5",
    "node=1",
    "node=2/core=2",
    "node=1/(core=1+gpu=1)",
    "{a=2}/core=3",
];
/// More bookings can help these to fit.
const ODD_REQUESTS: [&str; 2] = ["{a=1}/node=1/core=3+{a=1}/node=1/core=2", "core=2+node=1/core=3"];
const TYPES: [(&str, &str); 6] = [
    ("besteffort", ""),
    ("container", "c"),
    ("inner", "c"),
    ("timesharing", "*,*"),
    ("placeholder", "p"),
    ("allow", "p"),
];
const BOOKS_ALL: &str = "function policy.place(jobs)
  for _, job in ipairs(jobs) do board.book_earliest(job.id, cluster.now()) end
end";

fn jobs(dice: &mut Dice) -> Vec<Value> {
    // One job in so many is odd, has an upstream job, or has two alternatives.
    let [odd, behind, moldable] =
        [[1000, 1000, 30], [1000, 10, 3], [1000, 10, 3]].map(|each| *dice.pick(&each));
    let (longest, gap) = (*dice.pick(&[20, 100, 400]), *dice.pick(&[1, 2, 4]));
    let way = |dice: &mut Dice| {
        let requests: &[_] = if dice.below(odd) == 0 { &ODD_REQUESTS } else { &REQUESTS };
        json!({ "request": dice.pick(requests), "walltime": 5 + dice.below(longest) })
    };
    let (mut jobs, mut id, mut submitted) = (Vec::<Value>::new(), 1, 0);
    while id < 160 {
        let ways = Vec::from_iter((0..1 + u8::from(dice.below(moldable) == 0)).map(|_| way(dice)));
        let walltimes = ways.iter().map(|way| way["walltime"].as_u64().unwrap() as usize);
        let runtime = 1 + dice.below(walltimes.min().unwrap());
        let mut job = json!({
            "id": id, "submitted": submitted, "runtime": runtime, "alternatives": ways,
            "user": dice.pick(&["a", "b", "c"]), "queue": dice.pick(&["default", "x"]),
        });
        if id > 1 && dice.below(behind) == 0 {
            job["after"] = json!([dice.pick(&jobs)["id"]]);
        }
        if dice.below(odd) == 0 {
            let (name, value) = *dice.pick(&TYPES);
            job["types"] = json!({ name: value });
        }
        let tasks = if dice.below(30) == 0 { *dice.pick(&[5, 70]) } else { 1 };
        if tasks > 1 {
            job["array"] = json!(format!("1-{tasks}"));
        }
        (id, submitted) = (id + tasks, submitted + dice.below(gap));
        jobs.push(job);
    }
    jobs
}

fn scenario(dice: &mut Dice) -> Value {
    let quotas = json!([
        [],
        [{ "user": "/", "max": { "core": 8 } }],
        [{ "user": "/", "max_jobs": 3 }],
        [{ "user": "/", "max_units": 11 }],
    ]);
    let queues = json!([{}, { "max": { "core": 10 } }, { "max_running": 2 }, { "priority": 1 }]);
    json!({
        "cluster": [
            { "shape": "node=3/(core=4+gpu=1)", "properties": { "a": 1 } },
            { "shape": "node=2/core=6", "properties": { "a": 2 } },
        ],
        "guard": dice.pick(&[0, 0, 3]),
        "quotas": quotas[dice.below(4)],
        "queues": { "x": queues[dice.below(4)] },
        "policy": { "order": dice.pick(&["fifo", "sjf", "fairshare", "multifactor"]) },
        "jobs": jobs(dice),
    })
}

#[test]
fn a_replay_is_the_same_as_under_a_script_that_books_every_job() {
    let folder = Folder::new();
    folder.write("all.lua", BOOKS_ALL);
    for seed in seeds(12) {
        folder.write("s.json", scenario(&mut Dice(seed)).to_string());
        let [skimmed, whole] = [&[][..], &["--place=all.lua"]].map(|flags| {
            let usual = ["simulate", "s.json", "--csv=jobs.csv", "--json"];
            let replay = folder.run(&[&usual, flags].concat()).exits(0).json();
            assert_eq!(replay["faults"], json!([]), "seed {seed}");
            folder.read("jobs.csv")
        });
        assert!(skimmed == whole, "seed {seed}");
    }
}
