//! `--since` and `--until`.

use jiff::tz::TimeZone;
use jiff::{Span, Timestamp, ZonedDateTime, civil};

#[derive(clap::Args)]
pub struct Period {
    /// Start at this time: 2026-03-01, 2026-03-01T14:00, or an age such as 24h or 7d
    #[arg(long, value_name = "TIME", value_parser = moment)]
    pub since: Option<Timestamp>,
    /// End before this time
    #[arg(long, value_name = "TIME", value_parser = moment)]
    pub until: Option<Timestamp>,
}

impl Period {
    pub fn contains(&self, time: Timestamp) -> bool {
        self.since.is_none_or(|since| since <= time) && self.until.is_none_or(|until| time < until)
    }
}

pub fn moment(text: &str) -> Result<Timestamp, &'static str> {
    let local = || text.parse::<civil::DateTime>()?.to_zoned_datetime(TimeZone::system());
    let ago = || ZonedDateTime::now().checked_sub(text.parse::<Span>()?.abs());
    let zoned = || local().or_else(|_| ago()).map(|time| time.timestamp());
    text.parse()
        .or_else(|_| zoned())
        .map_err(|_| "expected 2026-03-01, 2026-03-01T14:00, or an age such as 24h or 7d")
}
