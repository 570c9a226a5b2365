//! One line of a configuration, and its `Key=value` pairs.

use std::ops::Range;
use std::sync::Arc;

use compact_str::CompactString;

use super::{Error, Place, Source};
use crate::hostlist::HostList;

/// A line that holds at least one pair, with the lines that continue it.
#[derive(Debug)]
pub struct Line {
    pub file: Arc<Source>,
    /// Counted from 1.
    pub number: usize,
    /// Where it lies in the file, with its comment and its line break.
    pub span: Range<usize>,
    pub pairs: Box<[Pair]>,
}

#[derive(Debug)]
pub struct Pair {
    pub key: CompactString,
    /// Without quotes and escapes.
    pub value: CompactString,
    /// Where the value lies in the file, inside any quotes.
    pub span: Range<usize>,
}

impl Line {
    /// Whether the line begins with `key`, in any letter case.
    pub fn is(&self, key: &str) -> bool {
        self.pairs.first().is_some_and(|pair| pair.is(key))
    }

    pub fn pair(&self, key: &str) -> Option<&Pair> {
        self.pairs.iter().rfind(|pair| pair.is(key))
    }

    pub fn get(&self, key: &str) -> Option<&str> {
        self.pair(key).map(|pair| pair.value.as_str())
    }

    /// A value that Slurm expands like a node list.
    pub fn list(&self, key: &str) -> Result<Option<HostList>, Error> {
        let list = self.get(key).map(HostList::parse).transpose();
        list.map_err(|error| self.error(format_args!("{key}: {error}")))
    }

    /// The line as it stands in the file.
    pub fn bytes(&self) -> &[u8] {
        &self.file.bytes[self.span.clone()]
    }

    pub fn place(&self) -> Place {
        Place { file: self.file.path.clone(), line: self.number }
    }

    /// An error that points at this line.
    pub fn error(&self, what: impl ToString) -> Error {
        Error::Line(self.place(), what.to_string())
    }
}

impl Pair {
    pub fn is(&self, key: &str) -> bool {
        self.key.eq_ignore_ascii_case(key)
    }
}
