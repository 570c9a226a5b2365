//! Appends to a log that other processes may append to, and that logrotate may move.

use std::ffi::{OsStr, OsString};
use std::fs::{File, TryLockError};
use std::io::{self, ErrorKind, Write};
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::thread;
use std::time::{Duration, Instant};

use serde::Serialize;

use super::MAX_LINE_BYTES;
use super::directory::{Directory, naming};

/// A log is the live file and this many older ones, `NAME.1` being the newest of those.
const OLDER_FILES: u64 = 4;

/// How long to wait for another writer.
const LOCK_WAIT: Duration = Duration::from_secs(2);

/// A log of JSON Lines. It keeps no file open, so whatever moves or removes one needs no signal.
pub struct Log {
    directory: PathBuf,
    name: OsString,
    file_bytes: u64,
    /// The inode and length of the file as our last append left it.
    left: Option<(u64, u64)>,
}

impl Log {
    /// The log `name` in `directory`, whose files together hold about `max_bytes`. Touches nothing yet.
    pub fn new(directory: &Path, name: &str, max_bytes: u64) -> Self {
        Self {
            directory: directory.to_owned(),
            name: name.into(),
            file_bytes: max_bytes / (OLDER_FILES + 1),
            left: None,
        }
    }

    /// How large a file grows before it is rotated.
    pub fn file_bytes(&self) -> u64 {
        self.file_bytes
    }

    /// Takes the live file for our own, as if we had just appended to it. Returns its last whole lines.
    pub fn resume(&mut self) -> io::Result<Vec<u8>> {
        let file = Directory::open(&self.directory)?.append_to(&self.name)?;
        let found = file.metadata()?;
        let mut end = vec![0; found.len().min(MAX_LINE_BYTES as u64) as usize];
        let start = found.len() - end.len() as u64;
        file.read_exact_at(&mut end, start)?;
        end.truncate(end.iter().rposition(|&byte| byte == b'\n').unwrap_or(0));
        self.left = Some((found.ino(), found.len()));
        Ok(end)
    }

    /// Appends one record, creating the directory and the file as needed.
    pub fn append(&mut self, record: &impl Serialize) -> io::Result<()> {
        let mut line = Vec::new();
        Self::encode(record, &mut line)?;
        self.append_lines(|_| &line)
    }

    /// Adds `record` to `lines`, or leaves them as they were.
    pub fn encode(record: &impl Serialize, lines: &mut Vec<u8>) -> io::Result<()> {
        let start = lines.len();
        let mut outcome = serde_json::to_writer(&mut *lines, record).map_err(io::Error::from);
        if lines.len() - start > MAX_LINE_BYTES {
            outcome = Err(io::Error::other(format!("a record is longer than {MAX_LINE_BYTES} bytes")));
        }
        outcome.inspect(|()| lines.push(b'\n')).inspect_err(|_| lines.truncate(start))
    }

    /// Appends the encoded lines that `lines` returns, all or none. It is told whether they will
    /// follow those of our last append in the same file, and may be asked twice.
    pub fn append_lines<L: AsRef<[u8]>>(&mut self, lines: impl FnMut(bool) -> L) -> io::Result<()> {
        let directory = Directory::create(&self.directory)?;
        self.append_in(&directory, lines).map_err(|error| naming(&self.directory.join(&self.name), error))
    }

    fn append_in<L: AsRef<[u8]>>(
        &mut self,
        directory: &Directory,
        mut lines: impl FnMut(bool) -> L,
    ) -> io::Result<()> {
        let deadline = Instant::now() + LOCK_WAIT;
        loop {
            let file = directory.append_to(&self.name)?;
            let locked = lock(&file, deadline);
            let patient = locked && Instant::now() < deadline;
            if patient && !directory.holds(&self.name, &file)? {
                continue;
            }
            let found = file.metadata()?;
            let follows = self.left.is_some_and(|(inode, len)| inode == found.ino() && len <= found.len());
            let lines = lines(follows);
            let lines = lines.as_ref();
            if locked && found.len() > 0 && found.len() + lines.len() as u64 > self.file_bytes {
                if directory.holds(&self.name, &file)? {
                    rotate(directory, &self.name)?;
                }
                self.left = None;
                continue;
            }
            let written = write(&file, found.len(), lines);
            if written.is_err() && locked {
                let _ = file.set_len(found.len());
            }
            return written.map(|()| self.left = Some((found.ino(), found.len() + lines.len() as u64)));
        }
    }
}

/// False if another writer is stuck with the lock. An append is still safe then; rotating is not.
fn lock(file: &File, deadline: Instant) -> bool {
    loop {
        match file.try_lock() {
            Err(TryLockError::WouldBlock) if Instant::now() >= deadline => return false,
            Err(TryLockError::WouldBlock) => thread::sleep(Duration::from_millis(1)),
            // On a file system without locks the size cap must hold all the same.
            Ok(()) | Err(TryLockError::Error(_)) => return true,
        }
    }
}

fn write(mut file: &File, len: u64, lines: &[u8]) -> io::Result<()> {
    let mut last = *b"\n";
    if let Some(end) = len.checked_sub(1) {
        file.read_at(&mut last, end)?;
    }
    if last != *b"\n" {
        // A writer was killed in mid-line. Its remains must not swallow the next record.
        file.write_all(b"\n")?;
    }
    file.write_all(lines)
}

fn rotate(directory: &Directory, name: &OsStr) -> io::Result<()> {
    let numbered = |number: u64| OsString::from_iter([name, format!(".{number}").as_ref()]);
    for number in (1..OLDER_FILES).rev() {
        match directory.rename(&numbered(number), &numbered(number + 1)) {
            Err(error) if error.kind() != ErrorKind::NotFound => return Err(error),
            _ => {}
        }
    }
    directory.rename(name, &numbered(1))
}

#[cfg(test)]
mod tests {
    use std::fs;
    use std::os::unix::fs::{PermissionsExt, symlink};

    use super::super::{Reader, with_rotated};
    use super::*;

    fn numbers(directory: &Path) -> Vec<u32> {
        let mut reader = Reader::new(with_rotated(&directory.join("log"))).unwrap();
        std::iter::from_fn(|| reader.record()).map(Result::unwrap).collect()
    }

    fn follows(log: &mut Log) -> bool {
        let mut told = false;
        log.append_lines(|follows| {
            told = follows;
            "1\n"
        })
        .unwrap();
        told
    }

    #[test]
    fn the_newest_records_are_kept_under_the_cap() {
        let directory = tempfile::tempdir().unwrap();
        let mut log = Log::new(directory.path(), "log", 500);
        (1000..2000).for_each(|number| log.append(&number).unwrap());
        assert_eq!(numbers(directory.path()), Vec::from_iter(1900..2000));
    }

    #[test]
    fn writers_that_share_a_log_lose_nothing_when_it_rotates() {
        let directory = tempfile::tempdir().unwrap();
        thread::scope(|scope| {
            for writer in 0..8 {
                let mut log = Log::new(directory.path(), "log", 4500);
                scope.spawn(move || (0..100).for_each(|n| log.append(&(1000 + writer * 100 + n)).unwrap()));
            }
        });
        let mut found = numbers(directory.path());
        found.sort_unstable();
        assert_eq!(found, Vec::from_iter(1000..1800));
    }

    #[test]
    fn a_torn_line_does_not_swallow_the_next() {
        let directory = tempfile::tempdir().unwrap();
        fs::write(directory.path().join("log"), "1\n{\"to").unwrap();
        Log::new(directory.path(), "log", 1000).append(&2).unwrap();
        assert_eq!(fs::read_to_string(directory.path().join("log")).unwrap(), "1\n{\"to\n2\n");
    }

    #[test]
    fn a_moved_or_emptied_file_is_noticed() {
        let directory = tempfile::tempdir().unwrap();
        let path = directory.path().join("log");
        let mut log = Log::new(directory.path(), "log", 1000);
        assert_eq!([follows(&mut log), follows(&mut log)], [false, true]);

        fs::rename(&path, directory.path().join("log.1")).unwrap();
        assert_eq!([follows(&mut log), follows(&mut log)], [false, true]);

        fs::write(&path, "").unwrap();
        fs::set_permissions(&path, fs::Permissions::from_mode(0o644)).unwrap();
        assert_eq!([follows(&mut log), follows(&mut log)], [false, true]);
        assert_eq!(fs::metadata(&path).unwrap().mode() & 0o777, 0o640);
    }

    #[test]
    fn planted_links_and_pipes_are_refused() {
        let directory = tempfile::tempdir().unwrap();
        let at = |name| directory.path().join(name);
        fs::write(at("target"), "kept").unwrap();
        symlink("target", at("soft")).unwrap();
        fs::hard_link(at("target"), at("hard")).unwrap();
        nix::unistd::mkfifo(&at("pipe"), nix::sys::stat::Mode::S_IRWXU).unwrap();
        for (name, cause) in [("soft", "symbolic link"), ("hard", "hard link"), ("pipe", "not a plain file")]
        {
            let error = Log::new(directory.path(), name, 1000).append(&1).unwrap_err().to_string();
            assert!(error.contains(cause) && error.contains(name), "{error}");
        }
        assert_eq!(fs::read_to_string(at("target")).unwrap(), "kept");
    }

    #[test]
    fn a_record_too_long_to_read_is_not_written() {
        let mut lines = b"1\n".to_vec();
        assert!(Log::encode(&"x".repeat(MAX_LINE_BYTES), &mut lines).is_err());
        assert_eq!(lines, b"1\n");
    }
}
