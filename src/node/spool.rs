//! The node's files in slurmd's spool directory: its state, and each running job's grant.

use std::fs::{self, File, TryLockError};
use std::io::{self, ErrorKind};
use std::path::Path;
use std::thread::sleep;
use std::time::{Duration, Instant, SystemTime};

use nix::time::{ClockId, clock_gettime};
use serde::de::DeserializeOwned;

use super::site::Site;
use super::state::State;
use crate::record::grant::Grant;
use crate::record::log::{Directory, MAX_LINE_BYTES};

/// The longest wait for another process to finish with the state.
const MAX_LOCK_WAIT: Duration = Duration::from_secs(2);

/// Keeps prologs, epilogs and health checks from undoing each other's changes to the state.
pub struct Lock(File);

impl Site {
    pub fn load_state(&self) -> Option<State> {
        self.load("json")
    }

    /// It names the cards that a reboot loses, so it has to outlast a power cut.
    pub fn save_state(&self, state: &State) -> io::Result<()> {
        self.spool(Directory::create)?.replace_durably(&self.file_name("json"), &serde_json::to_vec(state)?)
    }

    /// `None` if the lock cannot be had in time. It is better to go on without than to stall a job.
    pub fn lock_state(&self) -> Option<Lock> {
        self.spool(Directory::create).ok()?;
        let (directory, start) = (File::open(self.spool.as_ref()?).ok()?, Instant::now());
        loop {
            match directory.try_lock() {
                Ok(()) => return Some(Lock(directory)),
                Err(TryLockError::WouldBlock) if start.elapsed() < MAX_LOCK_WAIT => {
                    sleep(MAX_LOCK_WAIT / 1000)
                }
                Err(_) => return None,
            }
        }
    }

    pub fn save_grant(&self, grant: &Grant) -> io::Result<()> {
        let name = self.file_name(&format!("job{}", grant.job_id));
        self.spool(Directory::create)?.replace(&name, &serde_json::to_vec(grant)?)
    }

    /// The grant that the job's prolog saved, which is then forgotten.
    pub fn take_grant(&self, job: u32) -> Option<Grant> {
        let ending = format!("job{job}");
        let grant = self.load(&ending)?;
        let _ = self.spool(Directory::open).and_then(|spool| spool.remove(&self.file_name(&ending)));
        Some(grant)
    }

    /// The grants of the jobs that are running. An error if this user may not know them.
    pub fn running_grants(&self) -> io::Result<Vec<Grant>> {
        Ok(self.grant_endings()?.iter().filter_map(|ending| self.load(ending)).collect())
    }

    /// Jobs outlive slurmd but not the machine, and those that a crash ended had no epilog.
    pub fn forget_grants_before_boot(&self) -> io::Result<()> {
        let boot = SystemTime::now() - Duration::from(clock_gettime(ClockId::CLOCK_BOOTTIME)?);
        for name in self.grant_endings()?.iter().map(|ending| self.file_name(ending)) {
            if self.spool_path()?.join(&name).symlink_metadata()?.modified()? < boot {
                self.spool(Directory::open)?.remove(&name)?;
            }
        }
        Ok(())
    }

    fn grant_endings(&self) -> io::Result<Vec<String>> {
        let entries = match fs::read_dir(self.spool_path()?) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(Vec::new()),
            entries => entries?,
        };
        let prefix = self.file_name("");
        let ending =
            |entry: fs::DirEntry| Some(entry.file_name().to_str()?.strip_prefix(&prefix)?.to_owned());
        Ok(entries.flatten().filter_map(ending).filter(|ending| ending.starts_with("job")).collect())
    }

    fn load<T: DeserializeOwned>(&self, ending: &str) -> Option<T> {
        let bytes = self.spool(Directory::open).ok()?.read(&self.file_name(ending), MAX_LINE_BYTES).ok()?;
        serde_json::from_slice(&bytes).ok()
    }

    /// Several slurmd on one machine may share a spool directory.
    fn file_name(&self, ending: &str) -> String {
        format!("{}.{ending}", self.node.replace('/', "_"))
    }

    fn spool(&self, open: fn(&Path) -> io::Result<Directory>) -> io::Result<Directory> {
        open(self.spool_path()?)
    }

    fn spool_path(&self) -> io::Result<&Path> {
        self.spool.as_deref().ok_or_else(|| io::Error::other("SlurmdSpoolDir is not known"))
    }
}

impl Drop for Lock {
    /// Closing the file is not enough while a process that slurmd forked meanwhile has it open.
    fn drop(&mut self) {
        let _ = self.0.unlock();
    }
}
