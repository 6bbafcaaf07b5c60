//! Links against glibc 2.17 for either architecture, with maturin and Zig.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use xshell::{Cmd, Shell, cmd};

use crate::install;
use crate::workspace::{cargo_home, root, target, without_xtask_variables};

/// The newest for which conda-forge has both architectures' standard libraries.
const CONDA_RUST: &str = "1.94.0";

/// What Rust's standard library and the shim use of libgcc_s.
const UNWINDER: [&str; 14] = [
    "Backtrace",
    "DeleteException",
    "FindEnclosingFunction",
    "GetCFA",
    "GetDataRelBase",
    "GetIP",
    "GetIPInfo",
    "GetLanguageSpecificData",
    "GetRegionStart",
    "GetTextRelBase",
    "RaiseException",
    "Resume",
    "SetGR",
    "SetIP",
];

pub struct Toolchain {
    architecture: String,
    triple: String,
    maturin: PathBuf,
    zig: PathBuf,
    /// `None` if the Rust on the PATH has the target.
    rust: Option<PathBuf>,
    build: PathBuf,
}

impl Toolchain {
    pub fn get(sh: &Shell, architecture: &str) -> Result<Self> {
        let triple = format!("{architecture}-unknown-linux-gnu");
        let libraries = cmd!(sh, "rustc --print target-libdir --target {triple}").read()?;
        let from_conda = || {
            let packages = format!("rust={CONDA_RUST} rust-std-{triple}={CONDA_RUST}");
            install::conda(sh, "rust", &packages).with_context(|| format!("or else run `rustup target add {triple}`"))
        };
        install::python_modules(sh, "ziglang", &["ziglang==0.17.1"])?;
        Ok(Self {
            architecture: architecture.to_owned(),
            maturin: install::wheels(sh, "maturin", &["maturin==1.17.0"])?.join("maturin"),
            zig: target().join("mpi/ziglang/ziglang/zig"),
            rust: (!Path::new(&libraries).exists()).then(from_conda).transpose()?,
            build: target().join("dist").join(architecture),
            triple,
        })
    }

    pub fn maturin<'a>(&self, sh: &'a Shell) -> Result<Cmd<'a>> {
        let Self { maturin, triple, .. } = self;
        let build =
            cmd!(sh, "{maturin} build --release --locked --zig --compatibility=manylinux_2_17 --target {triple}");
        // Messages of panics would otherwise name the folders of whoever built it.
        let folders = cargo_home().map(|home| home.join("registry/src")).and_then(|sources| fs::read_dir(sources).ok());
        let folders = folders.into_iter().flatten().flatten().map(|registry| registry.path()).chain([root().into()]);
        let mut flags: Vec<String> =
            folders.map(|folder| format!("--remap-path-prefix={}=", folder.display())).collect();
        flags.push(format!("-Clink-arg={}", self.unwinder(sh)?.display()));
        let build = without_xtask_variables(build).env("CARGO_ENCODED_RUSTFLAGS", flags.join("\x1f"));
        let build = build.env("CARGO_TARGET_DIR", &self.build).env("CARGO_ZIGBUILD_ZIG_PATH", &self.zig);
        let Some(rust) = &self.rust else { return Ok(build) };
        let build = build.env("PATH", install::path_with(rust.clone())?);
        Ok(build.env("CARGO", rust.join("cargo")).env("RUSTC", rust.join("rustc")))
    }

    /// A stand-in for libgcc_s, to link against. Zig would link in LLVM's unwinder, which cannot pass on an exception
    /// that a program's error handler throws with GCC's.
    fn unwinder(&self, sh: &Shell) -> Result<PathBuf> {
        let (source, library) = (self.build.join("unwinder.c"), self.build.join("libgcc_s.so.1"));
        fs::create_dir_all(&self.build)?;
        fs::write(&source, UNWINDER.map(|name| format!("void _Unwind_{name}(void) {{}}\n")).concat())?;
        let Self { zig, architecture, .. } = self;
        let link = cmd!(sh, "{zig} cc -shared -nostdlib -Wl,-soname,libgcc_s.so.1 {source} -o {library}");
        link.args(["-target", &format!("{architecture}-linux-gnu.2.17")]).run()?;
        Ok(library)
    }

    pub fn binary(&self) -> PathBuf {
        self.build.join(&self.triple).join("release/mpitask")
    }

    pub fn shim(&self) -> PathBuf {
        self.build.join(&self.triple).join("preload").join(&self.triple).join("shim/libmpitask_shim.so")
    }
}
