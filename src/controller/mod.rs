//! What runs in slurmctld.
//!
//! The hook judges by one snapshot of the [`State`] and leaves an entry in a queue. All that can wait or
//! hang has a thread of its own, so that a fault in one place stops nothing else:
//!
//! | Thread | Waits for |
//! |---|---|
//! | [`keeper`] | the policy file and the state directory |
//! | [`poll`] | slurmctld's answers to RPCs |
//! | [`writer`] | the records' disk |
//! | [`names`] | the name service |

mod cluster;
mod complaint;
mod entry;
mod hook;
mod keeper;
mod lane;
mod logs;
mod names;
mod owner;
mod pace;
mod poll;
mod queue;
mod registrations;
mod reload;
mod state;
mod tally;
mod watch;
mod writer;

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use once_cell::sync::OnceCell;

pub use hook::{FAILED, give_up, judge};

use self::keeper::Keeper;
use self::names::Names;
use self::queue::Queue;
use self::state::{Shared, State};
use crate::os::thread;
use crate::slurm::log::guard;
use crate::slurm::query::Config;
use crate::slurm::{ctld, log};

static CONTROLLER: OnceCell<Controller> = OnceCell::new();

/// Slurm has unloaded the plugin. The threads stay, since it may load it again.
static PAUSED: AtomicBool = AtomicBool::new(false);

/// What the hook and the threads share.
struct Controller {
    state: Shared,
    slurm_uid: u32,
    queue: Queue,
    names: Names,
}

/// Loads the policy, so that it judges the very first job, and starts the threads.
pub fn start() {
    PAUSED.store(false, Ordering::Relaxed);
    controller();
}

pub fn pause() {
    PAUSED.store(true, Ordering::Relaxed);
}

#[inline]
fn controller() -> &'static Controller {
    CONTROLLER.get().unwrap_or_else(launch)
}

#[cold]
fn launch() -> &'static Controller {
    let mut first = None;
    let controller = CONTROLLER.get_or_init(|| {
        let config = Config::local();
        let state = Shared::new(State::new(&config));
        first = Some(Keeper::start(&config, &state));
        Controller { state, slurm_uid: config.slurm_uid, queue: Queue::new(), names: Names::new() }
    });
    if let Some(mut keeper) = first {
        let (chores, mut writer) = writer::Writer::new(controller);
        let mut poller = poll::Poller::new(controller, chores);
        repeat("gresgate-keeper", keeper::EVERY, move || keeper.turn(controller));
        repeat("gresgate-writer", writer::EVERY, move || writer.turn());
        repeat("gresgate-poll", poll::EVERY, move || poller.turn());
        (0..names::WORKERS)
            .for_each(|_| repeat("gresgate-names", Duration::ZERO, || controller.names.serve()));
        writer::flush_at_exit();
    }
    controller
}

/// Starts a thread that takes `turn` for ever, even after a panic.
fn repeat(name: &'static str, rest: Duration, mut turn: impl FnMut() + Send + 'static) {
    const REST_AFTER_PANIC: Duration = Duration::from_secs(5);
    let spawned = thread::spawn(name, move || {
        loop {
            std::thread::sleep(guard(name, &mut turn).map_or(REST_AFTER_PANIC, |()| rest));
        }
    });
    if let Err(error) = spawned {
        log::error(format_args!("the thread {name} did not start: {error}"));
    }
}

/// Whether this is the controller that polls and writes. One that stands by does neither.
fn active() -> bool {
    ctld::in_control() && !PAUSED.load(Ordering::Relaxed)
}
