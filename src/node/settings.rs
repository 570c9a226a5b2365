//! The arguments of our line in plugstack.conf.

use std::path::Path;

use crate::conf::{self, Conf, plugstack};

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Settings {
    /// May hold `%n` and `%h`.
    pub log_dir: Option<String>,
    /// `on_mismatch=drain`
    pub drain: bool,
    /// `publish=extra`
    pub publish: bool,
}

impl Settings {
    /// Also returns a message for each argument that is ignored.
    pub fn parse(arguments: &[String]) -> (Self, Vec<String>) {
        let mut settings = Self::default();
        // Slurm leaves the carriage return of a CRLF file on the last word.
        let arguments = arguments.iter().map(|word| word.trim()).filter(|word| !word.is_empty());
        let faults =
            arguments.filter_map(|word| Some(format!("`{word}` is ignored: {}", settings.set(word).err()?)));
        let faults = faults.collect();
        (settings, faults)
    }

    /// Those of the first line that loads us, in the plugstack.conf of `slurm_conf`.
    pub fn read(slurm_conf: &Path, conf: &Conf) -> Result<Option<Self>, conf::Error> {
        let plugins = plugstack::read(&plugstack::path(slurm_conf, conf))?;
        let is_ours =
            |path: &Path| path.file_name().is_some_and(|name| name.to_string_lossy().contains("gresgate"));
        Ok(plugins.iter().find(|plugin| is_ours(&plugin.path)).map(|plugin| Self::parse(&plugin.args).0))
    }

    fn set(&mut self, argument: &str) -> Result<(), &'static str> {
        match argument.split_once('=').unwrap_or((argument, "")) {
            _ if argument.contains(['"', '\'', '“', '”', '‘', '’']) => {
                return Err("plugstack.conf takes no quotes");
            }
            ("log_dir", dir) if dir.starts_with('/') => self.log_dir = Some(dir.into()),
            ("log_dir", _) => return Err("log_dir takes an absolute path"),
            ("on_mismatch", action @ ("log" | "drain")) => self.drain = action == "drain",
            ("on_mismatch", _) => return Err("on_mismatch takes log or drain"),
            ("publish", "extra") => self.publish = true,
            ("publish", _) => return Err("publish takes only extra"),
            _ => return Err("the arguments are log_dir=DIR, on_mismatch=log|drain and publish=extra"),
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_bad_argument_is_named_and_the_rest_apply() {
        let words =
            ["log_dir=/a=b", "on_mismatch=“drain”", "log_dir=x", "publsh=extra", "publish=extra\r", "\r"];
        let (settings, faults) = Settings::parse(&words.map(String::from));
        assert_eq!(settings, Settings { log_dir: Some("/a=b".into()), drain: false, publish: true });
        assert_eq!(faults.len(), 3);
        assert!(
            faults[0].contains("no quotes") && faults[1].contains("absolute") && faults[2].contains("publsh")
        );
    }
}
