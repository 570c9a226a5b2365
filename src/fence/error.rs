//! What a fence tells the admin.

/// Every error is a sentence.
pub type Result<T> = std::result::Result<T, Box<dyn std::error::Error>>;

/// Shows one step as it happens.
pub type Note = fn(String);
