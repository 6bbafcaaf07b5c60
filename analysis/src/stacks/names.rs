//! From symbols to the names in the source.

use cpp_demangle::{DemangleOptions, Symbol};
use mpitask_protocol::calls::Function;

/// In bytes. Nested templates can take megabytes.
const LONGEST_SYMBOL: usize = 4096;
const LONGEST_NAME: usize = 48;

/// `file` tells a Fortran procedure from a C function with an underscore.
pub fn demangled(symbol: &str, file: Option<&str>) -> String {
    if symbol.len() > LONGEST_SYMBOL {
        return symbol.chars().take(80).collect();
    }
    let rust = || Some(format!("{:#}", rustc_demangle::try_demangle(symbol).ok()?));
    let options = DemangleOptions::new().no_params().no_return_type();
    let cpp = || Symbol::new(symbol).ok().filter(|_| symbol.starts_with("_Z"))?.demangle_with_options(&options).ok();
    rust()
        .or_else(|| cpp().map(without_long_arguments))
        .or_else(|| fortran(symbol, file))
        .unwrap_or_else(|| symbol.to_owned())
}

/// The arguments of a template can fill a screen.
fn without_long_arguments(name: String) -> String {
    if name.len() <= LONGEST_NAME || name.contains("operator<") || name.contains("operator>") || name.contains("->") {
        return name;
    }
    let (mut short, mut depth) = (String::new(), 0usize);
    for character in name.chars() {
        match (character, depth) {
            ('<', 0) => short += "<...>",
            (_, 0) => short.push(character),
            _ => {}
        }
        depth = depth.saturating_add_signed(isize::from(character == '<') - isize::from(character == '>'));
    }
    // So can those of the function that a lambda is in.
    match short.char_indices().nth(3 * LONGEST_NAME) {
        Some((end, _)) => format!("{}...", &short[..end]),
        None => short,
    }
}

/// As gfortran, Intel's compilers and Flang mangle them.
fn fortran(symbol: &str, file: Option<&str>) -> Option<String> {
    let gnu = || symbol.strip_prefix("__")?.split_once("_MOD_");
    let intel = || symbol.strip_suffix('_')?.split_once("_mp_");
    let flang = || symbol.strip_prefix("_QM")?.split_once('P');
    if let Some((module, procedure)) = gnu().or_else(intel).or_else(flang) {
        return Some(format!("{module}::{procedure}"));
    }
    let is_fortran = file.and_then(|file| file.rsplit_once('.')).is_some_and(|(_, kind)| kind.starts_with(['f', 'F']));
    let plain = symbol.strip_prefix("_QP").or(symbol.strip_suffix('_').filter(|_| is_fortran));
    Some(if matches!(symbol, "MAIN__" | "_QQmain") { "MAIN" } else { plain? }.to_owned())
}

/// The MPI function that `symbol` is the entry of, in any language. A program may well have an `mpi_exchange` of its own.
pub fn mpi_call(symbol: &str, is_in_library: bool) -> Option<String> {
    let name = symbol.strip_prefix(['P', 'p']).unwrap_or(symbol);
    if name.starts_with("MPI_") && name.contains(|it: char| it.is_ascii_lowercase()) {
        return (is_in_library || Function::named(name).is_some()).then(|| name.to_owned());
    }
    is_in_library.then(|| Function::of_library_symbol(symbol))?.map(|function| function.name().to_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_compilers_names_are_read() {
        let symbols = ["_ZN4heat4Grid5relaxEid", "__heat_MOD_relax", "heat_mp_relax_", "_QMheatPrelax", "relax_", "i"];
        let names = symbols.map(|symbol| demangled(symbol, Some("heat.F90")));
        assert_eq!(names, ["heat::Grid::relax", "heat::relax", "heat::relax", "heat::relax", "relax", "i"]);
        assert_eq!(demangled("relax_", Some("heat.c")), "relax_");
        let sleep = "_ZNSt11this_thread9sleep_forIlSt5ratioILl3600ELl1EEEEvRKNSt6chrono8durationIT_T0_EE";
        assert_eq!(demangled(sleep, None), "std::this_thread::sleep_for<...>");
    }

    #[test]
    fn every_binding_gives_the_name_that_c_has() {
        for symbol in ["MPI_Recv", "PMPI_Recv", "mpi_recv_", "PMPI_RECV", "ompi_recv_f", "mpi_recv_f08ts_"] {
            assert_eq!(mpi_call(symbol, true).as_deref(), Some("MPI_Recv"), "{symbol}");
        }
        assert_eq!([mpi_call("mpi_send_", false), mpi_call("ompi_request_default_wait", true)], [None, None]);
    }
}
