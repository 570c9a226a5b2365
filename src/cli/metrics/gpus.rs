//! The metrics of the nodes' GPUs.

use std::collections::BTreeSet;

use super::family::{Family, noted};
use crate::devices::{UNTYPED, Verdict};
use crate::node::Reports;
use crate::record::grant::Published;
use crate::usage::{Survey, cards};

pub fn families(survey: &Survey) -> Vec<Family> {
    let mut configured = Family::gauge("gpus_configured", "GPUs that Slurm offers on the node.");
    let mut idle = Family::gauge("gpus_idle", "GPUs that a job could have now.");
    let mut detected = Family::gauge("gpus_detected", "GPUs that the node found, if it could tell.");
    let offered = survey.idle_by_node();
    let reports = noted(Reports::open());
    for node in &survey.nodes.list {
        let cards = cards(&node.gres, "");
        for cards in &cards {
            let labels = [("node", node.name.as_str()), ("type", cards.gpu_type.unwrap_or(UNTYPED))];
            configured.add(&labels, cards.total as f64);
            idle.add(&labels, offered.get(&(node.index, cards.gpu_type)).map_or(0.0, |&count| count as f64));
        }
        let report = match &reports {
            Some(reports) if !cards.is_empty() => reports.told(&node.name, &node.extra),
            _ => Published::from_extra(&node.extra).map(|published| published.report),
        };
        let Some(report) = report.filter(|report| report.verdict != Verdict::Unverified) else { continue };
        // A model of which no card is left needs its zero, or no alert could compare it.
        let models = cards.iter().map(|cards| cards.gpu_type.unwrap_or(UNTYPED));
        for model in models.chain(report.detected.keys().map(String::as_str)).collect::<BTreeSet<_>>() {
            let count = report.detected.get(model).copied().unwrap_or(0);
            detected.add(&[("node", &node.name), ("type", model)], count as f64);
        }
    }
    vec![configured, detected, idle]
}
