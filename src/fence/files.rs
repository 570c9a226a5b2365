//! Replaces configuration files, each in one step and with a backup.

use std::fs::{self, File, Metadata, Permissions};
use std::io::{self, ErrorKind, Write};
use std::os::unix::fs::{MetadataExt, PermissionsExt, fchown};
use std::path::{Path, PathBuf};

use nix::unistd::{AccessFlags, access};
use serde::{Deserialize, Serialize};
use tempfile::NamedTempFile;

use super::error::Result;
use crate::conf::load_file;
use crate::record::log::{Directory, MAX_LINKS, may_follow};

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Change {
    pub path: PathBuf,
    /// Empty for a file that does not exist.
    pub old: Vec<u8>,
    pub new: Vec<u8>,
}

impl Change {
    pub fn diff(&self) -> String {
        let (name, [old, new]) = (
            self.path.display().to_string(),
            [&self.old, &self.new].map(|bytes| String::from_utf8_lossy(bytes)),
        );
        let mut options = diffy::DiffOptions::new();
        options
            .set_original_filename(name.clone())
            .set_modified_filename(name)
            .create_patch(&old, &new)
            .to_string()
    }

    /// For another process, which may start in another directory.
    pub fn absolute(&self) -> Result<Self> {
        Ok(Self { path: std::path::absolute(&self.path)?, ..self.clone() })
    }

    pub fn is_unwritten(&self) -> bool {
        load_file(&self.path).unwrap_or_default() == self.old
    }

    /// Fails unless the file is as it was read, and can be replaced.
    pub fn check(&self) -> Result<()> {
        self.naming(|target| {
            let now = load_file(target).or_else(|error| {
                if error.kind() == ErrorKind::NotFound { Ok(Vec::new()) } else { Err(error) }
            })?;
            if now != self.old {
                return Err(io::Error::other("someone has changed it meanwhile; run the command again"));
            }
            Ok(access(directory(target), AccessFlags::W_OK)?)
        })
    }

    /// Returns the path of the backup.
    pub fn write(&self) -> Result<PathBuf> {
        self.naming(|target| {
            let like = fs::metadata(target).ok();
            let stamp = jiff::ZonedDateTime::now().strftime("%Y%m%dT%H%M%S%.3f").to_string();
            let backup = target.with_added_extension(format!("gresgate-{stamp}"));
            draft(target, &self.old, like.as_ref())?.persist_noclobber(&backup)?;
            draft(target, &self.new, like.as_ref())?.persist(target)?;
            File::open(directory(target))?.sync_all()?;
            Ok(backup)
        })
    }

    /// Puts the old bytes back, unless the file no longer holds ours.
    pub fn revert(&self) -> Result<()> {
        self.naming(|target| match load_file(target).unwrap_or_default() {
            now if now == self.old => Ok(()),
            now if now == self.new => {
                draft(target, &self.old, fs::metadata(target).ok().as_ref())?.persist(target)?;
                Ok(())
            }
            _ => Err(io::Error::other("someone else has changed it since, so it is left as it is")),
        })
    }

    fn naming<T>(&self, work: impl FnOnce(&Path) -> io::Result<T>) -> Result<T> {
        let result = target(&self.path).and_then(|target| work(&target));
        Ok(result.map_err(|error| format!("cannot replace {}: {error}", self.path.display()))?)
    }
}

/// A site's slurm.conf is often a link, which must stay one. A user's link is not followed.
fn target(path: &Path) -> io::Result<PathBuf> {
    let mut path = std::path::absolute(path)?;
    for _ in 0..MAX_LINKS {
        Directory::open(directory(&path))?;
        let Some(link) = fs::symlink_metadata(&path).ok().filter(Metadata::is_symlink) else {
            return Ok(path);
        };
        may_follow(path.as_os_str(), link.uid())?;
        path = directory(&path).join(fs::read_link(&path)?);
    }
    Err(nix::errno::Errno::ELOOP.into())
}

fn directory(file: &Path) -> &Path {
    file.parent().unwrap_or(file)
}

/// A file beside `target` that holds `bytes`, with the owner and mode of `like`.
fn draft(target: &Path, bytes: &[u8], like: Option<&Metadata>) -> io::Result<NamedTempFile> {
    let mut draft = NamedTempFile::new_in(directory(target))?;
    draft.write_all(bytes)?;
    if let Some(like) = like {
        fchown(draft.as_file(), Some(like.uid()), Some(like.gid()))?;
    }
    draft.as_file().set_permissions(like.map_or(Permissions::from_mode(0o644), Metadata::permissions))?;
    draft.as_file().sync_all()?;
    Ok(draft)
}
