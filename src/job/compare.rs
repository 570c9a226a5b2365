//! Whether two jobs agree in a field.

use std::collections::{BTreeMap, BTreeSet};

use super::data::{Field, Fields, Job, TRES_LISTS};
use super::licenses;
use super::tres::TresList;
use crate::cluster::Text;
use crate::hostlist::HostList;

impl Job {
    /// Whether the field means the same in both jobs, however it is spelt.
    pub fn same(&self, other: &Self, field: Field) -> bool {
        self.identical(other, field) || self.equivalent(other, field)
    }

    /// The fields that differ in meaning.
    pub fn differences(&self, other: &Self) -> Fields {
        Fields::all().iter().filter(|&field| !self.same(other, field)).collect()
    }

    fn equivalent(&self, other: &Self, field: Field) -> bool {
        fn text(field: &Option<Text>) -> &str {
            field.as_deref().unwrap_or_default()
        }
        match field {
            Field::Partitions => {
                BTreeSet::from_iter(self.partition_names()) == other.partition_names().collect()
            }
            Field::Licenses => licenses::same(text(&self.licenses), text(&other.licenses)),
            Field::RequiredNodes => same_hosts(text(&self.required_nodes), text(&other.required_nodes)),
            Field::ExcludedNodes => same_hosts(text(&self.excluded_nodes), text(&other.excluded_nodes)),
            _ if TRES_LISTS.contains(field) => {
                counts(self.tres(field)).is_some_and(|ours| Some(ours) == counts(other.tres(field)))
            }
            _ => false,
        }
    }
}

/// How much a list asks for of each resource and type. `None` if it cannot be read.
fn counts(list: Option<&TresList>) -> Option<BTreeMap<(&str, Option<&str>), u64>> {
    let items = list.map_or(Ok(&[][..]), TresList::checked).ok()?;
    // Slurm skips a count of zero, and of repeats heeds the last.
    let counted = items.iter().filter(|item| item.count > 0 && !item.is_cpus());
    Some(counted.map(|item| ((item.name.as_str(), item.kind.as_deref()), item.count)).collect())
}

fn same_hosts(ours: &str, theirs: &str) -> bool {
    // Longer lists are not worth expanding under slurmctld's locks, and are taken to differ.
    const LONGEST: usize = 4096;
    let hosts = |text| {
        let list = HostList::parse(text).ok().filter(|list| list.is_within(LONGEST))?;
        Some(list.iter().collect::<BTreeSet<_>>())
    };
    ours.is_empty() == theirs.is_empty() && hosts(ours).is_some_and(|ours| Some(ours) == hosts(theirs))
}
