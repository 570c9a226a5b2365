//! Streams the records of plain, gzipped and rotated logs.

use std::cell::Cell;
use std::cmp::Reverse;
use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, Read};
use std::path::{Path, PathBuf};
use std::rc::Rc;

use flate2::bufread::MultiGzDecoder;
use serde::de::DeserializeOwned;

use super::MAX_LINE_BYTES;
use super::directory::naming;

const BUFFER_BYTES: usize = 128 << 10;

/// Something that could not be read. The reader goes on after either kind.
#[derive(Debug, thiserror::Error)]
pub enum ReadError {
    /// One line is torn, too long or no record.
    #[error("{}:{line}: {cause}", path.display())]
    Line { path: PathBuf, line: u64, cause: String },
    /// The rest of a file is unreadable. The error names it.
    #[error(transparent)]
    File(io::Error),
}

/// Reads files one after another, in constant memory.
pub struct Reader {
    waiting: std::vec::IntoIter<PathBuf>,
    path: PathBuf,
    input: Option<Box<dyn BufRead>>,
    line: Vec<u8>,
    line_number: u64,
    total_bytes: u64,
    read_bytes: Rc<Cell<u64>>,
}

impl Reader {
    /// Fails if one of `paths` is missing. A gzipped file is known by its first bytes.
    pub fn new(paths: Vec<PathBuf>) -> io::Result<Self> {
        let size = |path: &PathBuf| fs::metadata(path).map(|found| found.len()).map_err(|e| naming(path, e));
        Ok(Self {
            total_bytes: paths.iter().map(size).sum::<io::Result<_>>()?,
            waiting: paths.into_iter(),
            path: PathBuf::new(),
            input: None,
            line: Vec::new(),
            line_number: 0,
            read_bytes: Rc::default(),
        })
    }

    /// The size of all the files, as they lie on disk.
    pub fn total_bytes(&self) -> u64 {
        self.total_bytes
    }

    /// How much of [`Reader::total_bytes`] has been read.
    pub fn read_bytes(&self) -> u64 {
        self.read_bytes.get()
    }

    /// The file of the last record.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// The next record, or `None` after the last file.
    pub fn record<T: DeserializeOwned>(&mut self) -> Option<Result<T, ReadError>> {
        Some(self.next_line()?.and_then(|()| self.parse()))
    }

    /// An error at the line of the last record.
    pub fn error(&self, cause: String) -> ReadError {
        ReadError::Line { path: self.path.clone(), line: self.line_number, cause }
    }

    fn parse<T: DeserializeOwned>(&self) -> Result<T, ReadError> {
        // Checking the whole line at once is quicker than checking each string in it.
        let line =
            str::from_utf8(&self.line).map_err(|_| self.error("the line is torn or not UTF-8".into()))?;
        serde_json::from_str(line.trim_ascii_end()).map_err(|error| {
            let text = error.to_string();
            let cause = text.rsplit_once(" at line ").map_or(&*text, |(cause, _)| cause);
            self.error(if error.is_eof() {
                "the line is torn".into()
            } else {
                format!("not a record: {cause}")
            })
        })
    }

    fn next_line(&mut self) -> Option<Result<(), ReadError>> {
        loop {
            if self.input.is_none() {
                (self.path, self.line_number) = (self.waiting.next()?, 0);
            }
            match self.fill_line() {
                Ok(0) => self.input = None,
                Ok(_) if self.line.trim_ascii().is_empty() => {}
                Ok(len) if len > MAX_LINE_BYTES + 1 => {
                    return Some(Err(self.error(format!("the line is longer than {MAX_LINE_BYTES} bytes"))));
                }
                Ok(_) => return Some(Ok(())),
                Err(error) => {
                    self.input = None;
                    return Some(Err(ReadError::File(naming(&self.path, error))));
                }
            }
        }
    }

    /// Returns the whole line's length, though only so much of it is kept.
    fn fill_line(&mut self) -> io::Result<usize> {
        let input = match &mut self.input {
            Some(input) => input,
            none => none.insert(open(&self.path, &self.read_bytes)?),
        };
        self.line.clear();
        self.line_number += 1;
        let mut len = input.take(MAX_LINE_BYTES as u64 + 1).read_until(b'\n', &mut self.line)?;
        if len > MAX_LINE_BYTES && !self.line.ends_with(b"\n") {
            len += input.skip_until(b'\n')?;
        }
        Ok(len)
    }
}

fn open(path: &Path, read_bytes: &Rc<Cell<u64>>) -> io::Result<Box<dyn BufRead>> {
    let counted = Counted { file: File::open(path)?, read_bytes: Rc::clone(read_bytes) };
    let mut input = BufReader::with_capacity(BUFFER_BYTES, counted);
    Ok(if input.fill_buf()?.starts_with(&[0x1f, 0x8b]) {
        Box::new(BufReader::with_capacity(BUFFER_BYTES, MultiGzDecoder::new(input)))
    } else {
        Box::new(input)
    })
}

struct Counted {
    file: File,
    read_bytes: Rc<Cell<u64>>,
}

impl Read for Counted {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let len = self.file.read(buffer)?;
        self.read_bytes.set(self.read_bytes.get() + len as u64);
        Ok(len)
    }
}

/// The log at `path` and the files that we or logrotate made of it, oldest first: `NAME-20260131`,
/// `NAME.2.gz`, `NAME.1`, `NAME`. With none of them, just `path`, so that reading it names the cause.
pub fn with_rotated(path: &Path) -> Vec<PathBuf> {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    let directory = path.parent().filter(|directory| *directory != Path::new("")).unwrap_or(Path::new("."));
    let mut found: Vec<_> = (fs::read_dir(directory).into_iter().flatten().flatten())
        .filter_map(|entry| {
            let age = age(entry.file_name().to_str()?.strip_prefix(&*name)?)?;
            Some((Reverse(age), path.with_file_name(entry.file_name())))
        })
        .collect();
    found.sort();
    if found.is_empty() { vec![path.to_owned()] } else { found.into_iter().map(|(_, path)| path).collect() }
}

/// Dated files count as the oldest, and then sort by name.
fn age(suffix: &str) -> Option<u32> {
    let suffix = suffix.strip_suffix(".gz").unwrap_or(suffix);
    match suffix.split_at_checked(1) {
        None => suffix.is_empty().then_some(0),
        Some((".", number)) => number.parse().ok(),
        Some(("-", date)) if date.starts_with(|c: char| c.is_ascii_digit()) => Some(u32::MAX),
        Some(_) => None,
    }
}

#[cfg(test)]
mod tests {
    use std::io::Write;

    use flate2::write::GzEncoder;

    use super::*;

    fn gzip(text: &str) -> Vec<u8> {
        let mut encoder = GzEncoder::new(Vec::new(), flate2::Compression::fast());
        encoder.write_all(text.as_bytes()).unwrap();
        encoder.finish().unwrap()
    }

    /// Each record or error of the log that `files` make up.
    fn read(files: &[(&str, &[u8])]) -> Vec<String> {
        let directory = tempfile::tempdir().unwrap();
        files.iter().for_each(|(name, bytes)| fs::write(directory.path().join(name), bytes).unwrap());
        let mut reader = Reader::new(with_rotated(&directory.path().join("log"))).unwrap();
        let prefix = format!("{}/", directory.path().display());
        let found = std::iter::from_fn(|| reader.record::<[u8; 1]>())
            .map(|found| {
                found.map_or_else(|error| error.to_string().replace(&prefix, ""), |[n]| n.to_string())
            })
            .collect();
        assert_eq!(reader.read_bytes(), reader.total_bytes());
        found
    }

    #[test]
    fn rotated_files_are_read_oldest_first() {
        let found = read(&[
            ("log", b"[6]"),
            ("log.1", b"[5]\r\n\n"),
            ("log.2.gz", &gzip("[4]\n")),
            ("log.10", &gzip("[3]\n")),
            ("log-20260102", b"[2]\n"),
            ("log-20260101.gz", &gzip("[1]\n")),
            ("log.bak", b"[0]\n"),
            ("logbook", b"[0]\n"),
        ]);
        assert_eq!(found, ["1", "2", "3", "4", "5", "6"]);
    }

    #[test]
    fn a_bad_line_is_reported_and_passed() {
        let text = format!("[1]\n[2\n{}\n[3]\ntrue\n[4", "x".repeat(MAX_LINE_BYTES + 5));
        let expected = [
            "1",
            "log:2: the line is torn",
            "log:3: the line is longer than 8388608 bytes",
            "3",
            "log:5: not a record: invalid type: boolean `true`, expected an array of length 1",
            "log:6: the line is torn",
        ];
        assert_eq!(read(&[("log", text.as_bytes())]), expected);
    }

    #[test]
    fn a_cut_gzip_file_is_reported_and_the_next_is_read() {
        let whole = gzip("[1]\n");
        let found = read(&[("log.1.gz", &whole[..whole.len() - 4]), ("log", b"[2]\n")]);
        assert!(matches!(&found[..], [.., error, last] if error.starts_with("log.1.gz: ") && last == "2"));
    }

    #[test]
    fn a_missing_log_is_named() {
        let error = Reader::new(with_rotated(Path::new("/nonexistent/log"))).err().unwrap();
        assert!(error.to_string().starts_with("/nonexistent/log: No such file"));
    }
}
