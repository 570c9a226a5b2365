//! The running jobs that strand a node's GPUs.

use std::collections::HashMap;

use super::cards::cards;
use super::idle::{Access, NO_CPU, NO_MEMORY, Offer};
use super::strand::blame;
use crate::gres;
use crate::hostlist::HostList;
use crate::slurm::query::Jobs;

/// What each job holds, by the names of the nodes that were asked about.
#[derive(Default)]
pub struct Tenants(HashMap<String, Vec<Tenant>>);

/// Slurm shows a job's CPUs and memory in all, so each of its nodes counts for the average.
struct Tenant {
    label: String,
    cpus: f64,
    memory: f64,
    gpus: f64,
}

impl Tenants {
    pub fn of<'a>(nodes: impl Iterator<Item = &'a str>, jobs: &Jobs) -> Self {
        let mut tenants = HashMap::from_iter(nodes.map(|name| (name.to_owned(), Vec::new())));
        for job in jobs.iter().filter(|job| job.has_started()) {
            let (totals, mut grants) = (job.totals(), job.grants());
            let each = |name| {
                let total = gres::items(&totals)
                    .flatten()
                    .find(|item| item.name == name)
                    .map_or(0, |item| item.count);
                total as f64 / f64::from(job.node_count().max(1))
            };
            for name in HostList::parse(&job.nodes()).iter().flat_map(HostList::iter) {
                let grant = grants.next().unwrap_or_default();
                if let Some(all) = tenants.get_mut(&name) {
                    let gpus = gres::Gpus::parse(&grant).map_or(0, |gpus| gpus.total) as f64;
                    all.push(Tenant {
                        label: job.label(),
                        cpus: each("cpu"),
                        memory: each("mem") / f64::from(1 << 20),
                        gpus,
                    });
                }
            }
        }
        Self(tenants)
    }

    /// The labels of the jobs that answer for the stranded GPUs of `offer`.
    pub fn stranding(&self, offer: &Offer) -> Vec<&str> {
        let (node, tenants) =
            (offer.node, self.0.get(offer.node.name.as_str()).map_or(&[][..], Vec::as_slice));
        let gpus: f64 = cards(&node.gres, "").iter().map(|cards| cards.total as f64).sum();
        let parts = tenants.iter().map(|tenant| match offer.access {
            Access::Stranded(NO_CPU) => (tenant.cpus / f64::from(node.cpus), tenant.gpus / gpus),
            Access::Stranded(NO_MEMORY) => (tenant.memory / node.memory as f64, tenant.gpus / gpus),
            _ => (0.0, 0.0),
        });
        tenants
            .iter()
            .zip(blame(parts))
            .filter(|(_, part)| *part > 0.0)
            .map(|(tenant, _)| tenant.label.as_str())
            .collect()
    }
}
