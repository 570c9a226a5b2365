//! A real Slurm for each test.
//!
//! ```ignore
//! let lab = Lab::builder().policy("version = 1").slurmd(&["n1"]).start();
//! lab.user("bob").sbatch("-N2 -n1").fails().says("more nodes than tasks");
//! let job = lab.root().sbatch("--gres=gpu:1").job_id();
//! let grant = lab.wait_record(GRANTS, |record| record["job_id"] == job);
//! ```

// Benchmarks include this too, and each uses only a part.
#![allow(dead_code, unused_imports)]

mod accounting;
mod builder;
mod client;
mod lab;
mod process;

pub use accounting::Accounting;
pub use builder::Builder;
pub use client::{Client, Ran};
pub use gresgate::sandbox::Roles;
pub use lab::{ALLOCATIONS, DECISIONS, GRANTS, Lab};
pub use process::{Process, spare_port};

/// The Slurm release under test, such as `24.11`. Releases compare as text.
pub const RELEASE: &str = env!("GRESGATE_SLURM_RELEASE");

/// Waits for `probe` to yield something, and fails the test if it takes minutes.
#[track_caller]
pub fn wait_for<T>(what: &str, mut probe: impl FnMut() -> Option<T>) -> T {
    let mut found = None;
    gresgate::sandbox::wait_until(|| {
        found = probe();
        found.is_some()
    });
    let Some(found) = found else { panic!("gave up waiting for {what}") };
    found
}

#[track_caller]
pub fn wait_until(what: &str, mut condition: impl FnMut() -> bool) {
    wait_for(what, || condition().then_some(()));
}

/// The text of a file of the project, such as `examples/reference.toml`.
pub fn project_file(name: &str) -> String {
    std::fs::read_to_string(std::path::Path::new(env!("CARGO_MANIFEST_DIR")).join(name)).unwrap()
}
