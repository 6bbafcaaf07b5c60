//! The packages run on glibc 2.17. They take minutes to build, so this finds a newer function without them.

use std::collections::HashMap;
use std::process::Command;

use regex::Regex;

use crate::support::{MPITASK, Site};

/// Older releases have these as inline functions.
const ONCE_INLINE: [&str; 6] = ["stat", "stat64", "fstat", "fstat64", "lstat", "lstat64"];

/// The file's dynamic symbols of the type `letters`, each with the x of its version GLIBC_2.x.
fn symbols(file: &str, letters: &str) -> Vec<(String, u32)> {
    let listing = String::from_utf8(Command::new("nm").args(["-D", file]).output().unwrap().stdout).unwrap();
    let symbol = Regex::new(&format!(r" [{letters}] (\w+)@+GLIBC_2\.(\d+)")).unwrap();
    symbol.captures_iter(&listing).map(|found| (found[1].to_owned(), found[2].parse().unwrap())).collect()
}

#[test]
fn no_function_is_newer_than_glibc_2_17() {
    let site = Site::new();
    let maps = site.view("run cat /proc/self/maps");
    let libc = maps.split_whitespace().find(|word| word.ends_with("/libc.so.6")).unwrap();
    let mut first_in = HashMap::new();
    for (name, version) in [libc.to_owned(), libc.replace("libc.so", "libm.so")].iter().flat_map(|it| symbols(it, "^U"))
    {
        first_in.entry(name).and_modify(|first: &mut u32| *first = version.min(*first)).or_insert(version);
    }
    for file in [MPITASK, site.view("run printenv LD_PRELOAD").trim()] {
        let mut used = symbols(file, "U");
        assert!(used.len() > 20, "{file}: {used:?}");
        used.retain(|(name, version)| *first_in.get(name).unwrap_or(version) > 17 && !ONCE_INLINE.contains(&&**name));
        assert_eq!(used, [], "in {file}");
    }
}
