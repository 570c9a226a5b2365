//! Reads a record in one pass. The derived reader of a tagged enum would buffer each line twice.

use jiff::Timestamp;
use serde::{Deserialize, Deserializer, de};

use super::record::{Event, Grant, Phase, Record};
use crate::devices::{Counts, Gpu, Report, Source, Verdict};
use crate::record::log::Version;

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
enum Kind {
    Node,
    Grant,
}

/// The fields of both kinds.
#[derive(Deserialize)]
struct Wire {
    v: Version,
    time: Timestamp,
    node: String,
    event: Kind,
    detected: Counts,
    verdict: Verdict,
    #[serde(default)]
    devices: Vec<Gpu>,
    configured: Option<Counts>,
    #[serde(default)]
    unconfigured: Vec<Gpu>,
    #[serde(default)]
    sources: Vec<Source>,
    #[serde(default)]
    failures: Vec<String>,
    job_id: Option<u32>,
    uid: Option<u32>,
    user: Option<String>,
    #[serde(default)]
    phase: Phase,
    granted: Option<Counts>,
    share: Option<String>,
    doubt: Option<String>,
}

impl<'de> Deserialize<'de> for Record {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let wire = Wire::deserialize(deserializer)?;
        let Wire { v, time, node, detected, verdict, devices, .. } = wire;
        let event = match wire.event {
            Kind::Node => {
                let Wire { unconfigured, sources, failures, .. } = wire;
                let configured = wire.configured.ok_or_else(|| de::Error::missing_field("configured"))?;
                Event::Node(Report {
                    configured,
                    detected,
                    verdict,
                    devices,
                    unconfigured,
                    sources,
                    failures,
                })
            }
            Kind::Grant => {
                let Wire { uid, user, phase, share, doubt, .. } = wire;
                let job_id = wire.job_id.ok_or_else(|| de::Error::missing_field("job_id"))?;
                let granted = wire.granted.ok_or_else(|| de::Error::missing_field("granted"))?;
                Event::Grant(Grant {
                    job_id,
                    uid,
                    user,
                    phase,
                    granted,
                    share,
                    detected,
                    verdict,
                    devices,
                    doubt,
                })
            }
        };
        Ok(Self { v, time, node, event })
    }
}
