//! Slurm's node lists, such as `gpu-n[19,20],rack[1-2]n[01-08]`.
//!
//! Hosts come out in the order that `scontrol show hostnames` gives, repeats included.
//!
//! ```
//! use gresgate::hostlist::{self, HostList};
//!
//! let list = HostList::parse("gpu-n[19,20],login")?;
//! assert_eq!(list.len(), 3);
//! assert_eq!(list.position("gpu-n20"), Some(1));
//! assert_eq!(list.iter().collect::<Vec<_>>(), ["gpu-n19", "gpu-n20", "login"]);
//! assert_eq!(hostlist::fold(["n08", "n09", "n10"]), "n[08-10]");
//! # Ok::<(), hostlist::Error>(())
//! ```

mod fold;
mod parse;
mod pattern;

use std::fmt;

pub use fold::fold;
use pattern::Pattern;

/// The most hosts that a list may hold.
pub const MAX_HOSTS: usize = 1 << 20;

/// The most bytes that a host's name may have.
pub const MAX_NAME: usize = 1024;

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
    /// but ranges inside brackets, and past [`MAX_HOSTS`] or [`MAX_NAME`].
    pub fn parse(text: &str) -> Result<Self, Error> {
        parse::list(text)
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

/// Why a node list was refused.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("bad node list at position {}: {fault}", offset + 1)]
pub struct Error {
    offset: usize,
    fault: parse::Fault,
}

impl Error {
    /// The byte at which the fault lies, counted from 0. The message counts from 1.
    pub fn offset(&self) -> usize {
        self.offset
    }
}
