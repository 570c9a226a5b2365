//! Holds this build to what was released. `tests/golden/README.md` describes the files.

mod decisions;
#[path = "../../common/golden.rs"]
mod files;
mod help;
mod schema;
