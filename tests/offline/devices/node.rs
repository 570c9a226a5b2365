//! A machine that slurm.conf knows as n2, with no daemon.

use std::ops::Deref;
use std::process::Command;

use serde_json::Value;
use tempfile::TempDir;

use crate::hardware::Machine;

pub const A100: &str = "NVIDIA A100-SXM4-40GB";

/// Where the cards of [`crossed`] are: /dev/nvidia0 and /dev/nvidia1.
pub const BUSES: [&str; 2] = ["0000:b7:00.0", "0000:07:00.0"];

pub struct Node {
    machine: Machine,
    _directory: TempDir,
}

/// `@` in `gres_conf` stands for the machine's `/dev`.
pub fn node(gres: &str, gres_conf: &str) -> Node {
    let directory = tempfile::tempdir().unwrap();
    let node = Node { machine: Machine::new(directory.path()), _directory: directory };
    node.configure(gres, gres_conf);
    node.plugstack("");
    node
}

/// Two cards whose minors run against the order of the bus.
pub fn crossed(gres: &str, gres_conf: &str) -> Node {
    let node = node(gres, gres_conf);
    BUSES.iter().zip(0..).for_each(|(bus, minor)| node.nvidia(bus, minor, A100));
    node
}

/// Those two, configured as they are, with NVML.
pub fn two_a100() -> Node {
    let node = crossed("gpu:a100:2", "Name=gpu Type=a100 File=@/nvidia[0-1]");
    node.install_nvml();
    node
}

impl Node {
    pub fn configure(&self, gres: &str, gres_conf: &str) {
        let root = self.0.display();
        let nodes = format!("NodeName=n[1-3] NodeAddr=10.0.0.1,127.0.0.1,10.0.0.3 Gres={gres}");
        let places =
            format!("SlurmdSpoolDir={root}/spool\nSlurmdLogFile={root}/log/slurmd\nPluginDir={root}/plugins");
        self.write("slurm.conf", format!("{places}\n{nodes}\n"));
        self.write("gres.conf", gres_conf.replace('@', &format!("{root}/dev")));
    }

    pub fn plugstack(&self, arguments: &str) {
        self.write("plugstack.conf", format!("optional spank_gresgate.so {arguments}\n"));
    }

    /// The exit status, and the output without the machine's directory.
    pub fn run(&self, arguments: &str) -> (i32, String) {
        self.run_with(arguments, &[])
    }

    pub fn run_with(&self, arguments: &str, variables: &[(&str, &str)]) -> (i32, String) {
        let mut command = Command::new(env!("CARGO_BIN_EXE_gresgate"));
        self.host(&mut command)
            .args(arguments.split(' '))
            .env_remove("SLURM_JOB_ID")
            .envs(variables.iter().copied());
        let output = command.env("SLURM_CONF", self.0.join("slurm.conf")).output().unwrap();
        let text = String::from_utf8(output.stdout).unwrap().replace(self.0.to_str().unwrap(), "");
        (output.status.code().unwrap(), text)
    }

    pub fn devices(&self) -> Value {
        self.report("devices --json")
    }

    pub fn health(&self) -> Value {
        self.report("health --json")
    }

    pub fn report(&self, arguments: &str) -> Value {
        let (code, text) = self.run(arguments);
        let report: Value = serde_json::from_str(&text).unwrap();
        assert_eq!(
            code,
            i32::from(report["verdict"] != "ok" && report["verdict"] != "unverified"),
            "{report}"
        );
        assert_eq!(report["node"], "n2");
        report
    }
}

impl Deref for Node {
    type Target = Machine;

    fn deref(&self) -> &Machine {
        &self.machine
    }
}

/// One field of each device.
pub fn each(report: &Value, field: &str) -> Value {
    report["devices"].as_array().unwrap().iter().map(|gpu| gpu[field].clone()).collect()
}

/// The verdicts of the devices, with spaces between.
pub fn verdicts(report: &Value) -> String {
    let all = each(report, "verdict");
    all.as_array().unwrap().iter().map(|verdict| verdict.as_str().unwrap()).collect::<Vec<_>>().join(" ")
}
