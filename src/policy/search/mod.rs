//! What confining and advice share: both try requests near the user's, and let the rules judge each.

pub mod edits;
mod fit;
mod nodes;
mod trials;

pub use fit::Fit;
pub use nodes::Nodes;
pub use trials::{Refusing, Trials, largest};
