//! Why a string was refused.

/// Why a GRES or TRES string was refused.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("bad GRES at position {}: {cause}", offset + 1)]
pub struct Error {
    pub(super) offset: usize,
    pub(super) cause: Cause,
}

impl Error {
    /// The byte at which the error lies, counted from 0. The message counts from 1.
    pub fn offset(&self) -> usize {
        self.offset
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub(super) enum Cause {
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
