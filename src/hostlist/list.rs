//! A parsed node list.

use std::fmt;

use super::pattern::Pattern;
use super::span::{Span, merged};
use super::{Error, MAX_HOSTS, fold, parse};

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

    /// The hosts in runs, repeats included.
    pub(crate) fn spans(&self) -> Vec<Span> {
        let mut spans = Vec::new();
        self.patterns.iter().for_each(|pattern| pattern.add_spans(&mut spans));
        spans
    }

    /// The number of hosts, each counted once. Only in a list of huge names do repeats count.
    pub(crate) fn distinct(&self) -> usize {
        let is_plain = matches!(self.patterns.as_slice(), [only] if only.has_no_repeats());
        if is_plain || !self.is_within(MAX_HOSTS) {
            self.len
        } else {
            merged(self.spans()).iter().map(Span::count).sum()
        }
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
