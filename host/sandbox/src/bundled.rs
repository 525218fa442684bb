//! The plugins that are embedded in the binary. They are loaded like any other.

use slotwise_formats::policy::Choice;

macro_rules! bundle {
    ($($name:literal),* $(,)?) => {
        &[$(($name, include_bytes!(concat!("../../../plugins/dist/", $name, ".wasm")))),*]
    };
}

/// The name and the bytes of each bundled plugin.
pub const BUNDLED: &[(&str, &[u8])] = bundle![
    "fifo",
    "sjf",
    "saf",
    "f1",
    "fairshare",
    "fair-tree",
    "multifactor",
    "slurm-priority",
    "drf",
    "conservative",
    "easy",
    "fcfs",
    "adaptive",
    "pack",
    "spread",
    "least-waste",
    "standard",
    "limits",
    "youngest",
    "least-invested",
    "weighted",
];

/// The component that runs scripts. It is no policy by itself.
pub(crate) const INTERPRETER: &[u8] = include_bytes!("../../../plugins/dist/lua.wasm");

/// Each name that chooses a bundled policy.
pub fn bundled_names() -> impl Iterator<Item = &'static str> {
    BUNDLED.iter().map(|&(name, _)| name).chain([Choice::JOB_SUBMIT])
}
