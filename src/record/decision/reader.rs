//! Streams decisions, each with the cluster that it was made for.

use std::collections::VecDeque;
use std::rc::Rc;

use super::Record;
use super::clusters::find_cluster;
use super::compressed::decompress;
use crate::cluster::{Cluster, Text};
use crate::record::log::{ReadError, Reader};

/// How many clusters are remembered. A log that returns to an older one tells it again.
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

    /// Takes out the cluster that `record` holds, in whichever form.
    fn held(&mut self, record: &mut Record) -> Option<Cluster> {
        match (record.cluster.take(), record.cluster_gzip.take(), record.cluster_change.take()) {
            (Some(cluster), ..) => Some(*cluster),
            (_, Some(text), _) => decompress(&text),
            (.., Some(change)) => change.apply(&*self.cluster(&change.from, None).ok()?),
            _ => None,
        }
    }

    fn cluster(&mut self, id: &Text, held: Option<Cluster>) -> Result<Rc<Cluster>, ReadError> {
        let known = self.clusters.iter().find(|(known, _)| known == id).filter(|_| held.is_none());
        let cluster = known.map(|(_, cluster)| cluster.clone()).unwrap_or_else(|| {
            let cluster = held.or_else(|| find_cluster(self.reader.path(), id)).map(Rc::new);
            self.clusters.truncate(REMEMBERED - 1);
            self.clusters.push_front((id.clone(), cluster.clone()));
            cluster
        });
        cluster.ok_or_else(|| {
            self.reader
                .error(format!("cluster {id} is neither earlier in the log nor in clusters/ beside it"))
        })
    }
}

impl Iterator for Decisions {
    type Item = Result<(Record, Option<Rc<Cluster>>), ReadError>;

    fn next(&mut self) -> Option<Self::Item> {
        Some(self.reader.record::<Record>()?.and_then(|mut record| {
            let held = self.held(&mut record);
            let cluster = record.cluster_id.as_ref().map(|id| self.cluster(id, held)).transpose()?;
            Ok((record, cluster))
        }))
    }
}

#[cfg(test)]
mod tests {
    use super::super::{Facts, Judged, cluster_id, keep_cluster};
    use super::*;
    use crate::job::{Field, Job, Submission};
    use crate::policy::{Decision, Policy};
    use crate::record::log::Log;

    fn cluster(name: &str) -> Cluster {
        Cluster { name: name.into(), ..Cluster::default() }
    }

    #[test]
    fn a_record_finds_its_cluster_earlier_in_the_log_or_beside_it() {
        let directory = tempfile::tempdir().unwrap();
        keep_cluster(directory.path(), &cluster_id(&cluster("beside")), &cluster("beside"), None).unwrap();
        let job = Job { name: Some("job".into()), comment: Some("old".into()), ..Job::default() };
        let rewritten = Job { comment: None, qos: Some("new".into()), ..job.clone() };
        let mut log = Log::new(directory.path(), "log", 1 << 20);
        for (name, held) in [("held", true), ("beside", false), ("lost", false), ("held", false)] {
            let (cluster, changed) = (cluster(name), Field::Comment | Field::Qos);
            let mut record = Record::from(Judged {
                time: jiff::Timestamp::now(),
                sender: 0,
                submission: Submission { job: job.clone(), ..Submission::default() },
                owner: Facts::default(),
                policy: &Policy::builtin(),
                cluster: Some((&cluster, &cluster_id(&cluster))),
                decision: Decision {
                    rewritten: Some(rewritten.clone().into()),
                    changed,
                    ..Decision::default()
                },
            });
            record.cluster = held.then(|| cluster.into());
            log.append(&record).unwrap();
        }

        let found = Decisions::new(Reader::new(vec![directory.path().join("log")]).unwrap()).map(|found| {
            let (record, cluster) = found.ok()?;
            assert_eq!((&record.job, &record.final_job()), (&job, &rewritten));
            Some(cluster?.name.clone())
        });
        assert_eq!(
            Vec::from_iter(found),
            [Some("held"), Some("beside"), None, Some("held")].map(|name| name.map(Text::from))
        );
    }
}
