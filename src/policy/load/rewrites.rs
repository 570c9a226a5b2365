//! Reads the rewrites of a rule.

use crate::policy::compile::{Compiler, Typed};
use crate::policy::diagnostics::Diagnostic;
use crate::policy::document::{self, Entry, Item};
use crate::policy::names::{self, Name, Source};
use crate::policy::rewrite::{Action, Kind, Rewrite, Target, VERBS, Verb};
use crate::policy::value::{TEXT, Type, Words};

/// The rewrites in `rule`, in the file's order.
pub fn read(rule: &Item, compiler: &mut Compiler) -> Vec<Rewrite> {
    let mut found = vec![];
    for (word, verb) in VERBS {
        let Some(table) = document::get(rule, word) else { continue };
        let example = format!(
            "write {word}.FIELD = VALUE, as in {word}.{} = ...",
            keys(verb).next().unwrap_or_default()
        );
        let entries = compiler.errors.keep(document::entries(table).map_err(|error| error.help(example)));
        found.extend(entries.into_iter().flatten().map(|entry| (word, verb, entry)));
    }
    found.sort_by_key(|(_, _, entry)| entry.span.start);
    let mut rewrites = vec![];
    for (word, verb, entry) in found {
        let Some((name, target)) = compiler.errors.keep(target(word, verb, &entry)) else { continue };
        let Source::Fact(read) = name.source else { continue };
        for (action, item) in actions(verb, entry.item, compiler) {
            let value = value(target, &action, item, compiler).map(|value| value.id);
            rewrites.extend(value.map(|value| Rewrite { path: name.path, read, target, action, value }));
        }
    }
    rewrites
}

fn keys(verb: Verb) -> impl Iterator<Item = &'static str> {
    names::targets()
        .map(|(_, target)| target)
        .filter(move |target| target.verbs.contains(verb))
        .map(|target| target.key)
}

fn target(word: &str, verb: Verb, entry: &Entry) -> Result<(&'static Name, Target), Diagnostic> {
    match names::targets().find(|(_, target)| target.key == entry.key) {
        Some((name, target)) if target.verbs.contains(verb) => Ok((name, target)),
        Some((_, target)) => {
            let words: Vec<_> =
                VERBS.iter().filter(|verb| target.verbs.contains(verb.1)).map(|verb| verb.0).collect();
            let error =
                Diagnostic::new(entry.span.clone(), format!("`{word}` does not go with `{}`", entry.key));
            Err(error.help(format!("it takes: {}", words.join(", "))))
        }
        None => Err(Diagnostic::unknown(entry.span.clone(), "field", entry.key, keys(verb))),
    }
}

fn actions<'a, 't>(verb: Verb, item: &'a Item<'t>, compiler: &mut Compiler) -> Vec<(Action, &'a Item<'t>)> {
    let mut entries = |help: &str| {
        compiler.errors.keep(document::entries(item).map_err(|error| error.help(help))).unwrap_or_default()
    };
    match verb {
        Verb::Set => vec![(Action::Set, item)],
        Verb::Default => vec![(Action::Default, item)],
        Verb::Add => vec![(Action::Add, item)],
        Verb::Remove => vec![(Action::Remove, item)],
        Verb::Keep => vec![(Action::Keep, item)],
        Verb::Rename => {
            let renames = entries("write rename.gpu_type = { old = \"new\" }");
            compiler.mentions.gpu_types.extend(renames.iter().map(|entry| entry.key.into()));
            renames.iter().map(|entry| (Action::Rename(entry.key.into()), entry.item)).collect()
        }
        Verb::Clamp => {
            let bounds = entries("say which bound: clamp.FIELD.max = ..., or clamp.FIELD.min = ...");
            let bound = |entry: &Entry<'a, 't>| match entry.key {
                "min" => Some((Action::AtLeast, entry.item)),
                "max" => Some((Action::AtMost, entry.item)),
                key => {
                    compiler.errors.add(Diagnostic::unknown(entry.span.clone(), "key", key, ["min", "max"]))
                }
            };
            bounds.iter().filter_map(bound).collect()
        }
    }
}

fn value(target: Target, action: &Action, item: &Item, compiler: &mut Compiler) -> Option<Typed> {
    let value = match target.kind {
        Kind::Flag => compiler.value(item, &Type::Bool),
        Kind::Count | Kind::Cpus | Kind::Gpus | Kind::Nice => compiler.value(item, &Type::Int),
        Kind::Time => compiler.value(item, &Type::Time),
        Kind::Memory | Kind::NodeMemory => compiler.value(item, &Type::Memory),
        Kind::Text | Kind::LowerCase | Kind::GpuType => compiler.value(item, &TEXT),
        Kind::Nodes => compiler.value(item, &Type::Nodes),
        Kind::Names | Kind::OtherGres => compiler.names(item, Words::Any),
        Kind::Partitions => compiler.names(item, Words::Partition),
    }?;
    if target.kind == Kind::GpuType {
        compiler.mention(&Type::Text(Words::GpuType), value.id);
    }
    let checked = compiler.known(value.id).map(|known| target.kind.check(action, known.value()));
    match checked {
        Some(Err(cause)) => compiler.errors.add(Diagnostic::new(item.span(), cause)),
        _ => Some(value),
    }
}
