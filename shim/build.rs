//! Writes one `wrapper!` per row of the call table.

use std::error::Error;
use std::fmt::Write;
use std::path::PathBuf;
use std::{env, fs};

use mpitask_protocol::calls::{CALLS, Kind, Role, Spec};

fn main() -> Result<(), Box<dyn Error>> {
    println!("cargo::rerun-if-changed=build.rs");
    let mut code = String::new();
    let mut thunks = String::new();
    for (id, spec) in CALLS.iter().enumerate() {
        let (name, handler) = (spec.name, handler(spec));
        let first = match (handler, spec.kind) {
            ("transfer", Kind::Send | Kind::Recv) => "routed",
            (_, Kind::Wait) if !spec.waits_for_any() => "wait_for_few",
            (_, Kind::Test) if spec.has(Role::Requests) => "test_again",
            _ if name == "MPI_Iprobe" => "iprobe",
            _ => "record",
        };
        let arguments: String = (0..spec.arity).map(|position| format!(" a{position}")).collect();
        writeln!(code, "wrapper!({id}, {first}, {handler}, {name}, P{name},{arguments});")?;
        writeln!(thunks, "[{name}::{name}, {name}::P{name}],")?;
    }
    writeln!(code, "pub static THUNKS: [[unsafe extern \"C\" fn(); 2]; {}] = [\n{thunks}];", CALLS.len())?;
    Ok(fs::write(PathBuf::from(env::var("OUT_DIR")?).join("wrappers.rs"), code)?)
}

/// The function of `record` that the wrapper calls. All but `any` are compiled anew for each row, which
/// makes them fast and the build slow, so they are kept for the calls that programs make in inner loops.
fn handler(spec: &Spec) -> &'static str {
    let is_common_collective = ["MPI_Allreduce", "MPI_Barrier", "MPI_Bcast", "MPI_Reduce"].contains(&spec.name);
    match spec.kind {
        // Of these there are so few that one copy for all would be larger.
        Kind::Wait | Kind::RequestFree => "wait",
        Kind::Test | Kind::Peek => "test",
        Kind::Start | Kind::Cancel => "change_state",
        _ if spec.optional || spec.persistent => "any",
        Kind::Probe if !spec.has(Role::Message) => "publish_or_poll",
        Kind::Send | Kind::Recv | Kind::Sendrecv => "transfer",
        Kind::Rma if !spec.has(Role::Request) => "operation",
        _ if is_common_collective => "publish",
        _ => "any",
    }
}
