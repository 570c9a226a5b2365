//! Adds to and filters a job's partitions, licences, flags and nodes.

use std::collections::HashSet;

use super::apply::unless_empty;
use super::edit::{Action, Edit};
use crate::cluster::Text;
use crate::hostlist;
use crate::job::{self, Field, Fields, JOB_FLAGS, Job, MAIL_EVENTS};
use crate::policy::eval;
use crate::policy::facts::Place;
use crate::policy::value::Evaluated;

/// An empty list stays, so that it is not taken for the default.
pub fn partitions(job: &mut Job, edit: &Edit) -> Evaluated<Fields> {
    let Edit { action, text: names, cluster, context, .. } = *edit;
    let put = |job: &mut Job, names: Text| job.put(Field::Partitions, |job| &mut job.partitions, Some(names));
    if matches!(action, Action::Set | Action::Default) {
        return Ok(put(job, names.into()));
    }
    let named = || names.split(',').filter(|name| !name.is_empty());
    let mut list: Vec<&str> = Place::all(job, cluster, context)?.iter().map(|place| place.name).collect();
    let before = list.len();
    context.charge(named().count().saturating_mul(before + named().count()))?;
    if *action == Action::Add {
        named().for_each(|name| list.extend((!list.contains(&name)).then_some(name)));
    } else {
        list.retain(|name| named().any(|other| other == *name) == (*action == Action::Keep));
    }
    Ok(if list.len() == before { Fields::empty() } else { put(job, list.join(",").into()) })
}

pub fn licenses(job: &mut Job, edit: &Edit) -> Evaluated<Fields> {
    let old = job.licenses.as_deref().unwrap_or_default();
    edit.charge_each_item(old.len())?;
    let new = unless_empty(&edited_licenses(old, edit.action, edit.text));
    Ok(job.put(Field::Licenses, |job| &mut job.licenses, new))
}

/// A licence that is added takes the place of any of its name. One with a count of 0 is dropped.
fn edited_licenses(old: &str, action: &Action, new: &str) -> String {
    let is_named =
        |item: &str| job::licenses(item).any(|(name, _)| job::licenses(new).any(|other| other.0 == name));
    let counts = |item: &&str| job::licenses(item).any(|(_, count)| count > 0);
    let old_items = old.split([',', ';']).filter(|item| !item.is_empty());
    let new_items = new.split(',').filter(counts);
    let items: Vec<&str> = match action {
        Action::Add
            if job::licenses(new).all(|(name, count)| total(old, name) == count) && !old.contains('|') =>
        {
            return old.into();
        }
        Action::Add => old_items.filter(|item| !is_named(item)).chain(new_items).collect(),
        // Each alternative goes or stays by itself.
        Action::Remove | Action::Keep if old.contains('|') => {
            return old
                .split('|')
                .filter(|item| is_named(item) == (*action == Action::Keep))
                .collect::<Vec<_>>()
                .join("|");
        }
        Action::Remove | Action::Keep => {
            old_items.filter(|item| is_named(item) == (*action == Action::Keep)).collect()
        }
        _ => new_items.collect(),
    };
    items.join(",")
}

fn total(list: &str, name: &str) -> u64 {
    job::licenses(list).filter(|item| item.0 == name).map(|item| item.1).fold(0, u64::saturating_add)
}

pub fn mail_type(job: &mut Job, edit: &Edit) -> Evaluated<Fields> {
    let events =
        edit.text.to_ascii_uppercase().replace("ALL", "BEGIN,END,FAIL,REQUEUE,STAGE_OUT,INVALID_DEPEND");
    let new = edited_words(MAIL_EVENTS, &job.mail_type, edit.action, &events);
    Ok(job.put(Field::MailType, |job| &mut job.mail_type, new))
}

pub fn bitflags(job: &mut Job, edit: &Edit) -> Evaluated<Fields> {
    let new = edited_words(JOB_FLAGS, &job.bitflags, edit.action, &edit.text.to_ascii_uppercase());
    Ok(job.put(Field::Bitflags, |job| &mut job.bitflags, new))
}

fn edited_words(known: &[&str], old: &Option<Text>, action: &Action, new: &str) -> Option<Text> {
    let stays = |word: &&str| {
        let [had, is_named] =
            [old.as_deref().unwrap_or_default(), new].map(|list| list.split(',').any(|item| item == *word));
        match action {
            Action::Add => had || is_named,
            Action::Remove => had && !is_named,
            Action::Keep => had && is_named,
            _ => is_named,
        }
    };
    unless_empty(&Vec::from_iter(known.iter().copied().filter(stays)).join(","))
}

pub fn required_nodes(job: &mut Job, edit: &Edit) -> Evaluated<Fields> {
    let new = edited_nodes(&job.required_nodes, edit)?;
    Ok(job.put(Field::RequiredNodes, |job| &mut job.required_nodes, new))
}

pub fn excluded_nodes(job: &mut Job, edit: &Edit) -> Evaluated<Fields> {
    let new = edited_nodes(&job.excluded_nodes, edit)?;
    Ok(job.put(Field::ExcludedNodes, |job| &mut job.excluded_nodes, new))
}

fn edited_nodes(old: &Option<Text>, edit: &Edit) -> Evaluated<Option<Text>> {
    let Edit { action, text: new, context, .. } = *edit;
    let (new, added) = (new.trim_matches(','), eval::nodes(new)?);
    let Some(old) = old.as_deref().filter(|_| !matches!(action, Action::Set | Action::Default)) else {
        return Ok(unless_empty(new).filter(|_| !matches!(action, Action::Remove | Action::Keep)));
    };
    // Adding expands nothing: it is what sites do to every job, with lists of thousands of nodes.
    if *action == Action::Add {
        let is_there = added.is_empty() || format!(",{old},").contains(&format!(",{new},"));
        return Ok(unless_empty(&if is_there { old.into() } else { format!("{old},{new}") }));
    }
    let hosts = eval::nodes(old)?;
    context.charge(hosts.weight().saturating_add(added.weight()))?;
    let named: HashSet<String> = added.iter().collect();
    let kept: Vec<_> =
        hosts.iter().filter(|host| named.contains(host) == (*action == Action::Keep)).collect();
    Ok(if kept.len() == hosts.len() { unless_empty(old) } else { unless_empty(&hostlist::fold(kept)) })
}
