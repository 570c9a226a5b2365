//! Changes to a request that leave it as if the user had typed it so. Each returns the fields that it changed.

use crate::cluster::{Partition, Text};
use crate::job::{Asked, Field, Fields, Job, Resource, TRES_LISTS, TresList};

/// Makes all the job's GPUs of this type. It must ask for no more than one type.
pub fn name_type(job: &mut Job, asked: &Asked, gpu_type: &str) -> Fields {
    let Some(old) = asked.types.first() else { return Fields::empty() };
    // `--ntasks-per-gpu` has no place for a type, but goes with the total that it implies.
    let counts = [old.per_job, old.per_node, old.per_socket, old.per_task];
    let named = TRES_LISTS.iter().zip(counts).filter(|(_, count)| *count > 0);
    named.flat_map(|(field, count)| put_gpus(job, field, [Resource::gpus(Some(gpu_type), count)])).collect()
}

/// Makes `gpus` all that one of the four lists asks for of GPUs.
pub fn put_gpus(job: &mut Job, field: Field, gpus: impl IntoIterator<Item = Resource>) -> Fields {
    job.rewrite(field, |job| TresList::replace(job.tres_mut(field), Resource::is_gpu, gpus))
}

pub fn put_partitions(job: &mut Job, partitions: &[&Partition]) -> Fields {
    let names: Vec<_> = partitions.iter().map(|partition| partition.name.as_str()).collect();
    job.put(Field::Partitions, |job| &mut job.partitions, Some(Text::from(names.join(","))))
}

pub fn put_nodes(job: &mut Job, least: u64, most: u64) -> Fields {
    let [least, most] = [least, most].map(|count| Some(u32::try_from(count).unwrap_or(u32::MAX)));
    // One at a time, the range would pass through states in which other options follow wrongly.
    job.defaulted.remove(Field::MinNodes);
    job.rewrite(Field::MaxNodes, |job| (job.min_nodes, job.max_nodes) = (least, most)) | Field::MinNodes
}
