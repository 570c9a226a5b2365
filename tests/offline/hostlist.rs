//! Node lists, against real Slurm's answers and against plain expansion.

use gresgate::hostlist::{HostList, MAX_HOSTS, MAX_NAME, fold};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde_json::{Value, json};

fn rows(corpus: &str) -> impl Iterator<Item = Value> {
    corpus.lines().map(|line| serde_json::from_str(line).unwrap())
}

fn hosts(list: &HostList) -> Vec<String> {
    list.iter().collect()
}

#[test]
fn lists_expand_count_and_fold_as_in_slurm() {
    let mut agreed = 0;
    for row in rows(include_str!("../data/corpus/hostlist.jsonl")) {
        match HostList::parse(row["expr"].as_str().unwrap()) {
            Ok(list) => {
                assert_eq!(json!(hosts(&list)), row["hosts"], "{row}");
                assert_eq!(list.len(), hosts(&list).len(), "{row}");
                assert_eq!(list.to_string(), row["folded"], "{row}");
                agreed += 1;
            }
            Err(error) => assert!(row["hosts"].is_null() || row["malformed"] == true, "{row}: {error}"),
        }
    }
    assert!(agreed > 150, "{agreed}");
}

#[test]
fn lists_that_broke_other_tools() {
    let lists: Vec<_> =
        rows(include_str!("../data/corpus/field.jsonl")).filter(|row| row["kind"] == "hostlist").collect();
    assert_eq!(lists.len(), 6);
    for row in lists {
        assert_eq!(json!(hosts(&HostList::parse(row["text"].as_str().unwrap()).unwrap())), row["hosts"]);
    }
}

#[test]
fn a_fault_has_a_position_and_a_cause() {
    for (text, message) in [
        ("n[1-3", "position 2: this '[' is never closed"),
        ("n1,m[3-1]", "position 6: the range runs backwards"),
        ("n[1-]", "position 5: expected a number"),
        ("n[1;2]", "position 4: expected ',' or ']'"),
        ("n[1\u{2013}2]", "position 4: expected ',' or ']'"),
        ("n1]", "position 3: a name cannot hold ']' here"),
        ("n\x1b", "position 2: a name cannot hold '\\u{1b}' here"),
        ("n[18446744073709551616]", "position 3: the number is too large"),
        ("n[0-18446744073709551615]", "position 3: the list has more than 1048576 hosts"),
        ("a,r[1-9999]n[1-9999]", "position 3: the list has more than 1048576 hosts"),
    ] {
        assert_eq!(HostList::parse(text).unwrap_err().to_string(), format!("bad node list at {message}"));
    }
}

#[test]
fn the_limits_are_exact() {
    assert_eq!(HostList::parse("r[1-1024]n[1-1024]").unwrap().len(), MAX_HOSTS);
    assert!(HostList::parse("r[1-1024]n[1-1024],one").is_err());
    assert!(HostList::parse(&"[1]".repeat(MAX_NAME)).unwrap().contains(&"1".repeat(MAX_NAME)));
    assert!(HostList::parse(&"[1]".repeat(MAX_NAME + 1)).is_err());
    assert!(HostList::parse(&format!("n[{}1]", "0".repeat(100_000))).is_err());
}

#[test]
fn numbers_of_any_size_survive_folding() {
    let names = ["n18446744073709551615", "n0", "n18446744073709551616", &"0".repeat(70_000)];
    assert_eq!(fold(names), format!("n[18446744073709551615,0],n18446744073709551616,{}", names[3]));
}

fn list() -> impl Strategy<Value = String> {
    let range = (0..120_u32, 0..4_u32, 1..4_usize)
        .prop_map(|(first, more, width)| format!("{first:0width$}-{}", first + more));
    let bracket = ("[ab1]{0,2}", prop::collection::vec(range, 1..3))
        .prop_map(|(text, ranges)| format!("{text}[{}]", ranges.join(",")));
    let name = (prop::collection::vec(bracket, 0..4), "[a01]{0,2}")
        .prop_map(|(brackets, suffix)| brackets.concat() + &suffix);
    prop::collection::vec(name, 0..4).prop_map(|names| names.join(","))
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn folding_keeps_the_hosts_and_their_order(text in list()) {
        let list = HostList::parse(&text).unwrap();
        prop_assert_eq!(hosts(&HostList::parse(&list.to_string()).unwrap()), hosts(&list));
    }

    #[test]
    fn position_agrees_with_expansion(text in list(), stranger in "[ab]?[01]{0,4}") {
        let list = HostList::parse(&text).unwrap();
        let all = hosts(&list);
        for host in all.iter().step_by(7).chain([&stranger]) {
            prop_assert_eq!(list.position(host), all.iter().position(|other| other == host));
        }
    }

    #[test]
    fn any_text_is_read_or_refused_at_a_character(text in "[n0-2,\\[\\] \u{e9}-]{0,12}") {
        match HostList::parse(&text) {
            Ok(list) => prop_assert_eq!(list.len(), list.iter().count()),
            Err(error) => prop_assert!(text.is_char_boundary(error.offset())),
        }
    }
}
