//! Every error of a fence is a sentence for the admin.

pub type Result<T> = std::result::Result<T, Box<dyn std::error::Error>>;
