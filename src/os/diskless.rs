//! A thread that never touches a disk: to it, every file holds four zero bytes.
//!
//! It is for a foreign function that insists on reading files that we do not need. A seccomp filter on
//! this thread alone makes the kernel skip each `open` and return 0, and the thread's own descriptor 0
//! is a file in memory.

use std::fs::File;
use std::io::{self, Seek};
use std::mem::offset_of;
use std::sync::mpsc::{self, Sender};

use libc::{BPF_ABS, BPF_JEQ, BPF_JMP, BPF_LD, BPF_RET, BPF_W, seccomp_data, sock_filter};
use nix::errno::Errno;
use nix::sys::memfd::{MFdFlags, memfd_create};

use super::{descriptors, panic, thread};

/// Not empty, since an empty file cannot be mapped.
const FILE_BYTES: u64 = 4;

pub struct Diskless(Sender<Box<dyn FnOnce() + Send>>);

impl Diskless {
    pub fn start(name: &'static str) -> io::Result<Self> {
        let ((sender, tasks), (report, started)) =
            (mpsc::channel::<Box<dyn FnOnce() + Send>>(), mpsc::channel());
        thread::spawn(name, move || match leave_the_disks() {
            Ok(mut file) => {
                let _ = report.send(Ok(()));
                for task in tasks {
                    let _ = file.rewind();
                    task();
                }
            }
            Err(error) => drop(report.send(Err(error))),
        })?;
        started.recv().map_err(io::Error::other)??;
        Ok(Self(sender))
    }

    /// Waits for the thread to do `work`, and panics if that does.
    pub fn run<T: Send + 'static>(&self, work: impl FnOnce() -> T + Send + 'static) -> T {
        let (sender, done) = mpsc::sync_channel(1);
        let _ = self.0.send(Box::new(move || drop(sender.send(panic::catch(work)))));
        done.recv().expect("the thread outlives its handle").unwrap_or_else(|cause| panic!("{cause}"))
    }
}

/// Returns the file that stands in for all others.
fn leave_the_disks() -> io::Result<File> {
    descriptors::make_private()?;
    // SAFETY: it is the thread's own copy. The next descriptor is then 0, as the lowest that is free.
    unsafe { libc::close(0) };
    let file = File::from(memfd_create(c"gresgate", MFdFlags::empty())?);
    file.set_len(FILE_BYTES)?;

    let step = |code: u32, k: u32, jt, jf| sock_filter { code: code as u16, jt, jf, k };
    let load = |offset: usize| step(BPF_LD | BPF_W | BPF_ABS, offset as u32, 0, 0);
    // The two numbers are how many steps to pass over if the value is equal, and if it is not.
    let compare = |value: libc::c_long, equal, other| step(BPF_JMP | BPF_JEQ, value as u32, equal, other);
    let low_half = if cfg!(target_endian = "big") { 4 } else { 0 };
    let mut steps = [
        load(offset_of!(seccomp_data, nr)),
        compare(libc::SYS_openat, 3, 0),
        compare(libc::SYS_close, 0, 3),
        load(offset_of!(seccomp_data, args) + low_half),
        compare(0, 0, 1),
        // Error number 0: the call is skipped, and returns 0.
        step(BPF_RET, libc::SECCOMP_RET_ERRNO, 0, 0),
        step(BPF_RET, libc::SECCOMP_RET_ALLOW, 0, 0),
    ];
    let filter = libc::sock_fprog { len: steps.len() as u16, filter: steps.as_mut_ptr() };
    nix::sys::prctl::set_no_new_privs()?;
    // SAFETY: the kernel copies the filter. Like the flag above, it holds for this thread alone.
    Errno::result(unsafe {
        libc::prctl(libc::PR_SET_SECCOMP, libc::SECCOMP_MODE_FILTER, &raw const filter)
    })?;
    Ok(file)
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;

    #[test]
    fn every_file_is_the_same_for_that_thread_alone() {
        let thread = Diskless::start("test").unwrap();
        for path in ["/etc/passwd", "/nonexistent"] {
            assert_eq!(thread.run(move || fs::read(path).unwrap()), [0; 4]);
        }
        assert!(fs::read_to_string("/etc/passwd").unwrap().contains("root"));
    }

    #[test]
    fn a_panic_reaches_the_caller_and_spares_the_thread() {
        let thread = Diskless::start("test").unwrap();
        assert_eq!(panic::catch(|| thread.run(|| panic!("why"))), Err::<(), _>("why".into()));
        assert_eq!(thread.run(|| 1), 1);
    }
}
