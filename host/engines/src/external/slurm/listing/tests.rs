//! Against what real clusters of 24.05 and 25.11 printed, which is kept outside the project.

use std::process::Command;

use serde::de::DeserializeOwned;
use slotwise_core::Outcome;

use super::NodeRecord;
use super::dialect::{Jobs, Nodes, read};

fn published<T: DeserializeOwned>(name: &str) -> T {
    let path = format!("{}/../../../shared/data/slurm/{name}.json.gz", env!("CARGO_MANIFEST_DIR"));
    let json = Command::new("zcat").arg(path).output().unwrap().stdout;
    read("squeue", &String::from_utf8(json).unwrap()).unwrap()
}

#[test]
#[ignore = "needs ../shared"]
fn published_listings_are_read() {
    for (version, has_h100) in [("24.05-v0.0.41", false), ("25.11-v0.0.44", true)] {
        let Jobs { jobs } = published(&format!("{version}-jobs"));
        assert!(jobs.iter().any(|job| job.is_pending() && job.time_limit.is_some()));
        assert!(matches!(jobs[0].outcome(), Some(Outcome::TimedOut | Outcome::Cancelled)));
        assert_eq!(jobs[0].status(), Some(128 + 15));

        let Jobs { jobs } = published(&format!("{version}-job-gpus-multi-nodes"));
        let held = jobs[0].holdings().map(|(node, it)| (node, it["core"], it["gpu"]));
        assert_eq!(Vec::from_iter(held), [("gpu1", 1, 4), ("gpu2", 1, 4)]);

        let Nodes::<NodeRecord> { nodes } = published(&format!("{version}-nodes"));
        assert!(nodes.iter().any(|node| node.down().is_none()));
        let is_h100 = |node: &NodeRecord| node.to_node().properties.contains_key("gpu:h100");
        assert_eq!(nodes.iter().any(is_h100), has_h100);
    }
}
