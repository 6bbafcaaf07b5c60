//! From call sites to source lines. This is the client's work, since the daemon shares the job's
//! memory limit.

use std::collections::HashMap;
use std::ffi::OsStr;
use std::fmt;
use std::fs::File;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use addr2line::Loader;
use mpitask_analysis::text::{file_name, printable};
use mpitask_protocol::ids::Site;
use mpitask_protocol::snapshot::{Books, Module};
use object::{Object, ReadCache};

/// As much as is known of where a call was made.
#[derive(Clone, Debug, Default)]
pub struct Source {
    pub file: Option<String>,
    pub line: Option<u32>,
    pub function: Option<String>,
    /// Such as `app+0x11f2`.
    pub address: Option<String>,
}

impl fmt::Display for Source {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let text = match self {
            Self { file: Some(file), line: Some(line), .. } => format!("{}:{line}", file_name(file)),
            Self { function: Some(function), address: Some(address), .. } => format!("{function} ({address})"),
            Self { address, .. } => address.clone().unwrap_or_else(|| "?".to_owned()),
        };
        f.write_str(&printable(&text))
    }
}

/// A module's path and build id.
type Build = (Vec<u8>, Vec<u8>);

#[derive(Default)]
pub struct Symbols {
    loaders: HashMap<Build, Option<Loader>>,
    /// Why some site has no line, for the user.
    pub notes: Vec<String>,
}

impl Symbols {
    pub fn source(&mut self, books: &Books, site: Site) -> Source {
        let Some(module) = books.module_of(site) else { return Source::default() };
        let path = String::from_utf8_lossy(&module.path);
        let offset = site.0.wrapping_sub(module.bias);
        let mut source = Source { address: Some(format!("{}+{offset:#x}", file_name(&path))), ..Source::default() };
        let loader = self.loaders.entry((module.path.clone(), module.build_id.clone())).or_insert_with(|| {
            load(module).map_err(|why| self.notes.push(format!("no source lines for {}: {why}", printable(&path)))).ok()
        });
        let Some(loader) = loader else { return source };

        // A return address lies just past its call.
        let call = offset.wrapping_sub(1);
        source.function = loader.find_symbol(call).map(|name| addr2line::demangle_auto(name.into(), None).into_owned());
        if let Ok(Some(location)) = loader.find_location(call) {
            (source.file, source.line) = (location.file.map(str::to_owned), location.line);
        } else {
            let note = format!("no source lines for {}: compile it with -g", printable(&path));
            if !self.notes.contains(&note) {
                self.notes.push(note);
            }
        }
        source
    }
}

fn load(module: &Module) -> Result<Loader, String> {
    let path = Path::new(OsStr::from_bytes(&module.path));
    // Opening a pipe would block.
    if !path.is_file() {
        return Err("the file is gone".to_owned());
    }
    let cache = ReadCache::new(File::open(path).map_err(|error| error.to_string())?);
    let build_id = object::File::parse(&cache).and_then(|file| file.build_id()).map_err(|error| error.to_string())?;
    if build_id.unwrap_or_default() != module.build_id {
        return Err("it has been rebuilt since the job started".to_owned());
    }
    Loader::new(path).map_err(|error| error.to_string())
}
