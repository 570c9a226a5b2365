//! What a job can be granted on the nodes where it can run.

mod capacity;
mod counts;
mod demand;
mod estimate;
mod placement;
mod range;
mod spare_cpus;
mod terms;

pub use demand::{Demand, TypeDemand};
pub use placement::{PerGpu, Placement};
pub use range::Bounds;
pub use terms::{Inherited, Terms};
