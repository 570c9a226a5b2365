//! A cluster's nodes by name, feature, hardware and partition. Once it is built, no question costs
//! more than a few passes over a bitmap, however unlike the nodes are.

use std::borrow::Cow;
use std::collections::{HashMap, VecDeque};
use std::ops::Range;
use std::sync::Mutex;

use smallvec::SmallVec;

use super::data::{Gpus, Partition, Shape, Share, Text};
use super::names::Names;
use super::node_set::NodeSet;
use super::ranking::Ranking;
use crate::hostlist::{self, HostList, MAX_HOSTS, Span};

/// A feature with more runs of nodes than this, and a list with more, is worth keeping as a bitmap.
const FEW_RUNS: usize = 32;
/// How many long lists are kept.
const REMEMBERED: usize = 8;

pub struct Index {
    names: Names,
    all: NodeSet,
    none: NodeSet,
    partitions: Vec<NodeSet>,
    hardware: Vec<Hardware>,
    gpu_types: Vec<Text>,
    memory: Ranking,
    features: HashMap<Text, Members>,
    limits_memory_per_cpu: bool,
    /// A job's lists are read for each of its trial runs, its array's tasks and its record.
    recent: Mutex<VecDeque<(Box<str>, Named)>>,
}

/// Nodes that differ at most in their memory, features and partitions.
#[derive(Debug)]
pub struct Hardware {
    pub nodes: NodeSet,
    pub cpus: u32,
    pub sockets: u32,
    pub threads: u32,
    pub gpus: Vec<Gpus>,
    pub shares: Vec<Share>,
    pub explicit_gpus: bool,
}

/// What a node list comes to.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Named {
    /// Slurm surely takes these to be in the list.
    pub nodes: NodeSet,
    /// And no others.
    pub is_complete: bool,
    /// The most nodes that Slurm may take it for.
    pub most: u64,
}

/// A bitmap for each of many thousand host features would fill the memory.
enum Members {
    Few(SmallVec<[Range<usize>; 1]>),
    Many(NodeSet),
}

impl Index {
    pub(super) fn new(shapes: &[Shape], partitions: &[Partition]) -> Self {
        let mut room = MAX_HOSTS;
        let spans_of = |shape: &Shape| {
            let list = HostList::parse(&shape.nodes).ok().filter(|list| list.is_within(room));
            room -= list.as_ref().map_or(0, HostList::weight);
            list.map_or_else(Vec::new, |list| list.spans())
        };
        let spans: Vec<_> = shapes.iter().map(spans_of).collect();
        let names = Names::new(spans.concat());
        let runs: Vec<Vec<_>> =
            spans.iter().map(|spans| spans.iter().map(|span| names.find(span)).collect()).collect();
        let nodes_of = |partition: &Partition| {
            partition.shapes.iter().filter_map(|&shape| runs.get(shape)).flatten().cloned().collect()
        };
        let placed = || shapes.iter().zip(runs.iter().map(Vec::as_slice));
        let memory = placed().flat_map(|(shape, runs)| runs.iter().map(|run| (run.clone(), shape.memory)));
        let hardware = group_by_hardware(placed());
        let mut gpu_types: Vec<_> =
            hardware.iter().flat_map(|alike| &alike.gpus).filter_map(|gpus| gpus.model.clone()).collect();
        gpu_types.sort_unstable();
        gpu_types.dedup();
        Self {
            names,
            all: runs.iter().flatten().cloned().collect(),
            none: NodeSet::default(),
            partitions: partitions.iter().map(nodes_of).collect(),
            hardware,
            gpu_types,
            memory: Ranking::new(&Vec::from_iter(memory)),
            features: group_by_feature(placed()),
            limits_memory_per_cpu: partitions.iter().any(|partition| partition.max_memory_per_cpu.is_some()),
            recent: Mutex::default(),
        }
    }

    pub fn all(&self) -> &NodeSet {
        &self.all
    }

    pub(super) fn partition(&self, position: Option<usize>) -> &NodeSet {
        position.and_then(|position| self.partitions.get(position)).unwrap_or(&self.none)
    }

    /// In the order of the shapes.
    pub fn hardware(&self) -> &[Hardware] {
        &self.hardware
    }

    /// Sorted.
    pub fn gpu_types(&self) -> &[Text] {
        &self.gpu_types
    }

    /// Some partition has a `MaxMemPerCPU`.
    pub fn limits_memory_per_cpu(&self) -> bool {
        self.limits_memory_per_cpu
    }

    /// Takes the nodes with fewer MB out of `nodes`.
    pub fn keep_with_memory(&self, nodes: &mut NodeSet, least: u64) {
        self.memory.keep_at_least(nodes, least);
    }

    /// The MB of the smallest and of the largest of `nodes`.
    pub fn memory_range(&self, nodes: &NodeSet) -> [u64; 2] {
        if nodes.is_empty() { [0, 0] } else { self.memory.range(nodes) }
    }

    /// `None` if no node has it.
    pub fn feature(&self, name: &str) -> Option<Cow<'_, NodeSet>> {
        Some(match self.features.get(name)? {
            Members::Few(runs) => Cow::Owned(runs.iter().cloned().collect()),
            Members::Many(nodes) => Cow::Borrowed(nodes),
        })
    }

    /// As a node list.
    pub fn fold(&self, nodes: &NodeSet) -> String {
        self.names.fold(nodes)
    }

    /// Reads a node list.
    pub fn named(&self, list: &str) -> Named {
        // Where another thread has the lock, reading the list again is better than waiting.
        let recent = || self.recent.try_lock().ok();
        let known =
            recent().and_then(|recent| Some(recent.iter().find(|(text, _)| **text == *list)?.1.clone()));
        known.unwrap_or_else(|| {
            let Some(hosts) = HostList::parse(list).ok().filter(|hosts| hosts.is_within(MAX_HOSTS)) else {
                return Named { most: u64::MAX, ..Named::default() };
            };
            let spans = hosts.spans();
            let (is_long, named) = (spans.len() > FEW_RUNS, self.look_up(spans));
            if is_long && let Some(mut recent) = recent() {
                recent.truncate(REMEMBERED - 1);
                recent.push_front((list.into(), named.clone()));
            }
            named
        })
    }

    fn look_up(&self, spans: Vec<Span>) -> Named {
        let (mut nodes, mut unknown) = (NodeSet::default(), 0_u64);
        for span in hostlist::merged(spans) {
            if !span.prefix.contains('{') {
                let found = self.names.find(&span);
                unknown = unknown.saturating_add((span.count() - found.len()) as u64);
                nodes.insert(found);
                continue;
            }
            // Of Slurm's functions, the others need the network's topology.
            let feature = span.prefix.strip_prefix("feature{").and_then(|rest| rest.strip_suffix('}'));
            match feature.filter(|_| span.digits == 0).and_then(|name| self.feature(name)) {
                Some(with_feature) => nodes |= &with_feature,
                None => unknown = u64::MAX,
            }
        }
        Named { is_complete: unknown == 0, most: unknown.saturating_add(nodes.len() as u64), nodes }
    }
}

impl Hardware {
    /// A node's GPUs of one type, or with `None` of all.
    pub fn gpus_of(&self, gpu_type: Option<&str>) -> u64 {
        let chosen = self.gpus.iter().filter(|gpus| gpu_type.is_none() || gpus.model.as_deref() == gpu_type);
        chosen.map(|gpus| u64::from(gpus.count)).sum()
    }
}

fn group_by_hardware<'a>(shapes: impl Iterator<Item = (&'a Shape, &'a [Range<usize>])>) -> Vec<Hardware> {
    let (mut groups, mut known) = (Vec::<Hardware>::new(), HashMap::new());
    for (&Shape { cpus, sockets, threads, ref gpus, ref shares, explicit_gpus, .. }, runs) in shapes {
        let at = *known.entry((cpus, sockets, threads, gpus, shares, explicit_gpus)).or_insert(groups.len());
        if at == groups.len() {
            let (nodes, gpus, shares) = (NodeSet::default(), gpus.clone(), shares.clone());
            groups.push(Hardware { nodes, cpus, sockets, threads, gpus, shares, explicit_gpus });
        }
        runs.iter().for_each(|run| groups[at].nodes.insert(run.clone()));
    }
    groups
}

fn group_by_feature<'a>(
    shapes: impl Iterator<Item = (&'a Shape, &'a [Range<usize>])>,
) -> HashMap<Text, Members> {
    let mut features = HashMap::<Text, Members>::new();
    for (shape, runs) in shapes {
        for name in &shape.features {
            let members = features.entry(name.clone()).or_insert(Members::Few(SmallVec::new()));
            runs.iter().for_each(|run| members.insert(run.clone()));
        }
    }
    features
}

impl Members {
    fn insert(&mut self, run: Range<usize>) {
        match self {
            Self::Few(runs) if runs.len() < FEW_RUNS => runs.push(run),
            Self::Few(runs) => *self = Self::Many(runs.drain(..).chain([run]).collect()),
            Self::Many(nodes) => nodes.insert(run),
        }
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;

    /// Each node has a shape of its own, and as many MB as its name has bytes, times its number.
    fn index(hosts: &BTreeSet<String>) -> Index {
        let shape = |host: &String| Shape { nodes: host.clone(), memory: memory(host), ..Shape::default() };
        Index::new(&Vec::from_iter(hosts.iter().map(shape)), &[])
    }

    fn memory(host: &str) -> u64 {
        host.len() as u64 * (Span::of(host).first % 50)
    }

    fn hosts(list: &str) -> BTreeSet<String> {
        HostList::parse(list).unwrap().iter().collect()
    }

    fn list(random: &mut fastrand::Rng) -> String {
        let forms = [
            "n[#]",
            "n[0#]",
            "n0[#]",
            "n1[#,#]",
            "r[1-2]n[#]",
            "n[#]-ib",
            "n[1-2][#]",
            "[#]",
            "login",
            "n7",
            "n12345678901234567[#]",
        ];
        let items: Vec<_> = (0..random.usize(1..6)).map(|_| random.choice(forms).unwrap()).collect();
        let range = |c: char| {
            let first = random.u32(..120);
            if c == '#' { format!("{first}-{}", first + random.u32(..90)) } else { c.to_string() }
        };
        items.join(",").chars().map(range).collect()
    }

    #[test]
    fn it_agrees_with_the_expanded_lists() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..150 {
            let (all, typed) = (hosts(&list(&mut random)), list(&mut random));
            let (index, listed) = (index(&all), hosts(&typed));
            let mut expected = &all & &listed;
            let Named { mut nodes, is_complete, most } = index.named(&typed);
            assert_eq!(index.named(&typed).nodes, nodes);
            assert_eq!(hosts(&index.fold(&nodes)), expected, "{typed}");
            assert_eq!((is_complete, most), (listed.is_subset(&all), listed.len() as u64), "{typed}");

            let least = random.u64(..150);
            index.keep_with_memory(&mut nodes, least);
            expected.retain(|host| memory(host) >= least);
            assert_eq!(hosts(&index.fold(&nodes)), expected);
            let amounts = || expected.iter().map(|host| memory(host));
            assert_eq!(
                index.memory_range(&nodes),
                [amounts().min(), amounts().max()].map(|end| end.unwrap_or(0))
            );
        }
    }

    #[test]
    fn a_function_that_only_slurm_can_read_may_name_any_nodes() {
        let shape = Shape { nodes: "n[1-3]".into(), features: vec!["ib".into()], ..Shape::default() };
        let index = Index::new(&[shape], &[]);
        let most = ["feature{ib}", "feature{ib},n1,m1", "feature{new}", "block{b1}", "n["]
            .map(|list| index.named(list).most);
        assert_eq!(most, [3, 4, u64::MAX, u64::MAX, u64::MAX]);
    }
}
