//! Finds Slurm's symbols in the running process.

use std::ffi::{CStr, c_void};
use std::ptr::null_mut;
use std::sync::atomic::{AtomicPtr, Ordering};

/// A symbol that is looked up on first use.
pub struct Symbol {
    name: &'static CStr,
    address: AtomicPtr<c_void>,
}

impl Symbol {
    pub const fn new(name: &'static CStr) -> Self {
        Self { name, address: AtomicPtr::new(null_mut()) }
    }

    /// # Panics
    /// If the process lacks the symbol. Ask [`exists`] first for one that only some processes have.
    pub fn address(&self) -> *mut c_void {
        let address = self.address.load(Ordering::Relaxed);
        if address.is_null() { self.resolve() } else { address }
    }

    fn resolve(&self) -> *mut c_void {
        let address = find(self.name);
        assert!(!address.is_null(), "this process has no Slurm symbol {:?}", self.name);
        self.address.store(address, Ordering::Relaxed);
        address
    }
}

pub fn exists(name: &CStr) -> bool {
    !find(name).is_null()
}

fn find(name: &CStr) -> *mut c_void {
    // SAFETY: `name` ends in NUL.
    unsafe { libc::dlsym(libc::RTLD_DEFAULT, name.as_ptr()) }
}
