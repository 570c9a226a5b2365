//! What must be known before a node's files are changed.

use std::path::Path;

use super::error::Result;
use super::plan::Plan;
use crate::devices::{Report, Verdict, spell};
use crate::node::{Reports, Survey};
use crate::slurm::query::{self, Nodes};

pub fn prepare(reports: &Reports, node: &str, undo: bool) -> Result<Plan> {
    if reports.survey.conf.node(node)?.is_none() {
        let file = reports.survey.slurm_conf.display();
        let help = "for a dynamic node, delete it and start slurmd with a smaller Gres=";
        return Err(format!("{file} defines no node {node}\nhelp: {help}").into());
    }
    match undo {
        true => Plan::undo(&reports.survey, node),
        false => Plan::fence(&reports.survey, node, &report(reports, node)?),
    }
}

/// What the node has, provided that this is known and concerns the files as they are here.
fn report(reports: &Reports, node: &str) -> Result<Report> {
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
        let cause = "it does not share these files, or its slurmd has not been restarted since they changed";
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
pub fn obstacle(reports: &Reports, plan: &Plan) -> Option<String> {
    let (node, ours) = (&plan.node, &reports.survey.slurm_conf);
    if !plan.changes.is_empty() && is_fetched(ours) {
        return Some(format!("{} is a copy that slurmd fetched; run this on the controller", ours.display()));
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
            survey.conf.files.iter().chain(&survey.gres_conf.files).map(|file| file.path.canonicalize().ok())
        };
        let unshared =
            plan.changes.iter().find(|change| !read().any(|file| file == change.path.canonicalize().ok()))?;
        let (file, theirs) = (unshared.path.display(), survey.slurm_conf.display());
        return Some(format!(
            "{node} does not share {file}: its slurmd reads {theirs}; make the change there too"
        ));
    }
    let absent = plan.device_files.iter().find(|file| !Path::new(file).exists()).filter(|_| plan.is_undo)?;
    Some(format!("{absent} is still absent, and slurmd does not start without a file that gres.conf names"))
}

/// Whether this is the copy that a configless slurmd keeps.
fn is_fetched(slurm_conf: &Path) -> bool {
    slurm_conf
        .canonicalize()
        .is_ok_and(|path| path.parent().is_some_and(|directory| directory.ends_with("conf-cache")))
}
