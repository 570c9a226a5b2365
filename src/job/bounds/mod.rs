//! What a job can be granted on the nodes where it can run.

mod capacity;
mod counts;
mod demand;
mod range;

pub use demand::{Demand, TypeDemand};
pub use range::Bounds;
