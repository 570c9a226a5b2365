//! The SPANK role, in slurmd and the prolog.
