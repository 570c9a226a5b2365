//! Streams decisions, each with the cluster that it was made for.

use std::collections::VecDeque;
use std::rc::Rc;

use super::Record;
use super::clusters::find_cluster;
use crate::cluster::{Cluster, Text};
use crate::record::log::{Fault, Reader};

/// How many clusters are remembered. A log that returns to an older one holds it again.
const REMEMBERED: usize = 8;

/// Yields each record with its cluster, which is `None` where the controller did not yet know it.
pub struct Decisions {
    pub reader: Reader,
    /// The newest first. `None` marks one that is nowhere to be found.
    clusters: VecDeque<(Text, Option<Rc<Cluster>>)>,
}

impl Decisions {
    pub fn new(reader: Reader) -> Self {
        Self { reader, clusters: VecDeque::new() }
    }

    fn cluster(&mut self, id: &Text, held: Option<Box<Cluster>>) -> Result<Rc<Cluster>, Fault> {
        let known = self.clusters.iter().find(|(known, _)| known == id).filter(|_| held.is_none());
        let cluster = known.map(|(_, cluster)| cluster.clone()).unwrap_or_else(|| {
            let cluster = held.map(Rc::from).or_else(|| find_cluster(self.reader.path(), id).map(Rc::new));
            self.clusters.truncate(REMEMBERED - 1);
            self.clusters.push_front((id.clone(), cluster.clone()));
            cluster
        });
        cluster.ok_or_else(|| {
            self.reader
                .fault(format!("cluster {id} is neither earlier in the log nor in clusters/ beside it"))
        })
    }
}

impl Iterator for Decisions {
    type Item = Result<(Record, Option<Rc<Cluster>>), Fault>;

    fn next(&mut self) -> Option<Self::Item> {
        Some(self.reader.record::<Record>()?.and_then(|mut record| {
            let held = record.cluster.take();
            let cluster = record.cluster_id.as_ref().map(|id| self.cluster(id, held)).transpose()?;
            Ok((record, cluster))
        }))
    }
}
