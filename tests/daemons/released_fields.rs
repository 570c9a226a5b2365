//! Every field of the released JSON reports and records, and every metric, is still there.

use std::process::Command;

use crate::support::{Ran, project_file};

#[test]
fn no_field_or_metric_is_lost() {
    let mut command = Command::new(env!("CARGO_BIN_EXE_gresgate"));
    command.args(["sandbox", "--missing-gpu", "--policy", "fields.toml", "--", "./list-fields"]);
    let today = Ran::of(command.current_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/golden"))).succeeds();
    // The release's `null` says nothing of a field's type.
    let is_kept = |line: &str| match line.strip_suffix("null") {
        Some(field) => today.stdout.lines().any(|new| new.starts_with(field)),
        None => today.stdout.lines().any(|new| new == line),
    };
    let released = project_file("tests/golden/fields.txt");
    let lost: Vec<_> = released.lines().filter(|line| !is_kept(line)).collect();
    assert!(lost.is_empty(), "these are gone, or have another type:\n{}\n{}", lost.join("\n"), today.stderr);
}
