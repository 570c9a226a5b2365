//! The choices in a request that advice may change, and how much each change takes from the user.

use crate::cluster::{Cluster, Partition};
use crate::job::{Asked, Field, Job, Resource, Sharing};
use crate::policy::search::edits::{name_type, put_gpus, put_partitions};

/// Of a cluster with more GPU types or partitions, the rest are not tried.
const MOST_CHOICES: usize = 12;

// How far each change departs from the request. They add up.
const NARROWER: u32 = 1;
const WITH_A_GPU: u32 = 2;
const CPU_JOB_ELSEWHERE: u32 = 4;
const LOWER_AMOUNTS: u32 = 5;
const NOT_EXCLUSIVE: u32 = 7;
const ON_ANY_NODE: u32 = 13;
const OTHER_TYPE: u32 = 27;
const OTHER_PARTITION: u32 = 55;

#[derive(Clone, Copy, Default)]
pub struct Variant<'a> {
    partition: Option<&'a Partition>,
    adds_gpu: bool,
    pub gpu_type: Option<&'a str>,
    shares_nodes: bool,
    drops_spread: bool,
    /// Without the job's constraint and list of nodes.
    on_any_node: bool,
    pub lowers_amounts: bool,
}

/// What can be tried for `job`, the nearest first. `types` are the cluster's.
pub fn variants<'a>(job: &Job, asked: &Asked, cluster: &'a Cluster, types: &[&'a str]) -> Vec<Variant<'a>> {
    let mut all = vec![(0, Variant::default())];
    let mut combine = |changes: Vec<(u32, &dyn Fn(Variant<'a>) -> Variant<'a>)>| {
        let changed = changes
            .iter()
            .flat_map(|(more, change)| all.iter().map(move |&(far, to)| (far + more, change(to))));
        all.extend(Vec::from_iter(changed));
    };
    combine(vec![(LOWER_AMOUNTS, &|to| Variant { lowers_amounts: true, ..to })]);
    if job.spread {
        combine(vec![(NARROWER, &|to| Variant { drops_spread: true, ..to })]);
    }
    if job.sharing == Some(Sharing::Exclusive) {
        // Whole nodes may have been the job's way to ask for GPUs.
        combine(vec![(NOT_EXCLUSIVE, &|to| Variant { shares_nodes: true, adds_gpu: asked.gpus == 0, ..to })]);
    }
    if job.constraint.is_some() || job.prefer.is_some() || job.required_nodes.is_some() {
        combine(vec![(ON_ANY_NODE, &|to| Variant { on_any_node: true, ..to })]);
    }

    // Slurm gives no job both a GPU and a share of one.
    let may_add_gpu = asked.gpus == 0 && asked.shares == 0;
    let types = types.iter().take(MOST_CHOICES).map(|&name| Some(name));
    let gpus: Vec<_> = match asked.types.as_slice() {
        [] if may_add_gpu => {
            types.map(|name| (WITH_A_GPU + NARROWER, name)).chain([(WITH_A_GPU, None)]).collect()
        }
        [] => vec![],
        [only] if only.name.is_none() => types.map(|name| (NARROWER, name)).collect(),
        [only] => types.filter(|name| *name != only.name.as_deref()).map(|name| (OTHER_TYPE, name)).collect(),
        _ => types.map(|name| (OTHER_TYPE, name)).collect(),
    };
    let with_gpus = gpus.iter().flat_map(|&(more, gpu_type)| {
        all.iter().map(move |&(far, to)| (far + more, Variant { gpu_type, adds_gpu: asked.gpus == 0, ..to }))
    });
    all.extend(Vec::from_iter(with_gpus));

    // Only Slurm knows where other GRES are, and which partitions a reservation or a QOS goes with. Nor
    // is it known who may use a partition, so of those that the job does not name, only the default one is tried.
    let may_move = !job.has_other_gres() && job.reservation.is_none() && !job.given(Field::Qos);
    let own: Vec<_> = job.destinations(cluster).map(|partition| partition.name.clone()).collect();
    let distance = |partition: &Partition| match own.contains(&partition.name) {
        true => (own.len() > 1).then_some(NARROWER),
        false if !may_move || !partition.is_default || partition.is_closed => None,
        false if asked.gpus == 0 && job.sharing != Some(Sharing::Exclusive) => Some(CPU_JOB_ELSEWHERE),
        false => Some(OTHER_PARTITION),
    };
    let mut partitions: Vec<_> =
        cluster.partitions.iter().filter_map(|to| Some((distance(to)?, to))).collect();
    partitions.sort_by_key(|(far, partition)| (*far, !partition.is_default));
    let moved = partitions.iter().take(MOST_CHOICES).flat_map(|&(more, partition)| {
        let stays_as_it_is = move |(_, to): &&(u32, Variant)| more != CPU_JOB_ELSEWHERE || !to.adds_gpu;
        all.iter()
            .filter(stays_as_it_is)
            .map(move |&(far, to)| (far + more, Variant { partition: Some(partition), ..to }))
    });
    all.extend(Vec::from_iter(moved));
    all.sort_by_key(|(far, _)| *far);
    all.into_iter().map(|(_, variant)| variant).collect()
}

impl Variant<'_> {
    pub fn of(&self, job: &Job, cluster: &Cluster) -> Option<Job> {
        let mut job = job.clone();
        if let Some(partition) = self.partition {
            put_partitions(&mut job, &[partition]);
        }
        if self.shares_nodes {
            job.sharing = None;
        }
        job.spread &= !self.drops_spread;
        if self.on_any_node {
            (job.constraint, job.prefer, job.required_nodes) = (None, None, None);
        }
        if self.adds_gpu {
            let by_node =
                !cluster.select.takes_gpus_option() || job.min_nodes > Some(1) || job.max_nodes > Some(1);
            let field = if by_node { Field::TresPerNode } else { Field::TresPerJob };
            put_gpus(&mut job, field, [Resource::gpus(None, 1)]);
        }
        if let Some(gpu_type) = self.gpu_type {
            let asked = Asked::of(&job).ok()?;
            name_type(&mut job, &asked, gpu_type);
        }
        Some(job)
    }
}
