//! What plugins remember.

use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

#[derive(Debug, Default, Deserialize, Serialize, IntoParams)]
#[into_params(parameter_in = Query)]
#[serde(default, deny_unknown_fields)]
pub struct NotesQuery {
    /// What a plugin calls itself.
    pub plugin: Option<String>,
    /// Lists only this note of it.
    pub key: Option<String>,
}

#[derive(Debug, Deserialize, Serialize, ToSchema)]
pub struct PluginNotes {
    /// What it calls itself. All its hooks, queues and versions share the notes.
    pub plugin: String,
    /// How many it has.
    pub notes: u64,
    /// What they count for against the limit.
    pub bytes: u64,
    /// `limits.notes`.
    pub limit_bytes: u64,
    /// By key, if the plugin was asked for.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub entries: Option<Vec<NoteView>>,
}

#[derive(Debug, Deserialize, Serialize, ToSchema)]
pub struct NoteView {
    pub key: String,
    /// The value's bytes.
    pub hex: String,
    /// The value, if it is UTF-8.
    pub text: Option<String>,
}

#[derive(Clone, Debug, Deserialize, Serialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct ClearNotes {
    /// What the plugin calls itself.
    pub plugin: String,
    /// Without it, all the plugin's notes go.
    pub key: Option<String>,
}

#[derive(Debug, Deserialize, Serialize, ToSchema)]
pub struct ClearedNotes {
    /// How many there were.
    pub notes: u64,
}
