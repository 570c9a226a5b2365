//! Takes snapshots of the controller's state.
