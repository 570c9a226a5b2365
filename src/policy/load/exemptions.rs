//! Reads each `[[exempt]]`.

use std::collections::BTreeSet;

use crate::cluster::Text;
use crate::policy::compile::Compiler;
use crate::policy::diagnostics::Diagnostic;
use crate::policy::document::{Item, allow_only, date_text, get, one_or_many, read, string};
use crate::policy::exemption::{Exemption, Until};
use crate::policy::value::{TEXT, Type};

const KEYS: [&str; 6] = ["rules", "users", "groups", "accounts", "reason", "until"];

/// The bytes of a reason, which every record of its use repeats.
const MAX_REASON: usize = 500;

pub fn read_one(table: &Item, rules: &[Text], compiler: &mut Compiler) -> Option<Exemption> {
    let [users, groups, accounts] = ["users", "groups", "accounts"].map(|key| members(table, key, compiler));
    let errors = &mut compiler.errors;
    allow_only(table, &KEYS, errors);
    for (keys, example) in [
        (&["rules"][..], r#"rules = ["max-gpus"]"#),
        (&["reason"], r#"reason = "the deadline of a paper""#),
        (&["users", "groups", "accounts"], r#"users = ["alice"]"#),
    ] {
        if keys.iter().all(|key| get(table, key).is_none()) {
            let error =
                Diagnostic::new(table.span(), format!("this exemption has no `{}`", keys.join("` or `")));
            errors.note(error.help(format!("add: {example}")));
        }
    }
    let rule = |item: &Item| match string(item)? {
        name if rules.iter().any(|rule| rule == name) => Ok(name.into()),
        name => Err(Diagnostic::unknown(item.span(), "rule", name, rules.iter().map(Text::as_str))),
    };
    let reason = |item: &Item| match string(item)?.trim() {
        reason if (1..=MAX_REASON).contains(&reason.len()) => Ok(reason.into()),
        _ => Err(Diagnostic::new(item.span(), format!("a reason has 1 to {MAX_REASON} bytes"))),
    };
    let (until, reason) = (read(table, "until", errors, until), read(table, "reason", errors, reason));
    Some(Exemption {
        rules: read(table, "rules", errors, |item| one_or_many(item).iter().map(rule).collect())?,
        users,
        groups,
        accounts: accounts.iter().map(|account| account.to_ascii_lowercase()).collect(),
        reason: reason?,
        until,
    })
}

/// A name, a list of names, or a list from `tables`.
fn members(table: &Item, key: &str, compiler: &mut Compiler) -> BTreeSet<Text> {
    let Some(item) = get(table, key) else { return BTreeSet::new() };
    let Some(list) = compiler.value(item, &Type::list(TEXT)) else { return BTreeSet::new() };
    let Some(list) = compiler.known(list.id) else {
        let error = Diagnostic::new(item.span(), "this must be the same for every job");
        compiler.errors.note(error.help(r#"list the names, or give a table: "{tables.members}""#));
        return BTreeSet::new();
    };
    let names = list.value().items().flat_map(|names| names.text().split(','));
    names.map(str::trim).filter(|name| !name.is_empty()).map(Text::from).collect()
}

fn until(item: &Item) -> Result<Until, Diagnostic> {
    let text = date_text(item);
    let until = if text.contains(':') {
        text.parse().map(Until::Instant).or_else(|_| text.parse().map(Until::Local))
    } else {
        text.parse().map(Until::LastDay)
    };
    until.map_err(|_| {
        Diagnostic::new(item.span(), "expected a date, or a date and a time")
            .help("write it as in until = 2027-03-31, or until = 2027-03-31T18:00:00")
    })
}
