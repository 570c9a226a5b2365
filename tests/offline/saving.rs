//! Files as people save them give the clean result, or a message that names the cause.

use std::fs;
use std::os::unix::fs::symlink;
use std::process::Command;

use gresgate::policy::{self, Policy};
use gresgate::record::decision::Record;

const SLURM_CONF: &str = r#"# The cluster in the café
ClusterName=lab
NodeName=DEFAULT CPUs=16
NodeName=n[1-2] Feature=ib \
  Gres="gpu:a100:2,gpu:h100:1" # two models
"#;

const GRES_CONF: &str = r#"# The café's cards
NodeName=n[1-2] Name=gpu Type="a100" File=@DIR@/nvidia[0-1]
Name=gpu File=@DIR@/nvidia2 Type=h100
"#;

const FAKE_GPUS: &str = "# Seen in the café
a100|16|0-15|(null)|@DIR@/nvidia0
h100|16|0-15|(null)|@DIR@/nvidia2
";

const POLICY: &str = r#"# The rules of the café
version = 1

[[rule]]
name = "few-gpus"
when = """
  job.gpus.max > 2 &&
  job.partition == 'gpu'"""
deny = """too many \
  GPUs"""
help = '''
ask for two'''
"#;

type Saving = fn(&str) -> Vec<u8>;

const HARMLESS: [(&str, Saving); 9] = [
    ("CRLF", |text| text.replace('\n', "\r\n").into()),
    ("mixed line ends", |text| text.replacen('\n', "\r\n", 2).into()),
    ("a byte-order mark", |text| format!("\u{feff}{text}").into()),
    ("a mark before a setting", |text| format!("\u{feff}{}", text.split_once('\n').unwrap().1).into()),
    ("tabs", |text| text.replace(" = ", "\t=\t").replace("  ", "\t").replace(" F", "\tF").into()),
    ("trailing spaces", |text| text.replace('\n', " \t\n").replace("''' \t\nask", "'''\nask").into()),
    ("no last line end", |text| text.trim_end().into()),
    ("a Latin-1 comment", |text| text.chars().map(|c| u8::try_from(c).unwrap()).collect()),
    ("curly quotes in a comment", |text| text.replace("café", "“café’s”").into()),
];

const NAMED: [(&str, Saving); 4] = [
    ("carriage return", |text| text.replace('\n', "\r").into()),
    ("UTF-16", |text| format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes).collect()),
    ("curly quote", |text| text.replacen('"', "“", 1).replacen('"', "”", 1).into()),
    ("space", |text| text.replace(" = ", "\u{a0}= ").replace(" F", "\u{a0}F").into()),
];

/// `read` gives what the product makes of a file, or its complaint.
fn check(text: &str, read: impl Fn(&[u8]) -> String, clean_says: &str) {
    let clean = read(text.as_bytes());
    assert!(clean.contains(clean_says), "{clean}");
    for (how, save) in HARMLESS {
        assert_eq!(read(&save(text)), clean, "with {how}");
    }
    for (cause, save) in NAMED.iter().filter(|(_, save)| save(text) != text.as_bytes()) {
        let said = read(&save(text));
        assert!(said.contains(cause), "nothing about a {cause} in: {said}");
    }
}

fn check_node_file(name: &str) {
    let dir = tempfile::tempdir().unwrap();
    let files = [("slurm.conf", SLURM_CONF), ("gres.conf", GRES_CONF), ("fake_gpus.conf", FAKE_GPUS)];
    let files = files.map(|(name, text)| (name, text.replace("@DIR@", dir.path().to_str().unwrap())));
    for (minor, (name, text)) in files.iter().enumerate() {
        symlink("/dev/null", dir.path().join(format!("nvidia{minor}"))).unwrap();
        fs::write(dir.path().join(name), text).unwrap();
    }
    let read = |bytes: &[u8]| {
        fs::write(dir.path().join(name), bytes).unwrap();
        let mut command = Command::new(env!("CARGO_BIN_EXE_gresgate"));
        command.args(["devices", "n1", "--json"]).env("SLURM_CONF", dir.path().join("slurm.conf"));
        let output = command.output().unwrap();
        String::from_utf8([output.stdout, output.stderr].concat()).unwrap()
    };
    let text = &files.iter().find(|file| file.0 == name).unwrap().1;
    check(text, read, r#""configured":{"a100":2,"h100":1},"detected":{"a100":1,"h100":1}"#);
}

#[test]
fn slurm_conf() {
    check_node_file("slurm.conf");
}

#[test]
fn gres_conf() {
    check_node_file("gres.conf");
}

#[test]
fn fake_gpus_conf() {
    check_node_file("fake_gpus.conf");
}

#[test]
fn a_policy() {
    let log = include_str!("../data/format-1/records/decisions.jsonl");
    let records: Vec<Record> = log.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    let read = |bytes: &[u8]| match Policy::parse("gresgate.toml", bytes) {
        Ok(policy) => {
            let cluster = records[0].cluster.as_deref();
            let decide = |job: &Record| policy::decide(&policy, cluster, &job.submission(), &job.owner);
            format!("{:?}", records.iter().map(decide).collect::<Vec<_>>())
        }
        Err(faults) => faults.to_string(),
    };
    check(POLICY, read, "too many GPUs (rule few-gpus)\\nhelp: ask for two");
}
