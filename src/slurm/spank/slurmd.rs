//! Who this slurmd is. It keeps that in a private struct, so we work it out the way it does.

use std::{env, fs};

use crate::slurm::{sys, text};

/// What slurmd was started with.
#[derive(Debug, Default, PartialEq)]
pub struct CommandLine {
    /// `-N`
    pub node: Option<String>,
    /// `-Z`: the node is not in slurm.conf.
    pub dynamic: bool,
    /// `--conf`: a dynamic node's line.
    pub conf: Option<String>,
}

impl CommandLine {
    pub fn of_this_process() -> Self {
        let mut words: Vec<_> = env::args_os().map(|word| word.to_string_lossy().into_owned()).collect();
        if words.is_empty() {
            // Only glibc hands the arguments to a library.
            let text = fs::read("/proc/self/cmdline").unwrap_or_default();
            words = String::from_utf8_lossy(&text).split_terminator('\0').map(String::from).collect();
        }
        Self::parse(words.into_iter().skip(1))
    }

    fn parse(mut words: impl Iterator<Item = String>) -> Self {
        let mut found = Self::default();
        while let Some(word) = words.next() {
            if let Some(long) = word.strip_prefix("--") {
                let (name, value) =
                    long.split_once('=').map_or((long, None), |(name, value)| (name, Some(value)));
                let takes_value = !["", "systemd", "version"].contains(&name);
                let value = value.map(String::from).or_else(|| takes_value.then(|| words.next()).flatten());
                found.conf = value.filter(|_| name == "conf").or(found.conf);
            } else if let Some(letters) = word.strip_prefix('-') {
                let (flags, rest) =
                    letters.split_at(letters.find(['d', 'f', 'F', 'L', 'n', 'N']).unwrap_or(letters.len()));
                found.dynamic |= flags.contains('Z');
                let value = match rest.split_at_checked(1) {
                    None | Some(("F", _)) => continue,
                    Some((_, "")) => words.next(),
                    Some((_, value)) => Some(value.to_owned()),
                };
                found.node = value.filter(|_| rest.starts_with('N')).or(found.node);
            }
        }
        found
    }
}

/// For slurmd alone: it asks the configuration that the process holds.
pub fn node_name(line: &CommandLine) -> Option<String> {
    let of_host = |host: &str| {
        // SAFETY: the name ends in NUL, and the result is ours to free.
        unsafe { text::take(sys::slurm_conf_get_nodename(text::c_string(host).as_ptr())) }
    };
    // SAFETY: the result is ours to free.
    let aliased = || unsafe { text::take(sys::slurm_conf_get_aliased_nodename()) };
    let given = line.node.clone().or_else(|| line.dynamic.then(hostname));
    given.or_else(|| of_host(&short_hostname())).or_else(aliased).or_else(|| of_host("localhost"))
}

pub fn hostname() -> String {
    nix::unistd::gethostname().unwrap_or_default().to_string_lossy().into_owned()
}

pub fn short_hostname() -> String {
    hostname().split('.').next().unwrap_or_default().into()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn options_are_read_as_getopt_reads_them() {
        let parse = |line: &str| CommandLine::parse(line.split(' ').map(String::from));
        for line in
            ["-D -N n1", "-DvNn1", "-DN n1 -f -Nx", "-N n0 --systemd -F -N n1", "-LZNx --extra -Nx -Nn1"]
        {
            assert_eq!(
                parse(line),
                CommandLine { node: Some("n1".into()), ..CommandLine::default() },
                "{line}"
            );
        }
        for line in ["-DZ --conf Gres=gpu:1 --conf-server ctl", "--conf=Gres=gpu:1 -Z"] {
            assert_eq!(
                parse(line),
                CommandLine { node: None, dynamic: true, conf: Some("Gres=gpu:1".into()) }
            );
        }
    }
}
