//! Flux's graphs, jobspecs and resource sets.

mod files;
mod limits;
mod matching;

use serde_json::{Value, json};

use crate::support::{Finished, Folder, list};

/// A graph in the making. A vertex's outer id is its place.
#[derive(Default)]
struct Graph {
    vertices: Vec<Value>,
    edges: Vec<Value>,
}

impl Graph {
    /// Two nodes of two sockets, each with 18 cores, a GPU and four memory pools of 2.
    fn tiny() -> Self {
        let mut graph = Self::default();
        let rack = graph.add(None, json!({"type": "rack"}));
        for rank in 0..2 {
            let node = graph.add(Some(rack), json!({"type": "node", "id": rank, "rank": rank}));
            for id in 0..2 {
                let socket = graph.add(Some(node), json!({"type": "socket", "id": id}));
                for (level, count, size) in [("core", 18, 1), ("gpu", 1, 1), ("memory", 4, 2)] {
                    for id in id * count..(id + 1) * count {
                        graph.add(Some(socket), json!({"type": level, "id": id, "size": size}));
                    }
                }
            }
        }
        graph
    }

    fn add(&mut self, parent: Option<usize>, metadata: Value) -> usize {
        let id = self.vertices.len();
        self.vertices.push(json!({"id": id.to_string(), "metadata": metadata}));
        self.edges.extend(
            parent.map(|parent| json!({"source": parent.to_string(), "target": id.to_string()})),
        );
        id
    }

    /// Sets a key of the first vertex with this type and id.
    fn with(mut self, level: &str, id: u32, key: &str, value: Value) -> Self {
        let mut all = self.vertices.iter_mut().map(|vertex| &mut vertex["metadata"]);
        all.find(|its| its["type"] == level && its["id"] == id).unwrap()[key] = value;
        self
    }

    fn text(&self) -> String {
        json!({"graph": {"nodes": self.vertices, "edges": self.edges}}).to_string()
    }
}

/// Resources from steps such as `rack[4,x]>slot[1]>core[2]+gpu[1-4:2:*]`. `x` marks `exclusive`,
/// and only the last step may have siblings.
fn resources(steps: &str) -> Value {
    steps.rsplit('>').fold(json!([]), |with, siblings| {
        let resource = |text: &str| {
            let (level, count) = text.trim_end_matches(']').split_once('[').unwrap();
            let plain = count.trim_end_matches(",x");
            let number = plain.parse::<u32>().map_or(json!(plain), Value::from);
            let mut resource = json!({"type": level, "count": number, "with": with});
            if plain != count {
                resource["exclusive"] = true.into();
            }
            resource
        };
        siblings.split('+').map(resource).collect()
    })
}

fn jobspec(steps: &str) -> Value {
    json!({"version": 9999, "resources": resources(steps), "attributes": {"system": {"duration": 3600}}})
}

/// Plans one job for each jobspec, on a shape or a graph.
fn plan_on(cluster: &str, jobspecs: &[Value], flags: &[&str]) -> Finished {
    let folder = Folder::new();
    let group = if cluster.starts_with('{') {
        json!({"jgf": "graph.jgf"})
    } else {
        json!({"shape": cluster})
    };
    let job = |(jobspec, id): (&Value, u32)| {
        folder.write(&format!("{id}.json"), jobspec.to_string());
        json!({"id": id, "jobspec": format!("{id}.json")})
    };
    let scenario =
        json!({"cluster": [group], "jobs": jobspecs.iter().zip(1..).map(job).collect::<Value>()});
    folder.write("graph.jgf", cluster).write("s.json", scenario.to_string());
    folder.run(&[&["plan", "s.json"], flags].concat())
}

/// Each job's entry in the plan, by id, planned or not.
fn entries(cluster: &str, jobspecs: &[Value]) -> Value {
    let plan = plan_on(cluster, jobspecs, &["--json"]).exits(0).json();
    let mut entries = [list(&plan["placements"]), list(&plan["unplanned"])].concat();
    entries.sort_by_key(|entry| entry["job"].as_u64());
    entries.into()
}
