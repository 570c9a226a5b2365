//! Appends decisions, so that each file of the log also holds the clusters that they were made for.

use std::borrow::Cow;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::change::ClusterChange;
use super::clusters::{find_cluster, keep_cluster};
use super::compressed::compress;
use super::record::{Counted, FILE, Record};
use crate::cluster::{Cluster, Text};
use crate::record::log::{Log, MAX_LINE_BYTES};

/// A cluster with no more JSON than this is always written whole.
const SMALL_BYTES: usize = 2048;

pub type SharedCluster = Arc<dyn AsRef<Cluster> + Send + Sync>;

pub struct DecisionLog {
    directory: PathBuf,
    log: Log,
    /// A cluster with more JSON than this is compressed, so that it leaves room for decisions.
    plain_bytes: usize,
    /// Whether the end of the log has been searched for `last`, which an earlier process may have written.
    resumed: bool,
    /// The last cluster in the log, and its id.
    last: Option<(Text, SharedCluster)>,
    /// Why the log lacks `last`, if it does.
    pub cluster_error: Option<String>,
}

impl DecisionLog {
    pub fn new(directory: &Path, max_bytes: u64) -> Self {
        let log = Log::new(directory, FILE, max_bytes);
        let plain_bytes = (log.file_bytes() / 4).min(MAX_LINE_BYTES as u64 * 7 / 8) as usize;
        Self {
            directory: directory.into(),
            log,
            plain_bytes,
            resumed: false,
            last: None,
            cluster_error: None,
        }
    }

    /// Appends decisions that were all made for `cluster`, and returns how many. One that is too long is left out.
    pub fn append(
        &mut self,
        cluster: Option<SharedCluster>,
        records: &mut [Record<Counted>],
    ) -> io::Result<u64> {
        let mut lines = Vec::new();
        let mut fitting = records.iter_mut().filter(|record| Log::encode(record, &mut lines).is_ok());
        let Some(first) = fitting.next() else { return Ok(0) };
        let count = 1 + fitting.count() as u64;
        if !std::mem::replace(&mut self.resumed, true) {
            self.last = self.resume();
        }
        let Some((id, shared)) = first.cluster_id.clone().zip(cluster) else {
            // If these begin a file, the next cluster has nothing to build on.
            let mut follows = false;
            self.log.append_lines(|told| {
                follows = told;
                &lines
            })?;
            self.last.take_if(|_| !follows);
            return Ok(count);
        };

        let cluster = (*shared).as_ref();
        let is_same = self.last.as_ref().is_some_and(|(last, _)| *last == id);
        let last = self.last.as_ref().filter(|_| !is_same);
        let change = last.and_then(|(from, old)| ClusterChange::between(from, (**old).as_ref(), cluster));
        let mut introduced = None;
        self.log.append_lines(|follows| {
            let change = change.as_ref().filter(|_| follows);
            let with_cluster = (!(follows && is_same)).then(|| {
                introduce(first, cluster, change, self.plain_bytes)?;
                with_first_line(first, &lines)
            });
            introduced = with_cluster.as_ref().map(|lines| lines.as_ref().err().map(ToString::to_string));
            with_cluster.and_then(Result::ok).map_or(Cow::Borrowed(&lines[..]), Cow::Owned)
        })?;
        if let Some(error) = introduced {
            // Only a spare: the log itself holds the cluster.
            let _ = keep_cluster(&self.directory, &id, cluster, change.as_ref());
            self.last = Some((id, shared));
            self.cluster_error = error;
        }
        Ok(count)
    }

    /// The cluster of the last record in the log.
    fn resume(&mut self) -> Option<(Text, SharedCluster)> {
        // A user's text cannot hold this, since its quotes are escaped.
        const KEY: &[u8] = br#""cluster_id":""#;
        let end = self.log.resume().ok()?;
        let at = end.windows(KEY.len()).rposition(|text| text == KEY)? + KEY.len();
        let id = str::from_utf8(end.get(at..at + 16)?).ok()?;
        Some((id.into(), Arc::new(Box::new(find_cluster(&self.directory.join(FILE), id)?))))
    }
}

/// Puts `cluster` into `record`, in the form that suits its size.
fn introduce(
    record: &mut Record<Counted>,
    cluster: &Cluster,
    change: Option<&ClusterChange>,
    plain_bytes: usize,
) -> io::Result<()> {
    (record.cluster, record.cluster_change, record.cluster_gzip) = (None, None, None);
    let whole = serde_json::to_vec(cluster)?;
    let is_short = |change: &&ClusterChange| {
        serde_json::to_vec(change).is_ok_and(|json| json.len() < whole.len().min(plain_bytes))
    };
    match change.filter(|_| whole.len() > SMALL_BYTES).filter(is_short) {
        Some(change) => record.cluster_change = Some(Box::new(change.clone())),
        None if whole.len() <= plain_bytes => record.cluster = Some(Box::new(cluster.clone())),
        None => record.cluster_gzip = Some(compress(&whole)?),
    }
    Ok(())
}

/// `lines` with `first` in place of the first.
fn with_first_line(first: &Record<Counted>, lines: &[u8]) -> io::Result<Vec<u8>> {
    let mut replaced = Vec::new();
    Log::encode(first, &mut replaced)?;
    replaced.extend(lines.splitn(2, |&byte| byte == b'\n').nth(1).unwrap_or_default());
    Ok(replaced)
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::super::{Decisions, Facts, Judged, cluster_id};
    use super::*;
    use crate::cluster::Shape;
    use crate::policy::Policy;
    use crate::record::log::{Reader, with_rotated};

    fn unlike(count: u64, feature: &str) -> Cluster {
        let shape = |memory| Shape {
            nodes: format!("n{memory}"),
            memory,
            features: vec![feature.into()],
            ..Shape::default()
        };
        Cluster { shapes: (0..count).map(shape).collect(), ..Cluster::default() }
    }

    fn append(log: &mut DecisionLog, cluster: &Cluster) {
        let record = Record::from(Judged {
            time: jiff::Timestamp::UNIX_EPOCH,
            sender: cluster.shapes.len() as u32,
            submission: Default::default(),
            owner: Facts::default(),
            policy: &Policy::builtin(),
            cluster: Some((&Cluster::default(), &cluster_id(cluster))),
            decision: Default::default(),
        });
        assert_eq!(log.append(Some(Arc::new(Box::new(cluster.clone()))), &mut [record]).unwrap(), 1);
        assert_eq!(log.cluster_error, None);
    }

    /// How many records the file has. Each must come with its own cluster.
    fn replayed(file: &Path) -> usize {
        let check = |(record, cluster): (Record, Option<std::rc::Rc<Cluster>>)| {
            assert_eq!(record.sender, Some(cluster.unwrap().shapes.len() as u32));
        };
        Decisions::new(Reader::new(vec![file.into()]).unwrap()).map(Result::unwrap).map(check).count()
    }

    #[test]
    fn each_file_stands_alone_across_restarts_and_rotation() {
        let directory = tempfile::tempdir().unwrap();
        for restart in 0..6 {
            let mut log = DecisionLog::new(directory.path(), 60_000);
            (0..10).for_each(|step| append(&mut log, &unlike(100 + 10 * restart + step, "ib")));
        }
        let files = with_rotated(&directory.path().join(FILE));
        let last = fs::read_to_string(&files[0]).unwrap().lines().last().unwrap().to_owned();
        fs::write(directory.path().join("cut"), last).unwrap();
        assert_eq!(replayed(&directory.path().join("cut")), 1);

        fs::remove_dir_all(directory.path().join("clusters")).unwrap();
        assert!(files.len() > 1);
        assert_eq!(files.iter().map(|file| replayed(file)).sum::<usize>(), 60);
        for file in files {
            let text = fs::read_to_string(file).unwrap();
            assert!(text.lines().skip(1).all(|line| line.contains("cluster_change")));
        }
    }

    #[test]
    fn a_cluster_may_be_longer_than_a_line() {
        let directory = tempfile::tempdir().unwrap();
        append(&mut DecisionLog::new(directory.path(), 1 << 30), &unlike(9, &"x".repeat(MAX_LINE_BYTES / 8)));
        fs::remove_dir_all(directory.path().join("clusters")).unwrap();
        assert_eq!(replayed(&directory.path().join(FILE)), 1);
    }
}
