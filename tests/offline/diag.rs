//! `gresgate diag` on snapshots from another host, and on a terminal.

use std::fs::{self, File};
use std::io::Read;
use std::process::Command;

use nix::pty::{Winsize, openpty};
use serde_json::{Value, json};

const SNAPSHOTS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/data/snapshots");

fn diag(dir: &str) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_gresgate"));
    command
        .args(["diag", "--dir", dir])
        .env("SLURM_CONF", "/dev/null")
        .env("TZ", "UTC")
        .env("TERM", "xterm")
        .env_remove("NO_COLOR");
    command
}

fn on_terminal(mut command: Command, columns: u16) -> String {
    let terminal =
        openpty(&Winsize { ws_row: 24, ws_col: columns, ws_xpixel: 0, ws_ypixel: 0 }, None).unwrap();
    let mut child = command.stdout(terminal.slave).spawn().unwrap();
    drop(command);
    let mut shown = Vec::new();
    // A terminal whose other end is closed gives an error where a pipe gives its end.
    let _ = File::from(terminal.master).read_to_end(&mut shown);
    assert!(child.wait().unwrap().success());
    String::from_utf8(shown).unwrap()
}

#[test]
fn the_flood_comes_first_among_the_rates() {
    let report: Value =
        serde_json::from_slice(&diag(SNAPSHOTS).arg("--json").output().unwrap().stdout).unwrap();
    assert_eq!((&report["alive"], &report["controller"]["state"]), (&json!(false), &json!("unknown")));
    assert_eq!(report["queue_age_s"].as_u64().unwrap() - report["age_s"].as_u64().unwrap(), 20);
    let ping =
        json!({"name": "REQUEST_PING", "id": 1008, "count": 9000, "ave_time": 50, "total_time": 450_000});
    assert_eq!(report["rpc_by_type"][0], ping);
    let flood = &report["recent"]["rpc_by_user"][0];
    assert_eq!(
        (&flood["user"], &flood["per_s"], &flood["peak_per_s"]),
        (&json!("3999999"), &json!(200.0), &json!(400.0))
    );

    let text = String::from_utf8(diag(SNAPSHOTS).output().unwrap().stdout).unwrap();
    for expected in
        ["backed off to every 280 s", "3999999   4000  200.0       400.0  09:00:20  40.0%", "sweep\\u{1b}[2J"]
    {
        assert!(text.contains(expected), "{expected}\n{text}");
    }
    assert!(!text.contains('\x1b'), "{text}");
}

#[test]
fn a_terminal_gets_colour_and_tables_that_fit() {
    assert!(on_terminal(diag(SNAPSHOTS), 80).starts_with("\x1b[31mslurmctld on ctl.example"));
    let mut plain = diag(SNAPSHOTS);
    plain.env("NO_COLOR", "1");
    let text = on_terminal(plain, 80);
    assert!(!text.contains('\x1b') && text.lines().all(|line| line.len() <= 80), "{text}");
}

#[test]
fn a_damaged_queue_leaves_the_statistics() {
    let dir = tempfile::tempdir().unwrap();
    let run = || {
        let output = diag(dir.path().to_str().unwrap()).output().unwrap();
        (output.status.code().unwrap(), String::from_utf8(output.stderr).unwrap())
    };
    fs::write(dir.path().join("queue.json"), "{\"v\":").unwrap();
    fs::copy(format!("{SNAPSHOTS}/statistics.json"), dir.path().join("statistics.json")).unwrap();
    assert!(matches!(run(), (0, said) if said.contains("queue.json is damaged")));
    fs::write(dir.path().join("statistics.json"), "{\"v\":2}").unwrap();
    assert!(matches!(run(), (1, said) if said.contains("format 2 needs another release")));
}
