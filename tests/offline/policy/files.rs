//! A policy of several files.

use std::fs;

use gresgate::policy::{MAX_BYTES, Policy};
use gresgate::record::policy_files::PolicyFiles;
use serde_json::json;

use super::{judge, submit};

/// The errors have their directory taken out.
fn load(main: &str, files: &[(&str, &[u8])]) -> Result<Policy, String> {
    let root = tempfile::Builder::new().prefix("a[1]").tempdir().unwrap();
    let main = format!("version = 1\n{main}");
    fs::create_dir(root.path().join("rules")).unwrap();
    for (name, bytes) in files.iter().chain(&[("main.toml", main.as_bytes())]) {
        fs::write(root.path().join(name), bytes).unwrap();
    }
    let (path, state) = (root.path().join("main.toml"), root.path().join("state"));
    let files = PolicyFiles::read(&path).unwrap();
    files.save_copy(&state).unwrap();
    assert!(PolicyFiles::read_copy(&state).unwrap() == files);
    files
        .parse(&path)
        .map_err(|errors| errors.lines().join("\n").replace(&format!("{}/", root.path().display()), ""))
}

fn table(file: &str, bytes: &[u8], expression: &str) -> String {
    let main = format!("table_files.t = {file}\n[[rule]]\nname = 'r'\nset.comment = \"<{{{expression}}}>\"");
    let loaded = load(&main, &[("t.txt", bytes), ("t.csv", bytes)]);
    loaded.map_or_else(
        |errors| errors,
        |policy| judge(&policy, &submit(json!({}))).rewritten.unwrap().comment.unwrap().into(),
    )
}

#[test]
fn the_files_are_one_policy_in_a_fixed_order() {
    let rule = |name: &str| format!("[[rule]]\nname = '{name}'\nwarn = '{{shared}}'\n").into_bytes();
    let files: [(&str, &[u8]); 5] = [
        ("rules/b.toml", &rule("b")),
        ("rules/a.toml", &rule("a")),
        ("rules/.#a.toml", b"junk"),
        ("rules/a.toml~", b"junk"),
        (
            "last.toml",
            b"\xef\xbb\xbflet.shared = 1\r\n\r\n[[test]]\r\nsbatch = ''\r\nexpect = 'accept'\r\nrule = 'a'",
        ),
    ];
    let policy =
        load("include = ['rules/*.toml', '*.toml', 'last.toml']\n[[rule]]\nname = 'own'\nwarn = 'x'", &files)
            .unwrap();
    assert_eq!(policy.rule_names()[1..], ["own", "a", "b"]);
    assert!(policy.tests[0].file.ends_with("/last.toml") && policy.tests[0].line == 3);
    let digest = |text: &[u8]| load("include = 'x'", &[("x", text)]).unwrap().digest().to_owned();
    assert_ne!(digest(b"# 1"), digest(b"# 2"));
    assert_eq!(digest(b"# 1"), digest(b"# 1"));
}

#[test]
fn an_error_names_its_file_and_line() {
    let half = vec![b'#'; MAX_BYTES / 2];
    for (main, part, error) in [
        (
            "include = 'x'",
            &b"\n[[rule]]\nname = 'r'\nwhen = 'job.nods > 1'\ndeny = 'x'"[..],
            "x:4:13: unknown field `nods`",
        ),
        ("include = 'x'", b"\n\n[[rule", "x:3:"),
        ("include = 'x'", b"mode = 'audit'", "x:1:1: unknown key `mode`"),
        ("include = 'x'\nlet.a = 1", b"[let]\na = 2", "x:2:1: another file defines `a` too"),
        ("include = 'gone'", b"", "main.toml:2:11: cannot read gone: No such file"),
        ("include = 'gone/*.toml'", b"", "main.toml:2:11: cannot read gone: No such file"),
        ("include = ['x', 'y']", &half, "main.toml:2:17: with y, the files of the policy have over"),
    ] {
        let errors = load(main, &[("x", part), ("y", part)]).unwrap_err();
        assert!(errors.starts_with(error), "{errors}");
    }
    assert!(load("include = 'rules/*.toml'", &[]).is_ok());
}

#[test]
fn a_list_or_a_csv_file_is_a_table() {
    let (list, csv, rows) = ("'t.txt'", "'t.csv'", "{ rows = 't.csv' }");
    for (file, bytes, expression, result) in [
        (
            list,
            &b"\xef\xbb\xbf# members\r\nalice \r\n\r\n  bob # left\r\n007"[..],
            "tables.t",
            "<alice,bob,007>",
        ),
        (list, b"", "user.name in tables.t", "<false>"),
        (list, b"a\nb,c\n", "1", "t.txt:2:1: there is a ','"),
        (list, b"a\nm\xfcller\n", "1", "t.txt:2:1: there are bytes here that are not UTF-8"),
        (list, b"\xff\xfea\0", "1", "t.txt:1:1: the file is UTF-16"),
        (csv, b"user\nalice\n\"o'hara, \"\"x\"\"\"\n", "tables.t[1]", "<o'hara, \"x\">"),
        (csv, b"user, gpus,time\r\nalice, 4,2-0\r\n,,\r\n", "tables.t[user.name].gpus + 1", "<5>"),
        (csv, b"user,time\nalice,2-0", "tables.t[user.name].time > hours(47)", "<true>"),
        (
            rows,
            b"project,user\np,bob\np,alice",
            "tables.t.filter(r, r.project == 'p').map(r, r.user)",
            "<bob,alice>",
        ),
        (csv, b"project,user\np,bob\np,alice", "1", "t.csv:3:1: an earlier row starts with `p` too"),
        (csv, b"user;gpus\nalice;4", "1", "t.csv:1:1: there is a ';'"),
        (csv, b"user,gpus\nalice", "1", "t.csv:2:1: this row has 1 column"),
        (csv, b"user,gpus\nalice\0,1", "1", "t.csv:2:1: there is a '\\0'"),
    ] {
        let got = table(file, bytes, expression);
        assert!(got.starts_with(result), "{got}");
    }
}

#[test]
fn an_error_about_a_column_names_the_cell_that_is_no_number() {
    let file = b"user,gpus,time\nalice,4,30\nbob,n/a,2-0";
    let error = table("'t.csv'", file, "tables.t[user.name].gpus < job.gpus.max");
    assert!(error.contains(r#"t.csv has "n/a" in the row of "bob""#), "{error}");
    assert_eq!(table("'t.csv'", file, "tables.t[user.name].gpus"), "<4>");
}
