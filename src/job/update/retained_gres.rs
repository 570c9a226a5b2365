//! GPUs that Slurm still grants a job after an update has taken them out of its request.
//!
//! Slurm shows no trace of them. So that later updates are judged with them too, the request keeps a
//! note with a count of 0, which Slurm passes over: `gres/kept:2xa100:0`.

use std::collections::HashSet;

use super::data::{Keeps, Update};
use super::retained_cpus::NOTE;
use crate::cluster::Text;
use crate::job::{Asked, Field, Job, Resource, TRES_LISTS, TresList};

#[derive(Clone, Debug, PartialEq)]
struct Retained {
    field: Field,
    gpu_type: Option<Text>,
    count: u64,
}

impl Update {
    /// `job` with the GPUs that Slurm will keep, if it keeps any.
    pub(super) fn with_retained(&self, job: &Job) -> Option<Job> {
        let retained = self.retained(job);
        (!retained.is_empty()).then(|| extended(job, &retained, Resource::gpus))
    }

    /// `job` with a note of each retained GPU, and no other such note.
    pub fn with_notes(&self, job: &Job) -> Job {
        let note = |gpu_type: Option<&str>, count| {
            Resource::new(NOTE, Some(&format!("{count}x{}", gpu_type.unwrap_or_default())), 0)
        };
        extended(job, &self.retained(job), note)
    }

    fn retained(&self, job: &Job) -> Vec<Retained> {
        let mut held: Vec<_> = TRES_LISTS.iter().flat_map(|field| held(&self.old, field)).collect();
        match self.keeps {
            Keeps::Nothing => held.clear(),
            Keeps::AllIfNoGres => {
                let by_ratio = Asked::of(job).is_ok_and(|asked| asked.gpus > 0);
                if by_ratio || TRES_LISTS.iter().any(|field| job.asks_for_gres(field)) {
                    held.clear();
                }
            }
            Keeps::OtherModels => {
                for field in TRES_LISTS {
                    let emptied = !job.asks_for_gres(field)
                        && (self.sets.contains(field) || !job.same(&self.old, field));
                    let named: HashSet<_> = live(job, field)
                        .filter(|item| item.is_gpu())
                        .map(|item| item.kind.as_deref())
                        .collect();
                    held.retain(|old| {
                        old.field != field || !(emptied || named.contains(&old.gpu_type.as_deref()))
                    });
                }
            }
        }
        held
    }
}

impl Job {
    /// The names of what the TRES lists ask for besides GPUs and CPUs.
    pub(super) fn other_gres(&self) -> impl Iterator<Item = &str> {
        let items = TRES_LISTS.iter().flat_map(|field| live(self, field));
        items.filter(|item| !item.is_gpu() && !item.is_cpus()).map(|item| item.name.as_str())
    }

    /// Whether it has a note of kept GPUs. A forged one could make the real ones seem harmless.
    pub fn has_notes(&self) -> bool {
        TRES_LISTS.iter().flat_map(|field| self.resources(field)).any(is_note)
    }

    /// Whether one of the four TRES lists asks for any GRES at all.
    pub fn asks_for_gres(&self, field: Field) -> bool {
        live(self, field).any(|item| !item.is_cpus() && !item.name.starts_with("license/"))
    }
}

fn is_note(item: &Resource) -> bool {
    item.name == NOTE && item.count == 0
}

fn live(job: &Job, field: Field) -> impl Iterator<Item = &Resource> {
    job.resources(field).iter().filter(|item| item.count > 0)
}

/// The GPUs that a list asks for or has a note of.
fn held(job: &Job, field: Field) -> impl Iterator<Item = Retained> {
    job.resources(field).iter().filter(|item| item.is_gpu() || is_note(item)).filter_map(move |item| {
        let (gpu_type, count) = if is_note(item) {
            let (count, gpu_type) = item.kind.as_ref()?.split_once('x')?;
            (Some(gpu_type).filter(|name| !name.is_empty()), count.parse().ok()?)
        } else {
            (item.kind.as_deref(), item.count)
        };
        (count > 0).then(|| Retained { field, gpu_type: gpu_type.map(Text::new), count })
    })
}

/// `job` without its notes, and with an `item` for each of `retained`.
fn extended(job: &Job, retained: &[Retained], item: impl Fn(Option<&str>, u64) -> Resource) -> Job {
    let mut job = job.clone();
    for field in TRES_LISTS {
        let added = retained.iter().filter(|kept| kept.field == field);
        let added = added.map(|kept| item(kept.gpu_type.as_deref(), kept.count));
        TresList::replace(job.tres_mut(field), is_note, []);
        TresList::replace(job.tres_mut(field), |_| false, added);
    }
    job
}
