//! What loading says of a policy with a mistake in it.

use std::process::Command;

use gresgate::policy::{MAX_BYTES, Policy};

fn lines(text: impl AsRef<[u8]>) -> Vec<String> {
    Policy::parse("p.toml", text.as_ref()).map(drop).unwrap_err().lines()
}

/// Loading `text` finds one fault, where `§` stands, whose words hold `said`.
#[track_caller]
fn finds(text: &str, said: &str) {
    let text = format!("version = 1\n{text}");
    let before = text.split('§').next().unwrap();
    let place = format!(
        "p.toml:{}:{}: ",
        before.split('\n').count(),
        before.rsplit('\n').next().unwrap().chars().count() + 1
    );
    let lines = lines(text.replace('§', ""));
    assert!(
        lines.len() == 1 && lines[0].starts_with(&place) && lines[0].contains(said),
        "{text}\nwanted {place}{said}\ngot {lines:#?}"
    );
}

#[test]
fn a_mistake_in_a_condition_is_found_where_it_stands() {
    for (condition, said) in [
        ("job.§gpu.min > 0", "did you mean `gpus`?"),
        ("job.§gpus > 0", "pick one of: asked, min, max"),
        ("'é' == job.§num_tasks", "gresgate calls that `job.tasks`"),
        ("§partitions == []", "did you mean `job.partitions`?"),
        ("job.partition == §gpu", "put a string in quotes"),
        ("has(job.§acount)", "did you mean `account`?"),
        ("update.sets.§memroy", "did you mean `memory`?"),
        ("partition.§maxtime > '1'", "did you mean `max_time`?"),
        ("job.name.§startswith('a')", "did you mean `startsWith`?"),
        ("job.sharing §== 'exlusive'", "did you mean `exclusive`?"),
        ("job.time_limit §> 240", "a time needs a unit"),
        ("job.time_limit §> '4h'", "\"4h\" is not a time"),
        ("job.memory §> '64 GB'", "is not an amount of memory"),
        ("job.memory §> job.time_limit", "expected memory, found duration"),
        ("job.nodes §== '2'", "expected int, found string"),
        ("job.partitions §== 'gpu'", "\"name\" in list"),
        ("job.nodes > 1 §and job.tasks > 1", "write &&"),
        ("job.nodes §= 1", "write =="),
        ("job.memory > 64§G", "put times and memory in quotes"),
        ("job.name == §“a”", "curly quotes"),
        ("job.nodes >§", "ends too soon"),
        ("job.account == §null", "has(job.account)"),
        ("job.name.matches(§'(')", "bad pattern: unclosed group"),
        ("job.name.matches(job.§comment)", "the same for every job"),
        ("'n1' in §nodes('n[1-')", "bad node list"),
        ("§ceil(job.cpus / 4 * 2) > 1", "divide last"),
        ("tables.§limit.a.n > 1", "did you mean `limits`?"),
        ("tables.limits[job.partition].§m > 1", "some rows of this table have no `m`"),
        ("job.time_limit §> tables.limits[job.partition].t", "\"soon\" is not a time"),
    ] {
        let tables = "[tables.limits]\na = { n = 1, m = 2, t = '1-0' }\nb = { n = 2, t = 'soon' }";
        finds(
            &format!("{tables}\n[[rule]]\nname = 'r'\ndeny = 'x'\nwhen = \"\"\"\n  {condition}\"\"\""),
            said,
        );
    }
}

#[test]
fn a_mistake_in_a_rule_is_found_where_it_stands() {
    for (rule, said) in [
        ("deny = 'x'\n§whem = 'true'", "did you mean `when`?"),
        ("deny = \"\\\"{job.§nmae}\\\"\"", "did you mean `name`?"),
        ("deny = 'a §{job.name'", "no partner"),
        ("deny = 'x'\nwhen = §'job.nodes'", "compare it"),
        ("deny = 'x'\nwhen = §true", "put it in quotes"),
        ("deny = 'x'\nmode = §'audti'", "did you mean `audit`?"),
        ("deny = §'x'\nset.qos = 'q'", "either denies or rewrites"),
        ("default.§time = '1'", "did you mean `time_limit`?"),
        ("default.time_limit = §60", "a time needs a unit"),
        ("default.time_limit = §04:00:00", "put it in quotes"),
        ("set.cpus = §'job.gpus.asked * 2'", "put an expression in braces"),
        ("set.cpus_per_task = §70000", "the most is 65520"),
        ("set.gpu_type = §'a100:2'", "not a GPU type"),
        ("clamp.time_limit = §'30'", "say which bound"),
        ("add.§account = 'a'", "it takes: set, default"),
        ("use = §'require-gpus'", "did you mean `require-gpu`?"),
        ("use = 'require-gpu'\n§partition = 'gpu'", "did you mean `partitions`?"),
        ("use = 'require-gpu'\npartitions = §'a,b'", "write a list"),
        ("use = §'max-gpus'", "needs `per_job` or `per_het_job` or `per_node` or `per_type`"),
    ] {
        finds(&format!("[[rule]]\nname = 'r'\n{rule}"), said);
    }
    finds("§[[rule]]\nname = 'r'\nwhen = 'true'", "does nothing");
    finds("§[[rule]]\ndeny = 'x'", "has no name");
    finds("§[[rule]]\nname = 'r'\ndeny = '{old.nodes}'", "on = \"update\"");
    finds("[[rule]]\nname = §'nodes-over-tasks'\ndeny = 'x'", "another rule is named");
}

#[test]
fn a_mistake_elsewhere_is_found_where_it_stands() {
    finds("[[§rules]]", "did you mean `rule`?");
    finds("§[rule]", "double brackets");
    finds("mode = §“audit”", "curly quotes");
    finds("[records]\ndir = §'logs'", "absolute path");
    finds("[let]\na = §'b'\nb = 'a'", "`a` needs itself");
    finds("[let]\n§job = '1'", "is taken");
    finds("[let]\nunused = 'job.§nods'", "did you mean `nodes`?");
    finds(
        "[[test]]\nsbatch = ''\nexpect = 'accept'\nrule = §'nodes-over-task'",
        "did you mean `nodes-over-tasks`?",
    );
    finds("[[test]]\nsbatch = ''\nexpect = 'accept'\nfields.gpus.§askd = 1", "did you mean `asked`?");
    assert!(lines("")[0].contains("version = 1"));
    assert!(lines("version = 2")[0].contains("reads policies of version 1"));
    assert!(lines(b"version = 1\n[let]\na = '\"caf\xe9\"'")[0].contains("not UTF-8"));
}

#[test]
fn every_mistake_is_reported_in_one_run() {
    let text = "version = 1\nmdoe = 1\n[[rule]]\nname = 'a'\nwhen = 'job.x && job.y'\ndeny = '{z}'\n[[rule]]\nuse = 'q'";
    let places: Vec<_> =
        lines(text).iter().map(|line| line.split(": ").next().unwrap().to_string()).collect();
    assert_eq!(places, ["p.toml:2:1", "p.toml:5:13", "p.toml:5:22", "p.toml:6:10", "p.toml:8:7"]);
}

#[test]
fn a_policy_past_a_limit_is_refused() {
    let rule = |when: String| format!("version = 1\n[[rule]]\nname = 'r'\ndeny = 'x'\nwhen = '{when}'");
    let doubling: String = (1..60).map(|n| format!("v{n} = 'v{0} + v{0}'\n", n - 1)).collect();
    let chain: String = (0..5000).map(|n| format!("v{n} = 'v{}'\n", n + 1)).collect();
    for (text, said) in [
        ("#".repeat(MAX_BYTES + 1), "at most 1048576 bytes"),
        (rule("(".repeat(4000) + &")".repeat(4000)), "nests over 32 deep"),
        (rule("1+".repeat(4000) + "1"), "nests over 32 deep"),
        (rule("true || ".repeat(2000) + "true"), "at most 8192 bytes"),
        (format!("version = 1\n[let]\nv0 = 'job.nodes'\n{doubling}"), "over 500000 terms"),
        (format!("version = 1\n[let]\nv5000 = 1\n{chain}"), "nests over 64 deep"),
        (format!("version = 1\n[tables]\na = {}", "[".repeat(5000)), "recurs"),
        (format!("version = 1\n{}", "[[rule]]\n".repeat(1001)), "at most 1000 rules"),
    ] {
        let lines = lines(&text);
        assert!(
            lines.iter().any(|line| line.contains(said)),
            "wanted {said}, got {:?}",
            &lines[..lines.len().min(3)]
        );
    }
}

#[test]
fn check_shows_a_caret_and_exits_1_and_passes_the_examples() {
    let directory = tempfile::tempdir().unwrap();
    let check = |arguments: &[&str]| {
        let mut command = Command::new(env!("CARGO_BIN_EXE_gresgate"));
        command
            .current_dir(&directory)
            .env("SLURM_CONF", "slurm.conf")
            .arg("check")
            .args(arguments)
            .output()
            .unwrap()
    };
    let text = "\u{feff}version = 1\r\n[[rule]]\r\nname = 'r'\r\nwhen = 'job.nods > 1'\r\ndeny = 'x'\r\n";
    std::fs::write(directory.path().join("gresgate.toml"), text).unwrap();
    let ran = check(&[]);
    let expected = "error: unknown field `nods`
 --> gresgate.toml:4:13
  |
4 | when = 'job.nods > 1'
  |             ^^^^
  |
  = help: did you mean `nodes`?
";
    assert_eq!((ran.status.code(), String::from_utf8_lossy(&ran.stderr).as_ref()), (Some(1), expected));
    let report: serde_json::Value = serde_json::from_slice(&check(&["--json"]).stdout).unwrap();
    assert_eq!((&report["ok"], &report["errors"][0]["line"]), (&false.into(), &4.into()));
    assert!(String::from_utf8_lossy(&check(&["absent.toml"]).stderr).contains("cannot read absent.toml"));

    let examples: Vec<_> =
        glob::glob(concat!(env!("CARGO_MANIFEST_DIR"), "/examples/*.toml")).unwrap().flatten().collect();
    assert!(examples.len() >= 7);
    examples
        .iter()
        .for_each(|example| assert!(check(&[example.to_str().unwrap()]).status.success(), "{example:?}"));
}
