//! Call sites that are not return addresses: a line of a script, or a way from the program through a library.
//!
//! The books have one word for a site. These use words that no code can have as its address: on x86-64 the highest of the 48
//! bits is clear, and on aarch64 the lowest.

use std::collections::BTreeMap;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use mpitask_protocol::ids::Site;
use mpitask_protocol::snapshot::{Books, Call, CallPath, Origin};
use mpitask_protocol::stack::recorded_script;

use crate::region::Region;

const INDIRECT: usize = 1 << 47 | 1;
const PATH: usize = INDIRECT | 1 << 46;
const LINE_BITS: u32 = 24;
const LINES: u32 = (1 << LINE_BITS) - 1;

/// The word for a line of the script that was published as [`recorded_script`] `number`.
pub fn script_site(number: u16, line: u32) -> usize {
    INDIRECT | (usize::from(number) << LINE_BITS | line.min(LINES) as usize) << 1
}

/// The word for the path that [`Region::set_path`] was given this number for.
pub fn path_site(number: u16) -> usize {
    PATH | usize::from(number) << 1
}

fn address_or_line(site: Site) -> Site {
    if site.0 as usize & PATH != INDIRECT {
        return site;
    }
    let (number, line) = ((site.0 >> (LINE_BITS + 1)) as u16, (site.0 >> 1) as u32 & LINES);
    Site(recorded_script(number, Vec::new()).start + u64::from(line))
}

impl Region {
    /// To be called before a [`script_site`] or a [`path_site`] is used.
    pub fn expect_indirect_sites(&self) {
        self.has_indirect_sites.store(1, Release);
    }

    /// `own` is the program's site, and may be a line of a script. Numbers begin at 1. `None` if there is no room.
    pub fn set_path(&self, number: u16, [own, entry, inner]: [usize; 3], fingerprint: u64) -> Option<()> {
        let words = self.paths.get(usize::from(number).checked_sub(1)?)?;
        let values = [own as u64, entry as u64, inner as u64, fingerprint];
        words.iter().zip(values).for_each(|(word, value)| word.store(value, Relaxed));
        self.expect_indirect_sites();
        Some(())
    }

    /// Gives each call of `books` the program's own site, and lists the paths that lead from there.
    pub(crate) fn resolve_sites(&self, books: &mut Books) {
        if self.has_indirect_sites.load(Acquire) == 0 {
            return;
        }
        let paths = books.calls_mut().filter_map(|call| self.resolve_site(call));
        let paths: BTreeMap<u16, CallPath> = paths.map(|path| (path.number, path)).collect();
        self.resolve_origins(books.origins_mut());
        books.paths = paths.into_values().collect();
    }

    /// As [`Self::resolve_sites`] for one call, of which it gives the path.
    pub fn resolve_site(&self, call: &mut Call) -> Option<CallPath> {
        let path = self.path_of(call.site).inspect(|(own, path)| (call.site, call.path) = (*own, path.number));
        call.site = address_or_line(call.site);
        path.map(|(_, path)| path)
    }

    pub(crate) fn all_paths(&self) -> Vec<CallPath> {
        let paths = (1..=u16::MAX).map_while(|number| self.path_of(Site(path_site(number) as u64)));
        paths.take_while(|(own, _)| own.0 != 0).map(|(_, path)| path).collect()
    }

    pub(crate) fn resolve_origins<'a>(&self, origins: impl IntoIterator<Item = &'a mut Origin>) {
        for origin in origins {
            origin.site = address_or_line(self.path_of(origin.site).map_or(origin.site, |(own, _)| own));
        }
    }

    /// For a [`path_site`]: the program's own site, and the way from there.
    fn path_of(&self, site: Site) -> Option<(Site, CallPath)> {
        let number = Some((site.0 >> 1) as u16).filter(|_| site.0 as usize & PATH == PATH)?;
        let words = self.paths.get(usize::from(number).checked_sub(1)?)?;
        let [own, entry, inner, fingerprint] = words.each_ref().map(|word| word.load(Relaxed));
        Some((Site(own), CallPath { number, entry: Site(entry), inner: Site(inner), fingerprint }))
    }

    /// `frames` are return addresses, the innermost first.
    pub fn note_exit(&self, frames: &[usize]) {
        let all = frames.iter().chain(std::iter::repeat(&0));
        self.exit_frames.iter().zip(all).for_each(|(word, frame)| word.store(*frame as u64, Release));
    }

    pub(crate) fn read_exit_frames(&self) -> Vec<Site> {
        self.exit_frames.iter().map(|word| Site(word.load(Acquire))).take_while(|site| site.0 != 0).collect()
    }
}
