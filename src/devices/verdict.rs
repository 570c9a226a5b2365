//! What gresgate concludes about a GPU.

use std::fmt;

use serde::{Deserialize, Serialize};

/// From best to worst.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Verdict {
    #[default]
    Ok,
    Unverified,
    WrongType,
    /// The card is there, and cannot be trusted.
    Unhealthy,
    Missing,
}

/// A verdict other than `ok`, and the evidence for it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Problem {
    pub verdict: Verdict,
    pub cause: String,
    pub remedy: Option<String>,
}

impl Verdict {
    /// Whether something is known to be wrong.
    pub fn is_fault(self) -> bool {
        self > Self::Unverified
    }
}

impl Problem {
    pub fn new(verdict: Verdict, cause: impl Into<String>) -> Self {
        Self { verdict, cause: cause.into(), remedy: None }
    }

    pub fn unverified(cause: impl Into<String>) -> Self {
        Self::new(Verdict::Unverified, cause)
    }

    pub fn missing(cause: impl Into<String>) -> Self {
        Self::new(Verdict::Missing, cause)
    }

    pub fn unhealthy(cause: impl Into<String>, remedy: &str) -> Self {
        Self { remedy: Some(remedy.into()), ..Self::new(Verdict::Unhealthy, cause) }
    }

    /// Of problems that are equally bad, the first.
    pub fn worst(problems: impl IntoIterator<Item = Self>) -> Option<Self> {
        problems.into_iter().reduce(|worst, next| if next.verdict > worst.verdict { next } else { worst })
    }
}

impl fmt::Display for Verdict {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Ok => "ok",
            Self::Unverified => "unverified",
            Self::WrongType => "wrong_type",
            Self::Unhealthy => "unhealthy",
            Self::Missing => "missing",
        })
    }
}
