//! `gresgate hostlist` and `gresgate gres`, and how the command prints.

use std::ffi::OsStr;
use std::io::{Read, Write};
use std::os::unix::ffi::OsStrExt;
use std::process::{Command, Stdio};

fn gresgate(arguments: &[&str]) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_gresgate"));
    command.args(arguments).stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
    command
}

/// The exit status, and both outputs.
fn run(arguments: &[&str], input: &[u8]) -> (i32, String) {
    let mut child = gresgate(arguments).spawn().unwrap();
    child.stdin.take().unwrap().write_all(input).unwrap();
    let output = child.wait_with_output().unwrap();
    (output.status.code().unwrap(), String::from_utf8([output.stdout, output.stderr].concat()).unwrap())
}

#[test]
fn each_subcommand_prints_text_or_json() {
    for (arguments, printed) in [
        (&["hostlist", "expand", "gpu-n[19,20]"][..], "gpu-n19\ngpu-n20\n"),
        (&["hostlist", "expand", "--json", "n[1-2]"], "[\"n1\",\"n2\"]\n"),
        (&["hostlist", "expand", "--json", "n\u{202e}\u{e9}"], "[\"n\\u202e\u{e9}\"]\n"),
        (&["hostlist", "expand", ""], ""),
        (&["hostlist", "count", "r[1-1000]n[1-1000]"], "1000000\n"),
        (&["gres", "gres/gpu=3,gres/gpu:a100=1"], "3 GPUs: 1 a100, 2 untyped\n"),
        (&["gres", "gpu:t4:1", "--json"], "{\"gpus\":1,\"by_type\":{\"t4\":1}}\n"),
    ] {
        assert_eq!(run(arguments, b""), (0, printed.into()), "{arguments:?}");
    }
}

#[test]
fn fold_reads_a_file_as_people_save_it() {
    assert_eq!(
        run(&["hostlist", "fold"], "\u{feff}n1 \r\n\tn2\r\n\r\nn[3-4],m1".as_bytes()),
        (0, "n[1-4],m1\n".into())
    );
    assert_eq!(
        run(&["hostlist", "fold"], b"n1\ncaf\xe9"),
        (1, "gresgate: the text is not UTF-8 at position 7\n".into())
    );
}

#[test]
fn bad_input_is_pointed_at() {
    let expected = "gresgate: bad node list at position 6: the range runs backwards\n  n1,m[3-1]\n       ^\n";
    assert_eq!(run(&["hostlist", "count", "n1,m[3-1]"], b""), (1, expected.into()));
    assert_eq!(run(&["gres", "gpu:-1"], b"").0, 1);
    assert_eq!(run(&["gres"], b"").0, 2);
    assert_eq!(gresgate(&["gres"]).arg(OsStr::from_bytes(b"\xff")).output().unwrap().status.code(), Some(1));
}

#[test]
fn a_closed_pipe_ends_the_command_quietly() {
    for format in [&[][..], &["--json"]] {
        let mut child = gresgate(&["hostlist", "expand", "n[1-1000000]"]).args(format).spawn().unwrap();
        child.stdout.take().unwrap().read_exact(&mut [0; 8]).unwrap();
        let output = child.wait_with_output().unwrap();
        assert_eq!((output.status.code(), output.stderr), (Some(0), Vec::new()));
    }
}
