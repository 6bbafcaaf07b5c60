//! Where calls were made. Looking up a source line takes files, so that is left to the caller.

use std::collections::BTreeMap;

use mpitask_protocol::ids::Site;
use mpitask_protocol::snapshot::{Books, Module};
use mpitask_protocol::source::{ResolvedSite, Source};

pub trait Sources {
    fn source(&self, books: &Books, site: Site) -> Source;

    /// Why sites that were asked for since the last call have no line.
    fn take_notes(&self) -> Vec<String> {
        Vec::new()
    }
}

/// Sites that have been looked up, by their module's path, its build id, and their offset in it.
#[derive(Clone, Default)]
pub struct SourceMap(BTreeMap<Vec<u8>, BTreeMap<Vec<u8>, ByOffset>>);

type ByOffset = BTreeMap<u64, Source>;

impl SourceMap {
    pub fn get(&self, module: &Module, offset: u64) -> Option<&Source> {
        self.0.get(&module.path)?.get(&module.build_id)?.get(&offset)
    }

    pub fn insert(&mut self, ResolvedSite { module, build_id, offset, source }: ResolvedSite) {
        self.0.entry(module).or_default().entry(build_id).or_default().insert(offset, source);
    }

    pub fn sources(&self) -> impl Iterator<Item = &Source> {
        self.0.values().flat_map(BTreeMap::values).flat_map(BTreeMap::values)
    }

    pub fn resolved(&self) -> Vec<ResolvedSite> {
        let mut all = Vec::new();
        for (module, builds) in &self.0 {
            for (build_id, sites) in builds {
                all.extend(sites.iter().map(|(offset, source)| ResolvedSite {
                    module: module.clone(),
                    build_id: build_id.clone(),
                    offset: *offset,
                    source: source.clone(),
                }));
            }
        }
        all
    }
}

impl FromIterator<ResolvedSite> for SourceMap {
    fn from_iter<I: IntoIterator<Item = ResolvedSite>>(sites: I) -> Self {
        let mut map = Self::default();
        sites.into_iter().for_each(|site| map.insert(site));
        map
    }
}

impl Sources for SourceMap {
    fn source(&self, books: &Books, site: Site) -> Source {
        let known = books.module_of(site).and_then(|module| self.get(module, site.0.wrapping_sub(module.bias)));
        known.cloned().unwrap_or_default()
    }
}
