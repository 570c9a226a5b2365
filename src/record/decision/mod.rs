//! The records of `decisions.jsonl`.
