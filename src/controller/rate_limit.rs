//! Spaces out the polling of nodes, so that it takes only its share of the controller's time.

use std::time::{Duration, Instant};

/// Polling takes one part in this many of the controller's time: 0.25%. The queue's snapshots have 0.33%.
const PARTS: u32 = 400;

const EVERY: Duration = Duration::from_secs(1);

/// How much unspent time is saved up, so that a change on a quiet cluster is seen at once.
const SAVINGS: Duration = Duration::from_millis(100);

/// A few times what a poll costs. Any more was spent waiting for a controller busy with something else.
const MOST_FOR_POLL: Duration = Duration::from_millis(20);
const MOST_FOR_NODE: Duration = Duration::from_micros(50);

pub struct RateLimit {
    next: Instant,
    /// When the polls so far will have been paid for.
    paid: Instant,
}

impl RateLimit {
    pub fn new(now: Instant) -> Self {
        Self { next: now, paid: now }
    }

    pub fn is_due(&self, now: Instant) -> bool {
        now >= self.next && now + SAVINGS * PARTS >= self.paid
    }

    /// Pays for a poll of so many `nodes`.
    pub fn spend(&mut self, began: Instant, took: Duration, nodes: usize) {
        let cost = took.min(MOST_FOR_POLL + MOST_FOR_NODE * u32::try_from(nodes).unwrap_or(u32::MAX));
        (self.next, self.paid) = (began + took.max(EVERY), self.paid.max(began) + cost * PARTS);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn polls_in_an_hour(took_ms: u64, nodes: usize) -> u32 {
        let start = Instant::now();
        let mut rate_limit = RateLimit::new(start);
        let mut polls = 0;
        for now in (0..3600).map(|second| start + Duration::from_secs(second)) {
            if rate_limit.is_due(now) {
                rate_limit.spend(now, Duration::from_millis(took_ms), nodes);
                polls += 1;
            }
        }
        polls
    }

    #[test]
    fn polling_keeps_to_its_share() {
        assert_eq!(polls_in_an_hour(2, 10), 3600);
        // 9.1 seconds of the hour.
        assert_eq!(polls_in_an_hour(100, 10_000), 91);
    }

    #[test]
    fn a_stalled_controller_does_not_put_polling_off_for_long() {
        assert_eq!(polls_in_an_hour(10_000, 10), 360);
    }
}
