//! The controller's state, as its plugin last saw it.

mod statistics;

pub use statistics::{Load, RpcType, RpcUser, Statistics};
