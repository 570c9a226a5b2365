//! Rewrites the four TRES lists of a job, and leaves the items that it is not about as they are.

use compact_str::ToCompactString;
use smallvec::SmallVec;

use super::Action;
use crate::cluster::Text;
use crate::gres::{self, Item};
use crate::job::{Asked, Field, Fields, Job, MAX_MODELS, TRES_LISTS, Unreadable};
use crate::policy::value::{Evaluated, fault};

type Models<'a> = SmallVec<[(Option<&'a str>, u64); 2]>;

fn put(job: &mut Job, field: Field, new: Text) -> Fields {
    let new = Some(new).filter(|new| !new.is_empty());
    if *job.tres_mut(field) == new {
        Fields::empty()
    } else {
        job.rewrite(field, |job| *job.tres_mut(field) = new)
    }
}

/// `list` with the `models` of the GRES `name` where the first item that is `dropped` was, or else at its end.
fn replaced<'a>(
    list: &'a str,
    dropped: impl Fn(&Item<'a>) -> bool,
    name: &str,
    mut models: &[(Option<&str>, u64)],
) -> Evaluated<Text> {
    let mut new = Text::default();
    let mut append = |pieces: &[&str]| {
        new.push_str(if new.is_empty() { "" } else { "," });
        pieces.iter().for_each(|piece| new.push_str(piece));
    };
    for item in gres::items(list).map(Some).chain([None]) {
        match item.transpose().map_err(fault)? {
            Some(item) if !dropped(&item) => append(&[&list[item.span]]),
            _ => {
                for (model, count) in std::mem::take(&mut models).iter().filter(|model| model.1 > 0) {
                    let colon = if model.is_some() { ":" } else { "" };
                    append(&[
                        "gres/",
                        name,
                        colon,
                        model.unwrap_or_default(),
                        ":",
                        &count.to_compact_string(),
                    ]);
                }
            }
        }
    }
    Ok(new)
}

/// Gives GPUs another model, in whichever options ask for them. An empty `model` is any model.
pub fn retype(job: &mut Job, action: &Action, model: &str) -> Evaluated<Fields> {
    let new = Some(model).filter(|model| !model.is_empty());
    let concerns = |old: Option<&str>| match action {
        Action::Default => old.is_none(),
        Action::Rename(name) => old == Some(name),
        _ => true,
    };
    let (mut changed, mut has_gpus) = (Fields::empty(), false);
    for field in TRES_LISTS {
        let text = job.tres(field);
        let mut models = Models::new();
        for item in gres::items(text) {
            let item = item.map_err(fault)?;
            // Slurm skips a count of zero, and of repeats heeds the last.
            if item.is_gpu() && item.count > 0 {
                merge(&mut models, item.model, item.count, |_, last| last);
            }
            if models.len() > MAX_MODELS {
                return Err(fault(Unreadable::TooManyModels));
            }
        }
        has_gpus |= !models.is_empty();
        if models.iter().any(|&(old, _)| concerns(old) && old != new) {
            let mut merged = Models::new();
            for &(old, count) in &models {
                merge(&mut merged, if concerns(old) { new } else { old }, count, u64::saturating_add);
            }
            let retyped = replaced(text, Item::is_gpu, "gpu", &merged)?;
            drop((models, merged));
            changed |= put(job, field, retyped);
        }
    }
    if !has_gpus && new.is_some() && concerns(None) {
        // `--ntasks-per-gpu` has no place for a model, but goes with the total that it implies.
        let gpus = Asked::of(job).map_err(fault)?.gpus;
        changed |= ask(job, Field::TresPerJob, new, gpus)?;
    }
    Ok(changed)
}

fn merge<'a>(models: &mut Models<'a>, model: Option<&'a str>, count: u64, combine: fn(u64, u64) -> u64) {
    match models.iter_mut().find(|known| known.0 == model) {
        Some(known) => known.1 = combine(known.1, count),
        None => models.push((model, count)),
    }
}

/// Makes `count` GPUs in `field` the job's whole GPU request. It keeps the model that it named.
pub fn replace(job: &mut Job, field: Field, count: u64) -> Evaluated<Fields> {
    let asked = Asked::of(job).map_err(fault)?;
    let now = if field == Field::TresPerJob { asked.gpus } else { asked.gpus_per_node };
    if now == count && (asked.carrier == Some(field) || count == 0) {
        return Ok(Fields::empty());
    }
    let model = match asked.models.as_slice() {
        [_, _, ..] if count > 0 => return Err(fault("it cannot share out GPUs among several models")),
        [only] => only.name.as_deref(),
        _ => None,
    };
    let mut changed = Fields::empty();
    if job.tasks_per_gpu.is_some() {
        changed |= job.rewrite(Field::Tasks, |job| job.tasks = u32::try_from(asked.tasks).ok());
        changed |= job.rewrite(Field::TasksPerGpu, |job| job.tasks_per_gpu = None);
    }
    for other in TRES_LISTS {
        changed |= ask(job, other, model, if other == field { count } else { 0 })?;
    }
    Ok(changed)
}

/// Makes these the GPUs of one list.
fn ask(job: &mut Job, field: Field, model: Option<&str>, count: u64) -> Evaluated<Fields> {
    let text = replaced(job.tres(field), Item::is_gpu, "gpu", &[(model, count)])?;
    Ok(put(job, field, text))
}

/// Adds GRES other than GPUs to `--gres`, in the place of any of their name, or removes them.
pub fn edit_others(job: &mut Job, action: &Action, items: &str) -> Evaluated<Fields> {
    let mut changed = Fields::empty();
    for (item, field) in gres::items(items)
        .flatten()
        .flat_map(|item| TRES_LISTS.iter().map(move |field| (item.clone(), field)))
    {
        let count = if field == Field::TresPerNode && *action == Action::Add { item.count } else { 0 };
        let old = job.tres(field);
        let text = replaced(old, |old| old.name == item.name, item.name, &[(item.model, count)])?;
        changed |= put(job, field, text);
    }
    Ok(changed)
}
