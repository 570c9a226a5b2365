//! Whether the controller knows the nodes of every partition.

use std::fs;
use std::path::Path;

use super::report::Report;
use super::site::Site;
use crate::record::place;
use crate::record::saved::{self, SavedCluster};

pub(super) fn check(site: &Site, report: &mut Report) {
    const CHECK: &str = "partitions";
    // The check of the controller tells of one that has saved nothing, or that this user cannot see.
    let Some(SavedCluster { cluster, .. }) = saved(site) else { return };
    let unknown = cluster.partitions.iter().filter(|partition| partition.has_unknown_nodes());
    let names: Vec<_> = unknown.map(|partition| partition.name.as_str()).collect();
    if names.is_empty() {
        return report.ok(CHECK, "the nodes of every partition are known");
    }
    report.note(
        CHECK,
        format_args!(
            "the nodes of partition {} are not known, so a job there counts as one that could get any GPU type, and with \
             --exclusive any number of GPUs",
            names.join(", ")
        ),
        "this ends when a node joins; until then, users should name a GPU type and give -N",
    );
}

fn saved(site: &Site) -> Option<SavedCluster> {
    let directory = place::state_directory(site.conf.get("StateSaveLocation").map(Path::new));
    serde_json::from_slice(&fs::read(directory.join(saved::FILE)).ok()?).ok()
}
