//! One item of a list.

use std::ops::Range;

use super::number;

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
    pub(super) prefixed: bool,
    pub(super) has_equals: bool,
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
