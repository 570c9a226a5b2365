//! Finds libslurm and slurm.conf for the command, which links neither.

use std::ffi::{CString, OsStr};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};
use std::{env, fs, io, ptr};

use libloading::os::unix::{Library, RTLD_GLOBAL, RTLD_LAZY};
use once_cell::sync::Lazy;

use super::{Config, Error, rpc};
use crate::slurm::release::{LIBRARIES, LIBRARY_NUMBER};
use crate::slurm::{RELEASE, symbol, sys, text};

/// Where slurmd and sackd keep what they fetched, on a cluster that is configless.
const FETCHED_CONF: &str = "/run/slurm/conf/slurm.conf";

/// Where packages and a plain `./configure` put it.
const USUAL_CONFS: [&str; 3] =
    ["/etc/slurm/slurm.conf", "/etc/slurm-llnl/slurm.conf", "/usr/local/etc/slurm.conf"];

/// Slurm's plugins find their symbols in this, so it is global and is never closed.
static LIBRARY: Lazy<Result<Library, Error>> = Lazy::new(load);

static READING_CONF: AtomicBool = AtomicBool::new(false);

/// Readies the command to ask the controller, and gives what slurm.conf says. Makes no RPC.
pub fn connect() -> Result<&'static Config, Error> {
    static CONFIG: Lazy<Result<Config, Error>> = Lazy::new(|| {
        LIBRARY.as_ref().map_err(Error::clone)?;
        let path = slurm_conf_path()?;
        rpc::bound_calls();
        // Answers are unpacked on threads, whose heaps glibc would otherwise grow a page at a time.
        #[cfg(target_env = "gnu")]
        // SAFETY: this only tunes the allocator.
        unsafe {
            libc::mallopt(libc::M_TOP_PAD, 32 << 20)
        };
        rpc::bounded("Slurm's configuration", move || Ok(read_conf(&path)))
    });
    CONFIG.as_ref().map_err(Error::clone)
}

/// Readies slurmd's prolog to ask the controller.
pub fn init() {
    // SAFETY: null stands for the configuration that the process already has.
    unsafe { sys::slurm_init(ptr::null()) }
}

/// The slurm.conf that Slurm's commands would read, or else would miss. Unlike them, this never asks DNS.
pub fn find_slurm_conf() -> PathBuf {
    named_slurm_conf().unwrap_or_else(|| {
        let has_slurm = symbol::exists(c"slurm_get_extra_conf_path") || LIBRARY.is_ok();
        let built_in = has_slurm.then(|| text::beside_slurm_conf(c"slurm.conf")).flatten();
        let first = built_in.filter(|path| path.is_absolute()).unwrap_or_else(|| USUAL_CONFS[0].into());
        let others = [FETCHED_CONF].into_iter().chain(USUAL_CONFS).map(PathBuf::from);
        [first.clone()].into_iter().chain(others).find(|path| path.exists()).unwrap_or(first)
    })
}

/// [`find_slurm_conf`], if it can be read.
pub fn slurm_conf_path() -> Result<PathBuf, Error> {
    let path = find_slurm_conf();
    match named_slurm_conf() {
        Some(_) => readable(path, ", which SLURM_CONF names"),
        None if path.exists() => readable(path, ""),
        None => Err(Error::Setup(format!(
            "there is no {} and no {FETCHED_CONF}\nhelp: set SLURM_CONF to the path of slurm.conf",
            path.display()
        ))),
    }
}

fn named_slurm_conf() -> Option<PathBuf> {
    env::var_os("SLURM_CONF").filter(|path| !path.is_empty()).map(PathBuf::from)
}

/// libslurm would wait a minute for a missing file, and then end the process.
fn readable(path: PathBuf, origin: &str) -> Result<PathBuf, Error> {
    let opened = fs::metadata(&path).and_then(|found| {
        if found.is_file() { fs::File::open(&path) } else { Err(io::Error::other("it is not a file")) }
    });
    opened.map_err(|error| Error::Setup(format!("cannot read {}{origin}: {error}", path.display())))?;
    Ok(path)
}

fn read_conf(path: &Path) -> Config {
    /// libslurm names the line that is wrong and exits. This says what that means for our user.
    extern "C" fn explain_exit() {
        if READING_CONF.load(Ordering::Relaxed) {
            use io::Write;
            let _ = writeln!(io::stderr(), "gresgate: Slurm {RELEASE} cannot use this slurm.conf");
        }
    }
    let path = CString::new(path.as_os_str().as_bytes()).unwrap_or_default();
    READING_CONF.store(true, Ordering::Relaxed);
    // SAFETY: `path` ends in NUL, and the handler stays loaded until the process ends.
    unsafe {
        libc::atexit(explain_exit);
        sys::slurm_init(path.as_ptr());
    }
    READING_CONF.store(false, Ordering::Relaxed);
    Config::local()
}

fn load() -> Result<Library, Error> {
    let name = |number| format!("libslurm.so.{number}");
    let ours = name(LIBRARY_NUMBER);
    let cause = match open(&ours) {
        Ok(library) => return Ok(library),
        Err(cause) => cause,
    };
    let installed = LIBRARIES.iter().rev().find(|known| open(&name(known.1)).is_ok());
    Err(Error::Setup(match installed {
        Some((other, _)) => format!(
            "this gresgate was built for Slurm {RELEASE}, but the libslurm here is that of {other}\n\
             help: build gresgate against the headers of Slurm {other}"
        ),
        None => format!(
            "cannot load the library of Slurm {RELEASE}: {cause}\n\
             help: install Slurm's commands, put them on PATH, or name the directory of {ours} in LD_LIBRARY_PATH"
        ),
    }))
}

/// Asks the system's loader first, and then looks under the prefixes where Slurm may be.
fn open(name: &str) -> Result<Library, String> {
    let open = |path: &OsStr| {
        // SAFETY: libslurm does nothing on loading that could break this process.
        unsafe { Library::open(Some(path), RTLD_LAZY | RTLD_GLOBAL) }.map_err(|error| error.to_string())
    };
    open(name.as_ref()).or_else(|cause| {
        let multiarch = format!("lib/{}-linux-gnu", env::consts::ARCH);
        let mut paths =
            prefixes().flat_map(|prefix| ["lib64", "lib", &multiarch].map(|lib| prefix.join(lib).join(name)));
        paths.find(|path| trusted(path)).map_or(Err(cause), |path| open(path.as_os_str()))
    })
}

/// That of `scontrol` on `PATH`, that of this program, and that of the headers it was built with.
fn prefixes() -> impl Iterator<Item = PathBuf> {
    let path = env::var_os("PATH").unwrap_or_default();
    let scontrol = env::split_paths(&path)
        .filter(|dir| dir.is_absolute())
        .find_map(|dir| dir.join("scontrol").canonicalize().ok());
    let programs = [scontrol, env::current_exe().ok()].into_iter().flatten();
    let prefixes = programs.filter_map(|program| Some(program.parent()?.parent()?.to_owned()));
    prefixes.chain(Path::new(env!("GRESGATE_SLURM_INCLUDE")).parent().map(Path::to_owned))
}

/// The directory of a build may be gone, and another user may have made one of that name. So the file
/// must belong to root, to our user, or to whoever installed this program.
fn trusted(library: &Path) -> bool {
    let owner = |path: &Path| fs::metadata(path).map(|found| found.uid()).ok();
    let installer = env::current_exe().ok().and_then(|program| owner(&program));
    owner(library)
        .is_some_and(|uid| uid == 0 || uid == nix::unistd::geteuid().as_raw() || Some(uid) == installer)
}
