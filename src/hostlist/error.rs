//! The limits of a node list, and why one is refused.

/// The most hosts that a list may hold.
pub const MAX_HOSTS: usize = 1 << 20;

/// The most bytes that a host's name may have.
pub const MAX_NAME: usize = 1024;

/// Why a node list was refused.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("bad node list at position {}: {cause}", offset + 1)]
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

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Cause {
    #[error("expected a number")]
    NoNumber,
    #[error("the number is too large")]
    HugeNumber,
    #[error("the range runs backwards")]
    Backwards,
    #[error("this '[' is never closed")]
    Unclosed,
    #[error("expected ',' or ']'")]
    InBracket,
    #[error("a name cannot hold {0:?} here")]
    InName(char),
    #[error("the list has more than {MAX_HOSTS} hosts")]
    TooMany,
    #[error("the name is longer than {MAX_NAME} bytes")]
    TooLong,
}
