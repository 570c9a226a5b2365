//! The JSON Schema that is shipped for editors.

use std::process::Command;

#[test]
fn the_shipped_schema_is_current() {
    let printed = Command::new(env!("CARGO_BIN_EXE_gresgate")).arg("schema").output().unwrap();
    let is_current = printed.stdout == include_bytes!("../../gresgate.schema.json");
    assert!(is_current, "run: cargo run --quiet schema > gresgate.schema.json");
}
