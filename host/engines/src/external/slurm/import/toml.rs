//! Writing a configuration for people to read and edit.

use serde::Serialize;
use slotwise_formats::text::excerpt;
use slotwise_formats::{to_toml, toml_key};

use super::{ImportError, Result};

const WIDTH: usize = 100;

#[derive(Default)]
pub(super) struct Toml {
    lines: Vec<String>,
}

fn spell(key: &str, value: &impl Serialize) -> Result<String> {
    to_toml(value).map_err(|cause| ImportError::at(key, cause))
}

impl Toml {
    pub(super) fn table(&mut self, path: &[&str]) {
        self.lines
            .push(format!("\n[{}]", Vec::from_iter(path.iter().map(|it| toml_key(it))).join(".")));
    }

    pub(super) fn entry_of(&mut self, list: &str) {
        self.lines.push(format!("\n[[{list}]]"));
    }

    pub(super) fn set(&mut self, key: &str, value: &impl Serialize) -> Result<()> {
        self.lines.push(format!("{key} = {}", spell(key, value)?));
        Ok(())
    }

    /// On as many lines as it needs, or none if it is empty.
    pub(super) fn set_list(&mut self, key: &str, items: &[impl Serialize]) -> Result<()> {
        let mut rows = Vec::<String>::new();
        for item in items {
            let item = spell(key, item)?;
            match rows.last_mut().filter(|row| row.len() + item.len() < WIDTH) {
                Some(row) => *row = format!("{row}, {item}"),
                None => rows.push(item),
            }
        }
        match &rows[..] {
            [] => {}
            [only] => self.lines.push(format!("{key} = [{only}]")),
            rows => self.lines.push(format!("{key} = [\n    {},\n]", rows.join(",\n    "))),
        }
        Ok(())
    }

    pub(super) fn finish(self, cluster: &str, left_out: &[String]) -> String {
        let mut head = format!("# The Slurm cluster `{}`.\n", excerpt(cluster, 60));
        if !left_out.is_empty() {
            head += &format!("#\n# Not carried over:\n# - {}\n", left_out.join("\n# - "));
        }
        format!("{head}\n{}", self.lines.join("\n").trim_start())
    }
}
