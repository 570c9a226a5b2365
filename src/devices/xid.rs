//! The Xids that NVIDIA's driver writes to the kernel's log.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, BufRead, BufReader, ErrorKind, Read};
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;

use serde::{Deserialize, Serialize};

use super::nvidia_health::{DIAGNOSE, REBOOT, RESET, recovery_remedy};
use super::pci;
use super::verdict::Problem;

/// The Xids for which NVIDIA's remedy is more than restarting the program.
pub const FATAL: [u32; 9] = [48, 64, 74, 79, 95, 119, 120, 140, RECOVERY_ACTION];

/// The driver names what the card now needs, which may be nothing.
const RECOVERY_ACTION: u32 = 154;

/// More than a kernel keeps, so that a flood of messages cannot keep us reading.
const MAX_LOG_BYTES: u64 = 64 << 20;

/// What the kernel's log holds about NVIDIA's cards.
#[derive(Debug, Default)]
pub struct KernelLog {
    /// The sequence numbers of its first and last records.
    range: Option<(u64, u64)>,
    events: Vec<Event>,
}

#[derive(Debug, PartialEq)]
enum Event {
    Xid(Xid),
    /// That resets every card.
    DriverLoaded,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Xid {
    sequence: u64,
    /// A PCI address without the function.
    card: String,
    code: u32,
    /// The recovery action that Xid 154 names.
    action: Option<u64>,
}

/// The fatal Xids of this boot that no reset has followed. The log forgets its oldest records, and
/// does not show every reset, so the node keeps both.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Xids {
    standing: Vec<Xid>,
    /// For each card, the last record that a reset has made void.
    cleared: BTreeMap<String, u64>,
}

impl KernelLog {
    /// Never waits. A machine without `/dev/kmsg` has an empty log.
    pub fn read(root: &Path) -> io::Result<Self> {
        match File::options().read(true).custom_flags(libc::O_NONBLOCK).open(root.join("dev/kmsg")) {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(Self::default()),
            file => Self::parse(file?),
        }
    }

    /// Each record is `PRIORITY,SEQUENCE,TIME,FLAGS;MESSAGE`.
    fn parse(records: impl Read) -> io::Result<Self> {
        // The kernel gives one record for each read, and none to a buffer that is too small for it.
        let mut records = BufReader::with_capacity(16 << 10, records.take(MAX_LOG_BYTES));
        let (mut log, mut line) = (Self::default(), Vec::new());
        loop {
            line.clear();
            match records.read_until(b'\n', &mut line) {
                Ok(0) => return Ok(log),
                Err(error) if error.kind() == ErrorKind::WouldBlock => return Ok(log),
                // The next record was overwritten, and the kernel goes on with the oldest that it has.
                Err(error) if error.kind() == ErrorKind::BrokenPipe => continue,
                read => read?,
            };
            let line = String::from_utf8_lossy(&line);
            let Some((header, message)) = line.split_once(';') else { continue };
            let Some(Ok(sequence)) = header.split(',').nth(1).map(str::parse) else { continue };
            log.range = Some((log.range.map_or(sequence, |(first, _)| first), sequence));
            log.events.extend(event(sequence, message));
        }
    }
}

/// Only the start of a message counts, since the rest can hold the name of a user's program.
fn event(sequence: u64, message: &str) -> Option<Event> {
    let message = message.strip_prefix("NVRM: ")?;
    if message.starts_with("loading NVIDIA UNIX") {
        return Some(Event::DriverLoaded);
    }
    let (place, rest) = message.strip_prefix("Xid (")?.split_once("): ")?;
    // Under MIG the address is followed by the instance.
    let address = place.trim_start_matches("PCI:").split(' ').next()?;
    let code = rest.split(',').next()?.trim().parse().ok()?;
    let action = || u64::from_str_radix(rest.rsplit_once(" to 0x")?.1.split_whitespace().next()?, 16).ok();
    let action = (code == RECOVERY_ACTION).then(action).flatten();
    Some(Event::Xid(Xid { sequence, card: card(&pci::address(address)).into(), code, action }))
}

fn card(bus: &str) -> &str {
    bus.split('.').next().unwrap_or(bus)
}

impl Xids {
    /// Brings this up to date with `log`, which is of the same boot.
    pub fn update(&mut self, log: &KernelLog, fatal: &[u32]) {
        let (first, last) = log.range.unwrap_or_default();
        self.standing.retain(|xid| xid.sequence < first && fatal.contains(&xid.code));
        self.cleared.retain(|_, sequence| *sequence <= last);
        for event in &log.events {
            let Event::Xid(xid) = event else {
                self.standing.clear();
                continue;
            };
            let is_recovered = xid.action == Some(0);
            self.standing.retain(|old| old.card != xid.card || !is_recovered && old.code != xid.code);
            let is_void = self.cleared.get(&xid.card).is_some_and(|&cleared| xid.sequence <= cleared);
            let is_mild = xid.action.is_some_and(|action| recovery_remedy(action).is_none());
            if fatal.contains(&xid.code) && !is_void && !is_mild {
                self.standing.push(xid.clone());
            }
        }
    }

    /// The card at `bus` has been reset, or with `None` every card.
    pub fn clear(&mut self, bus: Option<&str>) {
        for xid in self.standing.extract_if(.., |xid| bus.is_none_or(|bus| xid.card == card(bus))) {
            self.cleared.insert(xid.card, xid.sequence);
        }
    }

    /// The first Xid is the cause. The remedy is the one that the driver last named, if it did.
    pub(super) fn problem(&self, bus: &str) -> Option<Problem> {
        let own = || self.standing.iter().filter(|xid| xid.card == card(bus));
        let code = own().next()?.code;
        let (meaning, remedy) = match code {
            48 => (", a double-bit ECC error", RESET),
            64 => (", a failure to remap a row of its memory", RESET),
            74 => (", an NVLink error", DIAGNOSE),
            79 => (", the card fell off the bus", REBOOT),
            95 => (", an uncontained memory error", RESET),
            119 => (", a time-out of its GSP firmware", RESET),
            120 => (", an error of its GSP firmware", RESET),
            140 => (", an unrecovered ECC error", RESET),
            RECOVERY_ACTION => (", the driver asks for a recovery", RESET),
            _ => ("", "follow NVIDIA's catalogue of Xids"),
        };
        let remedy = own().find_map(|xid| recovery_remedy(xid.action?)).unwrap_or(remedy);
        Some(Problem::unhealthy(format!("the kernel logged Xid {code}{meaning}"), remedy))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const BUS: &str = "0000:3b:00.0";

    /// The cause that stands for `BUS` after a log whose records are numbered from `first`.
    fn after(xids: &mut Xids, first: u64, messages: &[&str]) -> Option<String> {
        let record = |(message, sequence)| format!("4,{sequence},1200,-;{message}\n SUBSYSTEM=pci\n");
        let text: String = messages.iter().zip(first..).map(record).collect();
        xids.update(&KernelLog::parse(text.as_bytes()).unwrap(), &FATAL);
        xids.problem(BUS).map(|problem| format!("{}; {}", problem.cause, problem.remedy.unwrap()))
    }

    #[test]
    fn a_fatal_xid_is_read_in_each_form_that_drivers_write() {
        for place in ["PCI:0000:3b:00", "0000:3B:00", "PCI:0000:3b:00.0", "PCI:0000:3b:00 GPU-I:05 GPU-CI:01"]
        {
            let message = format!("NVRM: Xid ({place}): 79, pid='<unknown>', GPU has fallen off the bus.");
            assert_eq!(
                after(&mut Xids::default(), 0, &[&message]).unwrap(),
                "the kernel logged Xid 79, the card fell off the bus; reboot the node"
            );
        }
    }

    #[test]
    fn nothing_that_a_program_does_or_is_called_blames_the_card() {
        let messages = [
            "NVRM: Xid (PCI:0000:3b:00): 13, pid=7, name=): 79, Graphics Exception",
            "NVRM: Xid (PCI:0000:3b:00): 31, pid=7, name=a to 0x1, MMU Fault",
            "NVRM: Xid (PCI:0000:3b:00): 94, Contained",
            "NVRM: Xid (PCI:0000:3b:00): 63, Row Remapper",
            "NVRM: Xid (PCI:0000:3c:00): 79, another card",
            "audit: exe=\"/tmp/;NVRM: Xid (PCI:0000:3b:00): 79, \"",
            "NVRM: Xid (PCI:0000:3b:00): 154, GPU recovery action changed from 0x0 (None) to 0x3 (Drain P2P)",
        ];
        assert_eq!(after(&mut Xids::default(), 0, &messages), None);
    }

    #[test]
    fn an_xid_outlasts_its_record_and_ends_with_a_reset() {
        let ecc = "NVRM: Xid (PCI:0000:3b:00): 48, An uncorrectable double bit error";
        let action =
            |to| format!("NVRM: Xid (PCI:0000:3b:00): 154, GPU recovery action changed from 0x4 () to {to}");
        let mut xids = Xids::default();
        assert!(after(&mut xids, 5, &[ecc]).is_some());
        let later = after(&mut xids, 900, &["noise", &action("0x2 (Node Reboot Required)")]).unwrap();
        assert!(later.contains("Xid 48") && later.ends_with("reboot the node"), "{later}");

        for reset in [&action("0x0 (None)"), "NVRM: loading NVIDIA UNIX x86_64 Kernel Module  570.86"] {
            assert_eq!(after(&mut xids.clone(), 902, &[reset]), None);
            assert!(after(&mut xids.clone(), 902, &[reset, ecc]).is_some());
        }

        assert!(after(&mut xids, 902, &[ecc]).is_some());
        xids.clear(None);
        assert_eq!(after(&mut xids, 902, &[ecc]), None);
        assert!(after(&mut xids, 902, &[ecc, ecc]).is_some());
    }
}
