//! Values that a policy holds.

use std::sync::Arc;

use crate::cluster::Text;

#[derive(Clone, Debug)]
pub enum Constant {
    Bool(bool),
    Int(i64),
    Real(f64),
    Text(Text),
    List(Arc<[Constant]>),
    Table(Arc<Table>),
}

#[derive(Debug)]
pub struct Table {
    /// In the file's order, which is the order of `keys()`.
    pub entries: Vec<(Text, Constant)>,
    /// Positions in `entries`, sorted by key.
    sorted: Vec<usize>,
}

impl Table {
    pub fn get(&self, key: &str) -> Option<&Constant> {
        let found = self.sorted.binary_search_by(|&at| self.entries[at].0.as_str().cmp(key)).ok()?;
        Some(&self.entries[self.sorted[found]].1)
    }
}

impl Constant {
    pub fn table(entries: Vec<(Text, Constant)>) -> Self {
        let mut sorted: Vec<usize> = (0..entries.len()).collect();
        sorted.sort_by_key(|&at| &entries[at].0);
        Self::Table(Arc::new(Table { entries, sorted }))
    }
}
