//! Who is to answer for the free GPUs of a node that has no CPU or no memory left.

/// Shares out 1 among a node's jobs. Each is given as its part of what has run out, and its part of the GPUs.
///
/// A job answers for as much as its first part exceeds its second. Where none does, they answer alike.
pub fn blame(jobs: impl Iterator<Item = (f64, f64)> + Clone) -> impl Iterator<Item = f64> {
    let excess = |(scarce, gpus): (f64, f64)| (scarce - gpus).max(0.0);
    let (all, count) = jobs.clone().fold((0.0, 0.0), |(all, count), job| (all + excess(job), count + 1.0));
    jobs.map(move |job| if all > 0.0 { excess(job) / all } else { 1.0 / count })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_job_that_keeps_to_its_share_answers_for_nothing() {
        assert_eq!(
            Vec::from_iter(blame([(0.25, 0.25), (0.5, 0.0), (0.25, 0.0)].into_iter()).map(|part| part * 3.0)),
            [0.0, 2.0, 1.0]
        );
        assert_eq!(Vec::from_iter(blame([(0.0, 0.5); 2].into_iter())), [0.5, 0.5]);
    }
}
