//! Random expressions mean the same to our evaluator as to the cel crate's interpreter.

use cel::{Context, Env, Value};
use fastrand::Rng;
use serde_json::json;

use super::{evaluate, submit};

#[derive(Clone, Copy)]
enum Kind {
    Bool,
    Int,
    Text,
    List,
}

/// In a form, `B`, `I`, `T` and `L` stand for an expression of each kind, and `x` is a loop's variable.
fn generate(kind: Kind, depth: u8, in_loop: bool, rng: &mut Rng) -> String {
    let forms: &[&str] = match (kind, depth) {
        (Kind::Bool, 0) => &["true", "false"],
        (Kind::Int, 0) if in_loop => &["x", "x", "0", "2"],
        (Kind::Int, 0) => &["0", "1", "3", "-7", "job.nodes", "job.tasks", "9223372036854775807"],
        (Kind::Text, 0) => &["''", "'a'", "'ab'", "job.name"],
        (Kind::List, 0) => &["[1, 2]", "[0]", "[job.nodes, 3, 3]"],
        (Kind::Bool, _) => &[
            "!(B)",
            "(B && B)",
            "(B || B)",
            "(I < I)",
            "(I >= I)",
            "(I == I)",
            "(T != T)",
            "(T < T)",
            "(L == L)",
            "(I in L)",
            "L.all(x, B)",
            "L.exists(x, B)",
            "L.exists_one(x, B)",
            "T.contains(T)",
            "T.startsWith(T)",
            "T.endsWith(T)",
        ],
        (Kind::Int, _) => &[
            "(I + I)",
            "(I - I)",
            "(I * I)",
            "(I / I)",
            "(I % I)",
            "-(I)",
            "(B ? I : I)",
            "size(L)",
            "size(T)",
            "L[I]",
        ],
        (Kind::Text, _) => &["(T + T)", "(B ? T : T)", "string(I)"],
        (Kind::List, _) => &["(L + L)", "[I, I]", "L.filter(x, B)", "L.map(x, I)", "L.map(x, B, I)"],
    };
    let (mut text, mut in_loop) = (String::new(), in_loop);
    for c in forms[rng.usize(..forms.len())].chars() {
        let kinds = [('B', Kind::Bool), ('I', Kind::Int), ('T', Kind::Text), ('L', Kind::List)];
        match kinds.iter().find(|known| known.0 == c) {
            Some(&(_, kind)) => text += &generate(kind, rng.u8(..depth), in_loop, rng),
            None => text.push(c),
        }
        in_loop |= text.ends_with("(x,");
    }
    text
}

fn shown(value: &Value) -> String {
    match value {
        Value::Bool(truth) => truth.to_string(),
        Value::Int(number) => number.to_string(),
        Value::String(text) => text.to_string(),
        Value::List(items) => items.iter().map(shown).collect::<Vec<_>>().join(","),
        other => panic!("{other:?}"),
    }
}

#[test]
fn both_give_the_same_value_or_both_fail() {
    let (mut rng, env, mut context) = (Rng::with_seed(1), Env::stdlib(), Context::default());
    context.add_variable("job", json!({ "nodes": -2, "tasks": -5, "name": "ba" })).unwrap();
    let submission = submit(json!({ "min_nodes": 2, "tasks": 5, "name": "ba" }));
    let mut failures = 0;
    for kind in [Kind::Bool, Kind::Int, Kind::Text, Kind::List].repeat(150) {
        let expression = generate(kind, 4, false, &mut rng);
        // serde would make an unsigned number of a positive one.
        let signed = expression.replace("job.nodes", "(-job.nodes)").replace("job.tasks", "(-job.tasks)");
        let theirs = env.compile(&signed).unwrap().execute(&context).ok().map(|value| shown(&value));
        failures += usize::from(theirs.is_none());
        assert_eq!(evaluate(&expression, &submission).ok(), theirs, "{expression}");
    }
    assert!((20..300).contains(&failures), "{failures} of the expressions fail");
}
