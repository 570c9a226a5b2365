//! The nodes of a partition that can take a job, summed up.

use smallvec::SmallVec;

use super::Bounds;
use crate::cluster::{Cluster, Gpus, Memory, Partition, Shape, Text};
use crate::hostlist::HostList;
use crate::job::{Asked, Field, Job, constraint};

/// Longer node lists are not expanded under slurmctld's locks, which only widens the bounds.
const LONGEST_LIST: usize = 256;

/// Each figure is that of one node: the smallest and the largest.
pub struct Capacity<'a> {
    shapes: SmallVec<[&'a Shape; 8]>,
    pub nodes: u64,
    pub gpus: Bounds,
    pub types: SmallVec<[(&'a Text, Bounds); 4]>,
    pub cpus: Bounds,
    pub memory: Bounds,
}

impl<'a> Capacity<'a> {
    /// `None` if no node can take the job.
    pub fn of(job: &Job, asked: &Asked, cluster: &'a Cluster, partition: &'a Partition) -> Option<Self> {
        let mut shapes: SmallVec<_> =
            cluster.shapes_of(partition).filter(|shape| fits(job, asked, shape)).collect();
        if shapes.len() > 1 && (job.required_nodes.is_some() || job.excluded_nodes.is_some()) {
            keep_listed(job, &mut shapes);
        }
        let mut capacity = Self {
            nodes: shapes.iter().map(|shape| u64::from(shape.count)).sum(),
            gpus: range(&shapes, Shape::all_gpus)?,
            cpus: range(&shapes, |shape| shape.cpus.into())?,
            memory: range(&shapes, |shape| shape.memory)?,
            types: SmallVec::new(),
            shapes,
        };
        for name in
            capacity.shapes.iter().flat_map(|shape| &shape.gpus).filter_map(|gpus| gpus.model.as_ref())
        {
            if capacity.types.iter().all(|(known, _)| *known != name) {
                capacity.types.push((name, range(&capacity.shapes, |shape| count(shape, Some(name)))?));
            }
        }
        Some(capacity)
    }

    /// A node's GPUs of one type, or with `None` of all.
    pub fn gpus_of(&self, gpu_type: Option<&str>) -> Bounds {
        let Some(gpu_type) = gpu_type else { return self.gpus };
        self.types
            .iter()
            .find(|(known, _)| *known == gpu_type)
            .map_or(Bounds::default(), |(_, per_node)| *per_node)
    }

    /// The fewest cores on a socket. Binding may keep a job to one socket, and to one CPU of each core.
    pub fn cores_of_a_socket(&self) -> u64 {
        let cores = |shape: &Shape| u64::from(shape.cpus / shape.threads.max(1) / shape.sockets.max(1));
        range(&self.shapes, cores).map_or(1, |cores| cores.min)
    }

    /// The most sockets on which a node has such GPUs.
    pub fn most_sockets_with(&self, gpu_type: Option<&str>) -> u64 {
        let sockets = |shape: &Shape| match socket_mask(shape, gpu_type) {
            0 => shape.sockets.into(),
            mask => mask.count_ones().into(),
        };
        range(&self.shapes, sockets).map_or(1, |sockets| sockets.max)
    }

    /// The fewest sockets on which a node has such GPUs for a job with `cpus` there.
    pub fn sockets_with(&self, gpu_type: Option<&str>, cpus: u64) -> u64 {
        let sockets = |shape: &Shape| match socket_mask(shape, gpu_type) {
            // Until it registers, a node does not say. Each of several types may well keep to one socket.
            0 if count(shape, gpu_type) < shape.all_gpus() => 1,
            0 if shape.gpus.len() > 1 => u64::MAX,
            0 => cpus,
            mask => mask.count_ones().into(),
        };
        range(&self.shapes, sockets).map_or(1, |sockets| sockets.min)
    }
}

fn fits(job: &Job, asked: &Asked, shape: &Shape) -> bool {
    let memory = match job.memory {
        Some(Memory::PerNode(each)) if job.given(Field::Memory) => each,
        _ => 0,
    };
    asked.types.iter().all(|gpu_type| count(shape, gpu_type.name.as_deref()) >= gpu_type.least_per_node())
        && (job.overcommit || shape.cpus >= job.cpus_per_task.max(job.cpus_per_node).unwrap_or(0))
        && shape.memory >= memory
        // A job whose preference can be met runs under that instead of its constraint.
        && job.constraint.as_ref().is_none_or(|wanted| {
            constraint::admits(wanted, &shape.features)
                || job.prefer.as_ref().is_some_and(|preferred| constraint::admits(preferred, &shape.features))
        })
}

/// Drops the shapes that `-x` excludes altogether, or that `-w` leaves no place for.
fn keep_listed(job: &Job, shapes: &mut SmallVec<[&Shape; 8]>) {
    let parse = |list: &Option<Text>| HostList::parse(list.as_deref()?).ok();
    let excluded = parse(&job.excluded_nodes);
    let most = job.max_nodes.or(job.tasks).map(|most| most as usize);
    let required = parse(&job.required_nodes)
        .filter(|list| list.is_within(LONGEST_LIST))
        .map(|list| list.iter().collect::<std::collections::HashSet<_>>())
        .filter(|hosts| most.is_some_and(|most| most <= hosts.len()));
    shapes.retain(|shape| {
        let Ok(nodes) = HostList::parse(&shape.nodes) else { return true };
        let all_excluded = excluded.as_ref().is_some_and(|excluded| {
            nodes.len() <= excluded.len().min(LONGEST_LIST)
                && nodes.iter().all(|node| excluded.contains(&node))
        });
        !all_excluded && required.as_ref().is_none_or(|hosts| hosts.iter().any(|host| nodes.contains(host)))
    });
}

fn of_type<'a>(shape: &'a Shape, gpu_type: Option<&'a str>) -> impl Iterator<Item = &'a Gpus> {
    shape.gpus.iter().filter(move |gpus| gpu_type.is_none() || gpus.model.as_deref() == gpu_type)
}

/// 0 if any such GPU is tied to no socket.
fn socket_mask(shape: &Shape, gpu_type: Option<&str>) -> u64 {
    of_type(shape, gpu_type)
        .try_fold(0, |mask, gpus| (gpus.sockets != 0).then_some(mask | gpus.sockets))
        .unwrap_or(0)
}

fn count(shape: &Shape, gpu_type: Option<&str>) -> u64 {
    of_type(shape, gpu_type).map(|gpus| u64::from(gpus.count)).sum()
}

fn range(shapes: &[&Shape], measure: impl Fn(&Shape) -> u64) -> Option<Bounds> {
    shapes.iter().map(|shape| Bounds::exactly(measure(shape))).reduce(Bounds::union)
}
