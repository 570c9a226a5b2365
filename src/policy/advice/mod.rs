//! Finds the nearest request that the whole policy accepts and Slurm can start.
//!
//! A request has choices, such as its GPU type, and amounts. The choices are tried in order of how far they
//! depart from the user's. For each, the amounts are turned down until the policy accepts the job, and then
//! up again one by one, as far as it still does.

mod dials;
mod help;
mod search;
mod update;
mod valid;
mod variants;

pub use help::help;
pub use search::nearest;
pub use update::{for_tasks_of_update, for_update};
