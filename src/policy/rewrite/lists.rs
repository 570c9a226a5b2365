//! Adds to and filters a job's partitions, licences and nodes.

use std::collections::HashSet;

use super::Action;
use super::apply::{put, some};
use crate::cluster::{Cluster, Text};
use crate::hostlist;
use crate::job::{self, Field, Fields, Job};
use crate::policy::eval;
use crate::policy::facts::Place;
use crate::policy::value::{Evaluated, Workspace};

/// An empty list stays, so that it is not taken for the default.
pub fn put_partitions(job: &mut Job, names: Text) -> Fields {
    put!(job, Partitions, partitions = Some(names))
}

pub fn partitions(
    job: &mut Job,
    action: &Action,
    names: &str,
    cluster: Option<&Cluster>,
    workspace: &Workspace,
) -> Evaluated<Fields> {
    let named = || names.split(',').filter(|name| !name.is_empty());
    let mut list: Vec<&str> = Place::all(job, cluster, workspace)?.iter().map(|place| place.name).collect();
    let before = list.len();
    workspace.charge(named().count().saturating_mul(before + named().count()))?;
    if *action == Action::Add {
        named().for_each(|name| list.extend((!list.contains(&name)).then_some(name)));
    } else {
        list.retain(|name| named().any(|other| other == *name) == (*action == Action::Keep));
    }
    Ok(if list.len() == before { Fields::empty() } else { put_partitions(job, list.join(",").into()) })
}

/// A licence that is added takes the place of any of its name. One with a count of 0 is dropped.
pub fn licenses(old: &str, action: &Action, new: &str) -> String {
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

pub fn nodes(
    old: &Option<Text>,
    action: &Action,
    new: &str,
    workspace: &Workspace,
) -> Evaluated<Option<Text>> {
    let (new, added) = (new.trim_matches(','), eval::nodes(new)?);
    let Some(old) = old.as_deref().filter(|_| !matches!(action, Action::Set | Action::Default)) else {
        return Ok(some(new).filter(|_| !matches!(action, Action::Remove | Action::Keep)));
    };
    // Adding expands nothing: it is what sites do to every job, with lists of thousands of nodes.
    if *action == Action::Add {
        let is_there = added.is_empty() || format!(",{old},").contains(&format!(",{new},"));
        return Ok(some(&if is_there { old.into() } else { format!("{old},{new}") }));
    }
    let hosts = eval::nodes(old)?;
    workspace.charge(hosts.weight().saturating_add(added.weight()))?;
    let named: HashSet<String> = added.iter().collect();
    let kept: Vec<_> =
        hosts.iter().filter(|host| named.contains(host) == (*action == Action::Keep)).collect();
    Ok(if kept.len() == hosts.len() { some(old) } else { some(&hostlist::fold(kept)) })
}
