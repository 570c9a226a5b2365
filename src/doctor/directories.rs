//! Whether the daemons can write where they keep their files.

use std::ffi::CString;
use std::fs;
use std::io::ErrorKind;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use nix::sys::statvfs::{FsFlags, statvfs};
use nix::unistd::{AccessFlags, Gid, Uid, User, access, getgrouplist};

use super::{Report, Site};
use crate::conf::plugstack::Plugin;
use crate::node::Settings;
use crate::record::{decision, place};

const CHECK: &str = "folders";

pub(super) fn check_controller(site: &Site, records: &Path, report: &mut Report) {
    if !site.is_controller() {
        return;
    }
    let state = place::state_directory(site.conf.get("StateSaveLocation").map(Path::new));
    check(records, Some(decision::FILE), site.slurm_user(), report);
    check(&state, None, site.slurm_user(), report);
}

pub(super) fn check_node(site: &Site, line: &Plugin, report: &mut Report) {
    let Some(log_dir) = Settings::parse(&line.args).0.log_dir else { return };
    // Only the part that all nodes share can be checked without knowing which node this is.
    let shared = Path::new(&log_dir).ancestors().find(|path| !path.to_string_lossy().contains('%'));
    if let Some(directory) = shared {
        check(directory, None, site.conf.get("SlurmdUser").unwrap_or("root"), report);
    }
}

fn check(directory: &Path, file: Option<&str>, name: &str, report: &mut Report) {
    let shown = directory.display();
    let Ok(Some(user)) = User::from_name(name) else {
        return report.note(
            CHECK,
            format_args!("{shown} is not checked: this machine has no user {name}"),
            "run this where Slurm runs",
        );
    };
    let file = file.map(|file| directory.join(file)).filter(|file| file.exists());
    match obstacle(directory, &user).or_else(|| {
        Some(format!(
            "{} is closed to {name}",
            file.filter(|file| !may(&user, file, AccessFlags::W_OK))?.display()
        ))
    }) {
        None => report.ok(CHECK, format_args!("{name} can write in {shown}")),
        Some(cause) => {
            let help = format!(
                "make it a directory of {name}'s on a disk with room: mkdir -p {shown}; chown -R {name} {shown}; chmod -R u+rwX {shown}"
            );
            report.error(CHECK, format_args!("{name} cannot write in {shown}: {cause}"), help);
        }
    }
}

/// What keeps `user` from writing in `directory`, or from creating it.
fn obstacle(directory: &Path, user: &User) -> Option<String> {
    let mut nearest = Path::new("/");
    for path in directory.ancestors().collect::<Vec<_>>().into_iter().rev() {
        match fs::metadata(path) {
            Ok(found) if !found.is_dir() => return Some(format!("{} is not a directory", path.display())),
            Ok(_) if !may(user, path, AccessFlags::X_OK) => {
                return Some(format!("{} is closed", path.display()));
            }
            Ok(_) => nearest = path,
            // We may not look further, which says nothing about `user`.
            Err(error) if error.kind() == ErrorKind::PermissionDenied => return None,
            Err(_) if path.is_symlink() => return Some(format!("{} is a broken link", path.display())),
            Err(_) => break,
        }
    }
    let (disk, shown) = (statvfs(nearest).ok()?, nearest.display());
    let room = if user.uid.is_root() { disk.blocks_free() } else { disk.blocks_available() };
    if disk.flags().contains(FsFlags::ST_RDONLY) {
        Some(format!("{shown} is on a read-only disk"))
    } else if room == 0 {
        Some(format!("the disk of {shown} has no room"))
    } else {
        (!may(user, nearest, AccessFlags::W_OK)).then(|| format!("{shown} is not writable"))
    }
}

/// For another user than ourselves this goes by the mode alone, and knows no ACL.
fn may(user: &User, path: &Path, wanted: AccessFlags) -> bool {
    if user.uid == Uid::current() {
        return access(path, wanted).is_ok();
    }
    let Ok(found) = fs::metadata(path) else { return false };
    let groups = CString::new(&*user.name).ok().and_then(|name| getgrouplist(&name, user.gid).ok());
    let shift = match () {
        () if user.uid.as_raw() == found.uid() => 6,
        () if groups.unwrap_or_default().contains(&Gid::from_raw(found.gid())) => 3,
        () => 0,
    };
    user.uid.is_root() || found.mode() >> shift & wanted.bits().cast_unsigned() != 0
}
