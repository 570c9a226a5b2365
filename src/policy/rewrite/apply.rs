//! Carries out the edits that take more than putting a value in a field.

use super::constraint;
use super::edit::{Action, Edit};
use crate::cluster::{Memory, Text};
use crate::job::{Field, Fields, Job, Sharing};
use crate::policy::value::{Evaluated, failure};

pub fn unless_empty(text: &str) -> Option<Text> {
    (!text.is_empty()).then(|| text.into())
}

pub fn nodes(job: &mut Job, edit: &Edit) -> Evaluated<Fields> {
    let mut changed = Fields::empty();
    if *edit.action != Action::AtMost {
        changed |= job.put(Field::MinNodes, |job| &mut job.min_nodes, Some(edit.count()));
    }
    if *edit.action != Action::AtLeast {
        changed |= job.put(Field::MaxNodes, |job| &mut job.max_nodes, Some(edit.count()));
    }
    Ok(changed)
}

pub fn memory_per_node(job: &mut Job, edit: &Edit) -> Evaluated<Fields> {
    Ok(job.put(Field::Memory, |job| &mut job.memory, Some(Memory::PerNode(edit.amount()))))
}

pub fn memory_per_cpu(job: &mut Job, edit: &Edit) -> Evaluated<Fields> {
    Ok(job.put(Field::Memory, |job| &mut job.memory, Some(Memory::PerCpu(edit.amount()))))
}

pub fn time_limit(job: &mut Job, edit: &Edit) -> Evaluated<Fields> {
    Ok(job.put(Field::TimeLimit, |job| &mut job.time_limit, Some(edit.time())) | lower_time_min(job))
}

pub fn time_min(job: &mut Job, edit: &Edit) -> Evaluated<Fields> {
    Ok(job.put(Field::TimeMin, |job| &mut job.time_min, Some(edit.time())) | lower_time_min(job))
}

/// Slurm refuses a job whose `--time-min` is above its limit.
fn lower_time_min(job: &mut Job) -> Fields {
    let least = job.time_limit.map_or(job.time_min, |limit| job.time_min.min(Some(limit)));
    job.put(Field::TimeMin, |job| &mut job.time_min, least)
}

pub fn exclusive(job: &mut Job, edit: &Edit) -> Evaluated<Fields> {
    let shared = job.sharing.filter(|&kind| kind != Sharing::Exclusive);
    let sharing = if edit.number != 0 { Some(Sharing::Exclusive) } else { shared };
    Ok(job.put(Field::Sharing, |job| &mut job.sharing, sharing))
}

pub fn constraint(job: &mut Job, edit: &Edit) -> Evaluated<Fields> {
    let mut new = unless_empty(edit.text);
    if *edit.action == Action::Add {
        let old = job.constraint.as_deref().unwrap_or_default();
        edit.charge_each_item(old.len() + edit.text.len())?;
        new = unless_empty(&constraint::and(old, edit.text).map_err(failure)?);
    }
    Ok(job.put(Field::Constraint, |job| &mut job.constraint, new))
}
