//! Default accounts and QOS, from the associations in slurmctld's memory. Nothing here asks slurmdbd.

use std::ffi::{c_char, c_void};
use std::ptr::null_mut;

use once_cell::sync::Lazy;

use super::state::variable;
use crate::cluster::Text;
use crate::slurm::{sys, text};

/// Slurm's `enforce` argument for "not found is no error", which also keeps its log quiet.
const LENIENT: i32 = 0;

/// The bit of `AccountingStorageEnforce=associations`.
const ENFORCES_ASSOCIATIONS: u16 = 1;

pub fn default_account(uid: u32) -> Option<Text> {
    Tables::lock()?.default_account(uid)
}

/// The QOS that Slurm gives a job that names none.
pub fn default_qos(uid: u32, account: Option<&str>, partition: &str) -> Option<Text> {
    let tables = Tables::lock()?;
    let named = account.and_then(|account| tables.association(uid, account, partition));
    let association = named.or_else(|| tables.fallback(uid, partition));
    let (mut qos, mut found) = (sys::slurmdb_qos_rec_t::default(), null_mut());
    // SAFETY: the tables are locked, and what is found is copied before they are unlocked.
    unsafe {
        sys::assoc_mgr_get_default_qos_info(association.unwrap_or(null_mut()), &mut qos);
        sys::assoc_mgr_fill_in_qos(database(), &mut qos, LENIENT, &mut found, true);
        copy(found.as_ref()?.name)
    }
}

/// Where associations are not enforced, Slurm swaps an account that the user lacks for their default.
pub fn drops_any() -> bool {
    in_use() && variable!(sys::accounting_enforce()) & ENFORCES_ASSOCIATIONS == 0
}

/// Whether the user has no association with `account` there, but has one with their default account.
pub fn lacks(uid: u32, account: &str, partition: &str) -> bool {
    Tables::lock().is_some_and(|tables| {
        tables.association(uid, account, partition).is_none() && tables.fallback(uid, partition).is_some()
    })
}

/// Whether there is accounting, which only a new slurmctld process can change.
fn in_use() -> bool {
    // SAFETY: the function takes nothing, and only reads the configuration.
    static IN_USE: Lazy<bool> = Lazy::new(|| unsafe { sys::slurm_with_slurmdbd() });
    *IN_USE
}

/// A read lock on the users, their associations and the QOS.
struct Tables(sys::account_locks);

impl Tables {
    /// `None` without accounting.
    fn lock() -> Option<Self> {
        let mut locks = sys::account_locks { associations: 1, qos: 1, users: 1, ..Default::default() };
        in_use().then(|| {
            // SAFETY: no thread of ours, and no hook, holds one of these locks already.
            unsafe { sys::assoc_mgr_lock(&mut locks) };
            Self(locks)
        })
    }

    fn default_account(&self, uid: u32) -> Option<Text> {
        let mut user = sys::slurmdb_user_rec_t { uid, ..Default::default() };
        // SAFETY: the tables are locked.
        unsafe {
            sys::assoc_mgr_fill_in_user(database(), &mut user, LENIENT, null_mut(), true);
            copy(user.default_acct)
        }
    }

    /// The association of the user's default account.
    fn fallback(&self, uid: u32, partition: &str) -> Option<*mut sys::slurmdb_assoc_rec_t> {
        self.association(uid, &self.default_account(uid)?, partition)
    }

    /// The partition's own association, or else the general one. It holds while `self` does.
    fn association(&self, uid: u32, account: &str, partition: &str) -> Option<*mut sys::slurmdb_assoc_rec_t> {
        let (account, partition) = (text::c_string(account), text::c_string(partition));
        let mut wanted = sys::slurmdb_assoc_rec_t {
            uid,
            acct: account.as_ptr().cast_mut(),
            partition: partition.as_ptr().cast_mut(),
            ..Default::default()
        };
        let mut found = null_mut();
        // SAFETY: the tables are locked, and Slurm only reads the two strings.
        unsafe { sys::assoc_mgr_fill_in_assoc(database(), &mut wanted, LENIENT, &mut found, true) };
        (!found.is_null()).then_some(found)
    }
}

impl Drop for Tables {
    fn drop(&mut self) {
        // SAFETY: these locks are held.
        unsafe { sys::assoc_mgr_unlock(&mut self.0) }
    }
}

fn database() -> *mut c_void {
    variable!(sys::acct_db_conn())
}

/// # Safety
/// `name` is null or ends in NUL.
unsafe fn copy(name: *const c_char) -> Option<Text> {
    // SAFETY: the caller's contract.
    unsafe { text::read(name) }.filter(|name| !name.is_empty()).map(Text::from)
}
