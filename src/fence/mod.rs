//! Takes GPUs out of a node's configuration, so that the node can stay in service without them.

mod apply;
mod block;
mod edit;
mod error;
mod files;
mod gres;
mod plan;
mod prepare;
mod render;
#[cfg(test)]
mod tests;

pub use apply::{Outcome, apply};
pub use files::Change;
pub use plan::Plan;
pub use prepare::{obstacle, prepare};
