//! The snapshots of the controller's state.
