//! Gives a thread a table of file descriptors that no other thread can touch.

use std::{fs, io};

use nix::errno::Errno;

/// Standard input, output and error stay open.
const FIRST: u32 = 3;

/// From now on this thread has none of the process's files and sockets open, and nobody else can close
/// or reuse a descriptor that it opens. It must use no descriptor from before, and so not Slurm's log.
pub(super) fn make_private() -> io::Result<()> {
    // SAFETY: this closes only the thread's own copies.
    let closed = unsafe { libc::syscall(libc::SYS_close_range, FIRST, u32::MAX, libc::CLOSE_RANGE_UNSHARE) };
    if closed == 0 { Ok(()) } else { make_private_before_linux_5_9() }
}

fn make_private_before_linux_5_9() -> io::Result<()> {
    const LIST: &str = "/proc/thread-self/fd";
    // Copies that could not be listed and closed would keep the process's connections open.
    fs::metadata(LIST)?;
    // SAFETY: the call takes no pointer.
    Errno::result(unsafe { libc::unshare(libc::CLONE_FILES) })?;
    let number = |entry: fs::DirEntry| entry.file_name().to_str()?.parse::<u32>().ok();
    let open: Vec<_> = fs::read_dir(LIST)?.flatten().filter_map(number).collect();
    for descriptor in open.into_iter().filter(|&descriptor| descriptor >= FIRST) {
        // SAFETY: it is the thread's own copy.
        unsafe { libc::close(descriptor.cast_signed()) };
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use std::io::Write;
    use std::os::fd::AsRawFd;

    use super::*;

    #[test]
    fn a_private_table_lacks_the_files_of_the_process_and_leaves_them_open() {
        for make in [make_private, make_private_before_linux_5_9] {
            let mut file = tempfile::tempfile().unwrap();
            let link = format!("/proc/thread-self/fd/{}", file.as_raw_fd());
            let seen = std::thread::spawn(move || make().map(|()| fs::read_link(link).is_ok()));
            assert!(!seen.join().unwrap().unwrap());
            file.write_all(b"still open").unwrap();
        }
    }
}
