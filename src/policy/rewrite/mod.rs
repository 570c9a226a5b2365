//! Rules that change a job.

pub mod apply;
mod constraint;
pub mod cpus;
mod edit;
pub mod gpus;
pub mod lists;
mod plan;

pub use edit::{Action, Apply, Edit, Kind, Target, VERBS, Verb};
pub use plan::{Plan, Rewrite};
