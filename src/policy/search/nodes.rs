//! A cluster's nodes by kind, so that a search tries each kind once and not each node.

use std::collections::{HashMap, HashSet};

use crate::cluster::{Cluster, Partition, Shape, Text};
use crate::hostlist::{self, HostList};
use crate::job::{Job, constraint};

pub struct Nodes<'a> {
    cluster: &'a Cluster,
    pub kinds: Vec<Kind<'a>>,
    /// The kind of each shape.
    of_shape: Vec<usize>,
}

/// Nodes with the same GPUs and CPUs, and about the same memory.
pub struct Kind<'a> {
    shape: &'a Shape,
    pub cpus: u64,
    pub sockets: u64,
    /// The most of any.
    pub memory: u64,
}

impl Kind<'_> {
    /// A node's GPUs of one type, or with `None` of all.
    pub fn gpus(&self, gpu_type: Option<&str>) -> u64 {
        let of_type =
            self.shape.gpus.iter().filter(|gpus| gpu_type.is_none() || gpus.model.as_deref() == gpu_type);
        of_type.map(|gpus| u64::from(gpus.count)).sum()
    }

    fn cards(&self) -> Vec<(&Option<Text>, u32)> {
        self.shape.gpus.iter().map(|gpus| (&gpus.model, gpus.count)).collect()
    }
}

impl<'a> Nodes<'a> {
    pub fn of(cluster: &'a Cluster) -> Self {
        let (mut kinds, mut known) = (Vec::<Kind>::new(), HashMap::new());
        let kind = |shape: &'a Shape| {
            let cards: Vec<_> = shape.gpus.iter().map(|gpus| (&gpus.model, gpus.count)).collect();
            let dropped = shape.memory.max(1).ilog2().saturating_sub(2);
            let at = *known
                .entry((cards, shape.cpus, shape.sockets, shape.memory >> dropped << dropped))
                .or_insert_with(|| {
                    kinds.push(Kind {
                        shape,
                        cpus: shape.cpus.into(),
                        sockets: shape.sockets.into(),
                        memory: 0,
                    });
                    kinds.len() - 1
                });
            kinds[at].memory = kinds[at].memory.max(shape.memory);
            at
        };
        let of_shape = cluster.shapes.iter().map(kind).collect();
        Self { cluster, kinds, of_shape }
    }

    /// For each kind, the nodes that the job's lists and constraint leave it, and those that it must have.
    pub fn choice(&self, job: &Job, partition: &Partition) -> Option<Vec<(u64, u64)>> {
        let hosts = |list: &Option<Text>| match list {
            Some(list) => HostList::parse(list)
                .ok()
                .filter(|list| list.is_within(1 << 16))
                .map(|list| list.iter().collect()),
            None => Some(HashSet::new()),
        };
        let (excluded, listed) = (hosts(&job.excluded_nodes)?, hosts(&job.required_nodes)?);
        let is_pool = job.max_nodes.is_some_and(|most| listed.len() > most as usize);
        let mut choice = vec![(0, 0); self.kinds.len()];
        for &at in &partition.shapes {
            let (shape, (usable, required)) = (&self.cluster.shapes[at], &mut choice[self.of_shape[at]]);
            if job.constraint.as_ref().is_some_and(|wanted| !constraint::admits(wanted, &shape.features)) {
                continue;
            }
            if excluded.is_empty() && listed.is_empty() {
                *usable += u64::from(shape.count);
                continue;
            }
            for node in HostList::parse(&shape.nodes).ok()?.iter().filter(|node| !excluded.contains(node)) {
                *usable += u64::from(!is_pool || listed.contains(&node));
                *required += u64::from(!is_pool && listed.contains(&node));
            }
        }
        let required: u64 = choice.iter().map(|(_, required)| required).sum();
        (is_pool || required == listed.len() as u64).then_some(choice)
    }

    fn kinds_in(&self, partition: &Partition) -> Vec<usize> {
        let mut kinds: Vec<_> = partition.shapes.iter().map(|&at| self.of_shape[at]).collect();
        kinds.sort_unstable();
        kinds.dedup();
        kinds
    }

    /// The GPU types of these partitions.
    pub fn types(&self, partitions: &[&Partition]) -> Vec<&'a str> {
        let kinds = partitions.iter().flat_map(|partition| self.kinds_in(partition));
        let mut types: Vec<_> = kinds
            .flat_map(|kind| &self.kinds[kind].shape.gpus)
            .filter_map(|gpus| gpus.model.as_deref())
            .collect();
        types.sort_unstable();
        types.dedup();
        types
    }

    /// The kinds of a partition, each alone if they are to be `apart`, or else together with those of like GPUs.
    pub fn classes(&self, partition: &Partition, apart: bool) -> Vec<Vec<usize>> {
        let mut kinds = self.kinds_in(partition);
        kinds.sort_by_cached_key(|&kind| self.kinds[kind].cards());
        let classes =
            kinds.chunk_by(|&one, &other| !apart && self.kinds[one].cards() == self.kinds[other].cards());
        classes.map(<[_]>::to_vec).collect()
    }

    /// The nodes of some kinds in some partitions as a list, and how many they are. `None` if there are none.
    pub fn list(&self, parts: &[(&Partition, Vec<usize>)]) -> Option<(Text, u64)> {
        let shapes = parts.iter().flat_map(|(partition, kinds)| {
            partition.shapes.iter().filter(|&&at| kinds.contains(&self.of_shape[at]))
        });
        let lists = shapes.filter_map(|&at| HostList::parse(&self.cluster.shapes[at].nodes).ok());
        let mut names: Vec<_> = lists.flat_map(|list| Vec::from_iter(list.iter())).collect();
        names.sort_by(|one, other| (one.len(), one).cmp(&(other.len(), other)));
        names.dedup();
        (!names.is_empty()).then(|| (hostlist::fold(&names).into(), names.len() as u64))
    }
}
