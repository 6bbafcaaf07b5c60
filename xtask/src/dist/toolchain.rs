//! Links against glibc 2.17 for either architecture, with maturin and Zig.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use anyhow::{Context, Result};

use crate::install;
use crate::shell::{read, root, target, without_xtask_variables};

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
    pub fn get(architecture: &str) -> Result<Self> {
        let triple = format!("{architecture}-unknown-linux-gnu");
        let libraries = read(Command::new("rustc").args(["--print", "target-libdir", "--target", &triple]))?;
        let from_conda = || {
            let packages = format!("rust={CONDA_RUST} rust-std-{triple}={CONDA_RUST}");
            install::conda("rust", &packages).with_context(|| format!("or else run `rustup target add {triple}`"))
        };
        install::python_modules("ziglang", &["ziglang==0.17.1"])?;
        Ok(Self {
            architecture: architecture.to_owned(),
            maturin: install::wheels("maturin", &["maturin==1.17.0"])?.join("maturin"),
            zig: target().join("mpi/ziglang/ziglang/zig"),
            rust: (!Path::new(libraries.trim()).exists()).then(from_conda).transpose()?,
            build: target().join("dist").join(architecture),
            triple,
        })
    }

    pub fn maturin(&self) -> Result<Command> {
        let mut maturin = without_xtask_variables(Command::new(&self.maturin));
        maturin.args([
            "build",
            "--release",
            "--locked",
            "--zig",
            "--compatibility=manylinux_2_17",
            "--target",
            &self.triple,
        ]);
        let cargo_home = crate::shell::cargo_home();
        // Messages of panics would otherwise name the folders of whoever built it.
        let folders = cargo_home.map(|home| home.join("registry/src")).and_then(|sources| fs::read_dir(sources).ok());
        let folders = folders.into_iter().flatten().flatten().map(|registry| registry.path()).chain([root().into()]);
        let mut flags: Vec<String> =
            folders.map(|folder| format!("--remap-path-prefix={}=", folder.display())).collect();
        flags.push(format!("-Clink-arg={}", self.unwinder()?.display()));
        maturin.env("CARGO_ENCODED_RUSTFLAGS", flags.join("\x1f"));
        maturin.env("CARGO_TARGET_DIR", &self.build).env("CARGO_ZIGBUILD_ZIG_PATH", &self.zig);
        if let Some(rust) = &self.rust {
            let path = env::join_paths(
                [rust.clone()].into_iter().chain(env::split_paths(&env::var_os("PATH").unwrap_or_default())),
            )?;
            maturin.env("PATH", path).env("CARGO", rust.join("cargo")).env("RUSTC", rust.join("rustc"));
        }
        Ok(maturin)
    }

    /// A stand-in for libgcc_s, to link against. Zig would link in LLVM's unwinder, which cannot pass on an exception
    /// that a program's error handler throws with GCC's.
    fn unwinder(&self) -> Result<PathBuf> {
        let (source, library) = (self.build.join("unwinder.c"), self.build.join("libgcc_s.so.1"));
        fs::create_dir_all(&self.build)?;
        fs::write(&source, UNWINDER.map(|name| format!("void _Unwind_{name}(void) {{}}\n")).concat())?;
        let mut zig = Command::new(&self.zig);
        zig.args(["cc", "-shared", "-nostdlib", "-Wl,-soname,libgcc_s.so.1", "-target"]);
        read(zig.arg(format!("{}-linux-gnu.2.17", self.architecture)).arg(source).arg("-o").arg(&library))?;
        Ok(library)
    }

    pub fn binary(&self) -> PathBuf {
        self.build.join(&self.triple).join("release/mpitask")
    }

    pub fn shim(&self) -> PathBuf {
        self.build.join(&self.triple).join("preload").join(&self.triple).join("shim/libmpitask_shim.so")
    }
}
