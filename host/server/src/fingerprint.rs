//! Digests that tell a repeated submission from another one under the same key.
//!
//! They are stored, so the text that is hashed must never change for the same job. It is written out
//! here, key by key. Put a new key last, and leave it out while it has its default.

use serde::Serialize;
use serde_json::value::{RawValue, to_raw_value};
use slotwise_engines::external::{ExternalJob, Part};
use slotwise_formats::gang::GangEntry;
use slotwise_formats::job::AlternativeEntry;
use slotwise_formats::script::text_in;
use slotwise_formats::spec::Spec;
use slotwise_formats::streams::{FilePattern, StreamPatterns};
use slotwise_formats::tasks::{GroupAfter, Link, TaskGroupEntry};
use slotwise_sandbox::Digest;

/// A JSON object whose keys stay in the order in which they are added.
#[derive(Default)]
struct Object(Vec<String>);

impl Object {
    fn with(mut self, key: &str, value: impl Serialize) -> Self {
        let value = to_raw_value(&value).expect("the values are text, numbers and tables of them");
        self.0.push(format!("\"{key}\":{value}"));
        self
    }

    fn unless_default<T: Serialize + Default + PartialEq>(self, key: &str, value: &T) -> Self {
        if *value == T::default() { self } else { self.with(key, value) }
    }

    fn json(self) -> Box<RawValue> {
        RawValue::from_string(format!("{{{}}}", self.0.join(","))).expect("each value is JSON")
    }

    fn digest(self) -> String {
        Digest::of(self.json().get().as_bytes()).to_string()
    }
}

/// Of what a client sent. A repetition may come from another shell, whose environment differs in
/// ways that mean nothing, so that is left out.
pub(crate) fn of_spec(spec: &Spec) -> String {
    let Spec {
        command,
        request,
        walltime,
        or,
        types,
        at,
        begin,
        checkpoint,
        signal,
        queue,
        name,
        project,
        priority,
        labels,
        retries,
        hold,
        after,
        array,
        groups,
        elastic,
        gang,
        join,
        member: _,
        adopted: _,
        inheritance: _,
        given: _,
        env,
        folder,
        script,
        streams,
    } = spec;
    let after =
        after.iter().map(|it| Object::default().with("job", &it.job).with("kind", &it.kind));
    let elastic = elastic.map(|it| {
        Object::default().with("max", it.max).with("threads", it.threads).with("items", it.items)
    });
    Object::default()
        .with("command", command)
        .with("request", request)
        .with("walltime", walltime)
        .with("or", Vec::from_iter(or.iter().map(alternative)))
        .with("types", types)
        .with("at", at)
        .with("checkpoint", checkpoint)
        .with("signal", signal)
        .with("queue", queue)
        .with("name", name)
        .with("project", project)
        .with("priority", priority)
        .with("labels", labels)
        .with("retries", retries)
        .with("hold", hold)
        .with("after", Vec::from_iter(after.map(Object::json)))
        .with("array", array)
        .with("groups", Vec::from_iter(groups.iter().map(group)))
        .with("elastic", elastic.map(Object::json))
        .with("gang", gang.map(gang_table))
        .with("join", join)
        .with("member", ())
        .with("adopted", ())
        .with("env", Object::default().json())
        .with("folder", folder)
        .unless_default("script", &script.map(|_| text_in(env)))
        .unless_default("streams", &stream_names(streams))
        .unless_default("begin", begin)
        .digest()
}

fn stream_names(streams: &StreamPatterns) -> ([Option<&FilePattern>; 3], bool) {
    ([&streams.input, &streams.output, &streams.error].map(Option::as_ref), streams.appends)
}

/// Of all that an engine says of a job that waits in it.
pub(crate) fn of_external_job(external_job: &ExternalJob) -> String {
    let ExternalJob {
        key,
        name,
        owner,
        user,
        project,
        queue,
        priority,
        labels,
        types,
        submitted,
        request,
        walltime,
        or,
        part,
    } = external_job;
    let known = Object::default()
        .with("key", key)
        .with("name", name)
        .with("owner", Object::default().with("uid", owner.uid).with("gid", owner.gid).json())
        .with("user", user)
        .with("project", project)
        .with("queue", queue)
        .with("priority", priority)
        .with("labels", labels)
        .with("submitted", submitted)
        .with("request", request)
        .with("walltime", walltime)
        .unless_default("types", types)
        .unless_default("or", &Vec::from_iter(or.iter().map(|it| (&it.request, it.walltime.0))));
    let part = match part {
        Part::Alone => return known.with("part", "Alone").digest(),
        Part::Gang(gang, groups) => Object::default()
            .with("Gang", (gang_table(*gang), Vec::from_iter(groups.iter().map(group)))),
        Part::Member { gang, group } => Object::default()
            .with("Member", Object::default().with("gang", gang).with("group", group).json()),
    };
    known.with("part", part.json()).digest()
}

fn alternative(AlternativeEntry { request, walltime }: &AlternativeEntry) -> Box<RawValue> {
    Object::default().with("request", request).with("walltime", walltime).json()
}

fn gang_table(GangEntry { timeout, hard, tasks_follow }: GangEntry) -> Box<RawValue> {
    Object::default()
        .with("timeout", timeout)
        .with("hard", hard)
        .with("tasks_follow", tasks_follow)
        .json()
}

fn group(entry: &TaskGroupEntry) -> Box<RawValue> {
    let TaskGroupEntry {
        name,
        frames,
        count,
        chunk,
        command,
        env,
        request,
        walltime,
        runtime,
        retries,
        auto_waive,
        timeout_is_final,
        fit_memory,
        after,
    } = entry;
    let group = Object::default()
        .with("name", name)
        .unless_default("frames", frames)
        .unless_default("count", count)
        .unless_default("chunk", chunk)
        .unless_default("command", command)
        .unless_default("env", env)
        .unless_default("request", request)
        .unless_default("walltime", walltime)
        .unless_default("runtime", runtime)
        .unless_default("retries", retries)
        .unless_default("auto_waive", auto_waive)
        .unless_default("timeout_is_final", timeout_is_final)
        .unless_default("fit_memory", fit_memory);
    if after.is_empty() {
        return group.json();
    }
    group.with("after", Vec::from_iter(after.iter().map(group_after))).json()
}

fn group_after(after: &GroupAfter) -> Box<RawValue> {
    let GroupAfter { job, group, task, link, only, kind, on_retry } = after;
    Object::default()
        .unless_default("job", job)
        .unless_default("group", group)
        .unless_default("task", task)
        .unless_default::<Link>("link", link)
        .unless_default("only", only)
        .unless_default("kind", kind)
        .unless_default("on_retry", on_retry)
        .json()
}

#[cfg(test)]
mod tests {
    use serde_json::json;
    use slotwise_controller::Owner;

    use super::*;
    use crate::wire::Submission;

    /// Each digest is the one that release 1.0 stored for that body.
    #[test]
    fn a_submission_keeps_its_fingerprint() {
        let after = json!([{"job": "1"}, {"job": 1, "kind": "after-any"}]);
        let array = json!({
            "command": ["echo", "é\"\n"], "request": "core=2", "walltime": "1h30m",
            "or": [{"request": "core=1", "walltime": 9000}], "types": {"idempotent": ""},
            "checkpoint": 30, "signal": "sigusr1", "name": "n", "project": "p", "priority": -3,
            "labels": {"b": "2", "a": "1"}, "retries": 2, "hold": true, "after": after,
            "array": "1-3", "env": {"A": "b"}, "folder": "/tmp",
        });
        let links = json!([
            {"job": 2, "task": 1, "kind": "after-any", "on_retry": "stay"},
            {"job": "2", "link": "any-frame", "only": 1},
        ]);
        let groups = json!([
            {"name": "a", "count": 2, "command": "true", "env": {"X": "1"}, "request": "core=1",
                "walltime": 60, "retries": 1, "auto_waive": true},
            {"name": "b", "frames": "1-4", "chunk": 2, "timeout_is_final": true, "after": links},
        ]);
        let gang =
            json!({"command": ["true"], "hold": true, "gang": {"hard": true}, "groups": groups});
        let elastic = json!({"command": ["true"], "hold": true, "elastic": {"max": 2, "items": 5}});
        let cases = [
            (
                json!({"command": ["true"], "hold": true}),
                "ede8763d951d74dee1c24231e49c90ddc23d1703",
            ),
            (array, "b37bd5b9726796501757ef784e87c6a3833327ef"),
            (gang, "f06b500b21c9f2134c610c69d66bc1c6faea91b7"),
            (elastic, "c6547b1bd8b2633139eee1cee5f89dc23881ea9d"),
            (
                json!({"command": ["true"], "walltime": 60, "join": "5.a"}),
                "e1c1ffc3ba4e75ecd9bdf8198c445ab7a244ea54",
            ),
        ];
        for (body, stored) in cases {
            let spec = serde_json::from_value::<Submission>(body.clone()).unwrap().into_spec();
            assert_eq!(&of_spec(&spec)[..stored.len()], stored, "{body}");
        }
    }

    /// Each text is the one that release 1.0 hashed.
    #[test]
    fn an_adopted_job_keeps_its_digest() {
        let group =
            TaskGroupEntry { name: "w".into(), count: Some(2), ..TaskGroupEntry::default() };
        let parts = [
            (Part::Alone, r#""Alone""#),
            (
                Part::Gang(GangEntry::default(), vec![group]),
                r#"{"Gang":[{"timeout":900,"hard":false,"tasks_follow":false},[{"name":"w","count":2}]]}"#,
            ),
            (
                Part::Member { gang: "g".into(), group: "w".into() },
                r#"{"Member":{"gang":"g","group":"w"}}"#,
            ),
        ];
        for (part, text) in parts {
            let external_job = ExternalJob {
                key: "7@1".into(),
                name: "n".into(),
                owner: Owner { uid: 1000, gid: 100 },
                user: "u".into(),
                project: "p".into(),
                queue: "q".into(),
                priority: 3,
                labels: [("a".into(), "b".into())].into(),
                types: Default::default(),
                submitted: 5,
                request: "core=1".into(),
                walltime: 60,
                or: Vec::new(),
                part,
            };
            let hashed = format!(
                r#"{{"key":"7@1","name":"n","owner":{{"uid":1000,"gid":100}},"user":"u","project":"p","queue":"q","priority":3,"labels":{{"a":"b"}},"submitted":5,"request":"core=1","walltime":60,"part":{text}}}"#
            );
            assert_eq!(of_external_job(&external_job), Digest::of(hashed.as_bytes()).to_string());
        }
    }
}
