//! `gresgate why`.

use std::process::ExitCode;

use jiff::tz::TimeZone;

use super::{Outcome, output};
use crate::slurm::query::{self, JobInfo, Jobs, unless_private};
use crate::usage::Survey;
use crate::usage::why::{Gpus, Why};

/// Say why a pending job waits, and what would fit now
///
/// Any user can run it. It shows only what Slurm shows that user.
#[derive(clap::Args)]
pub struct Args {
    /// The job, as squeue shows it: 7, 7_3 or 7+1
    #[arg(value_name = "JOB", value_parser = job_label)]
    job: (u32, String),
    /// Print JSON
    #[arg(long)]
    json: bool,
}

fn job_label(text: &str) -> Result<(u32, String), &'static str> {
    let id = text.split(['_', '+']).next().and_then(|id| id.parse().ok());
    Ok((id.ok_or("expected a job's id, such as 7, 7_3 or 7+1")?, text.into()))
}

impl Args {
    pub fn run(self) -> Outcome {
        let (config, (id, label)) = (query::connect()?, &self.job);
        let unknown = || {
            let hidden = if config.private_jobs { ", or PrivateData hides it from you" } else { "" };
            format!("Slurm has no job {label}: it has ended or never existed{hidden}")
        };
        let jobs = Jobs::load_one(*id).map_err(|error| {
            if error.is_unknown_job() || error.is_denied() { unknown() } else { error.to_string() }
        })?;
        let is_named = |job: &JobInfo| match label.split_once('_').map(|(_, task)| task.parse()) {
            Some(Ok(task)) => job.has_task(task),
            _ => !label.contains('+') || job.label() == *label,
        };
        let job = jobs
            .iter()
            .filter(is_named)
            .min_by_key(|job| (job.id() != *id, !job.is_pending()))
            .ok_or_else(unknown)?;
        let survey = if job.is_pending() { unless_private(Survey::take())? } else { None };
        let why = Why::of(job, survey.as_ref(), config);
        if self.json {
            output::json(&why)?
        } else {
            output::lines(lines(&why))?
        }
        Ok(ExitCode::SUCCESS)
    }
}

fn lines(why: &Why) -> Vec<String> {
    let Some((reason, words)) = why.reason.as_ref().zip(why.explanation) else {
        return vec![format!("Job {} is not waiting: it is {}.", why.label, why.state)];
    };
    let mut lines = vec![format!("Job {} waits because {words} ({reason}).", why.label)];
    lines.extend(why.policy.iter().map(|note| format!("The site's policy says: {note}.")));
    match &why.gpus {
        Some(gpus) => lines.extend(gpus.iter().map(gpus_line)),
        None => lines.push("Slurm does not show you its nodes, so their GPUs cannot be counted.".into()),
    }
    lines.extend(why.fits_now.map(|fits| match &why.instead {
        _ if fits => "It would fit what is free now. Slurm may be keeping that for other jobs.".into(),
        Some(change) => format!("To fit what is free now, {change}. Other jobs may still come first, and the site's policy applies."),
        None => "No smaller request would fit what is free now.".into(),
    }));
    let start = why.start_time.map(|start| start.to_zoned_datetime(TimeZone::system()));
    lines
        .extend(start.map(|start| format!("Slurm estimates that it starts at {}.", start.strftime("%F %R"))));
    lines
}

fn gpus_line(gpus: &Gpus) -> String {
    let Gpus { r#type: kind, total, idle, used, stranded, unavailable, .. } = gpus;
    let causes = [(gpus.stranded_for_cpus, "CPUs"), (gpus.stranded_for_memory, "memory")]
        .into_iter()
        .filter(|(count, _)| *count > 0);
    let causes = Vec::from_iter(causes.map(|(count, what)| format!("{count} for lack of {what}"))).join(", ");
    let causes = if causes.is_empty() { causes } else { format!(" ({causes})") };
    format!(
        "Of the {total} {kind} that it can use: {idle} idle, {used} used, {stranded} stranded{causes}, {unavailable} unavailable."
    )
}
