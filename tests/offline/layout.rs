//! Holds `src/` to its layout: who may import whom, and where `unsafe` and Slurm's releases are named.

mod imports;

use std::collections::BTreeSet;

use self::imports::{Crate, SOURCE};

#[test]
fn no_files_import_each_other_in_a_circle() {
    let circles = SOURCE.files().filter_map(|file| SOURCE.circle(file));
    assert_none("these files import each other", circles.map(|circle| circle.join(" -> ")));
}

#[test]
fn a_module_imports_only_those_listed_before_it_in_lib_rs() {
    let rank = |file| SOURCE.top_modules().iter().position(|module| module == top_module(file));
    let backwards = SOURCE.imports().filter(|&(from, to)| from != "lib.rs" && rank(to) > rank(from));
    assert_none(
        "these imports go against the order of lib.rs",
        backwards.map(|(from, to)| format!("{from} -> {to}")),
    );
}

#[test]
fn slurm_knows_nothing_of_policies_records_or_devices() {
    let foreign = SOURCE.imports().filter(|(from, to)| {
        top_module(from) == "slurm" && ["policy", "record", "devices"].contains(&top_module(to))
    });
    assert_none("slurm/ may not import these", foreign.map(|(from, to)| format!("{from} -> {to}")));
}

#[test]
fn only_the_table_of_releases_asks_which_release_this_is() {
    let asking = SOURCE.files_with("slurm_since").filter(|file| !file.starts_with("slurm/release/"));
    assert!(SOURCE.files_with("slurm_since").count() > 0);
    assert_none("move this to slurm/release/", asking.map(String::from));
}

#[test]
fn a_function_that_trusts_a_raw_pointer_is_unsafe() {
    assert_none("these must be unsafe", SOURCE.safe_functions_with_pointers());
}

#[test]
fn a_circle_is_found_however_it_is_spelt() {
    let circle = |child: &str| {
        let source = Crate::read(&|file| match file {
            "lib.rs" => Some("mod a; mod b; use b::{Thing as Renamed};".into()),
            "a/mod.rs" => Some("mod child; pub use child::*; pub fn own() {}".into()),
            "a/child.rs" => Some(format!("pub struct Item; {child}")),
            "b.rs" => Some("use crate::a::Item; pub struct Thing;".into()),
            _ => None,
        });
        source.circle("a/child.rs").map(|circle| circle.join(" "))
    };
    for child in
        ["use crate::Renamed;", "use crate::b; fn f(_: b::Thing) {}", "fn f() { vec![crate::b::Thing]; }"]
    {
        assert_eq!(circle(child).as_deref(), Some("a/child.rs b.rs a/child.rs"), "{child}");
    }
    for child in
        ["fn f() { super::own() }", "use super::*; fn f() { own() }", "mod m { use super::super::own; }"]
    {
        assert_eq!(circle(child).as_deref(), Some("a/child.rs a/mod.rs a/child.rs"), "{child}");
    }
    for child in ["", "use super::Item as Same;", "#[cfg(test)] mod tests { use crate::b::Thing; }"] {
        assert_eq!(circle(child), None, "{child}");
    }
}

fn top_module(file: &str) -> &str {
    file.split(['/', '.']).next().unwrap()
}

#[track_caller]
fn assert_none(what: &str, found: impl IntoIterator<Item = String>) {
    let found: BTreeSet<_> = found.into_iter().collect();
    assert!(found.is_empty(), "{what}:\n{}", Vec::from_iter(found).join("\n"));
}
