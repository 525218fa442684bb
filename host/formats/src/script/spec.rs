//! What a job keeps of its script.
//!
//! The text is kept in the job's environment, since it needs the same care: it may hold secrets, is
//! stored once for all tasks, counts toward its owner's limits, and is read only when a task starts.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::text::interpreter;

/// Linux passes no variable longer than 128 KiB to a program, so the text takes several.
const TEXT_VARIABLES: [&str; 3] = ["SLOTWISE_TEXT_1", "SLOTWISE_TEXT_2", "SLOTWISE_TEXT_3"];
const PIECE_BYTES: usize = 100 << 10;

/// The batch system that a script was written for, and whose variables it gets.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize)]
#[serde(rename_all = "lowercase")]
#[expect(missing_docs, reason = "the names say it all")]
pub enum System {
    Slurm,
    Oar,
}

/// Who gets the checkpoint signal.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Warned {
    /// As for any job.
    #[default]
    Job,
    /// The script's interpreter alone.
    Script,
    /// What the script has started through `srun`.
    Steps,
}

/// What a script's directives say beside what any job may ask for.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, Serialize)]
#[serde(default)]
pub struct ScriptTerms {
    /// Without one, it gets only slotwise's variables.
    pub system: Option<System>,
    /// How many copies of a program `srun` starts.
    pub tasks: Option<u32>,
    /// How many of them may be on one node.
    pub tasks_per_node: Option<u32>,
    /// How many cores each is meant to use.
    pub cores_per_task: Option<u32>,
    /// Its memory, if that was asked for by the core.
    pub mib_per_core: Option<u64>,
    /// Who gets the checkpoint signal.
    pub warned: Warned,
}

/// Marks a job whose command is an interpreter, the name of a script, and its arguments.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize)]
pub struct Script {
    /// How many words of the command come before the name.
    pub interpreter_words: usize,
    /// What its directives said.
    pub terms: ScriptTerms,
    /// Whether an update has given the job another request than the one that it came with.
    #[serde(default)]
    pub has_new_request: bool,
}

impl Script {
    /// Makes a job of `text`. Its `command` comes with the script's name and arguments.
    pub fn attach(
        text: &str,
        terms: ScriptTerms,
        command: &mut Vec<String>,
        env: &mut BTreeMap<String, String>,
    ) -> Self {
        if command.is_empty() {
            command.push("script".into());
        }
        let interpreter = interpreter(text);
        let script = Self { interpreter_words: interpreter.len(), terms, has_new_request: false };
        command.splice(..0, interpreter);
        let (first, rest) = text.split_at(text.floor_char_boundary(PIECE_BYTES));
        let (second, third) = rest.split_at(rest.floor_char_boundary(PIECE_BYTES));
        let pieces = [first, second, third].map(String::from);
        env.extend(TEXT_VARIABLES.map(String::from).into_iter().zip(pieces));
        script
    }
}

/// The text of the script that was [attached](Script::attach) to this environment.
pub fn text_in(env: &BTreeMap<String, String>) -> String {
    TEXT_VARIABLES.iter().filter_map(|&name| env.get(name)).map(String::as_str).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::script::SCRIPT_BYTES_MAX;

    #[test]
    fn the_longest_script_fits_in_variables_that_linux_passes_on() {
        let text = format!("#!/bin/sh -e\n{}", "é".repeat(SCRIPT_BYTES_MAX / 2 - 7));
        let (mut command, mut env) = (vec!["job.sh".into()], BTreeMap::new());
        Script::attach(&text, ScriptTerms::default(), &mut command, &mut env);
        assert_eq!(command, ["/bin/sh", "-e", "job.sh"]);
        assert!(env.iter().all(|(name, value)| name.len() + value.len() + 2 <= 128 << 10));
        assert_eq!(text_in(&env), text);
    }
}
