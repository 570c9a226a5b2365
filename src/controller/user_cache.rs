//! Users' names and groups. Only worker threads ask the name service, since it can hang.

use std::collections::BTreeMap;
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use crossbeam_channel::{Receiver, Sender};

use crate::job::Identity;
use crate::os::nss::look_up_identity;

/// A few, so that one user whose lookup hangs does not hold up the others.
pub const WORKERS: usize = 4;

/// The most users whose groups are remembered.
pub const MAX_USERS: usize = 10_000;

/// How long after a lookup began anyone still waits for it.
const PATIENCE: Duration = Duration::from_millis(250);

/// An older answer is refreshed, and serves meanwhile.
const FRESH: Duration = Duration::from_secs(60);

/// An older answer serves only if its refresh is slow.
const STALE: Duration = Duration::from_secs(600);

/// The most lookups that wait for a worker.
const BACKLOG: usize = 256;

pub struct UserCache {
    cache: Mutex<Cache>,
    answered: Condvar,
    requests: (Sender<u32>, Receiver<u32>),
}

#[derive(Default)]
struct Cache {
    /// Each user, and when the name service was last asked about them.
    known: BTreeMap<u32, (Arc<Identity>, Instant)>,
    /// When each lookup that is under way began.
    asked: BTreeMap<u32, Instant>,
}

type Answer = nix::Result<Option<Identity>>;

impl UserCache {
    pub fn new() -> Self {
        Self {
            cache: Mutex::default(),
            answered: Condvar::new(),
            requests: crossbeam_channel::bounded(BACKLOG),
        }
    }

    /// Starts a lookup if one is due, and does not wait for it.
    pub fn prefetch(&self, uid: u32) {
        self.ask_if_due(&mut self.lock(), uid, Instant::now());
    }

    /// Like [`Self::prefetch`], with the answer if there is one that is not stale.
    pub fn at_hand(&self, uid: u32) -> Option<Arc<Identity>> {
        let (now, mut cache) = (Instant::now(), self.lock());
        self.ask_if_due(&mut cache, uid, now);
        cache
            .known
            .get(&uid)
            .filter(|_| cache.age(uid, now) <= STALE)
            .map(|(identity, _)| Arc::clone(identity))
    }

    /// `None` if the user is new and the name service is slow.
    pub fn identity(&self, uid: u32) -> Option<Arc<Identity>> {
        let now = Instant::now();
        let mut cache = self.lock();
        if let Some((identity, _)) = cache.known.get(&uid).filter(|&&(_, learnt)| now - learnt <= FRESH) {
            return Some(Arc::clone(identity));
        }
        self.ask_if_due(&mut cache, uid, now);
        if cache.age(uid, now) > STALE
            && let Some(&began) = cache.asked.get(&uid)
            && cache.asked.values().filter(|&&began| now - began > PATIENCE).count() < WORKERS
        {
            let left = PATIENCE.saturating_sub(now - began);
            let waited =
                self.answered.wait_timeout_while(cache, left, |cache| cache.asked.contains_key(&uid));
            cache = waited.unwrap_or_else(PoisonError::into_inner).0;
        }
        cache.known.get(&uid).map(|(identity, _)| Arc::clone(identity))
    }

    /// Waits for one request, and answers it.
    pub fn serve(&self) {
        if let Ok(uid) = self.requests.1.recv() {
            self.learn(uid, look_up_identity(uid), Instant::now());
        }
    }

    fn ask_if_due(&self, cache: &mut Cache, uid: u32, now: Instant) {
        if cache.age(uid, now) > FRESH
            && !cache.asked.contains_key(&uid)
            && self.requests.0.try_send(uid).is_ok()
        {
            cache.asked.insert(uid, now);
        }
    }

    fn learn(&self, uid: u32, answer: Answer, now: Instant) {
        let mut cache = self.lock();
        // A directory that is down may also claim that there is no such user.
        let old = cache.known.remove(&uid).map(|(identity, _)| identity);
        let nameless = || Arc::new(Identity { name: uid.to_string().into(), groups: Vec::new() });
        let identity = match answer {
            Ok(Some(identity)) => Some(Arc::new(identity)),
            Ok(None) => Some(old.unwrap_or_else(nameless)),
            Err(_) => old,
        };
        cache.make_room();
        cache.known.extend(identity.map(|identity| (uid, (identity, now))));
        cache.asked.remove(&uid);
        self.answered.notify_all();
    }

    fn lock(&self) -> MutexGuard<'_, Cache> {
        self.cache.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Cache {
    fn age(&self, uid: u32, now: Instant) -> Duration {
        self.known.get(&uid).map_or(Duration::MAX, |&(_, learnt)| now - learnt)
    }

    /// Forgets the older half of a full cache.
    fn make_room(&mut self) {
        if self.known.len() >= MAX_USERS {
            let mut times: Vec<_> = self.known.values().map(|&(_, learnt)| learnt).collect();
            let (_, &mut middle, _) = times.select_nth_unstable(MAX_USERS / 2);
            self.known.retain(|_, (_, learnt)| *learnt > middle);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn found(name: &str) -> Answer {
        Ok(Some(Identity { name: name.into(), groups: Vec::new() }))
    }

    #[test]
    fn a_silent_name_service_is_asked_once_for_each_user() {
        let users = UserCache::new();
        assert_eq!([users.identity(7), users.identity(7), users.identity(8)], [None, None, None]);
        assert_eq!(Vec::from_iter(users.requests.1.try_iter()), [7, 8]);
    }

    #[test]
    fn the_old_answer_outlives_a_failing_name_service() {
        let users = UserCache::new();
        users.learn(7, found("alice"), Instant::now());
        for answer in [Err(nix::Error::EIO), Ok(None)] {
            users.learn(7, answer, Instant::now());
            assert_eq!(users.identity(7).unwrap().name, "alice");
        }
        users.learn(8, Ok(None), Instant::now());
        assert_eq!(users.identity(8).unwrap().name, "8");
    }

    #[test]
    fn an_answer_is_refreshed_after_a_minute_and_serves_meanwhile() {
        let (users, now) = (UserCache::new(), Instant::now());
        users.learn(7, found("alice"), now);
        users.ask_if_due(&mut users.lock(), 7, now + FRESH);
        assert!(users.requests.1.is_empty());
        users.ask_if_due(&mut users.lock(), 7, now + FRESH * 2);
        assert_eq!(users.requests.1.try_recv(), Ok(7));
        assert_eq!(users.identity(7).unwrap().name, "alice");
    }

    #[test]
    fn the_cache_is_bounded() {
        let users = UserCache::new();
        (0..=MAX_USERS as u32).for_each(|uid| users.learn(uid, found("user"), Instant::now()));
        assert!(users.lock().known.len() < MAX_USERS);
        assert!(users.identity(MAX_USERS as u32).is_some());
    }
}
