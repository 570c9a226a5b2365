//! `clusters/`: a copy of each Cluster, for logs whose first lines were cut off. It is either whole, as
//! `ID.json`, or a change to another copy, as `ID.change.json`.

use std::collections::HashSet;
use std::path::Path;
use std::time::SystemTime;
use std::{fs, io};

use super::change::ClusterChange;
use crate::cluster::{Cluster, Text};
use crate::record::log::Directory;
use crate::record::saved::MAX_CLUSTER_BYTES;

const DIRECTORY: &str = "clusters";

/// How many copies are kept, besides those that they are changes to. No chain of changes is longer.
const KEPT: usize = 64;

/// Tells this cluster from any other.
pub fn cluster_id(cluster: &Cluster) -> Text {
    crate::digest(&serde_json::to_vec(cluster).unwrap_or_default(), 16).into()
}

/// Saves a copy of `cluster` in the records' directory, as `change` if it can, and removes the oldest copies.
pub fn keep_cluster(
    records: &Path,
    id: &str,
    cluster: &Cluster,
    change: Option<&ClusterChange>,
) -> io::Result<()> {
    let path = records.join(DIRECTORY);
    let directory = Directory::create(&path)?;
    let can_build_on = |from| chain(&path, from).is_some_and(|(_, changes)| changes.len() + 1 < KEPT);
    match (chain(&path, id), change.filter(|change| can_build_on(&change.from))) {
        // As a change to a later copy, it could close a circle.
        (Some((_, changes)), _) => {
            let name = if changes.is_empty() { whole_name(id) } else { change_name(id) };
            fs::File::open(path.join(name))?.set_modified(SystemTime::now())?;
        }
        (None, Some(change)) => directory.replace(&change_name(id), &serde_json::to_vec(change)?)?,
        (None, None) => directory.replace(&whole_name(id), &serde_json::to_vec(cluster)?)?,
    }
    remove_oldest(&directory, &path, id)
}

fn remove_oldest(directory: &Directory, path: &Path, newest: &str) -> io::Result<()> {
    let copy = |entry: fs::DirEntry| {
        let name = entry.file_name().into_string().ok()?;
        let id = Text::from(name.get(..16).filter(|id| [whole_name(id), change_name(id)].contains(&name))?);
        Some((id == newest, entry.metadata().ok()?.modified().ok()?, id, name)).filter(|copy| is_id(&copy.2))
    };
    let mut copies: Vec<_> = fs::read_dir(path)?.flatten().filter_map(copy).collect();
    copies.sort();
    let mut needed = HashSet::new();
    for (_, _, id, _) in copies.iter().rev().take(KEPT) {
        let mut next = Some(id.clone());
        while let Some(id) = next.filter(|id| needed.insert(id.clone())) {
            next = read::<ClusterChange>(path, &change_name(&id)).map(|change| change.from);
        }
    }
    copies.iter().filter(|copy| !needed.contains(&copy.2)).try_for_each(|copy| directory.remove(&copy.3))
}

/// The copy that lies beside the log `log`.
pub fn find_cluster(log: &Path, id: &str) -> Option<Cluster> {
    let path = log.with_file_name(DIRECTORY);
    let (first, changes) = chain(&path, id)?;
    changes.iter().rev().try_fold(read(&path, &whole_name(&first))?, |cluster, change| change.apply(&cluster))
}

/// The id of a whole copy, and the changes that lead from it to `id`, the last one first.
fn chain(path: &Path, id: &str) -> Option<(Text, Vec<ClusterChange>)> {
    let (mut id, mut changes) = (Text::from(id), Vec::<ClusterChange>::new());
    while is_id(&id) && changes.len() < KEPT {
        if path.join(whole_name(&id)).is_file() {
            return Some((id, changes));
        }
        changes.push(read(path, &change_name(&id))?);
        id.clone_from(&changes.last()?.from);
    }
    None
}

fn read<T: serde::de::DeserializeOwned>(path: &Path, name: &str) -> Option<T> {
    // Whoever reads a log may reach it through links of any owner.
    let directory = Directory::open(&path.canonicalize().ok()?).ok()?;
    serde_json::from_slice(&directory.read(name, MAX_CLUSTER_BYTES).ok()?).ok()
}

fn whole_name(id: &str) -> String {
    format!("{id}.json")
}

fn change_name(id: &str) -> String {
    format!("{id}.change.json")
}

fn is_id(text: &str) -> bool {
    text.len() == 16 && text.bytes().all(|byte| byte.is_ascii_hexdigit())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn numbered(number: usize) -> Cluster {
        Cluster { name: number.to_string().into(), ..Cluster::default() }
    }

    /// Keeps each of the clusters, and returns how many files are left.
    fn keep(numbers: &[usize], as_changes: bool) -> usize {
        let records = tempfile::tempdir().unwrap();
        for (&before, &number) in numbers[..1].iter().chain(numbers).zip(numbers) {
            let (before, cluster) = (numbered(before), numbered(number));
            let change =
                ClusterChange::between(&cluster_id(&before), &before, &cluster).filter(|_| as_changes);
            keep_cluster(records.path(), &cluster_id(&cluster), &cluster, change.as_ref()).unwrap();
            assert_eq!(find_cluster(&records.path().join("log"), &cluster_id(&cluster)), Some(cluster));
        }
        fs::read_dir(records.path().join(DIRECTORY)).unwrap().count()
    }

    #[test]
    fn only_so_many_copies_are_kept() {
        assert_eq!(keep(&Vec::from_iter(0..KEPT + 5), false), KEPT);
        assert!(keep(&Vec::from_iter(0..3 * KEPT + 5), true) < 3 * KEPT);
    }

    #[test]
    fn a_cluster_may_come_back() {
        assert_eq!(keep(&[1, 2, 3, 2, 1, 3], true), 3);
    }
}
