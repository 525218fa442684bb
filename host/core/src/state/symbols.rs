//! Names as numbers, which cross the sandbox ten times faster than strings.

use std::sync::Arc;

use foldhash::HashMap;

/// Stands for a name, such as a user's, for as long as a scheduler lives.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Symbol(pub u32);

#[derive(Clone, Debug, Default)]
pub(crate) struct Symbols {
    texts: Vec<Arc<str>>,
    by_text: HashMap<Arc<str>, Symbol>,
}

impl Symbols {
    pub(crate) fn intern(&mut self, text: &str) -> Symbol {
        self.find(text).unwrap_or_else(|| {
            let (symbol, text) = (Symbol(self.texts.len() as u32), Arc::<str>::from(text));
            self.texts.push(Arc::clone(&text));
            self.by_text.insert(text, symbol);
            symbol
        })
    }

    pub(crate) fn find(&self, text: &str) -> Option<Symbol> {
        self.by_text.get(text).copied()
    }

    pub(crate) fn text(&self, symbol: Symbol) -> Option<&Arc<str>> {
        self.texts.get(symbol.0 as usize)
    }
}
