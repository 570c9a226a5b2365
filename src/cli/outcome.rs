//! How a subcommand ends.

use std::error::Error;
use std::process::ExitCode;

pub type Result<T> = std::result::Result<T, Box<dyn Error>>;

/// A subcommand's exit status (1 for a finding), or the error that stopped it.
pub type Outcome = Result<ExitCode>;
