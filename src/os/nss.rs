//! Asks the name service, however long that takes.

use std::collections::HashMap;
use std::ffi::CString;
use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant};

use nix::errno::Errno;
use nix::unistd::{Gid, Group, Uid, User, getgrouplist};

use crate::cluster::Text;
use crate::job::Identity;

/// How long the names of groups are kept. With each name the service sends all the members.
const NAMES_KEPT: Duration = Duration::from_secs(600);

/// `None` if there is no such user.
pub fn look_up_identity(uid: u32) -> nix::Result<Option<Identity>> {
    let Some(user) = User::from_uid(Uid::from_raw(uid))? else { return Ok(None) };
    let others = getgrouplist(&CString::new(&*user.name).unwrap_or_default(), user.gid)?;
    let gids = std::iter::once(user.gid).chain(others.into_iter().filter(|&gid| gid != user.gid));
    Ok(Some(Identity { name: user.name.into(), groups: gids.map(group_name).collect::<nix::Result<_>>()? }))
}

/// The number stands in for a group that has no name, or too many members to be read.
fn group_name(gid: Gid) -> nix::Result<Text> {
    static NAMES: Mutex<Option<(Instant, HashMap<Gid, Text>)>> = Mutex::new(None);
    let names = || NAMES.lock().unwrap_or_else(PoisonError::into_inner);
    names().take_if(|(since, _)| since.elapsed() > NAMES_KEPT);
    if let Some(name) = names().as_ref().and_then(|(_, names)| names.get(&gid)) {
        return Ok(name.clone());
    }
    let name = match Group::from_gid(gid) {
        Ok(Some(group)) => Text::from(group.name),
        Ok(None) | Err(Errno::ERANGE) => return Ok(gid.to_string().into()),
        Err(error) => return Err(error),
    };
    names().get_or_insert_with(|| (Instant::now(), HashMap::new())).1.insert(gid, name.clone());
    Ok(name)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_primary_group_comes_first() {
        for _ in ["asked", "kept"] {
            let root = look_up_identity(0).unwrap().unwrap();
            assert_eq!((&*root.name, &*root.groups[0]), ("root", "root"));
        }
    }

    #[test]
    fn what_has_no_name_is_no_error() {
        assert_eq!(look_up_identity(4_000_000_001), Ok(None));
        assert_eq!(group_name(Gid::from_raw(4_000_000_001)).unwrap(), "4000000001");
    }
}
