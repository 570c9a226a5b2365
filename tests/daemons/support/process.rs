//! Daemons that the sandbox does not start itself.

use std::fs::{self, File};
use std::process::{Child, Command};
use std::sync::atomic::{AtomicU16, Ordering};

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

use super::{Lab, wait_until};

/// A port that no other test has, and no sandbox. The lab has a network of its own.
pub fn spare_port() -> u16 {
    static NEXT: AtomicU16 = AtomicU16::new(15_000);
    NEXT.fetch_add(1, Ordering::Relaxed)
}

/// A running program, which is killed with this.
pub struct Process(Child);

impl Process {
    /// Its output goes to `log/NAME.log`, which a failing test prints.
    pub fn start(lab: &Lab, name: &str, command: &mut Command) -> Self {
        let log =
            File::options().append(true).create(true).open(lab.path(format!("log/{name}.log"))).unwrap();
        Self(command.stdout(log.try_clone().unwrap()).stderr(log).spawn().unwrap())
    }

    pub fn pid(&self) -> Pid {
        Pid::from_raw(self.0.id().try_into().unwrap())
    }

    /// Waits for `condition`, and fails at once if the program ends first.
    #[track_caller]
    pub fn wait_until(&mut self, what: &str, mut condition: impl FnMut() -> bool) {
        wait_until(what, || {
            assert_eq!(self.0.try_wait().unwrap(), None, "ended while we waited for {what}");
            condition()
        });
    }

    /// Waits until something listens on `port`, at an address of either kind.
    #[track_caller]
    pub fn wait_port(&mut self, port: u16) {
        let listens = |line: &str| {
            let words: Vec<_> = line.split_whitespace().collect();
            words[1].ends_with(&format!(":{port:04X}")) && words[3] == "0A"
        };
        let table = |name| fs::read_to_string(name).unwrap_or_default();
        self.wait_until(&format!("port {port}"), || {
            ["/proc/net/tcp", "/proc/net/tcp6"].into_iter().any(|name| table(name).lines().any(listens))
        });
    }

    /// Asks the program to end, and waits until it has.
    #[track_caller]
    pub fn stop(mut self) {
        kill(self.pid(), Signal::SIGTERM).unwrap();
        wait_until("a daemon to stop", || self.0.try_wait().unwrap().is_some());
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}
