//! Writes the macros that `src/lib.rs` describes.

#[path = "src/header.rs"]
mod header;

use std::error::Error;
use std::path::{Path, PathBuf};
use std::{env, fs};

use header::Header;

const NEEDS_DEBIAN: &str = r#"#[ignore = "needs Debian's packages"]"#;

struct TestSet {
    macro_name: &'static str,
    /// Within `tests/`.
    folder: &'static str,
    takes: fn(&Header) -> bool,
    /// Whether a case that names no MPI runs on every release, and not only on one of each family.
    on_every_release: bool,
}

impl TestSet {
    const fn all_of(macro_name: &'static str, folder: &'static str) -> Self {
        Self { macro_name, folder, takes: |_| true, on_every_release: false }
    }

    fn write_macro(&self) -> Result<String, Box<dyn Error>> {
        let Self { macro_name, folder, .. } = self;
        println!("cargo::rerun-if-changed=../{folder}");
        let mut modules = String::new();
        for entry in fs::read_dir(Path::new("..").join(folder))? {
            let entry = entry?;
            let file = entry.file_name().display().to_string();
            let Some((stem, "c" | "cpp" | "f90" | "py")) = file.split_once('.') else {
                if file == "README.md" || file.starts_with('.') {
                    continue;
                }
                return Err(format!("tests/{folder}/{file} is in no language that the tests know").into());
            };
            let header = Header::of(&fs::read_to_string(entry.path())?);
            if (self.takes)(&header) {
                let name = if stem == "self" { "self_" } else { stem };
                modules += &format!("mod r#{name} {{\nuse super::*;\n{}}}\n", self.tests(&file, &header));
            }
        }
        if modules.is_empty() {
            return Err(format!("tests/{folder} has no case for {macro_name}").into());
        }
        Ok(format!("#[macro_export]\nmacro_rules! {macro_name} {{ ($check:ident) => {{\n{modules}}} }}\n"))
    }

    fn tests(&self, file: &str, header: &Header) -> String {
        let check = |mpi: &str| format!(r#"$check(&Case::at("{}/{file}"), &{mpi})"#, self.folder);
        // Only Debian's MPIs have Fortran and mpi4py here, and the launchers' options are theirs.
        let is_c = file.ends_with(".c") && !header.text("setup").is_some_and(|it| it.contains("launcher"));
        let test = |name: &str, needs_debian: bool, body: String| {
            format!("#[test] {} fn on_{name}() {{ {body} }}\n", if needs_debian { NEEDS_DEBIAN } else { "" })
        };
        let named = header.values("mpis");
        if !named.is_empty() {
            let on_named =
                |name: &&str| test(name, !is_c || !name.ends_with('5'), check(&format!(r#"Mpi::named("{name}")"#)));
            return named.iter().map(on_named).collect();
        }
        let mut tests = test("openmpi", !is_c, check("Mpi::open_mpi()")) + &test("mpich", !is_c, check("Mpi::mpich()"));
        if self.on_every_release {
            let others =
                format!("Mpi::others().filter(|mpi| mpi.name != {:?})", header.text("except").unwrap_or_default());
            tests += &test("other_releases", true, format!("{others}.for_each(|mpi| {})", check("mpi")));
        }
        tests
    }
}

fn main() -> Result<(), Box<dyn Error>> {
    let sets = [
        TestSet::all_of("test_each_hang", "hangs"),
        TestSet { takes: Header::is_healthy, ..TestSet::all_of("test_each_seeming_hang", "hangs") },
        TestSet { takes: Header::is_certain_deadlock, ..TestSet::all_of("test_each_certain_deadlock", "hangs") },
        TestSet { on_every_release: true, ..TestSet::all_of("test_each_healthy_program", "healthy") },
        TestSet::all_of("test_each_checked_program", "check"),
        TestSet::all_of("test_each_lam_program", "lam/programs"),
    ];
    let macros = sets.iter().map(TestSet::write_macro).collect::<Result<String, _>>()?;
    Ok(fs::write(PathBuf::from(env::var("OUT_DIR")?).join("macros.rs"), macros)?)
}
