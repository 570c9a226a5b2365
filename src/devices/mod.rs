//! The GPUs that a node has, against those configured or granted.
