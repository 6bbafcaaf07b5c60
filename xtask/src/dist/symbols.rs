//! What a packaged file asks of the system. maturin checks the binary, but cannot see the shim inside it.

use std::fs;
use std::path::Path;

use anyhow::{Result, ensure};
use object::read::elf::ElfFile64;
use object::{Endianness, Object, ObjectSymbol};

const NEWEST_GLIBC: [u32; 2] = [2, 17];

pub fn check_glibc(path: &Path) -> Result<()> {
    let bytes = fs::read(path)?;
    let file = ElfFile64::<Endianness>::parse(&*bytes)?;
    let (endian, sections) = (file.endian(), file.elf_section_table());
    let versions = sections.versions(endian, &*bytes)?.unwrap_or_default();
    let mut needs_glibc = false;
    for symbol in file.dynamic_symbols().filter(|symbol| symbol.is_undefined() && !symbol.is_weak()) {
        let (name, version) =
            (symbol.name()?, versions.version(versions.version_index(endian, symbol.index()).index())?);
        let version = version.and_then(|version| str::from_utf8(version.name()).ok()?.strip_prefix("GLIBC_"));
        let numbers: Vec<u32> = version.into_iter().flat_map(|it| it.split('.')).flat_map(str::parse).collect();
        // A library links even if its glibc lacks a function, which then has no version.
        let is_old = if numbers.is_empty() { name.starts_with("_Unwind_") } else { numbers[..] <= NEWEST_GLIBC[..] };
        ensure!(is_old, "{} needs {name}, which glibc 2.17 lacks", path.display());
        needs_glibc |= !numbers.is_empty();
    }
    ensure!(needs_glibc, "the symbols of {} have no versions", path.display());
    Ok(())
}

pub fn check_unwinder(shim: &Path) -> Result<()> {
    let bytes = fs::read(shim)?;
    let is_imported = |symbol: object::Symbol| symbol.is_undefined() && symbol.name() == Ok("_Unwind_Resume");
    ensure!(object::File::parse(&*bytes)?.dynamic_symbols().any(is_imported), "the shim has an unwinder of its own");
    Ok(())
}
