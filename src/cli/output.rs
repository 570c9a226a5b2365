//! Tables and JSON on standard output.
