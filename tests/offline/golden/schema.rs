//! The schema still has every key, type and value that the released one had.

use std::fs;
use std::process::Command;

use serde_json::{Value, json};

use super::files;

#[test]
fn the_schema_has_only_grown() {
    let released = serde_json::from_slice(&fs::read(files::path("schema.json")).unwrap()).unwrap();
    let today = Command::new(env!("CARGO_BIN_EXE_gresgate")).arg("schema").output().unwrap();
    let lost = losses(&released, &serde_json::from_slice(&today.stdout).unwrap(), "schema");
    assert!(lost.is_empty(), "{}", lost.join("\n"));
}

#[test]
fn only_additions_pass() {
    let released = json!({ "required": ["a"], "properties": { "a": { "enum": [1, 2], "type": "integer" } } });
    let passes = |old, new| {
        losses(&released, &serde_json::from_str(&released.to_string().replace(old, new)).unwrap(), "")
            .is_empty()
    };
    assert!(passes("[1,2]", "[2,3,1]") && passes(r#""a":"#, r#""b":{},"a":"#));
    assert!(passes(r#""integer""#, r#"["integer","string"]"#));
    assert!(!passes("[1,2]", "[1]") && !passes(r#""a":"#, r#""b":"#) && !passes("integer", "string"));
    assert!(!passes(r#"["a"]"#, r#"["a","b"]"#) && !passes(r#""enum""#, r#""required":["b"],"enum""#));
}

fn losses(released: &Value, today: &Value, place: &str) -> Vec<String> {
    let listed = |list: &Value| list.as_array().cloned().unwrap_or_default();
    match (released, today) {
        (Value::Object(keys), Value::Object(_)) => {
            let kept = keys.iter().filter(|(key, _)| *key != "required");
            let lost = kept.flat_map(|(key, old)| losses(old, &today[key], &format!("{place}.{key}")));
            let required = listed(&today["required"])
                .into_iter()
                .filter(|key| !listed(&released["required"]).contains(key));
            lost.chain(required.map(|key| format!("{place} now requires {key}"))).collect()
        }
        (Value::Array(choices), _) => choices.iter().flat_map(|old| losses(old, today, place)).collect(),
        (_, Value::Array(choices)) if choices.iter().any(|new| losses(released, new, place).is_empty()) => {
            Vec::new()
        }
        _ if released == today => Vec::new(),
        _ => vec![format!("{place}: {released} -> {today}")],
    }
}
