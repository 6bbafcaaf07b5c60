//! Turns `calls.txt` into Rust, and fingerprints everything that decides the binary encodings.

use std::error::Error;
use std::fmt::Write;
use std::hash::Hasher;
use std::path::{Path, PathBuf};
use std::{env, fs};

const FLAGS: [&str; 13] = [
    "+c",
    "+wide",
    "+optional",
    "+persistent",
    "+buffered",
    "+synchronous",
    "+ready",
    "+empties_buffer",
    "+never_waits",
    "+checked",
    "+inline",
    "+shortcut",
    "+scripted",
];

fn main() -> Result<(), Box<dyn Error>> {
    println!("cargo::rerun-if-changed=calls.txt");
    println!("cargo::rerun-if-changed=src");
    let out = PathBuf::from(env::var("OUT_DIR")?);
    let table = fs::read_to_string("calls.txt")?;
    let (specs, wrappers) = translate(&table)?;
    fs::write(out.join("calls.rs"), format!("[\n{specs}]"))?;
    let with_calls = format!("macro_rules! with_calls {{ ($user:ident) => {{ $user! {{\n{wrappers}}} }} }}");
    fs::write(out.join("with_calls.rs"), format!("#[macro_export]\n{with_calls}"))?;

    let mut hasher = fnv::FnvHasher::default();
    hasher.write(table.as_bytes());
    hash_tree(Path::new("src"), &mut hasher)?;
    fs::write(out.join("schema.rs"), format!("{:#x}", hasher.finish() | 1))?;
    Ok(())
}

/// Gives the elements of `CALLS`, and the rows of `with_calls!`.
fn translate(table: &str) -> Result<(String, String), Box<dyn Error>> {
    let (mut specs, mut wrappers, mut id) = (String::new(), String::new(), 0);
    for row in table.lines().filter(|row| !row.is_empty() && !row.starts_with('#')) {
        let mut words = row.split_whitespace();
        let (Some(name), Some(kind)) = (words.next(), words.next()) else {
            return Err(format!("calls.txt: a row needs a name and a kind: {row}").into());
        };
        let (flags, parameters): (Vec<_>, Vec<_>) = words.partition(|word| word.starts_with('+'));
        if let Some(flag) = flags.iter().find(|flag| !FLAGS.contains(flag)) {
            return Err(format!("calls.txt: {name} has the unknown flag {flag}").into());
        }
        let bare_kind = kind.split('(').next().unwrap_or(kind);
        let kind = kind
            .replace("NewComm(", "NewComm(Making::")
            .replace("NewType(", "NewType(Combiner::")
            .replace("Collective(", "Collective(Flow::")
            .replace("Epoch(", "Epoch(EpochStep::");
        let roles = roles(&parameters);
        let has = |flag| flags.contains(&flag);
        let mut family = fnv::FnvHasher::default();
        family.write(name.replace("_at_all", "_all").as_bytes());
        let family = family.finish();
        let mode = ["+buffered", "+synchronous", "+ready"].into_iter().find(|flag| has(flag));
        let mode = camel_case(mode.map_or("standard", |flag| &flag[1..]));
        let path = ["+scripted", "+shortcut", "+inline"]
            .into_iter()
            .find(|flag| has(flag))
            .map_or("shared", |flag| &flag[1..]);
        let arguments: String = (0..parameters.len()).map(|position| format!("a{position} ")).collect();
        let twin = has("+c").then_some(("_c", true, true, if path == "scripted" { path } else { "shared" }));
        for (suffix, wide, optional, path) in [("", has("+wide"), has("+optional"), path)].into_iter().chain(twin) {
            writeln!(wrappers, "{id} MPI_{name}{suffix} PMPI_{name}{suffix} {path} {bare_kind} ({arguments})")?;
            id += 1;
            writeln!(
                specs,
                "Spec {{ name: \"MPI_{name}{suffix}\", family: {family}, kind: Kind::{kind}, arity: {}, \
                 positions: positions(&[{roles}]), wide: {wide}, optional: {optional}, persistent: {}, \
                 mode: SendMode::{mode}, empties_buffer: {}, never_waits: {}, checked: {} }},",
                parameters.len(),
                has("+persistent"),
                has("+empties_buffer"),
                has("+never_waits"),
                has("+checked"),
            )?;
        }
    }
    Ok((specs, wrappers))
}

fn roles(parameters: &[&str]) -> String {
    let read = parameters.iter().enumerate().filter(|(_, word)| !word.starts_with('_'));
    read.flat_map(|(position, word)| word.split(',').map(move |role| (position, role)))
        .map(|(position, role)| format!("(Role::{}, {position}), ", camel_case(role)))
        .collect()
}

fn camel_case(word: &str) -> String {
    word.split('_').map(|part| part[..1].to_uppercase() + &part[1..]).collect()
}

fn hash_tree(directory: &Path, hasher: &mut impl Hasher) -> std::io::Result<()> {
    let mut paths = fs::read_dir(directory)?.map(|entry| Ok(entry?.path())).collect::<std::io::Result<Vec<_>>>()?;
    paths.sort();
    for path in paths {
        if path.is_dir() {
            hash_tree(&path, hasher)?;
        } else {
            hasher.write(&fs::read(path)?);
        }
    }
    Ok(())
}
