//! Follows the policy file, and keeps the last good policy for when it is broken.

use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::thread;
use std::time::Duration;

use arc_swap::ArcSwap;
use jiff::Timestamp;

use super::state::{Change, State};
use crate::conf;
use crate::policy::{self, Mode, Policy};
use crate::record::log::Directory;
use crate::record::place::POLICY;
use crate::slurm::log;
use crate::slurm::log::guard;

/// A changed file must stay the same for this long: the first half of a policy may be a valid one.
const SETTLE: Duration = Duration::from_millis(200);

pub struct Reloader {
    path: PathBuf,
    state_directory: PathBuf,
    /// The file as it was last acted on. Times and sizes can miss a change, so its bytes are compared.
    seen: Found,
    /// The text of the policy in force, unless that is the built-in one.
    good: Option<Vec<u8>>,
    /// The state directory is known to match `good`.
    saved: bool,
}

#[derive(PartialEq)]
enum Found {
    Absent,
    Unreadable(String),
    Text(Vec<u8>),
}

impl Reloader {
    /// Puts the policy at `path` in force, or else the last good one.
    pub fn start(path: PathBuf, state_directory: PathBuf, shared: &ArcSwap<State>) -> Self {
        let mut reloader = Self { seen: look(&path), path, state_directory, good: None, saved: false };
        reloader.adopt(shared, Policy::builtin(), None);
        reloader.apply(shared);
        reloader
    }

    pub fn follow(&mut self, shared: &ArcSwap<State>) {
        let found = look(&self.path);
        if found != self.seen {
            thread::sleep(SETTLE);
            if found == look(&self.path) {
                self.seen = found;
                self.apply(shared);
            }
        }
    }

    /// While another controller is in control, the last good policy is the one that it saved.
    pub fn stand_by(&mut self, shared: &ArcSwap<State>) {
        self.saved = false;
        if !shared.load().in_force.errors.is_empty() {
            self.fall_back(shared);
        }
    }

    /// Makes the state directory hold the policy in force.
    pub fn save(&mut self) -> io::Result<()> {
        match (&self.good, &self.seen) {
            _ if self.saved => {}
            (Some(good), _) if self.last_good().as_ref() != Some(good) => {
                Directory::create(&self.state_directory)?.replace_durably(POLICY, good)?;
            }
            (None, Found::Absent) if self.last_good().is_some() => {
                Directory::open(&self.state_directory)?.remove(POLICY)?
            }
            _ => {}
        }
        self.saved = true;
        Ok(())
    }

    fn apply(&mut self, shared: &ArcSwap<State>) {
        let loaded = match &self.seen {
            Found::Absent => Ok((Policy::builtin(), None)),
            Found::Unreadable(cause) => Err(vec![format!("{}: {cause}", self.path.display())]),
            Found::Text(text) => parse(&self.path, text).map(|policy| (policy, Some(text.clone()))),
        };
        let errors = loaded.map(|(policy, text)| self.adopt(shared, policy, text)).err().unwrap_or_default();
        if !errors.is_empty() && self.good.is_none() {
            self.fall_back(shared);
        }
        shared.change(|state| state.in_force.errors.clone_from(&errors));
        errors.iter().for_each(log::error);
        self.announce(&shared.load());
    }

    fn fall_back(&mut self, shared: &ArcSwap<State>) {
        let text = self.last_good().filter(|text| self.good.as_ref() != Some(text));
        if let Some(policy) = text.as_ref().and_then(|text| parse(POLICY.as_ref(), text).ok()) {
            self.adopt(shared, policy, text);
        }
    }

    fn adopt(&mut self, shared: &ArcSwap<State>, policy: Policy, text: Option<Vec<u8>>) {
        let (policy, now) = (Arc::new(policy), Timestamp::now());
        shared.change(|state| {
            if state.in_force.digest != policy.digest() {
                (state.in_force.digest, state.in_force.since) = (policy.digest().into(), now);
                state.in_force.audit = policy.settings.mode == Mode::Audit;
                state.policy = Arc::clone(&policy);
            }
        });
        (self.good, self.saved) = (text, false);
    }

    fn announce(&self, state: &State) {
        let (path, digest) = (self.path.display(), &state.in_force.digest);
        let mode = if state.in_force.audit { " in audit mode" } else { "" };
        match (state.in_force.errors.is_empty(), self.good.is_some()) {
            (true, true) => log::info(format_args!("policy {digest} from {path} is in force{mode}")),
            (true, false) => {
                log::info(format_args!("there is no {path}; the built-in rule alone is in force"))
            }
            (false, true) => {
                log::error(format_args!(
                    "{path} was not loaded; the last good policy {digest} is in force{mode}"
                ));
            }
            (false, false) => {
                log::error(format_args!("{path} was not loaded; the built-in rule alone is in force"));
            }
        }
    }

    fn last_good(&self) -> Option<Vec<u8>> {
        Directory::open(&self.state_directory).ok()?.read(POLICY, policy::MAX_BYTES).ok()
    }
}

fn look(path: &Path) -> Found {
    match conf::load_file(path) {
        Ok(mut text) => {
            // One byte too many is enough for the policy to be refused.
            text.truncate(policy::MAX_BYTES + 1);
            text.shrink_to_fit();
            Found::Text(text)
        }
        // A link to nowhere is a policy gone missing, not a wish for none.
        Err(error) if error.kind() == ErrorKind::NotFound && !path.is_symlink() => Found::Absent,
        Err(error) => Found::Unreadable(error.to_string()),
    }
}

fn parse(path: &Path, text: &[u8]) -> Result<Policy, Vec<String>> {
    let parse = || Policy::parse(&path.to_string_lossy(), text).map_err(|faults| faults.lines());
    guard("loading the policy", parse)
        .unwrap_or_else(|| Err(vec![format!("{}: internal error", path.display())]))
}
