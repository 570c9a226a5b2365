//! Users' names, from a name service that may be slow or down.

use std::collections::{BTreeSet, HashMap};
use std::sync::mpsc;
use std::thread;
use std::time::{Duration, Instant};

use compact_str::ToCompactString;
use nix::unistd::{Uid, User};

use crate::cluster::Text;

pub struct UserNames(HashMap<u32, Text>);

impl UserNames {
    /// Looks up as many of `uids` as it can within `patience`.
    pub fn look_up(uids: impl IntoIterator<Item = u32>, patience: Duration) -> Self {
        Self::look_up_with(uids, patience, |uid| Some(User::from_uid(Uid::from_raw(uid)).ok()??.name))
    }

    fn look_up_with(
        uids: impl IntoIterator<Item = u32>,
        patience: Duration,
        name: fn(u32) -> Option<String>,
    ) -> Self {
        let deadline = Instant::now() + patience;
        let uids: BTreeSet<_> = uids.into_iter().collect();
        let (sender, receiver) = mpsc::channel();
        // Without a thread the sender is dropped, and everyone goes by number.
        let _ = thread::Builder::new().spawn(move || {
            uids.into_iter()
                .filter_map(|uid| Some((uid, name(uid)?.into())))
                .try_for_each(|user| sender.send(user))
        });
        let next = || receiver.recv_timeout(deadline.checked_duration_since(Instant::now())?).ok();
        Self(std::iter::from_fn(next).collect())
    }

    /// The number, where no name is known.
    pub fn name(&self, uid: u32) -> Text {
        self.0.get(&uid).cloned().unwrap_or_else(|| uid.to_compact_string())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_service_that_hangs_leaves_numbers() {
        let hang = |_| loop {
            thread::park();
        };
        assert_eq!(UserNames::look_up_with([7], Duration::from_millis(10), hang).name(7), "7");
        assert_eq!(UserNames::look_up([0], Duration::from_secs(60)).name(0), "root");
    }
}
