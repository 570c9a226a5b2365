//! The metrics of the nodes' GPUs.

use std::collections::{BTreeSet, HashMap};

use super::family::Family;
use crate::cli::views::idle::{Survey, cards};
use crate::devices::{UNTYPED, Verdict};
use crate::node::Reports;
use crate::record::grant::Published;

pub fn families(survey: &Survey) -> Vec<Family> {
    let mut configured = Family::gauge("gpus_configured", "GPUs that Slurm offers on the node.");
    let mut idle = Family::gauge("gpus_idle", "GPUs that a job could have now.");
    let mut detected = Family::gauge("gpus_detected", "GPUs that the node found, if it could tell.");
    let offered = offered(survey);
    let reports = super::noted(Reports::open());
    for node in &survey.nodes.list {
        let cards = cards(&node.gres, "");
        for cards in &cards {
            let labels = [("node", node.name.as_str()), ("type", cards.model.unwrap_or(UNTYPED))];
            configured.add(&labels, cards.total as f64);
            idle.add(&labels, offered.get(&(node.index, cards.model)).map_or(0.0, |&count| count as f64));
        }
        let report = match &reports {
            Some(reports) if !cards.is_empty() => reports.told(&node.name, &node.extra),
            _ => Published::from_extra(&node.extra).map(|published| published.report),
        };
        let Some(report) = report.filter(|report| report.verdict != Verdict::Unverified) else { continue };
        // A model of which no card is left needs its zero, or no alert could compare it.
        let models = cards.iter().map(|cards| cards.model.unwrap_or(UNTYPED));
        for model in models.chain(report.detected.keys().map(String::as_str)).collect::<BTreeSet<_>>() {
            let count = report.detected.get(model).copied().unwrap_or(0);
            detected.add(&[("node", &node.name), ("type", model)], count as f64);
        }
    }
    vec![configured, detected, idle]
}

/// By node and model, the idle GPUs through whichever partition offers most.
fn offered(survey: &Survey) -> HashMap<(usize, Option<&str>), u64> {
    let mut offered = HashMap::new();
    for offer in survey.partitions.iter().flat_map(|partition| survey.offers(partition)) {
        for (model, tally) in offer.gpus() {
            let most = offered.entry((offer.node.index, model)).or_default();
            *most = tally.idle.max(*most);
        }
    }
    offered
}
