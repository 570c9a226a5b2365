//! Two calls into libc that every job makes.
//!
//! Their addresses are kept beside the hook's other data. The standard library and the linker's table
//! would each take the hook through further cold pages.

use std::ffi::{c_int, c_void};
use std::mem::transmute;
use std::time::Duration;

use super::symbol::Symbol;

/// The time since 1970.
#[inline(always)]
pub fn now() -> Duration {
    type Read = unsafe extern "C" fn(libc::clockid_t, *mut libc::timespec) -> c_int;
    static CLOCK: Symbol = Symbol::new(c"clock_gettime");
    let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: that is the function's type, and `time` is ours to write.
    unsafe { transmute::<*mut c_void, Read>(CLOCK.address())(libc::CLOCK_REALTIME, &raw mut time) };
    Duration::new(time.tv_sec.max(0) as u64, (time.tv_nsec as u32).min(999_999_999))
}

#[inline(always)]
pub fn clear_errno() {
    type Locate = unsafe extern "C" fn() -> *mut c_int;
    static ERRNO: Symbol = Symbol::new(c"__errno_location");
    // SAFETY: that is the function's type, and it gives this thread's `errno`.
    unsafe { *transmute::<*mut c_void, Locate>(ERRNO.address())() = 0 };
}
