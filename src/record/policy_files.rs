//! The text of a policy, and its last good copy in the state directory.

use std::io;
use std::path::Path;

use super::log::Directory;
use crate::conf;
use crate::os::disk;
use crate::policy::{self, Diagnostics, Policy};

/// The policy's name beside slurm.conf, and that of the last good one in the state directory.
pub const POLICY: &str = "gresgate.toml";

/// All that a policy is made from. It is read, compared, saved and restored as a whole.
#[derive(Clone, PartialEq)]
pub struct PolicyFiles {
    main: Vec<u8>,
}

impl PolicyFiles {
    /// Fails if the disk hangs.
    pub fn read(path: &Path) -> io::Result<Self> {
        let path = path.to_owned();
        disk::bounded(move || Self::read_unbounded(&path))
    }

    /// For a caller that bounds the wait itself.
    pub fn read_unbounded(path: &Path) -> io::Result<Self> {
        disk::await_answer(path);
        let mut main = conf::load_file(path)?;
        // One byte too many is enough for the policy to be refused.
        main.truncate(policy::MAX_BYTES + 1);
        main.shrink_to_fit();
        Ok(Self { main })
    }

    /// `path` is the name that errors show.
    pub fn parse(&self, path: &Path) -> Result<Policy, Diagnostics> {
        Policy::parse(&path.to_string_lossy(), &self.main)
    }

    /// The file that holds the settings.
    pub fn main(&self) -> &[u8] {
        &self.main
    }

    pub fn read_copy(state_directory: &Path) -> io::Result<Self> {
        Ok(Self { main: Directory::open(state_directory)?.read(POLICY, policy::MAX_BYTES)? })
    }

    pub fn save_copy(&self, state_directory: &Path) -> io::Result<()> {
        if Self::read_copy(state_directory).is_ok_and(|copy| copy == *self) {
            return Ok(());
        }
        Directory::create(state_directory)?.replace_durably(POLICY, &self.main)
    }

    pub fn remove_copy(state_directory: &Path) -> io::Result<()> {
        Directory::create(state_directory)?.remove(POLICY)
    }
}
