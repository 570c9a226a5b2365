//! The records of `grants.jsonl`.
