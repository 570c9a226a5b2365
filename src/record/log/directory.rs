//! A directory that root can write to without following a link that a user planted.

use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::io::{self, ErrorKind, Read, Write};
use std::os::fd::OwnedFd;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU32, Ordering};

use nix::errno::Errno;
use nix::fcntl::{AT_FDCWD, AtFlags, OFlag, openat, readlinkat, renameat};
use nix::sys::stat::{FileStat, Mode, SFlag, fchmod, fstat, fstatat, mkdirat};
use nix::unistd::{UnlinkatFlags, geteuid, unlinkat};

/// The most symbolic links followed on the way to a directory.
pub const MAX_LINKS: u32 = 16;

const FILE_MODE: Mode = Mode::from_bits_truncate(0o640);
const DIRECTORY_MODE: Mode = Mode::from_bits_truncate(0o750);

/// An open directory. What it creates is not readable by all, and its errors name the path.
pub struct Directory {
    fd: OwnedFd,
    path: PathBuf,
}

impl Directory {
    /// Opens `path`, creating what is missing. A link on the way must belong to root or to us.
    pub fn create(path: &Path) -> io::Result<Self> {
        Self::reach(path, true)
    }

    /// Like [`Directory::create`], for a directory that must exist.
    pub fn open(path: &Path) -> io::Result<Self> {
        Self::reach(path, false)
    }

    fn reach(path: &Path, create: bool) -> io::Result<Self> {
        let walk = || {
            let start = if path.has_root() { "/" } else { "." };
            let start = openat(AT_FDCWD, start, OFlag::O_PATH | OFlag::O_CLOEXEC, Mode::empty())?;
            walk(start, path, create, &mut 0)
        };
        Ok(Self { fd: walk().map_err(|error| naming(path, error))?, path: path.to_owned() })
    }

    /// The file `name`, if it is a plain file of at most `max_bytes`.
    pub fn read(&self, name: &str, max_bytes: usize) -> io::Result<Vec<u8>> {
        let read = || {
            let mut bytes = Vec::new();
            self.plain_file(name.as_ref(), OFlag::O_RDONLY)?
                .take(max_bytes as u64 + 1)
                .read_to_end(&mut bytes)?;
            if bytes.len() > max_bytes {
                return Err(io::Error::new(
                    ErrorKind::FileTooLarge,
                    format!("larger than {max_bytes} bytes"),
                ));
            }
            Ok(bytes)
        };
        read().map_err(|error| self.naming(name, error))
    }

    /// Replaces the file `name` in one step: a reader sees the old bytes or the new.
    pub fn replace(&self, name: &str, bytes: &[u8]) -> io::Result<()> {
        self.swap_in(name, |file| file.write_all(bytes))
    }

    /// Like [`Directory::replace`], and a power cut too leaves the old bytes or the new.
    pub fn replace_durably(&self, name: &str, bytes: &[u8]) -> io::Result<()> {
        self.swap_in(name, |file| file.write_all(bytes).and_then(|()| file.sync_data()))
    }

    fn swap_in(&self, name: &str, fill: impl FnOnce(&mut File) -> io::Result<()>) -> io::Result<()> {
        static SERIAL: AtomicU32 = AtomicU32::new(0);
        let draft = format!(".{name}.{}.{}", std::process::id(), SERIAL.fetch_add(1, Ordering::Relaxed));
        // A process that was killed may have had our id.
        let _ = self.remove(&draft);
        let swap = || {
            fill(&mut self.plain_file(draft.as_ref(), OFlag::O_WRONLY | OFlag::O_CREAT | OFlag::O_EXCL)?)?;
            self.rename(draft.as_ref(), name.as_ref())
        };
        swap().map_err(|error| {
            let _ = self.remove(&draft);
            self.naming(name, error)
        })
    }

    /// Removes the file `name`, if there is one.
    pub fn remove(&self, name: &str) -> io::Result<()> {
        match unlinkat(&self.fd, name, UnlinkatFlags::NoRemoveDir) {
            Ok(()) | Err(Errno::ENOENT) => Ok(()),
            Err(error) => Err(self.naming(name, error.into())),
        }
    }

    pub(super) fn rename(&self, from: &OsStr, to: &OsStr) -> io::Result<()> {
        Ok(renameat(&self.fd, from, &self.fd, to)?)
    }

    /// Opens or creates `name` for appending, unless it could be another user's bait.
    pub(super) fn append_to(&self, name: &OsStr) -> io::Result<File> {
        let file = self.plain_file(name, OFlag::O_RDWR | OFlag::O_APPEND | OFlag::O_CREAT)?;
        let found = file.metadata()?;
        if found.nlink() > 1 {
            return Err(refusal("it has a second hard link".into()));
        }
        if !trusted(found.uid()) && found.uid() != fstat(&self.fd)?.st_uid {
            return Err(refusal(format!("it belongs to user {}", found.uid())));
        }
        if found.mode() & 0o007 != 0 {
            // logrotate may have made it. Where it is not ours to change, records matter more.
            let _ = fchmod(&file, FILE_MODE);
        }
        Ok(file)
    }

    /// Whether `name` still names `file`.
    pub(super) fn holds(&self, name: &OsStr, file: &File) -> io::Result<bool> {
        let open = fstat(file)?;
        let named = fstatat(&self.fd, name, AtFlags::AT_SYMLINK_NOFOLLOW);
        Ok(named.is_ok_and(|named| (named.st_dev, named.st_ino) == (open.st_dev, open.st_ino)))
    }

    fn plain_file(&self, name: &OsStr, flags: OFlag) -> io::Result<File> {
        // Without O_NONBLOCK, opening a named pipe would wait for its other end.
        let flags = flags | OFlag::O_NOFOLLOW | OFlag::O_NONBLOCK | OFlag::O_NOCTTY | OFlag::O_CLOEXEC;
        let fd = openat(&self.fd, name, flags, FILE_MODE).map_err(|error| match error {
            Errno::ELOOP => refusal("it is a symbolic link".into()),
            other => other.into(),
        })?;
        if kind(&fstat(&fd)?) != SFlag::S_IFREG {
            return Err(refusal("it is not a plain file".into()));
        }
        Ok(fd.into())
    }

    fn naming(&self, name: &str, error: io::Error) -> io::Error {
        naming(&self.path.join(name), error)
    }
}

/// Descends from `at` one name at a time, so that no link can be swapped in after its check.
fn walk(mut at: OwnedFd, path: &Path, create: bool, links: &mut u32) -> io::Result<OwnedFd> {
    for name in path {
        let open = || openat(&at, name, OFlag::O_PATH | OFlag::O_NOFOLLOW | OFlag::O_CLOEXEC, Mode::empty());
        let next = match open() {
            Err(Errno::ENOENT) if create => match mkdirat(&at, name, DIRECTORY_MODE) {
                Ok(()) | Err(Errno::EEXIST) => open()?,
                Err(error) => return Err(error.into()),
            },
            other => other?,
        };
        let found = fstat(&next)?;
        at = match kind(&found) {
            SFlag::S_IFDIR => next,
            SFlag::S_IFLNK => walk(at, link_target(&next, name, &found, links)?.as_ref(), create, links)?,
            _ => return Err(Errno::ENOTDIR.into()),
        };
    }
    Ok(at)
}

fn link_target(link: &OwnedFd, name: &OsStr, found: &FileStat, links: &mut u32) -> io::Result<OsString> {
    may_follow(name, found.st_uid)?;
    *links += 1;
    Ok(if *links > MAX_LINKS { Err(Errno::ELOOP) } else { readlinkat(link, "") }?)
}

/// Refuses a symbolic link that a user could have planted.
pub fn may_follow(link: &OsStr, owner: u32) -> io::Result<()> {
    if trusted(owner) {
        Ok(())
    } else {
        Err(refusal(format!("{} is a symbolic link of user {owner}", link.display())))
    }
}

fn trusted(owner: u32) -> bool {
    owner == 0 || owner == geteuid().as_raw()
}

fn kind(found: &FileStat) -> SFlag {
    SFlag::from_bits_truncate(found.st_mode) & SFlag::S_IFMT
}

fn refusal(why: String) -> io::Error {
    io::Error::new(ErrorKind::PermissionDenied, format!("not used, as {why}"))
}

pub(super) fn naming(path: &Path, error: io::Error) -> io::Error {
    io::Error::new(error.kind(), format!("{}: {error}", path.display()))
}

#[cfg(test)]
mod tests {
    use std::fs;
    use std::os::unix::fs::symlink;

    use super::*;

    #[test]
    fn what_is_created_is_not_readable_by_all() {
        let root = tempfile::tempdir().unwrap();
        let path = root.path().join("a/b");
        Directory::create(&path).unwrap().replace("file", b"one").unwrap();
        for made in [path.join("file"), path] {
            assert_eq!(fs::metadata(made).unwrap().mode() & 0o007, 0);
        }
    }

    #[test]
    fn replacing_a_link_leaves_its_target_alone() {
        let root = tempfile::tempdir().unwrap();
        fs::write(root.path().join("target"), "kept").unwrap();
        symlink("target", root.path().join("file")).unwrap();
        let directory = Directory::open(root.path()).unwrap();
        assert!(directory.read("file", 10).unwrap_err().to_string().contains("symbolic link"));

        directory.replace_durably("file", b"new").unwrap();
        assert_eq!(directory.read("file", 3).unwrap(), b"new");
        assert_eq!(directory.read("target", 10).unwrap(), b"kept");
        assert_eq!(directory.read("target", 3).unwrap_err().kind(), ErrorKind::FileTooLarge);
        assert_eq!(fs::read_dir(root.path()).unwrap().count(), 2);
    }

    #[test]
    fn our_own_links_are_followed_but_not_for_ever() {
        let root = tempfile::tempdir().unwrap();
        symlink(root.path().join("real"), root.path().join("link")).unwrap();
        Directory::create(&root.path().join("link/inner")).unwrap();
        assert!(root.path().join("real/inner").is_dir());

        symlink("loop", root.path().join("loop")).unwrap();
        assert!(Directory::create(&root.path().join("loop")).is_err());
    }

    #[test]
    fn a_link_of_another_user_is_not_followed() {
        let root = tempfile::tempdir().unwrap();
        symlink("elsewhere", root.path().join("link")).unwrap();
        let link =
            nix::fcntl::open(&root.path().join("link"), OFlag::O_PATH | OFlag::O_NOFOLLOW, Mode::empty());
        let link = link.unwrap();
        let mut found = fstat(&link).unwrap();
        found.st_uid += 1;
        let error = link_target(&link, "link".as_ref(), &found, &mut 0).unwrap_err();
        assert!(error.to_string().contains("link is a symbolic link of user"), "{error}");
    }
}
