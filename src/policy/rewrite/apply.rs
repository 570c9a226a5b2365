//! Carries out the edits that take more than putting a value in a field.

use super::constraint;
use super::edit::{Action, Edit};
use crate::cluster::{Memory, Text};
use crate::job::{Asked, Field, Fields, Job, Secret, Sharing, THREAD_SPEC};
use crate::policy::value::{EvalError, Evaluated, failure};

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

/// Slurm has no option for a total, so each of the fewest nodes gets its share.
pub fn memory(job: &mut Job, edit: &Edit) -> Evaluated<Fields> {
    let nodes = Asked::of(job).map_err(failure)?.nodes.max(1);
    let each =
        if *edit.action == Action::AtMost { edit.amount() / nodes } else { edit.amount().div_ceil(nodes) };
    Ok(job.put(Field::Memory, |job| &mut job.memory, Some(Memory::PerNode(each.max(1)))))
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

pub fn features(job: &mut Job, edit: &Edit) -> Evaluated<Fields> {
    let old = job.constraint.as_deref().unwrap_or_default();
    edit.charge_each_item(old.len())?;
    let new = constraint::without(old, &|feature| edit.text.split(',').any(|name| name == feature), 0);
    Ok(job.put(Field::Constraint, |job| &mut job.constraint, unless_empty(&new)))
}

pub fn sharing(job: &mut Job, edit: &Edit) -> Evaluated<Fields> {
    let sharing = Sharing::ALL.into_iter().find(|kind| kind.name() == edit.text);
    Ok(job.put(Field::Sharing, |job| &mut job.sharing, sharing))
}

pub fn held(job: &mut Job, edit: &Edit) -> Evaluated<Fields> {
    let priority = if edit.number != 0 { Some(0) } else { job.priority.filter(|&priority| priority != 0) };
    Ok(job.put(Field::Priority, |job| &mut job.priority, priority))
}

pub fn core_spec(job: &mut Job, edit: &Edit) -> Evaluated<Fields> {
    Ok(specialize(job, edit.count(), 0))
}

pub fn thread_spec(job: &mut Job, edit: &Edit) -> Evaluated<Fields> {
    Ok(specialize(job, edit.count(), THREAD_SPEC))
}

/// A count of 0 takes the option away, and leaves the other one alone.
fn specialize(job: &mut Job, count: u32, mark: u32) -> Fields {
    let other = job.specialized.filter(|old| old & THREAD_SPEC != mark);
    job.put(
        Field::Specialized,
        |job| &mut job.specialized,
        if count > 0 { Some(count | mark) } else { other },
    )
}

pub fn array_throttle(job: &mut Job, edit: &Edit) -> Evaluated<Fields> {
    let indexes = job.array.as_deref().and_then(|array| array.split('%').next());
    let array = indexes.map(|indexes| format!("{indexes}%{}", edit.count()).into());
    Ok(job.put(Field::Array, |job| &mut job.array, array))
}

/// A job from srun or salloc gets none.
pub fn script(job: &mut Job, edit: &Edit) -> Evaluated<Fields> {
    if job.interactive {
        return Ok(Fields::empty());
    }
    if !edit.text.starts_with("#!") {
        return Err(failure("a script must start with #!"));
    }
    whole(&job.script)?;
    Ok(job.put(Field::Script, |job| &mut job.script, Some(Secret::new(edit.text))))
}

/// srun and salloc start their tasks with their own variables, so their jobs are left alone.
pub fn environment(job: &mut Job, edit: &Edit) -> Evaluated<Fields> {
    if job.interactive {
        return Ok(Fields::empty());
    }
    let old = job.environment.as_ref().ok_or(EvalError::NotYetKnown)?;
    edit.context.charge_text(old.text().len() / 16)?;
    let name_of = |item: &str| item.split('=').next().unwrap_or_default().to_owned();
    let removes = *edit.action == Action::Remove;
    let names: Vec<_> =
        if removes { edit.text.split(',').map(name_of).collect() } else { vec![name_of(edit.text)] };
    let is_named = |item: &&str| names.iter().any(|name| item.split('=').next() == Some(name));
    let is_done = match edit.action {
        Action::Remove => !old.items().any(|item| is_named(&item)),
        Action::Default => old.items().any(|item| is_named(&item)),
        _ => old.items().filter(is_named).eq([edit.text]),
    };
    if is_done {
        return Ok(Fields::empty());
    }
    let mut new =
        Secret::list(old.items().filter(|item| !is_named(item)).chain((!removes).then_some(edit.text)));
    new.is_respelt = old.is_respelt;
    Ok(job.put(Field::Environment, |job| &mut job.environment, Some(new)))
}

fn whole(secret: &Option<Secret>) -> Evaluated<()> {
    if secret.as_ref().is_some_and(|secret| secret.is_respelt) {
        Err(failure("the script is not UTF-8"))
    } else {
        Ok(())
    }
}
