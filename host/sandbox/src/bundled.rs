//! The plugins that are embedded in the binary. They are loaded like any other.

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
    "multifactor",
    "drf",
    "conservative",
    "easy",
    "fcfs",
    "adaptive",
    "pack",
    "spread",
    "standard",
    "limits",
    "youngest",
    "least-invested",
    "weighted",
];
