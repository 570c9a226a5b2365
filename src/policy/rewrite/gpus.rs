//! Rewrites the four TRES lists of a job, and leaves the items that it is not about as they are.

use smallvec::SmallVec;

use super::edit::{Action, Edit};
use crate::gres;
use crate::job::{Asked, Field, Fields, Job, MAX_TYPES, Resource, TRES_LISTS, TresList, Unreadable};
use crate::policy::value::{Evaluated, failure};

type Gpus = SmallVec<[Resource; 2]>;

/// Gives GPUs another type, in whichever options ask for them. An empty text is any type.
pub fn retype(job: &mut Job, edit: &Edit) -> Evaluated<Fields> {
    let (mut changed, mut has_gpus) = (Fields::empty(), false);
    for field in TRES_LISTS {
        let mut old = Gpus::new();
        // Slurm skips a count of zero, and of repeats heeds the last.
        for item in checked(job, field)?.iter().filter(|item| item.is_gpu() && item.count > 0) {
            merge(&mut old, item.kind.as_deref(), item.count, |_, last| last);
            if old.len() > MAX_TYPES {
                return Err(failure(Unreadable::TooManyTypes));
            }
        }
        has_gpus |= !old.is_empty();
        if old.iter().any(|item| new_type(edit, item.kind.as_deref()) != item.kind.as_deref()) {
            let mut retyped = Gpus::new();
            for Resource { kind, count, .. } in &old {
                merge(&mut retyped, new_type(edit, kind.as_deref()), *count, u64::saturating_add);
            }
            changed |=
                job.rewrite(field, |job| TresList::replace(job.tres_mut(field), Resource::is_gpu, retyped));
        }
    }
    if !has_gpus && let new @ Some(_) = new_type(edit, None) {
        // `--ntasks-per-gpu` has no place for a type, but goes with the total that it implies.
        let gpus = Asked::of(job).map_err(failure)?.gpus;
        changed |= put(job, Field::TresPerJob, Resource::gpus(new, gpus))?;
    }
    Ok(changed)
}

/// What becomes of the type `old`. `None` is any type.
fn new_type<'a>(edit: &Edit<'a>, old: Option<&'a str>) -> Option<&'a str> {
    let new = match (edit.action, old) {
        (Action::Set, _) | (Action::Default, None) => Some(edit.text),
        (Action::Rename { old: name, ignore_case }, Some(old))
            if old == &**name || (*ignore_case && old.eq_ignore_ascii_case(name)) =>
        {
            Some(edit.text)
        }
        (Action::RenameEach, Some(old)) => {
            edit.text.split(',').find_map(|pair| pair.strip_prefix(old)?.strip_prefix(':'))
        }
        _ => None,
    };
    new.map_or(old, |new| Some(new).filter(|new| !new.is_empty()))
}

fn merge(gpus: &mut Gpus, kind: Option<&str>, count: u64, combine: fn(u64, u64) -> u64) {
    match gpus.iter_mut().find(|known| known.kind.as_deref() == kind) {
        Some(known) => known.count = combine(known.count, count),
        None => gpus.push(Resource::gpus(kind, count)),
    }
}

pub fn per_job(job: &mut Job, edit: &Edit) -> Evaluated<Fields> {
    restate(job, Field::TresPerJob, edit.amount())
}

pub fn per_node(job: &mut Job, edit: &Edit) -> Evaluated<Fields> {
    restate(job, Field::TresPerNode, edit.amount())
}

/// Makes `count` GPUs in `field` the job's whole GPU request. It keeps the type that it named.
fn restate(job: &mut Job, field: Field, count: u64) -> Evaluated<Fields> {
    let asked = Asked::of(job).map_err(failure)?;
    let now = if field == Field::TresPerJob { asked.gpus } else { asked.gpus_per_node };
    if now == count && (asked.carrier == Some(field) || count == 0) {
        return Ok(Fields::empty());
    }
    let kind = match asked.types.as_slice() {
        [_, _, ..] if count > 0 => return Err(failure("it cannot share out GPUs among several types")),
        [only] => only.name.as_deref(),
        _ => None,
    };
    let mut changed = Fields::empty();
    if job.tasks_per_gpu.is_some() {
        changed |= job.rewrite(Field::Tasks, |job| job.tasks = u32::try_from(asked.tasks).ok());
        changed |= job.rewrite(Field::TasksPerGpu, |job| job.tasks_per_gpu = None);
    }
    for other in TRES_LISTS {
        changed |= put(job, other, Resource::gpus(kind, if other == field { count } else { 0 }))?;
    }
    Ok(changed)
}

/// Adds GRES other than GPUs to `--gres`, in the place of any of their name, or removes them.
pub fn other_gres(job: &mut Job, edit: &Edit) -> Evaluated<Fields> {
    edit.charge_each_item(job.tres_len() + edit.text.len())?;
    let mut changed = Fields::empty();
    for item in gres::items(edit.text).flatten() {
        for field in TRES_LISTS {
            let count =
                if field == Field::TresPerNode && *edit.action == Action::Add { item.count } else { 0 };
            changed |= put(job, field, Resource::new(item.name, item.model, count))?;
        }
    }
    Ok(changed)
}

/// Makes `item` the only one of its name in a list. With a count of 0 there is none.
fn put(job: &mut Job, field: Field, item: Resource) -> Evaluated<Fields> {
    checked(job, field)?;
    let (mut list, name) = (job.tres(field).cloned(), item.name.clone());
    TresList::replace(&mut list, |old| old.name == name, (item.count > 0).then_some(item));
    if job.tres(field) == list.as_ref() {
        return Ok(Fields::empty());
    }
    Ok(job.rewrite(field, |job| *job.tres_mut(field) = list))
}

fn checked(job: &Job, field: Field) -> Evaluated<&[Resource]> {
    job.tres(field).map_or(Ok(&[]), |list| list.checked().map_err(failure))
}
