//! Slurm's configuration files, read as Slurm reads them.
//!
//! Every line remembers its file and its bytes, so that one can be edited and the rest kept.

mod entries;
mod error;
pub mod gres;
pub mod plugstack;
mod source;
mod syntax;
#[cfg(test)]
mod tests;

use std::collections::HashSet;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use compact_str::CompactString;

use crate::hostlist::HostList;

pub use entries::Entry;
pub use error::{Error, Place};
use source::Loader;
pub use source::{Load, MAX_BYTES, MAX_DEPTH, MAX_FILES, Source, encoding_fault, load_file};
use syntax::Statement;

/// The most different keys in one configuration. Slurm knows about 300.
pub const MAX_KEYS: usize = 1024;

/// A file of `Key=value` lines, such as slurm.conf or gres.conf, with each `Include` put in its place.
#[derive(Debug, Default)]
pub struct Conf {
    pub lines: Vec<Line>,
    /// Every file that was read, the first one first.
    pub files: Vec<Arc<Source>>,
}

/// A line that holds at least one pair, with the lines that continue it.
#[derive(Debug)]
pub struct Line {
    pub file: Arc<Source>,
    /// Counted from 1.
    pub number: usize,
    /// Where it lies in the file, with its comment and its line break.
    pub span: Range<usize>,
    pub pairs: Box<[Pair]>,
}

#[derive(Debug)]
pub struct Pair {
    pub key: CompactString,
    /// Without quotes and escapes.
    pub value: CompactString,
    /// Where the value lies in the file, inside any quotes.
    pub span: Range<usize>,
}

impl Conf {
    pub fn read(path: &Path) -> Result<Self, Error> {
        Self::read_with(path, &load_file)
    }

    /// Like [`Conf::read`], but `load` supplies each file.
    pub fn read_with(path: &Path, load: Load) -> Result<Self, Error> {
        let mut reader = Reader {
            root: path,
            loader: Loader::new(load),
            keys: HashSet::new(),
            cluster: None,
            conf: Self::default(),
        };
        reader.read(path, None, 0)?;
        Ok(reader.conf)
    }

    /// The value of a setting such as `ClusterName`. The last one counts.
    pub fn get(&self, key: &str) -> Option<&str> {
        self.lines_of(key).next_back()?.get(key)
    }

    /// The lines that begin with `key`.
    pub fn lines_of(&self, key: &str) -> impl DoubleEndedIterator<Item = &Line> {
        self.lines.iter().filter(move |line| line.is(key))
    }
}

impl Line {
    /// Whether the line begins with `key`, in any letter case.
    pub fn is(&self, key: &str) -> bool {
        self.pairs.first().is_some_and(|pair| pair.is(key))
    }

    pub fn pair(&self, key: &str) -> Option<&Pair> {
        self.pairs.iter().rfind(|pair| pair.is(key))
    }

    pub fn get(&self, key: &str) -> Option<&str> {
        self.pair(key).map(|pair| pair.value.as_str())
    }

    /// A value that Slurm expands like a node list.
    pub fn list(&self, key: &str) -> Result<Option<HostList>, Error> {
        let list = self.get(key).map(HostList::parse).transpose();
        list.map_err(|error| self.fault(format_args!("{key}: {error}")))
    }

    /// The line as it stands in the file.
    pub fn bytes(&self) -> &[u8] {
        &self.file.bytes[self.span.clone()]
    }

    pub fn place(&self) -> Place {
        Place { file: self.file.path.clone(), line: self.number }
    }

    /// An error that points at this line.
    pub fn fault(&self, what: impl ToString) -> Error {
        Error::Line(self.place(), what.to_string())
    }
}

impl Pair {
    pub fn is(&self, key: &str) -> bool {
        self.key.eq_ignore_ascii_case(key)
    }
}

struct Reader<'a> {
    root: &'a Path,
    loader: Loader<'a>,
    keys: HashSet<CompactString>,
    /// What `%c` stands for in an `Include`.
    cluster: Option<String>,
    conf: Conf,
}

impl Reader<'_> {
    fn read(&mut self, path: &Path, from: Option<&Place>, depth: usize) -> Result<(), Error> {
        let file = self.loader.load(path, from, depth)?;
        self.conf.files.push(Arc::clone(&file));
        for text in syntax::lines(&file) {
            let place = || Place { file: path.into(), line: text.number };
            match text.statement().map_err(|what| Error::Line(place(), what))? {
                Statement::Blank => {}
                Statement::Include(name) => {
                    let included = self.resolve(&name).map_err(|what| Error::Line(place(), what.into()))?;
                    self.read(&included, Some(&place()), depth + 1)?;
                }
                Statement::Pairs(pairs) => {
                    let file = Arc::clone(&file);
                    self.add(Line { file, number: text.number, span: text.span, pairs: pairs.into() })?;
                }
            }
        }
        Ok(())
    }

    fn add(&mut self, line: Line) -> Result<(), Error> {
        for pair in &line.pairs {
            if self.keys.insert(pair.key.to_ascii_lowercase()) && self.keys.len() > MAX_KEYS {
                return Err(line.fault(format_args!("more than {MAX_KEYS} different keys")));
            }
        }
        if line.is("ClusterName") {
            self.cluster = line.get("ClusterName").map(str::to_ascii_lowercase);
        }
        self.conf.lines.push(line);
        Ok(())
    }

    /// A relative name is looked for beside the first file, however deep the `Include` is.
    fn resolve(&self, name: &Path) -> Result<PathBuf, &'static str> {
        let text = name.to_string_lossy();
        if text.contains('*') {
            return Err("Slurm takes no wildcard in Include; name each file");
        }
        if !text.contains("%c") {
            return Ok(source::beside(self.root, name));
        }
        let cluster =
            self.cluster.as_deref().ok_or("%c stands for ClusterName, which is not set above this line")?;
        if text.len().saturating_mul(cluster.len()) > MAX_BYTES {
            return Err("the file name is too long");
        }
        Ok(source::beside(self.root, Path::new(&text.replace("%c", cluster))))
    }
}
