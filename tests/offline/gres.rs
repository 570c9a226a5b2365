//! GRES and TRES strings, against what real Slurm printed.

use gresgate::gres::{Gpus, Item, items};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde_json::{Value, json};

fn only(text: &str) -> Item<'_> {
    let [item] = items(text).collect::<Vec<_>>().try_into().unwrap();
    item.unwrap()
}

#[test]
fn every_spelling_of_every_release_is_counted() {
    let corpus =
        [include_str!("../data/corpus/gres.jsonl"), include_str!("../data/corpus/field.jsonl")].concat();
    let rows = corpus.lines().map(|line| serde_json::from_str::<Value>(line).unwrap());
    let rows: Vec<_> = rows.filter(|row| row["kind"] != "hostlist").collect();
    assert_eq!(rows.len(), 94);
    for row in rows {
        let text = row["text"].as_str().unwrap();
        let gpus = Gpus::parse(text).unwrap();
        assert_eq!((&json!(gpus.total), &json!(gpus.by_type)), (&row["gpus"], &row["by_type"]), "{text}");
        if let Some(expected) = row.get("indices") {
            let indexes: Vec<_> =
                items(text).flatten().filter(Item::is_gpu).flat_map(|item| item.indexes().unwrap()).collect();
            assert_eq!(&json!(indexes), expected, "{text}");
        }
    }
}

#[test]
fn an_item_has_a_name_a_model_and_a_count() {
    for (text, expected) in [
        ("gres/gpu:3090", ("gpu", None, 3090)),
        ("gpu:3090(CNT:2)", ("gpu", Some("3090"), 2)),
        ("gres/gpu:3090=2", ("gpu", Some("3090"), 2)),
        ("gpu:intel(r)_max:4(S:0,2)", ("gpu", Some("intel(r)_max"), 4)),
        ("gpu:no_consume:2", ("gpu", None, 2)),
        ("gres:gpu:+8", ("gpu", None, 8)),
        ("gres:gpu: 8", ("gpu", None, 8)),
        ("gpu:2kb", ("gpu", None, 2000)),
        ("gpu:2KiB", ("gpu", None, 2048)),
        ("mem=62.50G", ("mem", None, 64_000 << 20)),
        ("license/gpu=2", ("license/gpu", None, 2)),
        (" ,gpu:a100\r\n", ("gpu", Some("a100"), 1)),
    ] {
        let item = only(text);
        assert_eq!((item.name, item.model, item.count), expected, "{text}");
    }
    assert!(only("gpu:k80:no_consume:2").no_consume);
    assert_eq!(only("gpu:4(S:0,2-3)").sockets(), Some(vec![0, 2, 3]));
    assert_eq!(only("gpu:4(IDX:0-4000000000)").indexes(), None);
    assert_eq!(only("gpu:4(IDX:0-9,0-9)").indexes(), None);
}

#[test]
fn repeats_add_up_on_a_node_and_replace_each_other_in_a_request() {
    for (text, total) in
        [("gpu:a100:2(S:0),gpu:a100:2(S:1)", 4), ("gres/gpu:3,gres/gpu:1", 1), ("gres:gpu:1,gres:gpu:3", 3)]
    {
        assert_eq!(Gpus::parse(text).unwrap().total, total, "{text}");
    }
}

#[test]
fn a_fault_has_a_position_and_a_cause() {
    for (text, message) in [
        ("gpu:-1", "position 5: the count is negative"),
        ("cpu=1,gres/gpu:a100=-2", "position 21: the count is negative"),
        ("gpu:18446744073709551616", "position 5: the count is too large"),
        ("gpu:99999999P", "position 5: the count is too large"),
        ("gpu:a:18446744073709551615,gpu:b:1", "position 28: the count is too large"),
        ("gres/gpu=1.5", "position 10: expected a count"),
        ("gpu:a100:two", "position 10: expected a count"),
        ("gpu:", "position 5: expected a type or a count"),
        (":2", "position 1: expected the name of a resource"),
        ("gpu:2(IDX:0", "position 6: this parenthesis has no partner"),
        ("gpu:1 gpu:2", "position 6: expected a comma between resources"),
    ] {
        assert_eq!(Gpus::parse(text).unwrap_err().to_string(), format!("bad GRES at {message}"), "{text}");
    }
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 2000, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn a_span_holds_its_item_and_a_fault_lies_at_a_character(text in "(gres/|gpu|a1|[:=,()129k. \u{e9}-]|CNT:){0,10}") {
        for item in items(&text) {
            match item {
                Ok(item) => {
                    let alone = only(&text[item.span.clone()]);
                    prop_assert_eq!((alone.name, alone.model, alone.count), (item.name, item.model, item.count));
                }
                Err(error) => prop_assert!(text.is_char_boundary(error.offset())),
            }
        }
    }
}
