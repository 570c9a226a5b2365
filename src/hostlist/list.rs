//! A parsed node list.

use std::fmt;

use super::pattern::Pattern;
use super::{Error, fold, parse};

/// A node list. Only [`iter`](Self::iter) and `Display`, which folds it anew, expand it.
#[derive(Clone, Debug, Default)]
pub struct HostList {
    patterns: Vec<Pattern>,
    len: usize,
}

impl HostList {
    /// Reads names that are separated by commas or white space.
    ///
    /// # Errors
    /// For whatever Slurm refuses as syntax, for stray brackets, control characters and anything
    /// but ranges inside brackets, and past [`MAX_HOSTS`](super::MAX_HOSTS) or [`MAX_NAME`](super::MAX_NAME).
    pub fn parse(text: &str) -> Result<Self, Error> {
        let patterns = parse::list(text)?;
        Ok(Self { len: patterns.iter().map(|pattern| pattern.len).sum(), patterns })
    }

    /// The number of hosts, repeats included.
    pub fn len(&self) -> usize {
        self.len
    }

    /// Whether the list names no host.
    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    /// What it costs to expand: 1 for each host, and more for each 64 bytes of a long name.
    pub(crate) fn weight(&self) -> usize {
        self.patterns.iter().map(|pattern| pattern.len * pattern.longest().div_ceil(64).max(1)).sum()
    }

    /// Whether it costs no more to expand than `hosts` with names of a usual length.
    pub(crate) fn is_within(&self, hosts: usize) -> bool {
        self.weight() <= hosts
    }

    /// The hosts, made one at a time.
    pub fn iter(&self) -> impl Iterator<Item = String> {
        self.patterns.iter().flat_map(|pattern| (0..pattern.len).map(|index| pattern.host(index)))
    }

    /// Whether `host` is in the list. Padding counts: `n01` is not `n1`.
    pub fn contains(&self, host: &str) -> bool {
        self.position(host).is_some()
    }

    /// Where `host` first occurs, counted from 0.
    pub fn position(&self, host: &str) -> Option<usize> {
        let mut before = 0;
        for pattern in &self.patterns {
            if let Some(index) = pattern.position(host) {
                return Some(before + index);
            }
            before += pattern.len;
        }
        None
    }
}

impl fmt::Display for HostList {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&fold(self.iter()))
    }
}
