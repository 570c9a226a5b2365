//! Adds up GPU-hours from the allocation role's logs, in one pass.

mod event;
mod ledger;
mod nodes;
mod refusals;
mod sweep;
mod timeline;

pub use ledger::{By, Hours, Ledger, Row};
pub use refusals::refusals;
pub use sweep::{Sweep, Usage};
pub use timeline::{Series, Timeline};
