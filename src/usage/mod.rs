//! Who holds and has held GPUs, and which are free for a job.

mod cards;
pub mod hours;
mod idle;
mod jobs;
pub mod page;
mod strand;
mod stranders;
pub mod why;

pub use cards::cards;
pub use idle::{Access, GpuCounts, Offer, Survey};
pub use jobs::{JobGpus, Total, list_jobs, totals};
pub use stranders::Tenants;
