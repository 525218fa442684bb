//! The `tasks` of a jobspec, of which only the command has an effect.

use serde::Deserialize;
use serde_json::Value;

use super::error::{JobspecError, Version1Error};

/// Why a jobspec gives nothing to run.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum NoCommand {
    /// It has no task, several, or one with no command.
    #[error("the jobspec does not have exactly one command; give one after `--`")]
    NotOne,
    /// It is what `flux batch` writes.
    #[error(
        "the jobspec's command needs a file that only Flux unpacks into `{{{{tmpdir}}}}`; give the script after `--`"
    )]
    Packed,
}

#[derive(Deserialize)]
#[serde(expecting = "a task, with `command`, `slot` and `count`")]
pub(super) struct Task {
    #[serde(default)]
    command: Value,
    slot: Option<Value>,
    count: Option<TaskCount>,
}

#[derive(Deserialize)]
#[serde(expecting = "a table such as {per_slot: 1}")]
struct TaskCount {
    per_slot: Option<u64>,
    total: Option<u64>,
    per_resource: Option<Value>,
}

/// Refuses what is given but malformed. The general form may leave out what has no effect.
pub(super) fn check(tasks: &[Task]) -> Result<(), JobspecError> {
    // YAML does not keep the spelling of a fraction: `1.10` would run as `1.1`.
    let is_word = |word: &Value| word.is_string() || word.is_boolean() || word.is_i64();
    for (index, Task { command, count, .. }) in tasks.iter().enumerate() {
        let is_sound = match command {
            Value::Array(words) => !words.is_empty() && words.iter().all(is_word),
            other => other.is_string() || other.is_null(),
        };
        if !is_sound {
            return Err(JobspecError::TaskCommand { index });
        }
        let Some(TaskCount { per_slot, total, per_resource }) = count else { continue };
        if !matches!(
            (per_slot, total, per_resource),
            (Some(1..), None, None) | (None, Some(1..), None) | (None, None, Some(_))
        ) {
            return Err(JobspecError::TaskCount { index });
        }
    }
    Ok(())
}

pub(super) fn check_version_1(tasks: &[Task]) -> Result<(), Version1Error> {
    let [Task { command, slot, count }] = tasks else { return Err(Version1Error::NotOneTask) };
    match count {
        Some(count) if count.per_resource.is_some() => Err(Version1Error::PerResource),
        Some(_) if !command.is_null() && slot.is_some() => Ok(()),
        _ => Err(Version1Error::IncompleteTask),
    }
}

pub(super) fn command(tasks: Vec<Task>) -> Result<Vec<String>, NoCommand> {
    let word = |word: Value| match word {
        Value::String(text) => text,
        other => other.to_string(),
    };
    let words: Vec<String> = match <[Task; 1]>::try_from(tasks).map(|[only]| only.command) {
        Ok(Value::Array(words)) => words.into_iter().map(word).collect(),
        Ok(Value::String(program)) => vec![program],
        _ => return Err(NoCommand::NotOne),
    };
    if words.iter().any(|word| word.contains("{{tmpdir}}")) {
        return Err(NoCommand::Packed);
    }
    Ok(words)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::document::from_yaml;

    #[test]
    fn a_malformed_task_is_refused() {
        for (task, key) in [
            ("command: []", "command"),
            ("command: [solve, 1.10]", "command"),
            ("command: [[solve]]", "command"),
            ("count: {}", "count"),
            ("count: {total: 0}", "count"),
            ("count: {total: 2, per_slot: 1}", "count"),
        ] {
            let tasks: Vec<Task> = from_yaml(&format!("[{{{task}}}]")).unwrap();
            assert!(
                check(&tasks).unwrap_err().to_string().contains(&format!("tasks[0].{key}")),
                "{task}"
            );
        }
    }
}
