//! Reads what a rule can see. [`super::names`] gives each of these functions its name.

pub mod gpus;
pub mod job;
mod scope;
pub mod site;
pub mod size;
mod spelling;

pub use gpus::Measure;
pub use job::minutes;
pub use scope::{Counts, Inputs, Place, Read, Scope, View};
pub use site::Member;
