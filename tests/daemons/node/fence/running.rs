//! A fence that runs while a test does something else.

use std::io::{PipeReader, Read, Write};
use std::process::{Child, Stdio};
use std::{fs, io};

use nix::fcntl::{FcntlArg, fcntl};
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

use crate::support::{Lab, wait_until};

pub struct Running<'a> {
    lab: &'a Lab,
    child: Child,
    /// Its standard error, if that is a pipe.
    pipe: Option<PipeReader>,
}

impl<'a> Running<'a> {
    /// Returns once `fence n1 --apply` waits for a job.
    pub fn waiting(lab: &'a Lab) -> Self {
        let child = spawn(lab, "n1 --apply", fs::File::create(lab.path("said")).unwrap().into());
        wait_until("the fence to wait", || lab.read("said").contains("waiting for the GPU jobs"));
        Self { lab, child, pipe: None }
    }

    /// Returns once the fence has replaced one file or two, and can go no further. It tells of each
    /// file on a pipe that has room for only a part of that line.
    pub fn paused_after(lab: &'a Lab, arguments: &str, writes: usize) -> Self {
        let read = || ["gres.conf", "nodes.conf"].map(|name| lab.read(name));
        let (original, (reader, mut writer)) = (read(), io::pipe().unwrap());
        let size = fcntl(&writer, FcntlArg::F_SETPIPE_SZ(1)).unwrap() as usize;
        let line = 2 * lab.path("gres.conf").as_os_str().len() + 60;
        let printed = lab
            .root()
            .gresgate(&format!(
                "fence {}",
                arguments.replace("--auto", "--auto --dry-run").replace("--apply", "")
            ))
            .stderr;
        let notes: usize =
            printed.lines().filter(|note| !note.contains("--apply")).map(|note| note.len() + 1).sum();
        writer.write_all(&vec![b'.'; size - notes - line * (2 * writes - 1) / 2 - 10]).unwrap();
        let child = spawn(lab, arguments, writer.into());
        let written = || read().iter().zip(&original).filter(|(now, before)| now != before).count();
        wait_until("the files to be written", || written() == writes);
        Self { lab, child, pipe: Some(reader) }
    }

    pub fn signal(self, signal: Signal) -> Self {
        kill(Pid::from_raw(self.child.id() as i32), signal).unwrap();
        self
    }

    pub fn kill(mut self) {
        self.child.kill().unwrap();
        assert_eq!(self.child.wait().unwrap().code(), None, "it had ended already");
    }

    /// Lets it run to its end.
    #[track_caller]
    pub fn ends(mut self, code: i32, text: &str) {
        let mut piped = String::new();
        self.pipe.iter_mut().for_each(|pipe| drop(pipe.read_to_string(&mut piped)));
        let status = self.child.wait().unwrap();
        let said =
            if self.pipe.is_some() { piped.trim_start_matches('.').into() } else { self.lab.read("said") };
        assert!(status.code() == Some(code) && said.contains(text), "{status}\n{said}");
    }
}

fn spawn(lab: &Lab, arguments: &str, stderr: Stdio) -> Child {
    let mut command = lab.root().command("gresgate");
    command.arg("fence").args(arguments.split(' ')).stdout(Stdio::null()).stderr(stderr).spawn().unwrap()
}
