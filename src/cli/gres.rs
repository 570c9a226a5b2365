//! `gresgate gres`.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::process::ExitCode;

use serde::Serialize;

use super::text_argument::{argument, pointing};
use super::{Outcome, output};
use crate::gres::Gpus;

#[derive(clap::Args)]
pub struct Args {
    /// A request, a node's GRES or its use, a job's grant, or a TRES string
    text: OsString,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

#[derive(Serialize)]
struct Counted<'a> {
    gpus: u64,
    by_type: &'a BTreeMap<String, u64>,
}

impl Args {
    pub fn run(self) -> Outcome {
        let text = argument(&self.text)?;
        let gpus = Gpus::parse(text).map_err(|error| pointing(&error, text, error.offset()))?;
        if self.json {
            output::json(&Counted { gpus: gpus.total, by_type: &gpus.by_type })?;
        } else {
            output::line(describe(&gpus))?;
        }
        Ok(ExitCode::SUCCESS)
    }
}

fn describe(gpus: &Gpus) -> String {
    let total = crate::counted(gpus.total, "GPU");
    if gpus.by_type.is_empty() {
        return total;
    }
    let mut parts: Vec<_> =
        gpus.by_type.iter().map(|(gpu_type, count)| format!("{count} {gpu_type}")).collect();
    let untyped = gpus.total - gpus.by_type.values().sum::<u64>();
    parts.extend((untyped > 0).then(|| format!("{untyped} untyped")));
    format!("{total}: {}", parts.join(", "))
}
