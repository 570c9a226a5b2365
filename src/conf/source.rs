//! Loads the files of one configuration, within limits.

use std::fs::File;
use std::io::{self, Read};
use std::ops::Range;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::{Error, Place};

/// The most bytes in a file and all that it includes.
pub const MAX_BYTES: usize = 16 << 20;
/// The longest chain of includes.
pub const MAX_DEPTH: usize = 16;
/// The most files that one configuration reads.
pub const MAX_FILES: usize = 10_000;

/// Supplies the bytes of a file.
pub type Load<'a> = &'a dyn Fn(&Path) -> io::Result<Vec<u8>>;

#[derive(Debug)]
pub struct Source {
    pub path: PathBuf,
    pub bytes: Vec<u8>,
}

impl Source {
    /// Where each line lies, with its line break. A byte-order mark belongs to no line.
    pub fn lines(&self) -> impl Iterator<Item = Range<usize>> {
        let text = self.bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&self.bytes);
        let mut end = self.bytes.len() - text.len();
        text.split_inclusive(|&byte| byte == b'\n').map(move |line| {
            end += line.len();
            end - line.len()..end
        })
    }
}

/// Reads a plain file, up to one byte past [`MAX_BYTES`].
pub fn load_file(path: &Path) -> io::Result<Vec<u8>> {
    // Without O_NONBLOCK, opening a FIFO would wait for a writer.
    let file = File::options().read(true).custom_flags(libc::O_NONBLOCK).open(path)?;
    if !file.metadata()?.is_file() {
        return Err(io::Error::other("it is not a plain file"));
    }
    let mut bytes = Vec::new();
    file.take(MAX_BYTES as u64 + 1).read_to_end(&mut bytes)?;
    Ok(bytes)
}

/// `name` if it is absolute, or else that name in the directory of `file`.
pub(super) fn beside(file: &Path, name: &Path) -> PathBuf {
    file.parent().map_or_else(|| name.into(), |directory| directory.join(name))
}

pub(super) struct Loader<'a> {
    load: Load<'a>,
    bytes: usize,
    files: usize,
}

impl<'a> Loader<'a> {
    pub fn new(load: Load<'a>) -> Self {
        Self { load, bytes: 0, files: 0 }
    }

    /// `from` is the line that includes `path`, `depth` includes down.
    pub fn load(&mut self, path: &Path, from: Option<&Place>, depth: usize) -> Result<Arc<Source>, Error> {
        let bytes = self.checked(path, depth).map_err(|error| match from {
            Some(place) => Error::Line(place.clone(), format!("cannot include {}: {error}", path.display())),
            None => Error::Read(path.into(), error),
        })?;
        Ok(Arc::new(Source { path: path.into(), bytes }))
    }

    fn checked(&mut self, path: &Path, depth: usize) -> io::Result<Vec<u8>> {
        let refuse = |why: String| Err(io::Error::other(why));
        self.files += 1;
        if depth > MAX_DEPTH {
            return refuse(format!("includes nest more than {MAX_DEPTH} deep; does a file include itself?"));
        }
        if self.files > MAX_FILES {
            return refuse(format!("the configuration reads more than {MAX_FILES} files"));
        }
        let bytes = (self.load)(path)?;
        self.bytes += bytes.len();
        if self.bytes > MAX_BYTES {
            return refuse(format!("the configuration is larger than {} MiB", MAX_BYTES >> 20));
        }
        match encoding_error(&bytes) {
            Some(why) => refuse(why.into()),
            None => Ok(bytes),
        }
    }
}

/// Why these bytes cannot be read as lines of text, if they cannot.
pub fn encoding_error(bytes: &[u8]) -> Option<&'static str> {
    if bytes.starts_with(b"\xff\xfe") || bytes.starts_with(b"\xfe\xff") {
        Some("it is saved as UTF-16; save it as UTF-8")
    } else if bytes.contains(&0) {
        Some("it holds NUL bytes, as a binary or UTF-16 file does; save it as UTF-8 text")
    } else if !bytes.contains(&b'\n') && bytes.trim_ascii_end().contains(&b'\r') {
        Some("its lines end in a bare carriage return; save it with Unix line endings")
    } else {
        None
    }
}
