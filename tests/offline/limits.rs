//! Past each limit of docs/records.md the command refuses, under a cap on its memory and CPU time.

use std::fmt::Write as _;
use std::fs::{self, File};
use std::io::Write;
use std::process::Command;

use flate2::Compression;
use flate2::write::GzEncoder;
use tempfile::TempDir;

/// 1 GB, and ample CPU time for an unoptimised build. Neither depends on how busy the machine is.
const CAPS: &str = "ulimit -v 1000000; ulimit -t 60";

struct Directory(TempDir);

impl Directory {
    fn with(files: &[(&str, &str)]) -> Self {
        let directory = Self(tempfile::tempdir().unwrap());
        files.iter().for_each(|(name, text)| fs::write(directory.0.path().join(name), text).unwrap());
        directory
    }

    /// A file of 4 GiB that takes no disk.
    fn with_huge(name: &str) -> Self {
        let directory = Self::with(&[]);
        File::create(directory.0.path().join(name)).unwrap().set_len(4 << 30).unwrap();
        directory
    }

    /// `arguments` are for the shell.
    #[track_caller]
    fn refuses(&self, arguments: &str, cause: &str) {
        let mut command = Command::new("sh");
        command.arg("-c").arg(format!("{CAPS}; exec \"$0\" {arguments}")).arg(env!("CARGO_BIN_EXE_gresgate"));
        command.current_dir(&self.0).env("SLURM_CONF", self.0.path().join("slurm.conf"));
        let output = command.output().unwrap();
        let said = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
        let start: String = said.chars().take(600).collect();
        assert!(output.status.code() == Some(1) && said.contains(cause), "{}: {start}", output.status);
        assert!(said.len() < 200_000, "a complaint of {} bytes: {start}", said.len());
    }
}

fn numbered(count: usize, text: &str) -> String {
    (0..count)
        .map(|number| text.replace('#', &number.to_string()).replace('^', &(number + 1).to_string()))
        .collect()
}

#[test]
fn node_lists() {
    let here = Directory::with(&[]);
    here.refuses("hostlist expand 'n[0-1048576]'", "more than 1048576 hosts");
    here.refuses("hostlist expand 'n[0-18446744073709551615]'", "more than 1048576 hosts");
    here.refuses(&format!("hostlist expand '{}'", "n[0-9]".repeat(100)), "more than 1048576 hosts");
    here.refuses(&format!("hostlist count {}", "n".repeat(1025)), "longer than 1024 bytes");
    here.refuses("hostlist fold </dev/zero", "64 MiB");
    Directory::with(&[("hosts", &"n,".repeat(1 << 21))])
        .refuses("hostlist fold <hosts", "more than 1048576 hosts");
}

#[test]
fn gres_counts() {
    let here = Directory::with(&[]);
    here.refuses("gres gpu:18446744073709551616", "too large");
    here.refuses("gres gpu:a:18446744073709551615,gpu:b:1", "too large");
    here.refuses(&format!("gres 'gpu:1{}'", "(".repeat(100_000)), "parenthesis");
}

#[test]
fn slurms_configuration() {
    let refuses = |files: &[(&str, &str)], cause| Directory::with(files).refuses("devices n1", cause);
    Directory::with_huge("slurm.conf").refuses("devices n1", "larger than 16 MiB");
    refuses(&[("slurm.conf", "Include slurm.conf")], "more than 16 deep");
    refuses(&[("slurm.conf", &numbered(1025, "Key#=1\n"))], "more than 1024 different keys");
    let (top, middle) = ("Include a\n".repeat(10_000), "Include b\n".repeat(10_000));
    refuses(&[("slurm.conf", &top), ("a", &middle), ("b", "")], "more than 10000 files");
    refuses(&[("slurm.conf", "NodeName=n1 Gres=gpu:1025")], "more than 1024 GPUs");

    let node = ("slurm.conf", "NodeName=n1 Gres=gpu:1");
    refuses(&[node, ("gres.conf", "Name=gpu File=/dev/nvidia[0-999999]")], "more than 1024 files");
    refuses(&[node, ("gres.conf", &"Name=gpu\n".repeat(4097))], "more than 4096 lines");
}

#[track_caller]
fn policy_is_refused(text: &str, cause: &str) {
    Directory::with(&[("gresgate.toml", &format!("version = 1\n{text}"))]).refuses("check", cause);
}

fn rule(when: &str) -> String {
    format!("[[rule]]\nname = 'r#'\ndeny = 'no'\nwhen = '{when}'\n")
}

#[test]
fn the_size_of_a_policy() {
    Directory::with_huge("gresgate.toml").refuses("check", "at most 1048576 bytes");
    policy_is_refused(&numbered(1001, &rule("job.exclusive")), "at most 1000 rules");
    policy_is_refused(&"[[test]]\nsbatch = ''\nexpect = 'accept'\n".repeat(2001), "at most 2000 tests");
    policy_is_refused(
        &numbered(1, &rule(&format!("job.name == \"{}\"", "x".repeat(8192)))),
        "at most 8192 bytes",
    );
    policy_is_refused(&numbered(257, &rule("job.name.matches(\"a#\")")), "at most 256");
    policy_is_refused(&numbered(1, &rule("job.name.matches(\"((a{100}){100}){100}\")")), "131072");
    policy_is_refused(&numbered(50_000, "key# = 1\n"), "key99");
}

#[test]
fn the_nesting_of_a_policy() {
    for (open, close) in
        [("(", ")"), ("[", "]"), ("size(", ")"), ("", "+1"), ("", ".a"), ("", "[0]"), ("a?b:", "")]
    {
        let when = format!("{}1{}", open.repeat(1000), close.repeat(1000));
        policy_is_refused(&numbered(1, &rule(&when)), "32 deep");
    }
    for (open, close) in [("[", "]"), ("{a=", "}")] {
        policy_is_refused(
            &format!("tables.t = {}1{}", open.repeat(200_000), close.repeat(200_000)),
            "recurs",
        );
    }
    policy_is_refused(&format!("tables{} = 1", ".a".repeat(400_000)), "recursion");

    let mut names = String::from("[let]\nv0 = 'job.nodes'\n") + &numbered(5000, "v^ = 'v# + 1'\n");
    write!(names, "{}", numbered(1, &rule("v5000 > 0"))).unwrap();
    policy_is_refused(&names, "64");
}

#[test]
fn a_policy_that_doubles_its_values() {
    for (first, double) in
        [("[1]", "v# + v#"), ("\"x\"", "v# + v#"), ("[1]", "[v#, v#]"), ("[1, 2]", "v#.map(x, v#)")]
    {
        let names = format!("[let]\nv0 = '{first}'\n{}", numbered(100, &format!("v^ = '{double}'\n")));
        policy_is_refused(&(names + &numbered(1, &rule("string(v100) == job.name"))), "error");
    }
}

#[test]
fn records() {
    let too_long = "longer than 8388608 bytes";
    Directory::with_huge("grants.jsonl").refuses("audit grants.jsonl", too_long);
    Directory::with_huge("statistics.json").refuses("diag --dir .", "268435456");
    let nested = format!("{{\"v\":1,\"x\":{}{}}}\n", "[".repeat(1_000_000), "]".repeat(1_000_000));
    Directory::with(&[("grants.jsonl", &nested)]).refuses("audit grants.jsonl", "not a record");

    // One line of 1.2 GB, from 1 MB of file.
    let mut member = GzEncoder::new(Vec::new(), Compression::default());
    member.write_all(&vec![b'x'; 1 << 20]).unwrap();
    let here = Directory::with(&[]);
    fs::write(here.0.path().join("grants.gz"), member.finish().unwrap().repeat(1200)).unwrap();
    here.refuses("audit grants.gz", too_long);
}
