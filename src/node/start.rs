//! What slurmd does as it starts, before it registers.

use std::path::Path;
use std::time::Duration;

use super::{Role, Settings, Site, State, state};
use crate::conf::Conf;
use crate::devices::Report;
use crate::os::thread;
use crate::record::grant::Event;
use crate::slurm::log;
use crate::slurm::query::find_slurm_conf;
use crate::slurm::spank::{self, CommandLine};

/// The longest that slurmd's start waits for the controller. Telling it then goes on behind.
pub const MAX_START_WAIT: Duration = Duration::from_secs(2);

const LONGEST_PAUSE: Duration = Duration::from_secs(60);

pub fn start(arguments: &[String]) {
    let (settings, faults) = Settings::parse(arguments);
    faults.iter().for_each(|fault| log::error(format_args!("plugstack.conf: {fault}")));
    let command_line = CommandLine::of_this_process();
    let Some(node) = spank::node_name(&command_line) else {
        return log::error("cannot tell which node this is, so its GPUs are checked at the first job");
    };
    let role = Role::new(&node, settings);
    let mut state = State::survey(&role.site, command_line.dynamic.then(|| dynamic_gres(&command_line)));
    let report = state.inventory.judge();
    state.reported = Some(report.clone());
    state.untold = role.has_news(&report);
    role.save(&state);
    let _ = state::forget_grants_before_boot(&role.site);
    role.record(Event::Node(report.clone()));
    if state.untold {
        thread::within(MAX_START_WAIT, move || {
            log::guard("telling the controller", || role.keep_telling(report))
        });
    }
}

fn dynamic_gres(command_line: &CommandLine) -> String {
    let line = command_line.conf.as_deref().unwrap_or_default();
    let conf = Conf::read_with(Path::new("--conf"), &|_| Ok(line.into())).unwrap_or_default();
    conf.lines.iter().find_map(|line| line.get("Gres")).unwrap_or_default().into()
}

impl Role {
    pub(super) fn new(node: &str, settings: Settings) -> Self {
        // slurmd sets SLURM_CONF for itself and for the prolog, also on a configless node.
        let path = find_slurm_conf();
        Self { site: Site::new(node, &path, Conf::read(&path).ok().as_ref(), &settings), settings }
    }

    pub(super) fn save(&self, state: &State) {
        if let Err(error) = state.save(&self.site) {
            log::error(format_args!("cannot save the inventory, so each job repeats detection: {error}"));
        }
    }

    /// The controller may be down, and a dynamic node is unknown to it until it has registered.
    /// Up to 23.02 a slurmd without `-D` forks and loses this thread; the next GPU job then tells.
    fn keep_telling(&self, mut report: Report) {
        let (mut pause, mut last_error) = (Duration::from_secs(1), None);
        while let Err(error) = self.tell(&report, true) {
            if last_error.as_ref() != Some(&error) {
                log::error(format_args!("{error}; will keep trying"));
            }
            std::thread::sleep(pause);
            (pause, last_error) = ((pause * 2).min(LONGEST_PAUSE), Some(error));
            report = State::load(&self.site).and_then(|state| state.reported).unwrap_or(report);
        }
        if let Some(mut state) = State::load(&self.site).filter(|state| state.reported == Some(report)) {
            state.untold = false;
            self.save(&state);
        }
    }
}
