//! What to call a process.

use std::ffi::OsString;
use std::path::Path;

use mpitask_protocol::libraries::is_python;

/// Modules that only run the script or module which is named after them.
const RUNNERS: [&str; 3] = ["mpi4py", "mpi4py.run", "mpi4py.futures"];
/// The options of Python and of those modules whose value is the next word.
const WITH_VALUE: [&str; 5] = ["-W", "-X", "--check-hash-based-pycs", "-rc", "--rc"];

/// The file name of the executable, or for Python that of the script.
pub fn program_name(command_line: impl IntoIterator<Item = OsString>) -> String {
    let file_name = |word: &str| Path::new(word).file_name().unwrap_or_default().to_string_lossy().into_owned();
    let mut words = command_line.into_iter().map(|word| word.to_string_lossy().into_owned());
    let executable = file_name(&words.next().unwrap_or_default());
    is_python(&executable).then(|| script(words)).flatten().map_or(executable, |script| file_name(&script))
}

/// `None` if the program comes from `-c` or from standard input.
fn script(mut words: impl Iterator<Item = String>) -> Option<String> {
    loop {
        let word = words.next()?;
        let Some(letters) = word.strip_prefix('-') else { return Some(word) };
        // Options without a value may come first in the same word, as in `-um`.
        let option = letters.trim_start_matches(|letter| "bBdEiIOPqsSuvx".contains(letter));
        if letters.is_empty() || option.starts_with('c') {
            return None;
        } else if WITH_VALUE.contains(&word.as_str()) {
            words.next();
        } else if let Some(attached) = option.strip_prefix('m') {
            let module = if attached.is_empty() { words.next()? } else { attached.to_owned() };
            if !RUNNERS.contains(&module.as_str()) {
                return Some(module);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn python_is_named_after_what_it_runs() {
        for (line, name) in [
            ("/opt/bin/solver input.py", "solver"),
            ("python_driver x.py", "python_driver"),
            ("/usr/bin/python3.12 -u -W ignore runs/heat.py -m 3", "heat.py"),
            ("python -m mpi4py -rc threads=False heat.py", "heat.py"),
            ("python -um mpi4py.futures -m models.heat", "models.heat"),
            ("python3 -mpytest tests", "pytest"),
            ("python3 -uc print(1) heat.py", "python3"),
            ("python3 - heat.py", "python3"),
            ("python3", "python3"),
        ] {
            assert_eq!(program_name(line.split(' ').map(OsString::from)), name, "{line}");
        }
    }
}
