//! `gresgate fence`

use std::process::ExitCode;

use serde::Serialize;

use crate::cli::Outcome;
use crate::cli::output::{self, Tone};
use crate::devices::{Counts, Gpu, spell};
use crate::fence::{self, Change, Plan};
use crate::node::Reports;

#[derive(clap::Args)]
pub struct Args {
    node: String,
    /// Carry the change out: drain the node, wait for its GPU jobs, edit, reconfigure and resume
    #[arg(long)]
    apply: bool,
    /// The change that gives the node its fenced GPUs back
    #[arg(long)]
    undo: bool,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

#[derive(Serialize)]
struct Answer<'a> {
    node: &'a str,
    before: &'a Counts,
    after: &'a Counts,
    fenced: &'a [Gpu],
    changes: Vec<FileAnswer>,
    outcome: fence::Outcome,
}

#[derive(Serialize)]
struct FileAnswer {
    file: String,
    diff: String,
}

impl Args {
    pub fn run(self) -> Outcome {
        let reports = Reports::open()?;
        let plan = fence::prepare(&reports, &self.node, self.undo)?;
        if !self.json {
            print(&plan)?;
        }
        plan.notes.iter().for_each(output::note);
        let outcome = match (fence::obstacle(&reports, &plan), self.apply) {
            (Some(obstacle), true) => return Err(format!("{obstacle}\nnothing was changed").into()),
            (None, true) => fence::apply(&reports, &plan, output::note)?,
            (obstacle, false) => {
                let hint =
                    || (!plan.changes.is_empty()).then(|| "nothing is changed until you add --apply".into());
                obstacle.or_else(hint).into_iter().for_each(output::note);
                fence::Outcome::Printed
            }
        };
        if self.json {
            let change =
                |change: &Change| FileAnswer { file: change.path.display().to_string(), diff: change.diff() };
            let Plan { node, before, after, fenced, changes, .. } = &plan;
            output::json(&Answer {
                node,
                before,
                after,
                fenced,
                changes: changes.iter().map(change).collect(),
                outcome,
            })?;
        }
        Ok(ExitCode::SUCCESS)
    }
}

fn print(plan: &Plan) -> std::io::Result<()> {
    let Plan { node, before, after, .. } = plan;
    if plan.changes.is_empty() {
        return output::line(format_args!(
            "{node}: nothing to change; it is configured with {}",
            spell(before)
        ));
    }
    output::lines(Gpu::complaints(&plan.fenced).iter().map(|complaint| format!("{node}: {complaint}")))?;
    output::line(format_args!("{node}: {} becomes {}", spell(before), spell(after)))?;
    for line in plan.changes.iter().map(Change::diff).collect::<String>().lines() {
        let tone = match line.as_bytes() {
            [b'-', b'-', b'-', ..] | [b'+', b'+', b'+', ..] => Tone::Heading,
            [b'-', ..] => Tone::Bad,
            [b'+', ..] => Tone::Good,
            _ => Tone::Plain,
        };
        output::toned_line(tone, line.replace('\t', " "))?;
    }
    Ok(())
}
