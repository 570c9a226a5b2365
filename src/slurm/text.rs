//! Strings that cross between Slurm and us.

use std::borrow::Cow;
use std::ffi::{CStr, CString, OsStr, c_char};
use std::fmt::Write;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

use super::sys;

/// A string that Slurm owns; `None` for null. Bytes that are not UTF-8 are spelt `\xNN`.
///
/// # Safety
/// `text` is null, or ends in NUL and stays unchanged for `'a`.
pub unsafe fn read<'a>(text: *const c_char) -> Option<Cow<'a, str>> {
    // SAFETY: the caller's contract.
    let bytes = (!text.is_null()).then(|| unsafe { CStr::from_ptr(text) })?.to_bytes();
    Some(str::from_utf8(bytes).map_or_else(|_| Cow::Owned(spell_out(bytes)), Cow::Borrowed))
}

fn spell_out(bytes: &[u8]) -> String {
    let mut text = String::new();
    for chunk in bytes.utf8_chunks() {
        text.push_str(chunk.valid());
        for byte in chunk.invalid() {
            let _ = write!(text, "\\x{byte:02x}");
        }
    }
    text
}

/// A path that Slurm owns, byte for byte.
///
/// # Safety
/// `path` is null or ends in NUL.
pub unsafe fn read_path(path: *const c_char) -> Option<PathBuf> {
    // SAFETY: the caller's contract.
    (!path.is_null()).then(|| OsStr::from_bytes(unsafe { CStr::from_ptr(path) }.to_bytes()).into())
}

/// Reads a string that Slurm handed over, and frees it.
///
/// # Safety
/// `text` is null, or comes from Slurm's allocator and is ours.
pub unsafe fn take(mut text: *mut c_char) -> Option<String> {
    // SAFETY: the caller's contract; the copy is made before the string is freed.
    unsafe {
        let copy = read(text).map(Cow::into_owned);
        replace(&mut text, None);
        copy
    }
}

/// Frees the string in `slot`, and puts there a copy of `text` that Slurm may free.
///
/// # Safety
/// `slot` holds null or a string from Slurm's allocator that nothing else points to.
pub unsafe fn replace(slot: &mut *mut c_char, text: Option<&str>) {
    // SAFETY: the caller's contract. `slurm_xfree` takes null too, and nulls the slot.
    unsafe { sys::slurm_xfree(std::ptr::from_mut(slot).cast()) };
    if let Some(text) = text {
        // SAFETY: the string ends in NUL, and Slurm only reads it.
        *slot = unsafe { sys::slurm_xstrdup(c_string(text).as_ptr()) };
    }
}

/// `text` for C, with any NUL spelt out.
pub fn c_string(text: &str) -> CString {
    CString::new(text).or_else(|_| CString::new(text.replace('\0', "\\0"))).unwrap_or_default()
}

/// The path of the file `name` beside slurm.conf.
pub fn beside_slurm_conf(name: &CStr) -> Option<PathBuf> {
    // SAFETY: `name` ends in NUL, and the result is ours to free.
    unsafe {
        let mut found = sys::slurm_get_extra_conf_path(name.as_ptr());
        let path = read_path(found);
        replace(&mut found, None);
        path
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn bytes_that_are_not_utf8_are_spelt_out() {
        // SAFETY: a literal that ends in NUL.
        let text = unsafe { read(c"caf\xe9 \u{e9}%s".as_ptr()) };
        assert_eq!(text.as_deref(), Some("caf\\xe9 \u{e9}%s"));
    }

    #[test]
    fn a_nul_does_not_cut_a_string_short() {
        assert_eq!(c_string("a\0b").as_c_str(), c"a\\0b");
    }
}
