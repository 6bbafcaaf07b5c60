//! Writes one `wrapper!` per row of the call table.

use std::error::Error;
use std::fmt::Write;
use std::path::PathBuf;
use std::{env, fs};

use mpitask_protocol::calls::CALLS;

fn main() -> Result<(), Box<dyn Error>> {
    println!("cargo::rerun-if-changed=build.rs");
    let mut code = String::new();
    let mut thunks = String::new();
    for (id, spec) in CALLS.iter().enumerate() {
        let name = spec.name;
        let export = if spec.optional { "" } else { "#[unsafe(no_mangle)]" };
        let arguments: String = (0..spec.arity).map(|position| format!(" a{position}")).collect();
        writeln!(code, "wrapper!({id}, {export} {name}, {export} P{name},{arguments});")?;
        writeln!(thunks, "[{name}::{name}, {name}::P{name}],")?;
    }
    writeln!(code, "pub static THUNKS: [[unsafe extern \"C\" fn(); 2]; {}] = [\n{thunks}];", CALLS.len())?;
    Ok(fs::write(PathBuf::from(env::var("OUT_DIR")?).join("wrappers.rs"), code)?)
}
