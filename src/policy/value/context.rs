//! Why an evaluation gives no value, and the bound on its cost.

use std::cell::Cell;
use std::fmt::Display;

use bumpalo::Bump;

/// The steps that a policy may take on one job. A step is an operator, an item of a list or eight
/// bytes of text, so this also bounds memory.
pub const MAX_STEPS: usize = 500_000;

#[derive(Debug, PartialEq)]
pub enum EvalError {
    /// The rule cannot judge this job.
    Failed(String),
    /// The job names a partition that the cluster lacks.
    NoSuchPartition(String),
    /// The cluster or the user is not yet known.
    NotYetKnown,
    /// The rule is about a partition, and rewrites have left the job none.
    NoPartitionLeft,
}

/// Boxed, so that the usual result fits in registers.
pub type Evaluated<T> = Result<T, Box<EvalError>>;

pub fn failure(cause: impl Display) -> Box<EvalError> {
    Box::new(EvalError::Failed(cause.to_string()))
}

/// The memory and the steps of one decision.
#[derive(Default)]
pub struct EvalContext {
    pub arena: Bump,
    steps: Cell<usize>,
}

impl EvalContext {
    pub fn charge(&self, steps: usize) -> Evaluated<()> {
        self.steps.set(self.steps.get().saturating_add(steps));
        if self.steps.get() > MAX_STEPS {
            return Err(failure(format_args!("the policy takes more than {MAX_STEPS} steps")));
        }
        Ok(())
    }

    pub fn is_spent(&self) -> bool {
        self.steps.get() > MAX_STEPS
    }

    pub fn charge_text(&self, bytes: usize) -> Evaluated<()> {
        self.charge(bytes / 8)
    }

    pub fn text(&self, text: &str) -> Evaluated<&str> {
        self.charge_text(text.len()).map(|()| &*self.arena.alloc_str(text))
    }

    /// Collects `items`, at a step each.
    pub fn slice<T>(&self, items: impl IntoIterator<Item = Evaluated<T>>) -> Evaluated<&[T]> {
        let mut all = bumpalo::collections::Vec::new_in(&self.arena);
        for item in items {
            self.charge(1)?;
            all.push(item?);
        }
        Ok(all.into_bump_slice())
    }
}
