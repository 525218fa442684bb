//! The languages that a project can be in.

/// A language that a project can be in.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Language {
    /// With the SDK, built by Cargo.
    Rust,
    /// Built by componentize-py.
    Python,
    /// Built by ComponentizeJS.
    JavaScript,
    /// Checked by `tsc`, then built as JavaScript.
    TypeScript,
    /// Built by Clang.
    C,
    /// Built by `go build`.
    Go,
    /// Run as it is, by the bundled interpreter.
    Lua,
}

impl Language {
    /// Every language.
    pub const ALL: [Self; 7] = [
        Self::Rust,
        Self::Python,
        Self::JavaScript,
        Self::TypeScript,
        Self::C,
        Self::Go,
        Self::Lua,
    ];

    /// The word for it in flags, and its folder of templates.
    pub fn name(self) -> &'static str {
        match self {
            Self::Rust => "rust",
            Self::Python => "python",
            Self::JavaScript => "js",
            Self::TypeScript => "ts",
            Self::C => "c",
            Self::Go => "go",
            Self::Lua => "lua",
        }
    }

    /// The language with this [`name`](Self::name).
    pub fn named(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|language| language.name() == name)
    }

    /// The file that holds the policy.
    pub fn source(self) -> &'static str {
        match self {
            Self::Rust => "src/lib.rs",
            Self::Python => "policy.py",
            Self::JavaScript => "policy.js",
            Self::TypeScript => "policy.ts",
            Self::C => "policy.c",
            Self::Go => "policy.go",
            Self::Lua => "policy.lua",
        }
    }

    /// The file by which a project is known to be in this language.
    pub(crate) fn marker(self) -> &'static str {
        if self == Self::Rust { "Cargo.toml" } else { self.source() }
    }
}
