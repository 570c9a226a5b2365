//! Generates the bindings to the Slurm release whose headers are in `SLURM_INCLUDE_DIR`.
//!
//! Neither the library nor the command links libslurm, so each declared function becomes a
//! wrapper that finds its symbol on first use.

use std::error::Error;
use std::ffi::CString;
use std::path::{Path, PathBuf};
use std::{env, fs, process};

use quote::{ToTokens, quote};
use syn::{FnArg, ForeignItem, Item, LitCStr};

type Result<T> = std::result::Result<T, Box<dyn Error>>;

/// The major releases whose differences the code knows, oldest first, each with its hooks.
///
/// No installed header declares the hooks, so a change in them would compile and then corrupt slurmctld.
/// To add a release, copy its parameters from `slurm_submit_ops_t` in Slurm's `src/interfaces/job_submit.c`.
const RELEASES: [(&str, Hooks); 8] = [
    ("22.05", Hooks { job_submit: "desc, uid, message", job_modify: "desc, job, uid" }),
    ("23.02", Hooks { job_submit: "desc, uid, message", job_modify: "desc, job, uid, message" }),
    ("23.11", Hooks { job_submit: "desc, uid, message", job_modify: "desc, job, uid, message" }),
    ("24.05", Hooks { job_submit: "desc, uid, message", job_modify: "desc, job, uid, message" }),
    ("24.11", Hooks { job_submit: "desc, uid, message", job_modify: "desc, job, uid, message" }),
    ("25.05", Hooks { job_submit: "desc, uid, message", job_modify: "desc, job, uid, message" }),
    ("25.11", Hooks { job_submit: "desc, uid, message", job_modify: "desc, job, uid, message" }),
    ("26.05", Hooks { job_submit: "desc, uid, message", job_modify: "desc, job, uid, message" }),
];

/// The parameters with which slurmctld calls each hook.
struct Hooks {
    job_submit: &'static str,
    job_modify: &'static str,
}

/// Why a release that exists is not among [`RELEASES`].
const REFUSED: [(&str, &str); 1] = [(
    "26.11",
    "Slurm 26.11 changes the signatures of job_submit and job_modify, in a way that no installed header shows.\n\
     This gresgate would compile against it and then corrupt slurmctld.",
)];

fn main() {
    if let Err(error) = run() {
        error.to_string().lines().for_each(|line| println!("cargo::error={line}"));
        process::exit(0); // Cargo fails the build for the lines above, and prints nothing else.
    }
}

fn run() -> Result<()> {
    println!("cargo::rerun-if-env-changed=SLURM_INCLUDE_DIR");
    println!("cargo::rerun-if-changed=wrapper.h");
    println!("cargo::rerun-if-changed=slurm-headers");
    let include = include_dir()?;
    println!("cargo::rerun-if-changed={}", include.join("slurm").display());
    let release = release(&include)?;
    declare_hooks(&release)?;

    let all = RELEASES.map(|(known, _)| known);
    println!("cargo::rustc-check-cfg=cfg(slurm_since, values(\"{}\"))", all.join("\", \""));
    for known in all.iter().filter(|known| **known <= release.as_str()) {
        println!("cargo::rustc-cfg=slurm_since=\"{known}\"");
    }
    println!("cargo::rustc-env=GRESGATE_SLURM_RELEASE={release}");
    println!("cargo::rustc-env=GRESGATE_SLURM_INCLUDE={}", include.display());
    println!("cargo::rustc-env=GRESGATE_TARGET={}", env::var("TARGET")?);
    // Slurm may unload the file while our threads, or their destructors, still run.
    println!("cargo::rustc-link-arg-cdylib=-Wl,-z,nodelete");

    let out = PathBuf::from(env::var("OUT_DIR")?);
    fs::write(out.join("slurm.rs"), bind_late(&bindings(&include, &out)?)?)?;
    build_sandbox_preload(&out)
}

fn build_sandbox_preload(out: &Path) -> Result<()> {
    const SOURCE: &str = "src/sandbox/loopback.c";
    println!("cargo::rerun-if-changed={SOURCE}");
    let mut compile = cc::Build::new().try_get_compiler()?.to_command();
    compile.args(["-shared", "-fPIC", SOURCE, "-ldl", "-o"]).arg(out.join("loopback.so"));
    if compile.status()?.success() { Ok(()) } else { Err(format!("cannot compile {SOURCE}").into()) }
}

fn include_dir() -> Result<PathBuf> {
    let candidates = match env::var_os("SLURM_INCLUDE_DIR").filter(|dir| !dir.is_empty()) {
        Some(dir) => vec![PathBuf::from(dir)],
        None => vec!["/usr/include".into(), "/usr/local/include".into()],
    };
    if let Some(dir) = candidates.iter().find(|dir| dir.join("slurm/slurm.h").is_file()) {
        return Ok(dir.canonicalize()?);
    }
    Err(format!(
        "Slurm's headers are missing: there is no {}\n\
         Install libslurm-dev (Debian, Ubuntu) or slurm-devel (RHEL, SUSE),\n\
         or set SLURM_INCLUDE_DIR to the directory that holds slurm/slurm.h.",
        candidates[0].join("slurm/slurm.h").display()
    )
    .into())
}

/// The major release of the headers, such as `24.11`.
fn release(include: &Path) -> Result<String> {
    let headers = ["slurm/slurm_version.h", "slurm/slurm.h"].map(|name| include.join(name));
    let text: String = headers.iter().filter_map(|path| fs::read_to_string(path).ok()).collect();
    let number = text
        .lines()
        .filter_map(|line| line.strip_prefix("#define SLURM_VERSION_NUMBER")?.trim().strip_prefix("0x"))
        .find_map(|hex| u32::from_str_radix(hex, 16).ok())
        .ok_or_else(|| format!("{} does not define SLURM_VERSION_NUMBER", headers[0].display()))?;
    Ok(format!("{:02}.{:02}", number >> 16, number >> 8 & 0xff))
}

/// Fails unless `src/hooks/job_submit.rs` defines the hooks as `release` calls them.
fn declare_hooks(release: &str) -> Result<()> {
    let Some((_, hooks)) = RELEASES.iter().find(|(known, _)| *known == release) else {
        let known = RELEASES.map(|(known, _)| known).join(", ");
        let cause = REFUSED.iter().rfind(|(first, _)| *first <= release).map_or("", |(_, cause)| cause);
        return Err(
            format!("These headers are Slurm {release}'s. gresgate builds for {known}.\n{cause}").into()
        );
    };
    println!("cargo::rustc-check-cfg=cfg(job_modify_has_message)");
    match (hooks.job_submit, hooks.job_modify) {
        ("desc, uid, message", "desc, job, uid") => {}
        ("desc, uid, message", "desc, job, uid, message") => {
            println!("cargo::rustc-cfg=job_modify_has_message")
        }
        _ => {
            return Err(format!("src/hooks/job_submit.rs does not have the hooks of Slurm {release}.").into());
        }
    }
    Ok(())
}

fn bindings(include: &Path, out: &Path) -> Result<String> {
    // Only `slurm/` goes on the include path: the directory around it may hold another system's libc.
    let view = out.join("include");
    fs::create_dir_all(&view)?;
    let _ = fs::remove_file(view.join("slurm"));
    std::os::unix::fs::symlink(include.join("slurm"), view.join("slurm"))?;

    let builder = || {
        bindgen::Builder::default()
            .header("wrapper.h")
            .clang_arg(format!("-I{}", view.display()))
            .allowlist_file(r".*(slurm|slurm-headers)/[^/]*\.h")
            .clang_macro_fallback()
            .clang_macro_fallback_build_dir(out)
            .prepend_enum_name(false)
            .derive_default(true)
            .derive_debug(false)
            .generate_comments(false)
            .layout_tests(false)
            .formatter(bindgen::Formatter::None)
            .generate()
    };
    let generated = std::panic::catch_unwind(builder)
        .map_err(|_| "bindgen needs libclang. Install libclang-dev (Debian, Ubuntu) or clang-devel.")?;
    Ok(generated?.to_string())
}

/// Replaces each `extern` declaration with an item that looks its symbol up at run time.
fn bind_late(bindings: &str) -> Result<String> {
    let mut code = String::new();
    for item in syn::parse_file(bindings)?.items {
        match item {
            Item::ForeignMod(block) => {
                for declared in &block.items {
                    code += &late_item(declared)?;
                }
            }
            other => code += &other.to_token_stream().to_string(),
        }
        code.push('\n');
    }
    Ok(code)
}

/// A function keeps its signature. A variadic one, and a variable, become a function that returns
/// the address.
fn late_item(declared: &ForeignItem) -> Result<String> {
    let name = match declared {
        ForeignItem::Fn(function) => &function.sig.ident,
        ForeignItem::Static(variable) => &variable.ident,
        _ => return Ok(String::new()),
    };
    let symbol = LitCStr::new(&CString::new(name.to_string())?, name.span());
    let address = quote!({ static SYMBOL: Symbol = Symbol::new(#symbol); SYMBOL.address() });
    let code = match declared {
        ForeignItem::Static(syn::ForeignItemStatic { ty, .. }) => {
            quote!(pub fn #name() -> *mut #ty { #address.cast() })
        }
        ForeignItem::Fn(syn::ForeignItemFn { sig, .. }) => {
            let (inputs, output) = (&sig.inputs, &sig.output);
            let (names, types): (Vec<_>, Vec<_>) = inputs
                .iter()
                .filter_map(
                    |input| if let FnArg::Typed(arg) = input { Some((&arg.pat, &arg.ty)) } else { None },
                )
                .unzip();
            if sig.variadic.is_some() {
                let pointer = quote!(unsafe extern "C" fn(#(#types,)* ...) #output);
                quote!(pub fn #name() -> #pointer { unsafe { std::mem::transmute(#address) } })
            } else {
                let pointer = quote!(unsafe extern "C" fn(#(#types),*) #output);
                quote!(pub unsafe fn #name(#inputs) #output {
                    unsafe { std::mem::transmute::<_, #pointer>(#address)(#(#names),*) }
                })
            }
        }
        _ => quote!(),
    };
    Ok(code.to_string())
}
