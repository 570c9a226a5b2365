//! `gresgate fence`

mod apply;
mod block;
mod edit;
mod files;
mod gres;
mod plan;
mod render;
#[cfg(test)]
mod tests;

use std::path::Path;
use std::process::ExitCode;

use serde::Serialize;

use super::Result;
use super::reports::Reports;
use crate::cli::Outcome;
use crate::cli::output::{self, Tone};
use crate::devices::{Counts, Gpu, Report, Verdict, spell};
use crate::node::Survey;
use crate::slurm::query::{self, Nodes};
use plan::Plan;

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
    outcome: apply::End,
}

#[derive(Serialize)]
struct FileAnswer {
    file: String,
    diff: String,
}

impl Args {
    pub fn run(self) -> Outcome {
        let reports = Reports::open()?;
        if reports.survey.conf.node(&self.node)?.is_none() {
            let file = reports.survey.slurm_conf.display();
            let help = "for a dynamic node, delete it and start slurmd with a smaller Gres=";
            return Err(format!("{file} defines no node {}\nhelp: {help}", self.node).into());
        }
        let plan = match self.undo {
            true => Plan::undo(&reports.survey, &self.node)?,
            false => Plan::fence(&reports.survey, &self.node, &self.report(&reports)?)?,
        };
        if !self.json {
            print(&plan)?;
        }
        plan.notes.iter().for_each(output::note);
        let outcome = match (self.obstacle(&reports, &plan), self.apply) {
            (Some(obstacle), true) => return Err(format!("{obstacle}\nnothing was changed").into()),
            (None, true) => apply::apply(&reports, &plan)?,
            (obstacle, false) => {
                let hint =
                    || (!plan.changes.is_empty()).then(|| "nothing is changed until you add --apply".into());
                obstacle.or_else(hint).into_iter().for_each(output::note);
                apply::End::Printed
            }
        };
        if self.json {
            let change = |change: &files::Change| FileAnswer {
                file: change.path.display().to_string(),
                diff: change.diff(),
            };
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

    /// What the node has, provided that this is known and concerns the files as they are here.
    fn report(&self, reports: &Reports) -> Result<Report> {
        let node = &self.node;
        let report = match reports.find(node, "")? {
            Some(report) => Some(report),
            None => {
                query::connect()?;
                Nodes::load_one(node)?.list.first().and_then(|found| reports.told(node, &found.extra))
            }
        };
        let help = "add publish=extra to its line in plugstack.conf, or run this on the node";
        let report = report.ok_or_else(|| format!("{node} has not reported its GPUs here\nhelp: {help}"))?;
        let here = reports.survey.configured(node, None)?.counts();
        if report.configured != here {
            let (there, here) = (spell(&report.configured), spell(&here));
            let cause =
                "it does not share these files, or its slurmd has not been restarted since they changed";
            return Err(
                format!("{node} is configured with {there}, but the files here say {here}: {cause}").into()
            );
        }
        if report.verdict == Verdict::Unverified {
            return Err(format!("cannot tell which GPUs {node} has: {report}").into());
        }
        Ok(report)
    }

    /// Why the change, made here, would not have its effect.
    fn obstacle(&self, reports: &Reports, plan: &Plan) -> Option<String> {
        let (node, ours) = (&self.node, &reports.survey.slurm_conf);
        if !plan.changes.is_empty() && is_fetched(ours) {
            return Some(format!(
                "{} is a copy that slurmd fetched; run this on the controller",
                ours.display()
            ));
        }
        if !reports.is_local(node) {
            return None;
        }
        let theirs = reports
            .state(node)
            .map(|state| state.slurm_conf)
            .filter(|theirs| theirs != ours && !is_fetched(theirs));
        if let Some(survey) = theirs.and_then(|theirs| Survey::new(&theirs).ok()) {
            let read = || {
                survey
                    .conf
                    .files
                    .iter()
                    .chain(&survey.gres_conf.files)
                    .map(|file| file.path.canonicalize().ok())
            };
            let unshared = plan
                .changes
                .iter()
                .find(|change| !read().any(|file| file == change.path.canonicalize().ok()))?;
            let (file, theirs) = (unshared.path.display(), survey.slurm_conf.display());
            return Some(format!(
                "{node} does not share {file}: its slurmd reads {theirs}; make the change there too"
            ));
        }
        let absent = plan.device_files.iter().find(|file| !Path::new(file).exists()).filter(|_| self.undo)?;
        Some(format!(
            "{absent} is still absent, and slurmd does not start without a file that gres.conf names"
        ))
    }
}

/// Whether this is the copy that a configless slurmd keeps.
fn is_fetched(slurm_conf: &Path) -> bool {
    slurm_conf
        .canonicalize()
        .is_ok_and(|path| path.parent().is_some_and(|directory| directory.ends_with("conf-cache")))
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
    for line in plan.changes.iter().map(files::Change::diff).collect::<String>().lines() {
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
