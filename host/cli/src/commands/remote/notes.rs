//! `slotwise policy notes`.

use anyhow::Result;
use clap::Args;
use slotwise_formats::text::{excerpt, printable};
use slotwise_server::wire::{ClearNotes, ClearedNotes, NoteView, NotesQuery, PluginNotes};

use super::Json;
use crate::Status;
use crate::client::Client;
use crate::output::{self, counted};
use crate::table::Table;

/// Of a key or a value in a table.
const CHARACTERS_SHOWN: usize = 60;

#[derive(Args)]
pub(crate) struct Notes {
    /// The plugin's name, as `policy status` shows it [default: a line for each plugin]
    plugin: Option<String>,
    /// Only the note with this key, whose value is then shown whole
    key: Option<String>,
    /// Remove these notes, and give the policies fresh instances
    #[arg(long, requires = "plugin")]
    clear: bool,
    #[command(flatten)]
    json: Json,
}

impl Notes {
    pub(super) fn execute(self, client: &Client) -> Result<Status> {
        let Self { plugin, key, clear, json: Json { json } } = self;
        if let Some(plugin) = plugin.clone().filter(|_| clear) {
            let (name, request) = (printable(&plugin), client.post(&["policy", "notes", "clear"]));
            let cleared: ClearedNotes = client.call(request.json(&ClearNotes { plugin, key }))?;
            output::either(json, &cleared, |cleared| {
                format!("Cleared {} of {name}.", counted(cleared.notes as usize, "note"))
            })?;
            return Ok(Status::Success);
        }
        let query = NotesQuery { plugin, key };
        let plugins: Vec<PluginNotes> =
            client.call(client.get(&["policy", "notes"]).query(&query))?;
        output::either(json, &plugins, |plugins| {
            match plugins.first().map(|plugin| plugin.entries.as_deref()) {
                None => "No plugin has notes.".into(),
                Some(None) => render_totals(plugins).to_string(),
                Some(Some([only])) if query.key.is_some() => printable(&value(only)),
                Some(Some(entries)) => render_entries(entries).to_string(),
            }
        })?;
        Ok(Status::Success)
    }
}

fn render_totals(plugins: &[PluginNotes]) -> Table {
    let mut table = Table::new(["PLUGIN", ">NOTES", ">BYTES", ">LIMIT"]);
    for PluginNotes { plugin, notes, bytes, limit_bytes, .. } in plugins {
        table.row([plugin.clone(), notes.to_string(), bytes.to_string(), limit_bytes.to_string()]);
    }
    table
}

fn render_entries(entries: &[NoteView]) -> Table {
    let mut table = Table::new(["KEY", ">BYTES", "VALUE"]);
    for note in entries {
        table.row([
            excerpt(&note.key, CHARACTERS_SHOWN),
            (note.hex.len() / 2).to_string(),
            excerpt(&value(note), CHARACTERS_SHOWN),
        ]);
    }
    table
}

/// Small numbers are valid UTF-8 too, but read better in hexadecimal.
fn value(note: &NoteView) -> String {
    let is_plain = |text: &String| text.chars().all(|c| !c.is_control() || c.is_whitespace());
    note.text.clone().filter(is_plain).unwrap_or_else(|| format!("0x{}", note.hex))
}
