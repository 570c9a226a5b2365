//! `clusters/ID.json`: a copy of each Cluster, for logs whose first line was cut off.

use std::path::Path;
use std::{fs, io};

use crate::cluster::{Cluster, Text};
use crate::conf;
use crate::record::log::Directory;

const DIRECTORY: &str = "clusters";

/// How many copies are kept.
const KEPT: usize = 64;

/// Tells this cluster from any other.
pub fn cluster_id(cluster: &Cluster) -> Text {
    crate::digest(&serde_json::to_vec(cluster).unwrap_or_default(), 16).into()
}

/// Saves a copy of `cluster` in the records' directory, and removes the oldest copies.
pub fn keep_cluster(records: &Path, id: &str, cluster: &Cluster) -> io::Result<()> {
    let path = records.join(DIRECTORY);
    let directory = Directory::create(&path)?;
    directory.replace(&format!("{id}.json"), &serde_json::to_vec(cluster)?)?;
    let mut copies: Vec<_> = (fs::read_dir(&path)?.flatten())
        .filter_map(|entry| {
            Some((entry.metadata().ok()?.modified().ok()?, entry.file_name().into_string().ok()?))
        })
        .filter(|(_, name)| name.strip_suffix(".json").is_some_and(|other| other != id && is_id(other)))
        .collect();
    copies.sort();
    copies.iter().rev().skip(KEPT - 1).try_for_each(|(_, name)| directory.remove(name))
}

/// The copy that lies beside the log `log`.
pub(super) fn find_cluster(log: &Path, id: &str) -> Option<Cluster> {
    let path = is_id(id).then(|| log.with_file_name(DIRECTORY).join(format!("{id}.json")))?;
    serde_json::from_slice(&conf::load_file(&path).ok()?).ok()
}

fn is_id(text: &str) -> bool {
    text.len() == 16 && text.bytes().all(|byte| byte.is_ascii_hexdigit())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_so_many_copies_are_kept() {
        let records = tempfile::tempdir().unwrap();
        for number in 0..KEPT + 5 {
            let cluster = Cluster { name: number.to_string().into(), ..Cluster::default() };
            let id = cluster_id(&cluster);
            keep_cluster(records.path(), &id, &cluster).unwrap();
            assert_eq!(find_cluster(&records.path().join("log"), &id), Some(cluster));
        }
        assert_eq!(fs::read_dir(records.path().join(DIRECTORY)).unwrap().count(), KEPT);
    }
}
