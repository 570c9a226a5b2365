//! What every subcommand prints with.
//!
//! Control characters come out as text. A closed pipe is an `io::Error`, on which `main` ends
//! quietly; `println!` would panic instead.

mod print;
mod table;

pub use print::{Tone, json, json_list, line, lines, note, toned_line};
pub use table::Table;
