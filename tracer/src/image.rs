//! What unwinding needs of an executable or library. Each is read once, however many processes have it.

use std::collections::HashMap;
use std::fs::File;
use std::ops::{Deref, Range};
use std::sync::{Arc, Mutex, OnceLock, PoisonError};

use framehop::ExplicitModuleSectionInfo;
use memmap2::Mmap;
use mpitask_host::maps::FileId;
use object::{Object, ObjectSection, ObjectSegment, ObjectSymbol, SymbolKind};

pub type Bytes = Box<dyn Deref<Target = [u8]> + Send + Sync>;

pub struct Image {
    bytes: Bytes,
    pub build_id: Vec<u8>,
    pub tables: ExplicitModuleSectionInfo<Arc<[u8]>>,
    /// The addresses of each loaded segment, and its offset in the file.
    segments: Vec<(Range<u64>, u64)>,
    names: Mutex<HashMap<u64, Option<String>>>,
}

type ImageOnce = Arc<OnceLock<Option<Arc<Image>>>>;

#[derive(Default)]
pub struct Images(Mutex<HashMap<FileId, ImageOnce>>);

impl Images {
    pub fn get(&self, file: FileId, read: impl FnOnce() -> Option<Bytes>) -> Option<Arc<Image>> {
        let slot = Arc::clone(self.0.lock().unwrap_or_else(PoisonError::into_inner).entry(file).or_default());
        slot.get_or_init(|| Image::parse(read()?).map(Arc::new)).clone()
    }
}

#[allow(unsafe_code)]
pub fn map(file: &File) -> Option<Bytes> {
    // SAFETY: a process runs this file, so whoever changed it in place would break that first. At worst the tracer
    // dies, and the tracer has nothing paused while it reads a file.
    Some(Box::new(unsafe { Mmap::map(file) }.ok()?))
}

impl Image {
    fn parse(bytes: Bytes) -> Option<Self> {
        let file = object::File::parse(&**bytes).ok()?;
        let addresses =
            |name| file.section_by_name(name).map(|it| it.address()..it.address().saturating_add(it.size()));
        let contents = |name| Some(Arc::from(file.section_by_name(name)?.data().ok()?));
        let tables = ExplicitModuleSectionInfo {
            text_svma: addresses(".text"),
            got_svma: addresses(".got"),
            eh_frame_svma: addresses(".eh_frame"),
            eh_frame: contents(".eh_frame"),
            eh_frame_hdr_svma: addresses(".eh_frame_hdr"),
            eh_frame_hdr: contents(".eh_frame_hdr"),
            ..ExplicitModuleSectionInfo::default()
        };
        let segment = |it: object::Segment| (it.address()..it.address().saturating_add(it.size()), it.file_range().0);
        let (segments, build_id) =
            (file.segments().map(segment).collect(), file.build_id().ok()?.unwrap_or_default().to_vec());
        Some(Self { bytes, build_id, tables, segments, names: Mutex::default() })
    }

    /// The address in the file of the byte at `offset`.
    pub fn address_of(&self, offset: u64) -> Option<u64> {
        let (addresses, start) = self.segments.iter().rev().find(|(_, start)| *start <= offset)?;
        addresses.start.checked_add(offset - start)
    }

    /// The function that covers `address`. In a stripped library, the nearest symbol would be another function's.
    pub fn symbol(&self, address: u64) -> Option<String> {
        let search = || {
            let file = object::File::parse(&**self.bytes).ok()?;
            let covers =
                |it: &object::Symbol| address.wrapping_sub(it.address()) < it.size() && it.kind() == SymbolKind::Text;
            let names = file.symbols().chain(file.dynamic_symbols()).filter(covers).filter_map(|it| it.name().ok());
            // Of aliases, `read` rather than `__read`, and `MPI_Recv` rather than `PMPI_Recv`.
            let name = names.min_by_key(|name| (name.starts_with('_'), name.len()))?;
            name.split('@').next().map(str::to_owned)
        };
        self.names.lock().unwrap_or_else(PoisonError::into_inner).entry(address).or_insert_with(search).clone()
    }
}
