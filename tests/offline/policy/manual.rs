//! Holds the reference against the language. The daemon tests run the manual's policies.

use serde_json::json;

use super::{evaluate, submit};

const REFERENCE: &str = include_str!("../../../docs/policy-reference.md");

#[test]
fn the_reference_names_every_field_function_rewrite_and_preset() {
    let is_there = |word: &String| {
        REFERENCE.contains(&if word.ends_with('(') { word.clone() } else { format!("`{word}`") })
    };
    let missing: Vec<_> = gresgate::policy::vocabulary().into_iter().filter(|word| !is_there(word)).collect();
    assert_eq!(missing, [""; 0]);
}

/// With `GRESGATE_ACCEPT=1` this rewrites the table.
#[test]
fn the_table_of_fields_is_current() {
    let table = gresgate::policy::field_table();
    let (before, rest) = REFERENCE.split_at(REFERENCE.find(table.lines().next().unwrap()).unwrap());
    let current = format!("{before}{table}\n{}", rest.split_once("\n\n").unwrap().1);
    if std::env::var_os("GRESGATE_ACCEPT").is_some() {
        std::fs::write(concat!(env!("CARGO_MANIFEST_DIR"), "/docs/policy-reference.md"), current).unwrap();
    } else {
        assert!(current == REFERENCE, "run this test again with GRESGATE_ACCEPT=1");
    }
}

#[test]
fn each_example_of_an_expression_gives_its_result() {
    let rows = REFERENCE.lines().skip_while(|line| !line.starts_with("| Example | Result")).skip(2);
    let rows: Vec<_> = rows.take_while(|line| !line.is_empty()).collect();
    assert!(rows.len() > 30);
    for row in rows {
        let cells: Vec<_> = row.split('`').collect();
        assert_eq!(evaluate(cells[1], &submit(json!({}))).as_deref(), Ok(cells[3]), "{}", cells[1]);
    }
}
