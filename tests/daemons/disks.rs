//! Jobs are decided as ever, whatever happens to the records' disk.

use std::fs::{self, File};
use std::io::Write;
use std::os::unix::fs::{lchown, symlink};
use std::path::PathBuf;
use std::process::{Command, Stdio};

use gresgate::record::decision::Decisions;
use gresgate::record::log::{Reader, with_rotated};

use crate::decisions::{TWO_GPUS, wait_status};
use crate::support::{DECISIONS, Lab, Ran, wait_until};

/// A file system on the directory `disk`, which only this run of the tests can see.
pub struct Disk {
    path: PathBuf,
    fuse: Option<File>,
}

impl Disk {
    fn mount(lab: &Lab, arguments: &str, fuse: Option<File>) -> Self {
        let path = lab.path("disk");
        fs::create_dir_all(&path).unwrap();
        let input = fuse.as_ref().map_or_else(Stdio::null, |fuse| fuse.try_clone().unwrap().into());
        Ran::of(Command::new("mount").args(arguments.split(' ')).arg(&path).stdin(input)).succeeds();
        Self { path, fuse }
    }

    /// FUSE with no program behind it: every access waits until the disk is dropped.
    pub fn hung(lab: &Lab) -> Self {
        let fuse = File::options().read(true).write(true).open("/dev/fuse").unwrap();
        Self::mount(lab, "-i -n -t fuse -o fd=0,rootmode=40000,user_id=0,group_id=0 hung", Some(fuse))
    }
}

impl Drop for Disk {
    fn drop(&mut self) {
        self.fuse = None;
        let _ = Command::new("umount").args(["-i", "-n", "-c", "-l"]).arg(&self.path).status();
    }
}

fn recording_on_disk() -> Lab {
    Lab::builder().policy(&format!("{TWO_GPUS}\n[records]\ndir = '@DIR@/disk/records'")).create()
}

/// Makes two decisions.
fn assert_decides(lab: &Lab) {
    lab.user("bob").sbatch("--hold -G2").succeeds();
    lab.user("bob").sbatch("--hold -G3").fails().says("may have 2 GPUs");
}

/// A refusal whose record takes this many bytes and a few more.
fn refuse_bulky(lab: &Lab, bytes: usize) {
    lab.user("bob").sbatch(&format!("-G3 --comment={}", "x".repeat(bytes))).fails().says("may have 2 GPUs");
}

/// Each of `decisions` is in the log, which has no torn line, or is counted as dropped.
fn assert_accounted_for(lab: &Lab, decisions: u64) {
    let status = wait_status(lab, "disk/records", |status| status.recorded + status.dropped == decisions);
    assert!(status.dropped > 0 && status.write_error.is_none(), "{status:?}");
    let log = Reader::new(with_rotated(&lab.path("disk/records/decisions.jsonl"))).unwrap();
    assert_eq!(Decisions::new(log).map(Result::unwrap).count() as u64, status.recorded);
}

#[test]
fn a_full_disk_drops_records_and_says_so() {
    let lab = recording_on_disk();
    let _disk = Disk::mount(&lab, "-n -t tmpfs -o size=256k tmpfs", None);
    lab.start_controller();
    assert_decides(&lab);
    wait_status(&lab, "disk/records", |status| status.recorded == 2);

    // Only the start of such a record fits into the log's last block.
    let mut filler = File::create(lab.path("disk/filler")).unwrap();
    while filler.write_all(&[0; 4096]).is_ok() {}
    refuse_bulky(&lab, 100_000);
    lab.wait_log("slurmctld", "decisions.jsonl: No space left on device");
    lab.wait_log("slurmctld", "records dropped so far: 1;");
    assert_decides(&lab);

    filler.set_len(0).unwrap();
    assert_decides(&lab);
    assert_accounted_for(&lab, 7);
}

#[test]
fn a_read_only_disk_keeps_nothing_from_starting() {
    let lab = recording_on_disk();
    let disk = Disk::mount(&lab, "-n -t tmpfs -o ro tmpfs", None);
    lab.start_controller();
    lab.reconfigure();
    lab.kill_controller();
    lab.start_controller();
    assert_decides(&lab);
    assert!(lab.wait_log("slurmctld", "recording decisions failed").contains("Read-only file system"));
    lab.wait_log("slurmctld", "records dropped so far");

    drop(disk);
    assert_decides(&lab);
    lab.wait_log("slurmctld", "recording decisions works again");
    assert_accounted_for(&lab, 4);
}

#[test]
fn a_hung_disk_stalls_neither_jobs_nor_reloads_nor_a_restart() {
    let lab = recording_on_disk();
    let disk = Disk::hung(&lab);
    lab.start_controller();
    assert_decides(&lab);
    lab.reconfigure();
    assert_decides(&lab);
    lab.stop_controller();
    lab.start_controller();
    assert_decides(&lab);

    // More text than the queue holds.
    (0..75).for_each(|_| refuse_bulky(&lab, 120_000));
    lab.wait_log("slurmctld", "records dropped so far");
    lab.write("gresgate.toml", &format!("mode = 'audit'\n{}", lab.read("gresgate.toml")));
    lab.wait_log("slurmctld", "is in force in audit mode");
    lab.user("bob").sbatch("--hold -G3").succeeds();

    drop(disk);
    wait_status(&lab, "disk/records", |status| status.recorded + status.dropped == 78);
    lab.user("bob").sbatch("--hold").succeeds();
    assert_accounted_for(&lab, 79);
}

#[test]
fn a_log_survives_logrotate_and_a_kill() {
    let lab = Lab::builder().policy(TWO_GPUS).start();
    let (live, moved) = (lab.path(DECISIONS), lab.path(format!("{DECISIONS}.1")));
    let decide_twice = |lines: usize| {
        assert_decides(&lab);
        wait_until("the records", || lab.records(DECISIONS).len() == lines);
        assert!(lab.records(DECISIONS)[0]["cluster"].is_object(), "a file must stand on its own");
    };
    decide_twice(2);
    fs::rename(&live, &moved).unwrap();
    decide_twice(2);
    lab.root().run(&format!("gzip {}", moved.display())).succeeds();
    // copytruncate
    File::create(&live).unwrap();
    decide_twice(2);

    lab.kill_controller();
    File::options().append(true).open(&live).unwrap().write_all(br#"{"v":1,"time":"20"#).unwrap();
    lab.start_controller();
    decide_twice(4);
    let read = Decisions::new(Reader::new(with_rotated(&live)).unwrap());
    let whole: Vec<_> = read.map(|found| found.is_ok()).collect();
    assert_eq!(whole, [true, true, true, true, false, true, true]);
}

#[test]
fn the_log_rotates_under_its_cap() {
    let lab = Lab::builder().policy(&format!("{TWO_GPUS}\n[records]\nmax_mb = 1")).start();
    for bytes in 50_000..50_030 {
        refuse_bulky(&lab, bytes);
        lab.wait_record(DECISIONS, |record| record["job"]["comment"].as_str().unwrap().len() == bytes);
    }
    let status = wait_status(&lab, "log/gresgate", |status| status.recorded == 30);
    let files = with_rotated(&lab.path(DECISIONS));
    let bytes = Reader::new(files.clone()).unwrap().total_bytes();
    assert!(status.dropped == 0 && files.len() == 5 && bytes <= 1 << 20, "{bytes} bytes in {files:?}");
}

#[test]
fn a_link_that_a_user_planted_is_not_followed() {
    let lab = Lab::builder().policy(&format!("{TWO_GPUS}\n[records]\ndir = '@DIR@/work/records'")).create();
    lab.write("precious/file", "kept");
    let plant = |target: &str, link: &str| {
        symlink(lab.path(target), lab.path(link)).unwrap();
        lchown(lab.path(link), Some(2002), None).unwrap();
    };
    plant("precious", "work/records");
    lab.start_controller();
    assert_decides(&lab);
    lab.wait_log("slurmctld", "records is a symbolic link of user 2002");

    lab.stop_controller();
    fs::remove_file(lab.path("work/records")).unwrap();
    fs::create_dir(lab.path("work/records")).unwrap();
    for name in ["decisions.jsonl", "status.json", "statistics.json"] {
        plant("precious/file", &format!("work/records/{name}"));
    }
    lab.start_controller();
    assert_decides(&lab);
    let status = wait_status(&lab, "work/records", |status| status.dropped == 2);
    assert!(status.write_error.unwrap().contains("decisions.jsonl: not used, as it is a symbolic link"));
    assert_eq!(
        (lab.read("precious/file"), fs::read_dir(lab.path("precious")).unwrap().count()),
        ("kept".into(), 1)
    );
}
