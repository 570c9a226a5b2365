use proptest::prelude::*;
use serde::Deserialize;

use super::compare::{TypeCheck, differ};
use crate::devices::names;

#[derive(Debug, Deserialize)]
struct Row {
    label: String,
    card: String,
    mig: Option<String>,
    same: bool,
}

impl Row {
    fn raises_alarm(&self) -> bool {
        let whole = names::model(&self.card);
        let slice = self.mig.as_ref().map(|mig| format!("{}_{mig}", whole.split('-').next().unwrap()));
        TypeCheck::default().is_wrong(&self.label, &slice.unwrap_or(whole))
    }
}

/// The labels that raise a false alarm, and the wrong ones that pass.
fn errors(rows: &str) -> [Vec<String>; 2] {
    let rows: Vec<Row> = rows.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    assert!(rows.len() > 60);
    [true, false].map(|same| {
        let errors = rows.iter().filter(|row| row.same == same && row.raises_alarm() == same);
        errors.map(|row| format!("{} on {}", row.label, row.card)).collect()
    })
}

#[test]
fn the_labels_of_real_sites_raise_no_alarm_and_wrong_ones_do() {
    let [false_alarms, passed] = errors(include_str!("../../../tests/data/labels/sites.jsonl"));
    assert_eq!(false_alarms, [""; 0]);
    assert_eq!(passed, ["3090 on NVIDIA GeForce RTX 3090 Ti", "h100_nvl on NVIDIA H100 PCIe"]);
}

#[test]
fn the_rule_holds_for_invented_labels() {
    let [false_alarms, passed] = errors(include_str!("../../../tests/data/labels/invented.jsonl"));
    assert_eq!(false_alarms, [""; 0]);
    assert_eq!(passed, [""; 0]);
}

#[test]
fn a_declared_meaning_replaces_the_label() {
    let meanings = [("big", "a100_80gb"), ("BIG", "h100"), ("a10", "a100")];
    let check = TypeCheck { meanings: meanings.map(|(a, b)| (a.into(), b.into())).into(), is_off: false };
    let cards = ["nvidia_a100-sxm4-80gb", "nvidia_h100_nvl", "nvidia_a100-sxm4-40gb", "nvidia_a10"];
    assert_eq!(cards.map(|card| check.is_wrong("big", card)), [false, false, true, true]);
    assert_eq!(cards.map(|card| check.is_wrong("a10", card)), [false, true, false, true]);
    assert!(!TypeCheck { is_off: true, ..check }.is_wrong("big", "nvidia_a10"));
}

#[test]
fn a_new_driver_does_not_make_a_card_another() {
    assert!(!differ("geforce_rtx_2080_ti", "nvidia_geforce_rtx_2080_ti"));
    assert!(!differ("nvidia_graphics_device", "nvidia_b200"));
    assert!(differ("nvidia_l40", "nvidia_l40s") && differ("nvidia_h100_pcie", "nvidia_h100_nvl"));
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: proptest::test_runner::RngSeed::Fixed(14),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn any_name_fits_itself(name in "((rtx|gb|mi|ada|titan|ti|[aghlé])|[0-9]{1,6}|9{21}|00|[_.-]){0,10}") {
        prop_assert!(!TypeCheck::default().is_wrong(&name, &name));
    }
}
