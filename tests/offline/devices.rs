//! `gresgate devices` on stand-in hardware.

use std::fs;
use std::process::Command;

use serde_json::{Value, json};
use tempfile::TempDir;

use crate::hardware::Machine;

const A100: &str = "NVIDIA A100-SXM4-40GB";

struct Node {
    machine: Machine,
    _directory: TempDir,
}

/// `@` in `gres_conf` stands for the machine's `/dev`.
fn node(gres: &str, gres_conf: &str) -> Node {
    let directory = tempfile::tempdir().unwrap();
    let node = Node { machine: Machine::new(directory.path()), _directory: directory };
    node.configure(gres, gres_conf);
    node
}

impl Node {
    fn configure(&self, gres: &str, gres_conf: &str) {
        let root = self.machine.0.display();
        let nodes = format!("NodeName=n[1-3] NodeAddr=10.0.0.1,127.0.0.1,10.0.0.3 Gres={gres}");
        self.machine.write(
            "slurm.conf",
            format!("SlurmdSpoolDir={root}/spool\nSlurmdLogFile={root}/log/slurmd\n{nodes}\n"),
        );
        self.machine.write("gres.conf", gres_conf.replace('@', &format!("{root}/dev")));
    }

    fn run(&self, arguments: &str, variables: &[(&str, &str)]) -> (i32, String) {
        let mut command = Command::new(env!("CARGO_BIN_EXE_gresgate"));
        self.machine.host(&mut command).args(arguments.split(' ')).envs(variables.iter().copied());
        let output = command.env("SLURM_CONF", self.machine.0.join("slurm.conf")).output().unwrap();
        let text = String::from_utf8(output.stdout).unwrap().replace(self.machine.0.to_str().unwrap(), "");
        (output.status.code().unwrap(), text)
    }

    fn report(&self, variables: &[(&str, &str)]) -> Value {
        let (code, text) = self.run("devices --json", variables);
        let report: Value = serde_json::from_str(&text).unwrap();
        assert_eq!(
            code == 1,
            report["verdict"] == "missing" || report["verdict"] == "wrong_type",
            "{report}"
        );
        assert_eq!(report["node"], "n2");
        report
    }
}

/// One field of each device.
fn each(report: &Value, field: &str) -> Value {
    report["devices"].as_array().unwrap().iter().map(|gpu| gpu[field].clone()).collect()
}

/// Two cards whose minors run against the order of the bus.
fn crossed(gres: &str, gres_conf: &str) -> Node {
    let node = node(gres, gres_conf);
    node.machine.nvidia("0000:07:00.0", 1, A100);
    node.machine.nvidia("0000:b7:00.0", 0, A100);
    node
}

const CROSSED: (&str, &str) = (
    "NVML_CARDS",
    "NVIDIA A100-SXM4-40GB,GPU-x,00000000:07:00.0,1;NVIDIA A100-SXM4-40GB,GPU-y,00000000:B7:00.0,0",
);

#[test]
fn a_file_is_tied_to_its_card_whatever_the_order_of_minors() {
    let node = crossed(
        "gpu:A100:2",
        "nodename=n[2-3] name=GPU type=a100 file=@/nvidia[0-1]\nNodeName=n1 Name=gpu File=/x",
    );
    node.machine.install_nvml();
    let report = node.report(&[CROSSED]);
    assert_eq!((&report["verdict"], &report["sources"]), (&json!("ok"), &json!(["nvml"])));
    assert_eq!(each(&report, "uuid"), json!(["GPU-y", "GPU-x"]));
    assert_eq!(each(&report, "bus"), json!(["0000:b7:00.0", "0000:07:00.0"]));
    assert_eq!(report["devices"][0]["model"], "nvidia_a100-sxm4-40gb");

    // Slurm's NVML plugin numbers by the bus, and its procfs plugin by file.
    for (method, files) in
        [("nvml", ["/dev/nvidia1", "/dev/nvidia0"]), ("nvidia", ["/dev/nvidia0", "/dev/nvidia1"])]
    {
        node.configure("gpu:a100:2", &format!("AutoDetect=off\nNodeName=n2 AutoDetect={method}"));
        assert_eq!(each(&node.report(&[CROSSED]), "files"), json!([[files[0]], [files[1]]]));
    }
    let (_, table) = node.run("devices", &[CROSSED]);
    assert!(table.contains("nvidia_a100-sxm4-40gb  GPU-y  0000:b7:00.0  ok"), "{table}");
}

#[test]
fn a_card_that_nvml_has_lost_or_that_is_another_model_is_a_finding() {
    let node = crossed("gpu:a100:2", "Name=gpu Type=a100 File=@/nvidia[0-1]");
    node.machine.install_nvml();
    let report = node.report(&[("NVML_CARDS", "lost,-,-,1;Tesla V100,GPU-y,00000000:B7:00.0,0")]);
    assert_eq!(each(&report, "verdict"), json!(["wrong_type", "missing"]));
    assert_eq!(report["detected"], json!({"tesla_v100": 1}));
}

#[test]
fn a_sick_nvml_falls_back_to_procfs_or_leaves_the_node_unverified() {
    let node = crossed("gpu:a100:2", "Name=gpu Type=a100 File=@/nvidia[0-1]");
    assert_eq!(node.report(&[])["sources"], json!(["procfs"]));
    node.machine.install_nvml();
    let report = node.report(&[("NVML_FAULT", "crash")]);
    assert_eq!(
        (&report["verdict"], each(&report, "uuid")),
        (&json!("ok"), json!(["GPU-0000:b7:00.0", "GPU-0000:07:00.0"]))
    );

    fs::remove_dir_all(node.machine.0.join("proc")).unwrap();
    for (fault, cause) in [
        ("crash", "SIGSEGV"),
        ("exit", "without an answer"),
        ("unloaded", "not loaded"),
        ("hang", "no answer"),
    ] {
        let report = node.report(&[("NVML_FAULT", fault)]);
        assert_eq!(report["verdict"], "unverified");
        assert!(report["failures"][0].as_str().unwrap().contains(cause), "{report}");
    }
}

#[test]
fn mig_slices_are_gpus_of_their_own() {
    let node = crossed("gpu:3g.20gb:1,gpu:a100_1g.5gb:2,gpu:a100:1", "AutoDetect=nvml");
    let files = [1, 9, 13].map(|instance| node.machine.mig(0, instance));
    let by_procfs = node.report(&[]);
    assert_eq!((&by_procfs["verdict"], &by_procfs["detected"]), (&json!("ok"), &by_procfs["configured"]));

    node.machine.install_nvml();
    let cards = [("NVML_CARDS", &*format!("{},1:3g.20gb,9:1g.5gb,13:1g.5gb", CROSSED.1))];
    let report = node.report(&cards);
    assert_eq!((&report["verdict"], &report["detected"]), (&json!("ok"), &report["configured"]));
    let slice = report["devices"].as_array().unwrap().iter().find(|gpu| gpu["type"] == "3g.20gb").unwrap();
    assert_eq!((&slice["uuid"], &slice["model"]), (&json!("MIG-0-1"), &json!("nvidia_a100_3g.20gb")));
    assert_eq!(
        slice["files"],
        json!(["/dev/nvidia0", "/dev/nvidia-caps/nvidia-cap12", "/dev/nvidia-caps/nvidia-cap13"])
    );

    let lines = format!(
        "Name=gpu Type=1g.5gb MultipleFiles={}\nName=gpu Type=1g.5gb MultipleFiles={}",
        files[2], files[1]
    );
    node.configure("gpu:1g.5gb:2", &lines);
    assert_eq!(each(&node.report(&cards), "uuid"), json!(["MIG-0-13", "MIG-0-9"]));
    let one_destroyed = node.report(&[("NVML_CARDS", &format!("{},9:1g.5gb", CROSSED.1))]);
    assert_eq!(each(&one_destroyed, "verdict"), json!(["missing", "ok"]));
}

#[test]
fn amd_and_intel_are_read_from_sysfs() {
    let node = node(
        "gpu:mi210:2,gpu:pvc:1",
        "Name=gpu Type=mi210 File=@/dri/renderD[128-129]\nName=gpu Type=pvc File=@/by-path",
    );
    node.machine.drm("0000:c3:00.0", 128, Some("AMD Instinct MI210"));
    node.machine.drm("0000:03:00.0", 129, Some("AMD Instinct MI210"));
    node.machine.drm("0000:18:00.0", 130, None);
    fs::remove_file(node.machine.0.join("dev/dri/card3")).unwrap();
    node.machine.write("dev/dri/card3", "");
    std::os::unix::fs::symlink("dri/card3", node.machine.0.join("dev/by-path")).unwrap();
    let report = node.report(&[]);
    assert_eq!(report["verdict"], "ok");
    assert_eq!(each(&report, "bus"), json!(["0000:c3:00.0", "0000:03:00.0", "0000:18:00.0"]));
    assert_eq!(each(&report, "model"), json!(["amd_instinct_mi210", "amd_instinct_mi210", "8086:0bd5"]));

    node.configure("gpu:mi210:2", "AutoDetect=rsmi");
    assert_eq!(each(&node.report(&[]), "files"), json!([["/dev/dri/renderD129"], ["/dev/dri/renderD128"]]));
    node.machine.write("sys/bus/pci/devices/0000:03:00.0/revision", "0xff\n");
    assert_eq!(node.report(&[])["verdict"], "ok", "a Radeon may have the revision ff");
    node.machine.fall_off_the_bus("0000:03:00.0");
    assert_eq!(each(&node.report(&[]), "verdict"), json!(["missing", "ok"]));
}

#[test]
fn the_audit_names_a_fallen_card_though_slurmd_never_started() {
    let node = crossed("gpu:a100:2", "Name=gpu Type=a100 File=@/nvidia[0-1]");
    assert_eq!(node.run("audit", &[]), (0, String::new()));
    node.machine.write("sys/bus/pci/devices/0000:07:00.0/revision", "0xff\n");
    assert_eq!(node.run("devices --record", &[]).0, 1);
    for arguments in ["audit".into(), format!("audit {}/log/gresgate", node.machine.0.display())] {
        let (code, text) = node.run(&arguments, &[]);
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
    node.machine
        .write("fake_gpus.conf", format!("a100|1|0|(null)|{}/dev/nvidia1\n", node.machine.0.display()));
    let (code, text) = node.run("fence n3 --json", &[]);
    let answer: Value = serde_json::from_str(&text).unwrap();
    assert_eq!((code, &answer["after"], &answer["outcome"]), (0, &json!({"a100": 1}), &json!("printed")));
    assert!(
        answer["changes"][0]["diff"]
            .as_str()
            .unwrap()
            .contains("\n+NodeName=n3 Name=gpu Type=a100 File=/dev/nvidia1\n")
    );
    assert_eq!(node.run("fence n4", &[]).0, 1);
}
