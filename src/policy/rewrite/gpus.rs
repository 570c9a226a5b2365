//! Rewrites the four TRES lists of a job, and leaves the items that it is not about as they are.

use std::fmt::Write;

use smallvec::SmallVec;

use super::Action;
use crate::cluster::Text;
use crate::gres::{self, Item};
use crate::job::{Asked, Field, Fields, Job};
use crate::policy::value::{Evaluated, fault};

const LISTS: [Field; 4] = [Field::TresPerJob, Field::TresPerNode, Field::TresPerSocket, Field::TresPerTask];

type Models<'a> = SmallVec<[(Option<&'a str>, u64); 2]>;

fn list(job: &mut Job, field: Field) -> &mut Option<Text> {
    match field {
        Field::TresPerJob => &mut job.tres_per_job,
        Field::TresPerNode => &mut job.tres_per_node,
        Field::TresPerSocket => &mut job.tres_per_socket,
        _ => &mut job.tres_per_task,
    }
}

fn put(job: &mut Job, field: Field, new: Text) -> Fields {
    let new = Some(new).filter(|new| !new.is_empty());
    if *list(job, field) == new { Fields::empty() } else { job.rewrite(field, |job| *list(job, field) = new) }
}

/// Appends an item to a list.
fn append(list: &mut Text, name: &str, model: Option<&str>, count: u64) {
    list.push_str(if list.is_empty() { "gres/" } else { ",gres/" });
    list.push_str(name);
    if let Some(model) = model {
        list.push(':');
        list.push_str(model);
    }
    // Writing to a string cannot fail.
    let _ = write!(list, ":{count}");
}

/// The items of `list` that are not `dropped`.
fn without<'a>(list: &'a str, mut dropped: impl FnMut(&Item<'a>) -> bool) -> Evaluated<Text> {
    let mut kept = Text::default();
    for item in gres::items(list) {
        let item = item.map_err(fault)?;
        if !dropped(&item) {
            kept.push_str(if kept.is_empty() { "" } else { "," });
            kept.push_str(&list[item.span]);
        }
    }
    Ok(kept)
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
    for field in LISTS {
        let Some(text) = list(job, field).as_deref() else { continue };
        let mut models = Models::new();
        // Slurm skips a count of zero, and of repeats heeds the last.
        let mut retyped = without(text, |item| {
            if item.is_gpu() && item.count > 0 {
                merge(&mut models, item.model, item.count, |_, last| last);
            }
            item.is_gpu()
        })?;
        has_gpus |= !models.is_empty();
        if models.iter().any(|&(old, _)| concerns(old) && old != new) {
            let mut merged = Models::new();
            for (old, count) in models {
                merge(&mut merged, if concerns(old) { new } else { old }, count, u64::saturating_add);
            }
            merged.into_iter().for_each(|(model, count)| append(&mut retyped, "gpu", model, count));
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
    for other in LISTS {
        changed |= ask(job, other, model, if other == field { count } else { 0 })?;
    }
    Ok(changed)
}

/// Makes these the GPUs of one list.
fn ask(job: &mut Job, field: Field, model: Option<&str>, count: u64) -> Evaluated<Fields> {
    let mut text = without(list(job, field).as_deref().unwrap_or_default(), Item::is_gpu)?;
    if count > 0 {
        append(&mut text, "gpu", model, count);
    }
    Ok(put(job, field, text))
}

/// Adds GRES other than GPUs to `--gres`, in the place of any of their name, or removes them.
pub fn edit_others(job: &mut Job, action: &Action, items: &str) -> Evaluated<Fields> {
    let items = gres::items(items).flatten();
    let mut changed = Fields::empty();
    for field in LISTS {
        let named = |old: &Item| items.clone().any(|item| item.name == old.name);
        let mut text = without(list(job, field).as_deref().unwrap_or_default(), named)?;
        if field == Field::TresPerNode && *action == Action::Add {
            items
                .clone()
                .filter(|item| item.count > 0)
                .for_each(|item| append(&mut text, item.name, item.model, item.count));
        }
        changed |= put(job, field, text);
    }
    Ok(changed)
}
