//! From call sites to source lines. This is the client's work, since the daemon shares the job's
//! memory limit.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::ffi::OsStr;
use std::fs::{self, File};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::time::{Duration, SystemTime};

use addr2line::Loader;
use mpitask_analysis::text::{file_name, printable};
use mpitask_protocol::ids::Site;
use mpitask_protocol::saved::{Resolved, Source};
use mpitask_protocol::snapshot::{Books, Module};
use object::{Object, ReadCache};

/// No text is shown from a larger source file.
const LARGEST_SOURCE: u64 = 16 << 20;
const LONGEST_TEXT: usize = 200;
/// Copying a tree gives its files slightly different times, in any order.
const COPY_TIME: Duration = Duration::from_secs(2);

/// Such as `halo.c:12`, or without debug information `exchange (halo+0x11f2)`.
pub fn location(source: &Source) -> String {
    printable(&match source {
        Source { file: Some(file), line: Some(line), .. } => format!("{}:{line}", file_name(file)),
        Source { function: Some(function), address: Some(address), .. } => format!("{function} ({address})"),
        Source { address, .. } => address.clone().unwrap_or_else(|| "?".to_owned()),
    })
}

/// A module's path and build id.
type Build = (Vec<u8>, Vec<u8>);

#[derive(Default)]
pub struct Symbols {
    known: BTreeMap<Build, BTreeMap<u64, Source>>,
    /// `None` for a saved job, whose files are not this machine's.
    files: Option<Files>,
    /// Why some site has no line, for the user.
    pub notes: BTreeSet<String>,
}

#[derive(Default)]
struct Files {
    loaders: HashMap<Build, Result<Loader, String>>,
    texts: HashMap<String, Option<(SystemTime, String)>>,
}

impl Symbols {
    pub fn of_this_machine() -> Self {
        Self { files: Some(Files::default()), ..Self::default() }
    }

    pub fn saved(sources: Vec<Resolved>) -> Self {
        let mut symbols = Self::default();
        for Resolved { module, build_id, offset, source } in sources {
            symbols.known.entry((module, build_id)).or_default().insert(offset, source);
        }
        symbols
    }

    /// All that has been looked up.
    pub fn resolved(&self) -> Vec<Resolved> {
        let sites = self.known.iter().flat_map(|(build, sites)| sites.iter().map(move |site| (build.clone(), site)));
        sites
            .map(|((module, build_id), (offset, source))| Resolved {
                module,
                build_id,
                offset: *offset,
                source: source.clone(),
            })
            .collect()
    }

    pub fn location(&mut self, books: &Books, site: Site) -> String {
        location(&self.source(books, site))
    }

    pub fn source(&mut self, books: &Books, site: Site) -> Source {
        let Some(module) = books.module_of(site) else { return Source::default() };
        let (build, offset) = ((module.path.clone(), module.build_id.clone()), site.0.wrapping_sub(module.bias));
        let look_up = || self.files.as_mut().map(|files| files.source(module, offset)).unwrap_or_default();
        let source = self.known.entry(build.clone()).or_default().entry(offset).or_insert_with(look_up).clone();
        if source.line.is_none() {
            let unreadable = self.files.as_ref().and_then(|files| files.loaders.get(&build)?.as_ref().err());
            let path = String::from_utf8_lossy(&module.path);
            if let Some(why) = unreadable.map(String::as_str).or((!is_installed(&path)).then_some("compile it with -g"))
            {
                self.notes.insert(format!("no source lines for {}: {why}", printable(&path)));
            }
        }
        source
    }
}

impl Files {
    fn source(&mut self, module: &Module, offset: u64) -> Source {
        let address = format!("{}+{offset:#x}", file_name(&String::from_utf8_lossy(&module.path)));
        let mut source = Source { address: Some(address), ..Source::default() };
        let loader = self.loaders.entry((module.path.clone(), module.build_id.clone())).or_insert_with(|| load(module));
        let Ok(loader) = loader else { return source };

        // A return address lies just past its call.
        let call = offset.wrapping_sub(1);
        source.function = loader.find_symbol(call).map(|name| addr2line::demangle_auto(name.into(), None).into_owned());
        if let Ok(Some(location)) = loader.find_location(call) {
            (source.file, source.line) = (location.file.map(str::to_owned), location.line);
        }
        source.text = self.text(module, &source);
        source
    }

    /// `None` also if the file has changed since the build, when the line may be another.
    fn text(&mut self, module: &Module, source: &Source) -> Option<String> {
        let read = |path: &String| {
            let file = fs::metadata(path).ok().filter(|file| file.is_file() && file.len() <= LARGEST_SOURCE)?;
            Some((file.modified().ok()?, String::from_utf8_lossy(&fs::read(path).ok()?).into_owned()))
        };
        let (changed, text) = self.texts.entry(source.file.clone()?).or_insert_with_key(read).as_ref()?;
        let built = path_of(module).metadata().ok()?.modified().ok()?;
        let line = text.lines().nth(source.line?.checked_sub(1)? as usize).filter(|_| *changed <= built + COPY_TIME)?;
        Some(line.trim().replace('\t', " ").chars().take(LONGEST_TEXT).collect())
    }
}

/// Whether a module came with the system or with Python, so that the user is not the one who compiles it.
fn is_installed(path: &str) -> bool {
    ["/usr/bin/", "/usr/lib/", "/usr/lib64/", "/lib/", "/lib64/"].iter().any(|folder| path.starts_with(folder))
        || ["/site-packages/", "/dist-packages/", "/bin/python", "/libpython"].iter().any(|part| path.contains(part))
}

fn path_of(module: &Module) -> &Path {
    Path::new(OsStr::from_bytes(&module.path))
}

fn load(module: &Module) -> Result<Loader, String> {
    let path = path_of(module);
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
