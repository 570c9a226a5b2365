//! Which cards are there, and which of them each configured GPU is.

use std::fs;

use serde_json::{Value, json};

use super::node::{A100, BUSES, crossed, each, node, two_a100, verdicts};

const INFORMATION: &str = "proc/driver/nvidia/gpus/0000:07:00.0/information";

#[test]
fn a_file_is_tied_to_its_card_whatever_the_order_of_minors() {
    let node = crossed(
        "gpu:A100:2",
        "nodename=n[2-3] name=GPU type=a100 file=@/nvidia[0-1]\nNodeName=n1 Name=gpu File=/x",
    );
    node.install_nvml();
    let report = node.devices();
    assert_eq!((&report["verdict"], &report["sources"]), (&json!("ok"), &json!(["nvml"])));
    assert_eq!(each(&report, "bus"), json!(BUSES));
    let (_, table) = node.run("devices");
    assert!(table.contains("nvidia_a100-sxm4-40gb  GPU-0000:b7:00.0  0000:b7:00.0  ok"), "{table}");
}

#[test]
fn only_a_slurm_that_has_its_nvml_plugin_numbers_by_the_bus() {
    let node = two_a100();
    node.drm("0000:00:02.0", 128, None);
    let first = |gres: &str, lines: &str| {
        node.configure(gres, lines);
        let report = node.devices();
        assert_eq!(verdicts(&report), "ok ok", "{lines}");
        report["devices"][0]["files"][0].as_str().unwrap().to_owned()
    };
    let with_files =
        |method| first("gpu:a100:2", &format!("AutoDetect={method}\nName=gpu Type=a100 File=@/nvidia[0-1]"));
    assert_eq!(["nvml", "nvidia", "full"].map(with_files), ["/dev/nvidia0"; 3]);
    assert_eq!(first("gpu:2", "AutoDetect=full"), "/dev/nvidia0");

    node.write("plugins/gpu_nvml.so", "");
    node.write("plugins/gpu_oneapi.so", "");
    assert_eq!(["nvml", "nvidia", "full"].map(with_files), ["/dev/nvidia1", "/dev/nvidia0", "/dev/nvidia1"]);
    assert_eq!(first("gpu:2", "AutoDetect=off\nNodeName=n2 AutoDetect=full"), "/dev/nvidia1");
    // Slurm pairs no card with a type that is not part of its name, and then sorts by file.
    assert_eq!(
        first("gpu:ampere:2", "AutoDetect=nvml\nName=gpu Type=ampere File=@/nvidia[0-1]"),
        "/dev/nvidia0"
    );
}

#[test]
fn the_processors_own_gpu_does_not_stand_in_for_a_lost_card() {
    for gres in ["gpu:2", "gpu:4090:2"] {
        let node = node(gres, "AutoDetect=full");
        node.drm("0000:00:02.0", 128, None);
        node.nvidia("0000:01:00.0", 0, "NVIDIA GeForce RTX 4090");
        let report = node.devices();
        assert_eq!(verdicts(&report), "ok missing");
        assert_eq!(
            (&report["devices"][0]["files"], &report["unconfigured"]),
            (&json!(["/dev/nvidia0"]), &Value::Null)
        );
    }
}

#[test]
fn a_type_is_wrong_only_if_it_names_another_card() {
    let node = two_a100();
    let verdict = |label: &str, lines: &str| {
        node.configure(&format!("gpu:{label}:2"), &lines.replace("LABEL", label));
        verdicts(&node.devices())
    };
    for lines in ["Name=gpu Type=LABEL File=@/nvidia[0-1]", ""] {
        assert_eq!(["ampere", "unknown", "a100l"].map(|label| verdict(label, lines)), ["ok ok"; 3]);
        assert_eq!(["a10", "a100_80gb"].map(|label| verdict(label, lines)), ["wrong_type wrong_type"; 2]);
    }
    assert_eq!(node.devices()["detected"], json!({"nvidia_a100-sxm4-40gb": 2}));

    let lines = "Name=gpu Type=LABEL File=@/nvidia[0-1]";
    node.plugstack("type_means=a10:a100,big:h100");
    assert_eq!(["a10", "big"].map(|label| verdict(label, lines)), ["ok ok", "wrong_type wrong_type"]);
    node.plugstack("type_check=off");
    assert_eq!(verdict("v100", lines), "ok ok");
}

#[test]
fn an_nvml_that_is_installed_and_fails_is_never_ok() {
    let node = crossed("gpu:a100:2", "Name=gpu Type=a100 File=@/nvidia[0-1]");
    assert_eq!((verdicts(&node.devices()), &node.devices()["sources"]), ("ok ok".into(), &json!(["procfs"])));
    node.write("lib/libnvidia-ml.so.1", "no library");
    assert_eq!(verdicts(&node.devices()), "unverified unverified");

    node.install_nvml();
    for has_procfs in [true, false] {
        for (fault, verdict, cause) in [
            ("crash", "unverified", "SIGSEGV"),
            ("exit", "unverified", "without an answer"),
            ("unloaded", "unverified", "not loaded"),
            ("unknown", "unverified", "error 999"),
            ("mismatch", "unhealthy", "the driver and its library differ"),
        ] {
            node.set_driver(&format!("init={fault}"));
            let report = node.devices();
            assert_eq!(verdicts(&report), [verdict; 2].join(" "));
            assert!(report["devices"][0]["cause"].as_str().unwrap().contains(cause), "{report}");
            assert_eq!(report["devices"][0]["bus"].is_string(), has_procfs);
        }
        let _ = fs::remove_dir_all(node.0.join("proc"));
    }
}

#[test]
fn each_card_keeps_its_own_error() {
    let node = node("gpu:a100:5", "Name=gpu Type=a100 File=@/nvidia[0-4]");
    node.install_nvml();
    let bus = |minor: u32| format!("0000:0{}:00.0", 9 - minor);
    for (minor, state) in (0..).zip(["open=needs_reset", "", "open=lost", "open=not_found", "open=timeout"]) {
        node.nvidia(&bus(minor), minor, A100);
        node.set_card(&bus(minor), state);
    }
    let report = node.devices();
    assert_eq!(verdicts(&report), "unhealthy ok missing missing unverified");
    assert_eq!((&report["detected"], &report["devices"][2]["bus"]), (&json!({"a100": 2}), &json!(bus(2))));

    for (minor, state) in
        (0..).zip(["query=needs_reset", "query=unsupported", "query=lost", "unlisted=1", "query=unknown"])
    {
        node.set_card(&bus(minor), state);
    }
    assert_eq!(verdicts(&node.devices()), "unhealthy ok missing missing unverified");
}

#[test]
fn procfs_alone_clears_only_a_card_that_it_describes_and_that_is_on_the_bus() {
    let node = crossed("gpu:a100:2", "Name=gpu Type=a100 File=@/nvidia[0-1]");
    let intact = fs::read_to_string(node.0.join(INFORMATION)).unwrap();
    let unstarted = intact.replace("GPU-0000:07:00.0", "GPU-????????-????-????-????-????????????");
    for information in [&unstarted, ""] {
        node.write(INFORMATION, information);
        assert_eq!(verdicts(&node.devices()), "ok unverified");
    }
    node.write(INFORMATION, &intact);
    node.fall_off_the_bus(BUSES[1]);
    assert_eq!(verdicts(&node.devices()), "ok missing");
    node.remove("sys/bus/pci/devices/0000:07:00.0");
    assert_eq!(verdicts(&node.devices()), "ok missing");

    // Without persistence mode, a healthy card has no UUID there until something opens it.
    node.nvidia(BUSES[1], 1, A100);
    node.write(INFORMATION, &unstarted);
    node.install_nvml();
    assert_eq!(verdicts(&node.devices()), "ok ok");
    node.set_card(BUSES[1], "unlisted=1");
    assert_eq!(verdicts(&node.devices()), "ok missing");
}

#[test]
fn mig_slices_are_gpus_of_their_own() {
    let node = crossed("gpu:3g.20gb:1,gpu:a100_1g.5gb:2,gpu:a100:1", "AutoDetect=nvml");
    let files = [1, 9, 13].map(|instance| node.mig(0, instance));
    node.set_card(BUSES[0], "mig=1:3g.20gb,9:1g.5gb,13:1g.5gb");
    for install in [crate::hardware::Machine::install_old_nvml, crate::hardware::Machine::install_nvml] {
        install(&node);
        let report = node.devices();
        assert_eq!((&report["verdict"], &report["detected"]), (&json!("ok"), &report["configured"]));
        let slice =
            report["devices"].as_array().unwrap().iter().find(|gpu| gpu["type"] == "3g.20gb").unwrap();
        assert_eq!((&slice["uuid"], &slice["model"]), (&json!("MIG-0-1"), &json!("nvidia_a100_3g.20gb")));
        let caps = ["/dev/nvidia0", "/dev/nvidia-caps/nvidia-cap12", "/dev/nvidia-caps/nvidia-cap13"];
        assert_eq!(slice["files"], json!(caps));
    }
    // procfs has no profiles, so a failed NVML leaves no slice known to be of its type.
    node.set_driver("init=crash");
    assert_eq!(verdicts(&node.devices()), ["unverified"; 4].join(" "));
    node.set_driver("");

    let line = |files| format!("Name=gpu Type=1g.5gb MultipleFiles={files}\n");
    node.configure("gpu:1g.5gb:2", &(line(&files[2]) + &line(&files[1])));
    assert_eq!(each(&node.devices(), "uuid"), json!(["MIG-0-13", "MIG-0-9"]));
    node.set_card(BUSES[0], "mig=9:1g.5gb");
    assert_eq!(verdicts(&node.devices()), "missing ok");
    node.set_card(BUSES[0], "mig=9:1g.5gb,13:2g.10gb");
    assert_eq!(verdicts(&node.devices()), "wrong_type ok");
    node.remove("lib");
    assert_eq!(verdicts(&node.devices()), "ok ok");
}

#[test]
fn a_card_that_is_configured_whole_and_left_in_mig_mode_is_a_finding() {
    let node = two_a100();
    node.set_card(BUSES[0], "mig_pending=1");
    assert_eq!(verdicts(&node.devices()), "ok ok");
    node.set_card(BUSES[0], "mig=none");
    assert_eq!(verdicts(&node.devices()), "wrong_type ok");

    node.set_card(BUSES[0], "mig=1:3g.20gb,9:1g.5gb");
    node.mig(0, 1);
    node.mig(0, 9);
    let report = node.devices();
    assert_eq!(report["detected"], json!({"a100": 1, "nvidia_a100-sxm4-40gb": 1}));
    assert!(report["devices"][0]["cause"].as_str().unwrap().contains("MIG mode"), "{report}");
    node.configure("gpu:a100:2", "AutoDetect=nvml");
    assert_eq!(node.devices()["verdict"], "wrong_type");
    node.configure("gpu:2", "Name=gpu File=@/nvidia[0-1]");
    node.remove("lib");
    assert_eq!(verdicts(&node.devices()), "wrong_type ok");
}

#[test]
fn amd_and_intel_are_read_from_sysfs() {
    let node = node(
        "gpu:mi210:2,gpu:pvc:1",
        "Name=gpu Type=mi210 File=@/dri/renderD[128-129]\nName=gpu Type=pvc File=@/by-path",
    );
    node.drm("0000:c3:00.0", 128, Some("AMD Instinct MI210"));
    node.drm("0000:03:00.0", 129, Some("AMD Instinct MI210"));
    node.drm("0000:18:00.0", 130, None);
    node.write("dev/dri/card3", "");
    std::os::unix::fs::symlink("dri/card3", node.0.join("dev/by-path")).unwrap();
    let report = node.devices();
    assert_eq!(report["verdict"], "ok");
    assert_eq!(each(&report, "bus"), json!(["0000:c3:00.0", "0000:03:00.0", "0000:18:00.0"]));
    assert_eq!(each(&report, "model"), json!(["amd_instinct_mi210", "amd_instinct_mi210", "8086:0bd5"]));

    node.configure("gpu:mi210:2", "AutoDetect=rsmi");
    assert_eq!(each(&node.devices(), "files"), json!([["/dev/dri/renderD129"], ["/dev/dri/renderD128"]]));
    node.write("sys/bus/pci/devices/0000:03:00.0/revision", "0xff\n");
    assert_eq!(node.devices()["verdict"], "ok", "a Radeon may have the revision ff");
    node.fall_off_the_bus("0000:03:00.0");
    assert_eq!(verdicts(&node.devices()), "missing ok");
}

#[test]
fn a_lost_mi300x_takes_its_partitions_with_it() {
    let count = |report: &Value, verdict| verdicts(report).matches(verdict).count();
    for lines in ["AutoDetect=rsmi", "Name=gpu Type=mi300x File=@/dri/renderD[128-191]"] {
        let node = node("gpu:mi300x:64", lines);
        (0..8).for_each(|card| node.mi300x(0x15 + 0x10 * card, 128 + 8 * u32::from(card), 8));
        let report = node.devices();
        assert_eq!((count(&report, "ok"), &report["detected"]), (64, &json!({"mi300x": 64})), "{lines}");

        node.fall_off_the_bus("0000:25:00.0");
        assert_eq!(
            verdicts(&node.devices()),
            [&["ok"; 8][..], &["missing"; 8], &["ok"; 48]].concat().join(" ")
        );
        node.remove("sys/bus/pci/devices/0000:25:00.0");
        node.write("sys/bus/pci/devices/0000:35:00.0/ras/umc_err_count", "ue: 1\nce: 0\n");
        let report = node.devices();
        assert_eq!([count(&report, "missing"), count(&report, "unhealthy")], [8, 8], "{lines}");
    }
    // The nodes of the partitions exist in every mode.
    let node = node("gpu:mi300x:1", "AutoDetect=rsmi");
    node.mi300x(0x15, 128, 1);
    assert_eq!(node.devices()["detected"], json!({"mi300x": 1}));
    node.configure("gpu:mi300x:2", "Name=gpu Type=mi300x File=@/dri/renderD[128-129]");
    assert_eq!(verdicts(&node.devices()), "ok missing");
}

#[test]
fn a_container_has_only_the_cards_whose_files_it_was_given() {
    let node = node("gpu:mi210:4", "AutoDetect=rsmi");
    for card in 0..8 {
        node.drm(&format!("0000:{card}3:00.0"), 128 + card, Some("AMD Instinct MI210"));
    }
    (128..132).for_each(|render| node.remove(&format!("dev/dri/renderD{render}")));
    let report = node.devices();
    assert_eq!((verdicts(&report), &report["detected"]), ("ok ok ok ok".into(), &json!({"mi210": 4})));
    assert_eq!(report["devices"][0]["files"], json!(["/dev/dri/renderD132"]));
    node.remove("dev/dri/renderD135");
    assert_eq!(verdicts(&node.devices()), "ok ok ok missing");
}

#[test]
fn inside_a_job_the_other_cards_are_not_called_missing() {
    let node = two_a100();
    node.set_card(BUSES[0], "unlisted=1");
    for command in ["devices", "health"] {
        let (code, text) = node.run_with(command, &[("SLURM_JOB_ID", "7")]);
        assert!(
            code == 0 && text.contains("unverified; this runs inside a job, and sees only the job's"),
            "{text}"
        );
    }
    assert!(!node.0.join("log").exists() && !node.0.join("spool").exists());
    let in_epilog = [("SLURM_JOB_ID", "7"), ("SLURM_SCRIPT_CONTEXT", "epilog_slurmd")];
    assert_eq!(node.run_with("devices", &in_epilog).0, 1);

    node.set_card(BUSES[0], "open=denied");
    assert_eq!(verdicts(&node.devices()), "unverified ok");
}

#[test]
fn a_copy_of_proc_and_sys_is_enough() {
    for lines in ["Name=gpu Type=a100 File=/dev/nvidia[0-1]", "AutoDetect=nvidia"] {
        let node = crossed("gpu:a100:2", lines);
        node.remove("dev");
        assert_eq!(verdicts(&node.devices()), "ok ok");
        node.fall_off_the_bus(BUSES[1]);
        assert_eq!(verdicts(&node.devices()), "ok missing");
    }
}

#[test]
fn the_audit_names_a_fallen_card_though_slurmd_never_started() {
    let node = crossed("gpu:a100:2", "Name=gpu Type=a100 File=@/nvidia[0-1]");
    assert_eq!(node.run("audit"), (0, String::new()));
    node.write("sys/bus/pci/devices/0000:07:00.0/revision", "0xff\n");
    assert_eq!(node.run("devices --record").0, 1);
    for arguments in ["audit".into(), format!("audit {}/log/gresgate", node.0.display())] {
        let (code, text) = node.run(&arguments);
        assert_eq!(code, 1);
        assert!(
            text.contains("node n2")
                && text.contains("/dev/nvidia1 (GPU-0000:07:00.0, 0000:07:00.0) is missing"),
            "{text}"
        );
    }
}

#[test]
fn a_fence_is_printed_without_any_daemon() {
    let node = node("gpu:a100:2", "Name=gpu Type=a100 File=@/nvidia[0-1]");
    node.write("fake_gpus.conf", format!("a100|1|0|(null)|{}/dev/nvidia1\n", node.0.display()));
    let (code, text) = node.run("fence n3 --json");
    let answer: Value = serde_json::from_str(&text).unwrap();
    assert_eq!((code, &answer["after"], &answer["outcome"]), (0, &json!({"a100": 1}), &json!("printed")));
    assert!(
        answer["changes"][0]["diff"]
            .as_str()
            .unwrap()
            .contains("\n+NodeName=n3 Name=gpu Type=a100 File=/dev/nvidia1\n")
    );
    assert_eq!(node.run("fence n4").0, 1);
}
