//! `gresgate hostlist`.

use std::error::Error;
use std::ffi::OsString;
use std::io::{self, Read};
use std::process::ExitCode;

use super::text_argument::{argument, pointing, utf8};
use super::{Outcome, output};
use crate::hostlist::HostList;

/// Room for the longest list, at 64 bytes a host.
const MAX_INPUT: u64 = 64 << 20;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Print each host of a node list on a line
    Expand {
        /// A node list, such as 'gpu-n[19,20],login'
        expr: OsString,
        /// Print a JSON list
        #[arg(long)]
        json: bool,
    },
    /// Fold the hosts on standard input into a node list, keeping their order
    Fold {
        /// Print a JSON string
        #[arg(long)]
        json: bool,
    },
    /// Count the hosts of a node list
    Count {
        /// A node list, such as 'gpu-n[19,20],login'
        expr: OsString,
        /// Print a JSON number
        #[arg(long)]
        json: bool,
    },
}

impl Command {
    pub fn run(self) -> Outcome {
        match self {
            Self::Expand { expr, json } => {
                let list = parse(argument(&expr)?)?;
                if json { output::json_list(list.iter())? } else { output::lines(list.iter())? }
            }
            Self::Fold { json } => {
                let folded = parse(utf8(&standard_input()?)?)?.to_string();
                if json { output::json(&folded)? } else { output::line(folded)? }
            }
            // A number is JSON as it stands.
            Self::Count { expr, json: _ } => output::line(parse(argument(&expr)?)?.len())?,
        }
        Ok(ExitCode::SUCCESS)
    }
}

fn parse(text: &str) -> Result<HostList, String> {
    HostList::parse(text).map_err(|error| pointing(&error, text, error.offset()))
}

fn standard_input() -> Result<Vec<u8>, Box<dyn Error>> {
    let mut bytes = Vec::new();
    let read = io::stdin().take(MAX_INPUT + 1).read_to_end(&mut bytes);
    if read.map_err(|error| format!("cannot read standard input: {error}"))? as u64 > MAX_INPUT {
        return Err(format!("standard input is longer than {} MiB", MAX_INPUT >> 20).into());
    }
    Ok(bytes)
}
