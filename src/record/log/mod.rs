//! Writing and reading JSON Lines files.
