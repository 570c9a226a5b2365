//! What the functions of the language do.

use std::cmp::Ordering;

use super::arithmetic;
use super::program::{Operator, Relation, Rounding};
use crate::hostlist::{self, HostList};
use crate::policy::value::{Evaluated, Value, Workspace, fault, units};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Function {
    Compare(Relation),
    Reals(Operator),
    Round(Rounding),
    ParseInt,
    ParseReal,
    ParseTime,
    ParseMemory,

    Characters,
    Contains,
    StartsWith,
    EndsWith,
    Lower,
    Upper,
    Trim,
    Replace,
    Split,
    Join,

    Size,
    Item,
    InList,
    Append,
    Intersects,
    Distinct,
    Sort,
    Sum,
    Min,
    Max,

    /// Its third operand names the map, for the error.
    Lookup,
    LookupOr,
    InMap,
    Keys,
    Values,

    NodeCount,
    InNodes,
    Expand,
    Fold,
}

/// Operands that a function does not take are `false`.
pub fn call<'a>(
    function: Function,
    [a, b, c]: [Value<'a>; 3],
    workspace: &'a Workspace,
) -> Evaluated<Value<'a>> {
    let unreadable = |kind: &str| fault(format_args!("{:?} is not {kind}", a.text()));
    workspace.charge_text(a.text().len() + b.text().len())?;
    Ok(match function {
        Function::Compare(Relation::Equal) => Value::Bool(a.equals(b, workspace)?),
        Function::Compare(relation) => Value::Bool(a.order(b).is_some_and(|order| relation.holds(order))),
        Function::Reals(operator) => Value::Real(arithmetic::reals(operator, a.real(), b.real())?),
        Function::Round(rounding) => Value::Int(arithmetic::round(a.real(), rounding)?),
        Function::ParseInt => Value::Int(a.text().parse().map_err(|_| unreadable("a whole number"))?),
        Function::ParseReal => Value::Real(
            a.text().parse().ok().filter(|n: &f64| n.is_finite()).ok_or_else(|| unreadable("a number"))?,
        ),
        Function::ParseTime => Value::Int(units::parse_time(a.text()).ok_or_else(|| unreadable("a time"))?),
        Function::ParseMemory => {
            Value::Int(units::parse_memory(a.text()).ok_or_else(|| unreadable("memory"))?)
        }

        Function::Characters => Value::count(a.text().chars().count()),
        Function::Contains => Value::Bool(a.text().contains(b.text())),
        Function::StartsWith => Value::Bool(a.text().starts_with(b.text())),
        Function::EndsWith => Value::Bool(a.text().ends_with(b.text())),
        Function::Lower => Value::Text(workspace.text(&a.text().to_ascii_lowercase())?),
        Function::Upper => Value::Text(workspace.text(&a.text().to_ascii_uppercase())?),
        Function::Trim => Value::Text(a.text().trim()),
        Function::Replace => join(a.text().split(b.text()), c.text(), workspace)?,
        Function::Split if b.text().is_empty() => {
            Value::list(workspace, a.text().split("").filter(|part| !part.is_empty()).map(Value::Text))?
        }
        Function::Split => Value::list(workspace, a.text().split(b.text()).map(Value::Text))?,
        Function::Join => join(a.items().map(Value::text), b.text(), workspace)?,

        Function::Size => Value::count(a.items().len()),
        Function::Item => usize::try_from(b.int())
            .ok()
            .and_then(|at| a.item(at))
            .ok_or_else(|| fault(format_args!("a list of {} has no item {}", a.items().len(), b.int())))?,
        Function::InList => Value::Bool(holds(b.items(), a, workspace)?),
        Function::Append => Value::list(workspace, a.items().chain(b.items()))?,
        Function::Intersects => Value::Bool(intersects(a, b, workspace)?),
        Function::Distinct => distinct(a, workspace)?,
        Function::Sort => Value::list(workspace, sorted(a, workspace)?)?,
        Function::Sum => sum(a, workspace)?,
        Function::Min => extreme(a, Ordering::Less, workspace)?,
        Function::Max => extreme(a, Ordering::Greater, workspace)?,

        Function::Lookup => {
            a.get(b.text()).ok_or_else(|| fault(format_args!("{} has no entry {:?}", c.text(), b.text())))?
        }
        Function::LookupOr => a.get(b.text()).unwrap_or(c),
        Function::InMap => Value::Bool(b.get(a.text()).is_some()),
        Function::Keys => Value::list(workspace, a.items())?,
        Function::Values => Value::list(workspace, a.items().filter_map(|key| a.get(key.text())))?,

        Function::NodeCount => Value::count(nodes(a.text())?.len()),
        Function::InNodes => Value::Bool(nodes(b.text())?.contains(a.text())),
        Function::Expand => {
            let hosts = nodes(a.text())?;
            workspace.charge(hosts.len())?;
            Value::List(workspace.slice(hosts.iter().map(|host| workspace.text(&host).map(Value::Text)))?)
        }
        Function::Fold => {
            workspace.charge(weight(a))?;
            Value::Text(workspace.text(&hostlist::fold(a.items().map(Value::text)))?)
        }
    })
}

pub fn nodes(text: &str) -> Evaluated<HostList> {
    HostList::parse(text).map_err(fault)
}

/// The steps that one pass over a list takes.
fn weight(list: Value) -> usize {
    list.items().map(|item| 1 + item.text().len() / 8).sum()
}

fn join<'a, 't>(
    parts: impl Iterator<Item = &'t str>,
    between: &str,
    workspace: &'a Workspace,
) -> Evaluated<Value<'a>> {
    let mut joined = bumpalo::collections::String::new_in(&workspace.arena);
    for (at, part) in parts.enumerate() {
        workspace.charge_text(8 + between.len() + part.len())?;
        joined.push_str(if at > 0 { between } else { "" });
        joined.push_str(part);
    }
    Ok(Value::Text(joined.into_bump_str()))
}

fn holds<'a>(
    items: impl Iterator<Item = Value<'a>>,
    wanted: Value<'a>,
    workspace: &Workspace,
) -> Evaluated<bool> {
    for item in items {
        if item.equals(wanted, workspace)? {
            return Ok(true);
        }
    }
    Ok(false)
}

fn by_order(a: &Value, b: &Value) -> Ordering {
    a.order(*b).unwrap_or(Ordering::Equal)
}

fn sorted<'a>(list: Value<'a>, workspace: &Workspace) -> Evaluated<Vec<Value<'a>>> {
    workspace.charge(weight(list))?;
    let mut items: Vec<_> = list.items().collect();
    items.sort_by(by_order);
    Ok(items)
}

fn intersects<'a>(a: Value<'a>, b: Value<'a>, workspace: &Workspace) -> Evaluated<bool> {
    let (short, long) = if a.items().len() < b.items().len() { (a, b) } else { (b, a) };
    let short = sorted(short, workspace)?;
    workspace.charge(weight(long))?;
    Ok(long.items().any(|item| short.binary_search_by(|other| by_order(other, &item)).is_ok()))
}

/// Keeps the first of each value, in the list's order.
fn distinct<'a>(list: Value<'a>, workspace: &'a Workspace) -> Evaluated<Value<'a>> {
    workspace.charge(weight(list))?;
    let mut items: Vec<_> = list.items().enumerate().collect();
    items.sort_by(|a, b| by_order(&a.1, &b.1));
    items.dedup_by(|later, first| by_order(&later.1, &first.1).is_eq());
    items.sort_by_key(|item| item.0);
    Value::list(workspace, items.into_iter().map(|item| item.1))
}

fn sum<'a>(list: Value<'a>, workspace: &Workspace) -> Evaluated<Value<'a>> {
    workspace.charge(weight(list))?;
    list.items().try_fold(Value::Int(0), |sum, item| match (sum, item) {
        (Value::Int(a), Value::Int(b)) => arithmetic::ints(Operator::Add, a, b).map(Value::Int),
        _ => arithmetic::reals(Operator::Add, sum.real(), item.real()).map(Value::Real),
    })
}

fn extreme<'a>(list: Value<'a>, side: Ordering, workspace: &Workspace) -> Evaluated<Value<'a>> {
    workspace.charge(weight(list))?;
    let found = list.items().reduce(|best, item| if by_order(&item, &best) == side { item } else { best });
    found.ok_or_else(|| fault("it takes the min or max of an empty list"))
}
