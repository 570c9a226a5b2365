use std::path::Path;

use super::{Configured, Detection, GpuPlugins, Inventory, Slot, Source, fake, nvidia};
use crate::conf::Conf;

fn configured(gres: &str, gres_conf: &str) -> Configured {
    let conf = Conf::read_with(Path::new("gres.conf"), &|_| Ok(gres_conf.into())).unwrap();
    Configured::new("n1", gres, &conf).unwrap()
}

/// NVML's cards in its own order, each as name, UUID and minor.
fn detected(cards: &[(&str, &str, u32)]) -> Detection {
    let card = |(index, &(name, uuid, minor)): (usize, &(&str, &str, u32))| nvidia::Card {
        name: Some(name.into()),
        uuid: Some(uuid.into()),
        minor: Some(minor),
        index,
        ..nvidia::Card::default()
    };
    let (root, cards) = (Path::new("/nowhere"), cards.iter().enumerate().map(card).collect::<Vec<_>>());
    let mut detection = Detection::new(root);
    detection.add(Source::Nvml, Ok(Some(nvidia::devices(root, Source::Nvml, &cards))));
    detection
}

/// As by a Slurm that was built with NVML.
fn numbered(configured: Configured, detection: Detection) -> Inventory {
    Inventory::new(configured, detection, &GpuPlugins::Installed(vec!["nvml".into()]))
}

fn files(slots: &[Slot]) -> Vec<String> {
    slots.iter().map(|slot| slot.files.join(",").replace("/nowhere/dev/", "")).collect()
}

#[test]
fn slurm_conf_sets_the_order_and_the_counts() {
    let lines = "Name=gpu Type=a100 File=a[0-2]\nName=gpu Type=H100 File=h9,h1\nName=gpu Type=t4 File=t0";
    assert_eq!(files(&configured("gpu:h100:3,nic:1,gpu:a100:2", lines).slots), ["h9", "h1", "", "a0", "a1"]);
    assert_eq!(files(&configured("gpu:4", lines).slots), ["a0", "a1", "a2", "h9"]);
}

#[test]
fn too_many_gpus_are_refused() {
    let error = Configured::new("n1", "gpu:4000000000", &Conf::default()).unwrap_err();
    assert!(error.to_string().contains("more than 1024 GPUs"));
}

#[test]
fn the_longest_type_chooses_first() {
    let cards = detected(&[("A100 80GB", "x", 0), ("A100 40GB", "y", 1)]);
    let inventory = numbered(configured("gpu:a100:1,gpu:a100_80gb:1", "AutoDetect=nvml"), cards);
    let kinds: Vec<_> = inventory.slots.iter().map(|slot| slot.kind.as_deref().unwrap()).collect();
    assert_eq!(kinds, ["a100_80gb", "a100"]);
}

#[test]
fn files_sort_by_their_numbers() {
    let cards = detected(&[("a100", "x", 10), ("a100", "y", 2)]);
    assert_eq!(
        files(&numbered(configured("gpu:2", "AutoDetect=nvidia"), cards).slots),
        ["nvidia2", "nvidia10"]
    );
}

#[test]
fn a_lost_card_keeps_its_name_when_the_minors_close_up() {
    for lines in ["Name=gpu Type=a100 File=/nowhere/dev/nvidia[0-2]", "AutoDetect=nvml"] {
        let survey = |cards: &[_], earlier: &[Slot]| {
            let mut inventory = numbered(configured("gpu:a100:3", lines), detected(cards));
            inventory.remember(earlier);
            inventory.slots
        };
        let healthy = survey(&[("a100", "x", 0), ("a100", "y", 1), ("a100", "z", 2)], &[]);
        let rest = [("a100", "y", 0), ("a100", "z", 1)];
        let after_two_boots = survey(&rest, &survey(&rest, &healthy));
        let uuids: Vec<_> = after_two_boots.iter().map(|slot| slot.uuid.as_deref().unwrap()).collect();
        assert_eq!(uuids, ["y", "z", "x"], "{lines}");
    }
}

#[test]
fn numbers_from_128_are_render_nodes() {
    let inventory =
        numbered(configured("gpu:3", "Name=gpu File=/dev/dri/renderD[130,128,129]"), Detection::default());
    assert_eq!(inventory.positions(&[128, 129]), [1, 2]);
    assert_eq!(inventory.positions(&[0, 2]), [0, 2]);
    assert_eq!(inventory.positions(&[7]), [7]);
}

#[test]
fn fake_gpus_are_read_as_people_save_them() {
    let devices = fake::parse(
        b"\xef\xbb\xbf# caf\xe9\r\na100|16|0-15|0,-1|/a,/b|GPU-1|x \r\n\r\n(null)|1|0|(null)|/c\n",
    )
    .unwrap();
    assert_eq!(
        (devices[0].order, devices[0].uuid.as_deref(), devices[0].files.len()),
        (Some(1), Some("GPU-1"), 2)
    );
    assert_eq!((devices.len(), &devices[1].model), (2, &None));
    assert!(fake::parse(b"\na100|16").unwrap_err().starts_with("line 2"));
}
