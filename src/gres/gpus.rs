//! Adds up the GPUs of a list.

use std::collections::BTreeMap;

use super::error::{Cause, Error};
use super::items;

/// The GPUs that a GRES or TRES string names.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Gpus {
    /// All of them, with a type or without.
    pub total: u64,
    /// The types whose count is above zero.
    pub by_type: BTreeMap<String, u64>,
}

impl Gpus {
    /// Counts each GPU once.
    ///
    /// - `gres/gpu=1,gres/gpu:a100=1` is one GPU: in accounting, the untyped count is the total.
    /// - `gres/gpu:3,gres/gpu:1` is one GPU: of a request's repeats, Slurm heeds the last.
    /// - `gpu:a100:2(S:0),gpu:a100:2(S:1)` is four: the items of a node or a grant add up.
    ///
    /// # Errors
    /// If any item is malformed, or a count is negative or does not fit 64 bits.
    pub fn parse(text: &str) -> Result<Self, Error> {
        let mut counts = BTreeMap::<Option<&str>, u64>::new();
        let (mut sum, mut stated_total) = (0_u64, 0);
        for item in items(text) {
            let item = item?;
            if !item.is_gpu() || item.count == 0 {
                continue;
            }
            if item.has_equals && item.model.is_none() {
                stated_total = item.count;
                continue;
            }
            let count = counts.entry(item.model).or_default();
            if item.prefixed {
                sum -= std::mem::take(count);
            }
            sum = sum
                .checked_add(item.count)
                .ok_or(Error { offset: item.span.start, cause: Cause::Overflow })?;
            *count += item.count;
        }
        let by_type =
            counts.into_iter().filter_map(|(model, count)| Some((model?.to_owned(), count))).collect();
        Ok(Self { total: sum.max(stated_total), by_type })
    }
}
