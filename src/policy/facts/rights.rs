//! What the owner may use: accounts, QOS and partitions, with the limits of a QOS and the reservations.

use std::collections::{BTreeMap, BTreeSet};

use super::job::{self, minutes};
use super::scope::{Scope, View};
use crate::cluster::{Partition, PartitionSettings, Text, TimeLimit};
use crate::job::{Association, ReservationInfo};
use crate::policy::value::{EvalError, Evaluated, TEXT, Type, Value, units};

pub fn accounts<'a>(scope: &Scope<'a>, _: View) -> Evaluated<Value<'a>> {
    let names = BTreeSet::from_iter(associations(scope)?.iter().map(|each| each.account.as_str()));
    Value::list(scope.context, names.into_iter().map(Value::Text))
}

pub fn assoc_qos<'a>(scope: &Scope<'a>, view: View) -> Evaluated<Value<'a>> {
    Ok(Value::Names(association(scope, view)?.map_or(&[], |found| &found.qos)))
}

pub fn assoc_comment<'a>(scope: &Scope<'a>, view: View) -> Evaluated<Value<'a>> {
    Ok(Value::Text(association(scope, view)?.map_or("", |found| &found.comment)))
}

/// The partitions to which Slurm lets the owner submit, with one account and QOS or another.
pub fn partitions<'a>(scope: &Scope<'a>, view: View) -> Evaluated<Value<'a>> {
    let mut open = vec![];
    for partition in &scope.cluster()?.partitions {
        if admits(scope, partition, scope.job(view).uid == 0)? {
            open.push(Value::Text(&partition.name));
        }
    }
    Value::list(scope.context, open)
}

fn admits(scope: &Scope, partition: &Partition, is_root: bool) -> Evaluated<bool> {
    let settings = partition.settings.as_deref().ok_or(EvalError::NotYetKnown)?;
    let barred = if is_root { "DisableRootJobs" } else { "RootOnly" };
    if !matches!(settings.state.as_str(), "UP" | "DOWN") || settings.flags.iter().any(|flag| flag == barred) {
        return Ok(false);
    }
    if !is_root && !settings.allow_groups.is_empty() {
        let groups = &job::identity(scope)?.groups;
        scope.context.charge(groups.len() * settings.allow_groups.len() / 8)?;
        if !groups.iter().any(|group| settings.allow_groups.contains(group)) {
            return Ok(false);
        }
    }
    let all = associations(scope)?;
    let mut here = all.iter().filter(|each| each.partition.is_empty() || each.partition == partition.name);
    Ok(all.is_empty() || here.any(|association| admits_association(settings, association)))
}

/// A list that allows overrides the one that denies.
fn admits_association(settings: &PartitionSettings, association: &Association) -> bool {
    let has_account = |list: &[Text]| {
        list.contains(&association.account) || association.parents.iter().any(|parent| list.contains(parent))
    };
    let allows_qos = |qos: &Text| match settings.allow_qos.as_slice() {
        [] => !settings.deny_qos.contains(qos),
        allowed => allowed.contains(qos),
    };
    let allows_account = match settings.allow_accounts.as_slice() {
        [] => !has_account(&settings.deny_accounts),
        allowed => has_account(allowed),
    };
    allows_account && (association.qos.is_empty() || association.qos.iter().any(allows_qos))
}

fn associations<'a>(scope: &Scope<'a>) -> Evaluated<&'a [Association]> {
    let all = scope.inputs.owner.associations().ok_or(EvalError::NotYetKnown)?;
    scope.context.charge(all.len()).map(|()| all)
}

/// That of the job's account. One for the partition goes before one for all.
fn association<'a>(scope: &Scope<'a>, view: View) -> Evaluated<Option<&'a Association>> {
    let (account, here) = (job::account(scope, view)?.text(), job::partition_name(scope, view)?);
    let all = associations(scope)?;
    let find =
        |partition: &str| all.iter().find(|each| each.account == account && each.partition == partition);
    Ok(find(here).or_else(|| find("")))
}

pub fn qos_limits_type() -> Type {
    let numbers = ["priority", "max_jobs_per_user", "max_submit_per_user"].map(|key| (key, Type::Int));
    let amounts = TRES_LIMITS.map(|key| (key, Type::map(Type::Int)));
    let keys = numbers.into_iter().chain([("max_wall", Type::Time)]).chain(amounts);
    Type::table(keys.map(|(key, ty)| (key.into(), ty)))
}

const TRES_LIMITS: [&str; 5] = [
    "min_tres_per_job",
    "max_tres_per_job",
    "max_tres_per_node",
    "max_tres_per_user",
    "max_tres_per_account",
];

pub fn qos_limits<'a>(scope: &Scope<'a>, view: View) -> Evaluated<Value<'a>> {
    let (context, qos) = (scope.context, job::qos(scope, view)?.text());
    let limits = scope.inputs.owner.qos_limits(qos).ok_or(EvalError::NotYetKnown)?;
    let most = |limit: Option<u32>| Value::Int(limit.map_or(units::UNLIMITED, i64::from));
    let numbers = [
        ("priority", Value::count(limits.priority)),
        ("max_jobs_per_user", most(limits.max_jobs_per_user)),
        ("max_submit_per_user", most(limits.max_submit_per_user)),
        ("max_wall", minutes(limits.max_wall.map_or(TimeLimit::Unlimited, TimeLimit::Minutes))),
    ];
    let map = |amounts: &BTreeMap<Text, u64>| {
        context.slice(amounts.iter().map(|(name, &count)| Ok((context.text(name)?, Value::count(count)))))
    };
    let amounts = [
        &limits.min_tres_per_job,
        &limits.max_tres_per_job,
        &limits.max_tres_per_node,
        &limits.max_tres_per_user,
        &limits.max_tres_per_account,
    ];
    let amounts = TRES_LIMITS.into_iter().zip(amounts).map(|(key, each)| Ok((key, Value::Map(map(each)?))));
    context.slice(numbers.into_iter().map(Ok).chain(amounts)).map(Value::Map)
}

/// A key, its type and its value.
type ReservationField<'a> = (&'static str, fn() -> Type, Value<'a>);

fn reservation_fields(of: &ReservationInfo) -> [ReservationField<'_>; 12] {
    let names = || Type::list(TEXT);
    [
        ("name", || TEXT, Value::Text(&of.name)),
        ("start_time", || Type::Int, Value::Int(of.start_time)),
        ("end_time", || Type::Int, Value::Int(of.end_time)),
        ("partition", || TEXT, Value::Text(&of.partition)),
        ("node_list", || Type::Nodes, Value::Text(&of.node_list)),
        ("node_cnt", || Type::Int, Value::count(of.node_cnt)),
        ("features", || TEXT, Value::Text(&of.features)),
        ("licenses", || TEXT, Value::Text(&of.licenses)),
        ("users", names, Value::Names(&of.users)),
        ("groups", names, Value::Names(&of.groups)),
        ("accounts", names, Value::Names(&of.accounts)),
        ("flags", names, Value::Names(&of.flags)),
    ]
}

pub fn reservations_type() -> Type {
    Type::map(Type::table(reservation_fields(&Default::default()).map(|(key, ty, _)| (key.into(), ty()))))
}

pub fn reservations<'a>(scope: &Scope<'a>, _: View) -> Evaluated<Value<'a>> {
    let all = scope.inputs.owner.reservations().ok_or(EvalError::NotYetKnown)?;
    let entry = |each: &'a ReservationInfo| {
        let fields = scope.context.slice(reservation_fields(each).map(|(key, _, value)| Ok((key, value))))?;
        Ok((each.name.as_str(), Value::Map(fields)))
    };
    scope.context.slice(all.iter().map(entry)).map(Value::Map)
}
