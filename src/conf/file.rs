//! Reads a configuration file, and those that it includes.

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use compact_str::CompactString;

use super::source::{self, Loader};
use super::syntax::{self, Statement};
use super::{Error, Line, Load, MAX_BYTES, Place, Source, load_file};

/// The most different keys in one configuration. Slurm knows about 300.
pub const MAX_KEYS: usize = 1024;

/// A file of `Key=value` lines, such as slurm.conf or gres.conf, with each `Include` put in its place.
#[derive(Debug, Default)]
pub struct Conf {
    pub lines: Vec<Line>,
    /// Every file that was read, the first one first.
    pub files: Vec<Arc<Source>>,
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
                return Err(line.error(format_args!("more than {MAX_KEYS} different keys")));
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
