//! plugstack.conf, which has a syntax of its own: words, comments and `include` with wildcards.

use std::path::{Path, PathBuf};

use super::source::{Loader, beside};
use super::{Conf, Error, Load, Place, load_file};

/// A line that loads a SPANK plugin.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Plugin {
    pub place: Place,
    pub required: bool,
    /// Slurm looks for a relative one in `PluginDir`.
    pub path: PathBuf,
    pub args: Vec<String>,
}

/// Where the plugstack.conf of the slurm.conf at `slurm_conf` is.
pub fn path(slurm_conf: &Path, conf: &Conf) -> PathBuf {
    beside(slurm_conf, Path::new(conf.get("PlugStackConfig").unwrap_or("plugstack.conf")))
}

/// The plugins that `path` loads. An absent file loads none.
pub fn read(path: &Path) -> Result<Vec<Plugin>, Error> {
    read_with(path, &load_file)
}

/// Like [`read`], but `load` supplies each file. Wildcards are still matched on disk.
pub fn read_with(path: &Path, load: Load) -> Result<Vec<Plugin>, Error> {
    let mut reader = Reader { loader: Loader::new(load), plugins: Vec::new() };
    match reader.read(path, None, 0) {
        Err(error) if !error.is_absent() => Err(error),
        _ => Ok(reader.plugins),
    }
}

struct Reader<'a> {
    loader: Loader<'a>,
    plugins: Vec<Plugin>,
}

impl Reader<'_> {
    fn read(&mut self, path: &Path, from: Option<&Place>, depth: usize) -> Result<(), Error> {
        let file = self.loader.load(path, from, depth)?;
        for (span, line) in file.lines().zip(1..) {
            let text = String::from_utf8_lossy(&file.bytes[span]);
            let mut words = text.split('#').next().unwrap_or_default().split_ascii_whitespace();
            let Some(kind) = words.next().map(str::to_ascii_lowercase) else { continue };
            let place = Place { file: path.into(), line };
            match (kind.as_str(), words.next()) {
                ("required" | "optional", Some(plugin)) => self.plugins.push(Plugin {
                    place,
                    required: kind == "required",
                    path: plugin.into(),
                    args: words.map(String::from).collect(),
                }),
                ("include", Some(pattern)) => {
                    self.include(&beside(path, Path::new(pattern)), &place, depth)?
                }
                _ => {
                    return Err(Error::Line(
                        place,
                        "expected required, optional or include, then a path".into(),
                    ));
                }
            }
        }
        Ok(())
    }

    fn include(&mut self, pattern: &Path, place: &Place, depth: usize) -> Result<(), Error> {
        // To glob(3), which Slurm uses, `**` is `*`, and a wildcard skips hidden files.
        let mut pattern: Vec<char> = pattern.to_string_lossy().chars().collect();
        pattern.dedup_by(|a, b| *a == '*' && *b == '*');
        let options = glob::MatchOptions { require_literal_leading_dot: true, ..glob::MatchOptions::new() };
        let matches = glob::glob_with(&String::from_iter(pattern), options)
            .map_err(|error| Error::Line(place.clone(), format!("bad pattern: {}", error.msg)))?;
        matches.flatten().try_for_each(|file| self.read(&file, Some(place), depth + 1))
    }
}
