//! What only slurmctld has: its hook calls, its accounts and its state.

pub mod accounts;
mod admin_comment;
mod allocation;
mod call;
mod layout;
pub mod prolog;
pub mod reservations;
mod state;

pub use admin_comment::AdminComment;
pub use allocation::{Ending, JobRecord, Starting};
pub use call::Call;

pub use super::unpack::mismatch;
pub use state::{
    at_exit, configuration_changed, in_control, is_host, is_primary, log_file, nodes_changed,
    partitions_changed, reservations_changed,
};
