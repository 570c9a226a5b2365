//! Slurm's GRES and TRES strings, in the spelling of any release.
//!
//! | Where | Example |
//! |---|---|
//! | a request | `gres:gpu:a100:2`, `gres/gpu:a100:2`, `cpu=2,gres/gpu=1` |
//! | a node | `gpu:a100:2(S:0-1),shard:8` |
//! | a node's use, a job's grant | `gpu:a100:2(IDX:0,3),shard:2(0/4,2/4),tmp(CNT:1024)` |
//! | accounting | `cpu=16,mem=62.50G,gres/gpu=2,gres/gpu:a100=2` |
//!
//! ```
//! use gresgate::gres::{self, Gpus};
//!
//! let gpus = Gpus::parse("cpu=4,gres/gpu=3,gres/gpu:a100=1")?;
//! assert_eq!((gpus.total, gpus.by_type["a100"]), (3, 1));
//!
//! for item in gres::items("gpu:h100:2(IDX:0,3)") {
//!     let item = item?;
//!     assert_eq!((item.name, item.model, item.count), ("gpu", Some("h100"), 2));
//!     assert_eq!(item.indexes(), Some(vec![0, 3]));
//! }
//! # Ok::<(), gres::Error>(())
//! ```

mod gpus;
mod number;
mod parse;

use std::ops::Range;

pub use gpus::Gpus;

/// The items of a list, read one at a time and without allocating. Nothing follows an error.
///
/// Empty items, and the placeholders `N/A`, `(null)` and `none`, are passed over.
pub fn items(text: &str) -> impl Iterator<Item = Result<Item<'_>, Error>> + Clone {
    parse::Items::new(text)
}

/// One resource of a list.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Item<'a> {
    /// Such as `gpu`, `shard`, `cpu` or `license/matlab`. A leading `gres/` or `gres:` is left off.
    pub name: &'a str,
    /// What Slurm calls the type, such as `a100`.
    pub model: Option<&'a str>,
    /// With any suffix multiplied out (`1k` is 1024), and 1 where none is written.
    pub count: u64,
    /// Jobs do not use the resource up.
    pub no_consume: bool,
    /// What stands in parentheses at the end, such as `S:0-1`, `IDX:0,3` or `0/4,2/4`.
    pub note: Option<&'a str>,
    /// The item's bytes in the list, without the commas and spaces around it.
    pub span: Range<usize>,
    prefixed: bool,
    has_equals: bool,
}

impl Item<'_> {
    /// Whether this counts GPUs. A MIG slice is one; `shard`, `mps` and `gpumem` are not.
    pub fn is_gpu(&self) -> bool {
        self.name == "gpu"
    }

    /// The devices that an `IDX:` note lists, in rising order.
    ///
    /// `None` without such a note, or if it cannot be read or names a number above 65,535.
    pub fn indexes(&self) -> Option<Vec<u32>> {
        number::list(self.note?.strip_prefix("IDX:")?)
    }

    /// The sockets that an `S:` note lists, as [`indexes`](Self::indexes) gives devices.
    pub fn sockets(&self) -> Option<Vec<u32>> {
        number::list(self.note?.strip_prefix("S:")?)
    }
}

/// Why a GRES or TRES string was refused.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("bad GRES at position {}: {fault}", offset + 1)]
pub struct Error {
    offset: usize,
    fault: Fault,
}

impl Error {
    /// The byte at which the fault lies, counted from 0. The message counts from 1.
    pub fn offset(&self) -> usize {
        self.offset
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
enum Fault {
    #[error("expected the name of a resource")]
    NoName,
    #[error("expected a type or a count")]
    NoType,
    #[error("expected a count")]
    NoCount,
    #[error("the count is negative")]
    Negative,
    #[error("the count is too large")]
    Overflow,
    #[error("this parenthesis has no partner")]
    Parenthesis,
    #[error("expected a comma between resources")]
    NoComma,
}
