//! What runs in slurmd and the prolog.
