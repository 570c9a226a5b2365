//! The minor release of the slurmctld that has loaded us.

use std::ffi::{CStr, CString, c_int, c_void};

/// Such as `0x1a0505` for 26.05.5. Slurm exports no such number, but each of its own plugins does.
pub fn version() -> Option<u32> {
    let mut path: Option<CString> = None;
    // SAFETY: the callback gets `path`, which outlives the call. With `RTLD_NOLOAD` nothing is read or run, and
    // `plugin_version` is a `uint32_t` in every plugin.
    unsafe {
        libc::dl_iterate_phdr(Some(find_select_plugin), (&raw mut path).cast());
        let plugin = libc::dlopen(path?.as_ptr(), libc::RTLD_LAZY | libc::RTLD_NOLOAD);
        let symbol = (!plugin.is_null()).then(|| libc::dlsym(plugin, c"plugin_version".as_ptr()))?;
        let version = symbol.cast::<u32>().as_ref().copied();
        libc::dlclose(plugin);
        version
    }
}

/// # Safety
/// The loader passes `object`, and `found` is an `Option<CString>`.
unsafe extern "C" fn find_select_plugin(
    object: *mut libc::dl_phdr_info,
    _: usize,
    found: *mut c_void,
) -> c_int {
    // SAFETY: the caller's contract.
    unsafe {
        let path = (!(*object).dlpi_name.is_null()).then(|| CStr::from_ptr((*object).dlpi_name));
        let names = [&b"/select_cons_tres.so"[..], b"/select_linear.so"];
        let path = path.filter(|path| names.iter().any(|name| path.to_bytes().ends_with(name)));
        *found.cast::<Option<CString>>() = path.map(CString::from);
        c_int::from(path.is_some())
    }
}
