//! `allocations.jsonl`: what each job was granted, and when it gave that back.

mod counts;
mod record;

pub use counts::{Breaches, Counts};
pub use record::{End, FILE, Nodes, REQUEST_FIELDS, Record, Resize, Start};
