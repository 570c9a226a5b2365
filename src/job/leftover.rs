//! GPUs that Slurm still grants a job after an update has taken them out of its request.
//!
//! Slurm shows no trace of them. So that later updates are judged with them too, the request keeps a
//! note with a count of 0, which Slurm passes over: `gres/kept:2xa100:0`.

use std::collections::HashSet;

use serde::{Deserialize, Serialize};

use super::{Asked, Field, Job, TRES_LISTS, Update};
use crate::cluster::Text;
use crate::gres;

const NOTE: &str = "kept";

/// Which GPUs a release keeps.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Keeps {
    #[default]
    Nothing,
    /// All of them, if the job would be left without any GRES.
    AllIfNoGres,
    /// Each model that the new list does not name, unless that list is empty.
    OtherModels,
}

#[derive(Clone, Debug, PartialEq)]
struct Leftover {
    field: Field,
    model: Option<Text>,
    count: u64,
}

impl Update {
    /// `job` with the GPUs that Slurm will keep, if it keeps any.
    pub(super) fn with_leftovers(&self, job: &Job) -> Option<Job> {
        let leftovers = self.leftovers(job);
        let item = |model: &str, count| {
            format!("gres/gpu{}{model}:{count}", if model.is_empty() { "" } else { ":" })
        };
        (!leftovers.is_empty()).then(|| extended(job, &leftovers, item))
    }

    /// `job` with a note of each leftover, and no other such note.
    pub fn with_notes(&self, job: &Job) -> Job {
        extended(job, &self.leftovers(job), |model, count| format!("gres/{NOTE}:{count}x{model}:0"))
    }

    fn leftovers(&self, job: &Job) -> Vec<Leftover> {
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
                    let named: HashSet<_> =
                        live(job, field).filter(gres::Item::is_gpu).map(|item| item.model).collect();
                    held.retain(|old| {
                        old.field != field || !(emptied || named.contains(&old.model.as_deref()))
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
        items.filter(|item| !item.is_gpu() && item.name != "cpu").map(|item| item.name)
    }

    /// Whether it has a note of kept GPUs. A forged one could make the real ones seem harmless.
    pub fn has_notes(&self) -> bool {
        TRES_LISTS.iter().map(|field| self.tres(field)).any(|list| list.contains(NOTE) && has_note(list))
    }

    /// Whether one of the four TRES lists asks for any GRES at all.
    pub fn asks_for_gres(&self, field: Field) -> bool {
        live(self, field).any(|item| item.name != "cpu" && !item.name.starts_with("license/"))
    }
}

fn is_note(item: &gres::Item) -> bool {
    item.name == NOTE && item.count == 0
}

fn has_note(list: &str) -> bool {
    gres::items(list).flatten().any(|item| is_note(&item))
}

fn live(job: &Job, field: Field) -> impl Iterator<Item = gres::Item<'_>> {
    gres::items(job.tres(field)).flatten().filter(|item| item.count > 0)
}

/// The GPUs that a list asks for or has a note of.
fn held(job: &Job, field: Field) -> impl Iterator<Item = Leftover> {
    gres::items(job.tres(field)).flatten().filter_map(move |item| {
        let (model, count) = if is_note(&item) {
            let (count, model) = item.model?.split_once('x')?;
            (Some(model).filter(|model| !model.is_empty()), count.parse().ok()?)
        } else {
            (item.model, item.count)
        };
        (count > 0 && (item.is_gpu() || is_note(&item))).then(|| Leftover {
            field,
            model: model.map(Text::new),
            count,
        })
    })
}

/// `job` without its notes, and with an item for each leftover.
fn extended(job: &Job, leftovers: &[Leftover], item: impl Fn(&str, u64) -> String) -> Job {
    let extend = |field| {
        let stays =
            job.tres(field).split(',').filter(|text| !text.is_empty() && !has_note(text)).map(String::from);
        let added = leftovers.iter().filter(|kept| kept.field == field);
        let items: Vec<_> = stays
            .chain(added.map(|kept| item(kept.model.as_deref().unwrap_or_default(), kept.count)))
            .collect();
        (!items.is_empty()).then(|| items.join(",").into())
    };
    let mut extended = job.clone();
    TRES_LISTS.iter().for_each(|field| *extended.tres_mut(field) = extend(field));
    extended
}
