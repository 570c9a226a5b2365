//! Who holds GPUs, and which are free for a job.

mod cards;
mod idle;
mod jobs;

pub use cards::cards;
pub use idle::{Access, GpuCounts, Offer, Survey};
pub use jobs::{JobGpus, Total, list_jobs, totals};
