//! Whether a `Type` names the card that is there.
//!
//! A type is the site's own word, such as `volta`, `a100l` or `big`. So it is wrong only where it
//! clearly says something that the card's name contradicts.

mod compare;
mod description;
#[cfg(test)]
mod tests;

pub use compare::TypeCheck;
pub(super) use compare::{could_name, differ, is_part_of};
