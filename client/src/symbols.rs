//! From call sites to source lines. This is the client's work, since the daemon shares the job's
//! memory limit.

use std::cell::RefCell;
use std::collections::{BTreeSet, HashMap};
use std::ffi::OsStr;
use std::fs::{self, File};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use addr2line::Loader;
use itertools::Itertools;
use mpitask_analysis::sources::{SourceMap, Sources};
use mpitask_analysis::stacks::ownership;
use mpitask_analysis::text::{file_name, printable};
use mpitask_protocol::ids::Site;
use mpitask_protocol::snapshot::{Books, Module, Node, Process};
use mpitask_protocol::source::{InlineScope, ResolvedSite, Source};
use object::{Object, ObjectSymbol, ReadCache};

/// No text is shown from a larger source file.
const LARGEST_SOURCE: u64 = 16 << 20;
const LONGEST_TEXT: usize = 200;
/// Copying a tree gives its files slightly different times, in any order.
const COPY_TIME: Duration = Duration::from_secs(2);

/// A module's path and build id.
type ModuleKey = (Vec<u8>, Vec<u8>);

#[derive(Default)]
pub struct Symbols {
    known: RefCell<SourceMap>,
    /// `None` for a saved job, whose files are not this machine's.
    files: Option<RefCell<LocalFiles>>,
    /// Why some site has no line, for the user.
    notes: RefCell<BTreeSet<String>>,
}

#[derive(Default)]
struct LocalFiles {
    loaders: HashMap<ModuleKey, Result<DebugInfo, String>>,
    texts: HashMap<String, Option<(SystemTime, String)>>,
}

struct DebugInfo {
    loader: Loader,
    /// Of a stripped module's symbols, by address. The nearest one there may be another function's.
    sizes: HashMap<u64, u64>,
}

impl Symbols {
    pub fn of_this_machine() -> Self {
        Self { files: Some(RefCell::default()), ..Self::default() }
    }

    pub(crate) fn saved(sources: Vec<ResolvedSite>) -> Self {
        Self { known: RefCell::new(sources.into_iter().collect()), ..Self::default() }
    }

    /// What is not among `sources` is looked up on this machine.
    pub(crate) fn kept(sources: Vec<ResolvedSite>) -> Self {
        Self { files: Some(RefCell::default()), ..Self::saved(sources) }
    }

    /// The sources of all sites on `nodes`.
    pub fn of_all(&self, nodes: &[Node]) -> SourceMap {
        let mut all = SourceMap::default();
        let processes =
            || nodes.iter().flat_map(|node| node.snapshot.processes.iter().map(|process| (node.snapshot.job, process)));
        // A violation may cite a call that its rank has forgotten.
        let cited = processes().flat_map(|(job, process)| {
            process
                .books
                .violations
                .iter()
                .flat_map(|it| &it.foreign)
                .map(move |(rank, call)| ((job, Some(*rank)), call.site))
        });
        let cited = cited.into_group_map();
        for (job, process @ Process { books, identity, .. }) in processes() {
            let sites = process.sites().chain(cited.get(&(job, identity.rank)).into_iter().flatten().copied());
            for (site, module) in sites.filter_map(|site| Some((site, books.module_of(site)?))) {
                let offset = site.0.wrapping_sub(module.bias);
                if all.get(module, offset).is_none() {
                    all.insert(resolved(module, offset, self.source(books, site)));
                }
            }
        }
        all
    }
}

fn resolved(module: &Module, offset: u64, source: Source) -> ResolvedSite {
    ResolvedSite { module: module.path.clone(), build_id: module.build_id.clone(), offset, source }
}

impl Sources for Symbols {
    fn source(&self, books: &Books, site: Site) -> Source {
        let Some(module) = books.module_of(site) else { return Source::default() };
        let (mut known, offset) = (self.known.borrow_mut(), site.0.wrapping_sub(module.bias));
        let mut files = self.files.as_ref().map(RefCell::borrow_mut);
        let source = known.get(module, offset).cloned().unwrap_or_else(|| {
            let source = files.as_mut().map(|files| files.source(module, offset)).unwrap_or_default();
            known.insert(resolved(module, offset, source.clone()));
            source
        });
        let path = String::from_utf8_lossy(&module.path);
        if source.line.is_none() && !module.is_script() && is_own(&path) {
            let build = (module.path.clone(), module.build_id.clone());
            let unreadable = files.as_ref().and_then(|files| files.loaders.get(&build)?.as_ref().err());
            let is_start_up = source.function.as_deref() == Some("_start");
            if let Some(why) = unreadable.map(String::as_str).or((!is_start_up).then_some("compile it with -g")) {
                self.notes.borrow_mut().insert(format!("no source lines for {}: {why}", printable(&path)));
            }
        }
        source
    }

    fn take_notes(&self) -> Vec<String> {
        self.notes.take().into_iter().collect()
    }
}

impl LocalFiles {
    fn source(&mut self, module: &Module, offset: u64) -> Source {
        if module.is_script() {
            return self.line_of_script(module, offset as u32);
        }
        let address = format!("{}+{offset:#x}", file_name(&String::from_utf8_lossy(&module.path)));
        let mut source = Source { address: Some(address), ..Source::default() };
        let loader = self.loaders.entry((module.path.clone(), module.build_id.clone())).or_insert_with(|| load(module));
        let Ok(DebugInfo { loader, sizes }) = loader else { return source };

        // A return address lies just past its call.
        let call = offset.wrapping_sub(1);
        let symbol = loader
            .find_symbol_info(call)
            .filter(|it| call - it.address() < sizes.get(&it.address()).map_or(u64::MAX, |size| *size));
        source.function = symbol.map(|it| addr2line::demangle_auto(it.name().into(), None).into_owned());
        source.scopes = scopes(loader, call);
        let is_users =
            |scope: &&InlineScope| scope.file.as_deref().is_some_and(|file| !ownership::is_system_header(file));
        if let Some(scope) = source.scopes.iter().find(is_users).or(source.scopes.first()) {
            (source.file, source.line) = (scope.file.clone(), scope.line);
        }
        let built = path_of(module).metadata().and_then(|file| file.modified());
        source.text = built.ok().and_then(|built| self.text(&source, built));
        source
    }

    fn line_of_script(&mut self, module: &Module, line: u32) -> Source {
        let file = String::from_utf8_lossy(&module.path).into_owned();
        let source =
            Source { file: Some(file), line: Some(line), function: module.function.clone(), ..Source::default() };
        let written = module.build_id[..].try_into().ok().map(u64::from_le_bytes);
        let written = written.and_then(|seconds| UNIX_EPOCH.checked_add(Duration::from_secs(seconds)));
        Source { text: written.and_then(|written| self.text(&source, written)), ..source }
    }

    /// `None` also if the file has changed since the build, when the line may be another.
    fn text(&mut self, source: &Source, built: SystemTime) -> Option<String> {
        let (changed, text) =
            self.texts.entry(source.file.clone()?).or_insert_with_key(|path| read_source(path)).as_ref()?;
        let line = text
            .lines()
            .nth(source.line?.checked_sub(1)? as usize)
            .filter(|_| changed.duration_since(built).unwrap_or_default() <= COPY_TIME)?;
        Some(quotation(line))
    }
}

fn scopes(loader: &Loader, address: u64) -> Vec<InlineScope> {
    let Ok(mut frames) = loader.find_frames(address) else { return Vec::new() };
    let scope = |addr2line::Frame { function, location, .. }| InlineScope {
        function: function.and_then(|function| Some(function.raw_name().ok()?.into_owned())),
        file: location.as_ref().and_then(|location| location.file).map(str::to_owned),
        line: location.and_then(|location| location.line),
    };
    std::iter::from_fn(|| frames.next().ok()?).map(scope).collect()
}

/// When a source file was last changed, and its text.
pub(crate) fn read_source(path: &str) -> Option<(SystemTime, String)> {
    let file = fs::metadata(path).ok().filter(|file| file.is_file() && file.len() <= LARGEST_SOURCE)?;
    Some((file.modified().ok()?, String::from_utf8_lossy(&fs::read(path).ok()?).into_owned()))
}

/// A line of source, as reports and saved files have it.
pub(crate) fn quotation(line: &str) -> String {
    line.trim().replace('\t', " ").chars().take(LONGEST_TEXT).collect()
}

/// Whether the user is the one who compiles a module.
fn is_own(path: &str) -> bool {
    !path.starts_with("/usr/bin/") && !ownership::is_library(path)
}

fn path_of(module: &Module) -> &Path {
    Path::new(OsStr::from_bytes(&module.path))
}

fn load(module: &Module) -> Result<DebugInfo, String> {
    let path = path_of(module);
    // Opening a pipe would block.
    if !path.is_file() {
        return Err("the file is gone".to_owned());
    }
    let cache = ReadCache::new(File::open(path).map_err(|error| error.to_string())?);
    let file = object::File::parse(&cache).map_err(|error| error.to_string())?;
    let build_id = file.build_id().map_err(|error| error.to_string())?;
    if build_id.unwrap_or_default() != module.build_id {
        return Err("it has been rebuilt since the job started".to_owned());
    }
    let exported = file.dynamic_symbols().filter(|_| file.symbol_table().is_none());
    let sizes = exported.filter(|symbol| symbol.size() > 0).map(|symbol| (symbol.address(), symbol.size())).collect();
    Ok(DebugInfo { loader: Loader::new(path).map_err(|error| error.to_string())?, sizes })
}
