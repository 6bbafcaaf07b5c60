//! What unwinding needs of an executable or library. Each is read once, however many processes have it.

use std::collections::HashMap;
use std::fs::File;
use std::ops::{Deref, Range};
use std::sync::{Arc, Mutex, OnceLock, PoisonError};

use framehop::ExplicitModuleSectionInfo;
use gimli::{
    BaseAddresses, EhFrame, EhFrameHdr, EndianSlice, FrameDescriptionEntry, LittleEndian, ParsedEhFrameHdr,
    UnwindSection,
};
use memmap2::Mmap;
use mpitask_host::maps::FileId;
use object::{CompressionFormat, Object, ObjectSection, ObjectSegment, ObjectSymbol, SymbolKind};

use crate::arguments::CallCodes;

pub type Section<'d> = EndianSlice<'d, LittleEndian>;
pub type Bytes = Box<dyn Deref<Target = [u8]> + Send + Sync>;

pub struct Image {
    bytes: Bytes,
    pub build_id: Vec<u8>,
    pub tables: ExplicitModuleSectionInfo<Arc<[u8]>>,
    /// The addresses of each loaded segment, and its offset in the file.
    segments: Vec<(Range<u64>, u64)>,
    names: Mutex<HashMap<u64, Option<String>>>,
    mpi_symbols: OnceLock<HashMap<String, u64>>,
    pub calls: CallCodes,
}

/// Where each function is, and where it keeps its caller's registers.
pub struct FrameTables<'d> {
    pub frames: EhFrame<Section<'d>>,
    pub bases: BaseAddresses,
    index: Option<ParsedEhFrameHdr<Section<'d>>>,
}

impl<'d> FrameTables<'d> {
    pub fn function(&self, address: u64) -> Option<FrameDescriptionEntry<Section<'d>>> {
        match self.index.as_ref().and_then(ParsedEhFrameHdr::table) {
            Some(index) => index.fde_for_address(&self.frames, &self.bases, address, EhFrame::cie_from_offset),
            None => self.frames.fde_for_address(&self.bases, address, EhFrame::cie_from_offset),
        }
        .ok()
    }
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
        Some(Self {
            bytes,
            build_id,
            tables,
            segments,
            names: Mutex::default(),
            mpi_symbols: OnceLock::new(),
            calls: CallCodes::default(),
        })
    }

    pub fn frame_tables(&self) -> Option<FrameTables<'_>> {
        let start = |addresses: &Option<Range<u64>>| addresses.as_ref().map_or(0, |addresses| addresses.start);
        let ExplicitModuleSectionInfo { eh_frame, eh_frame_svma, eh_frame_hdr, eh_frame_hdr_svma, .. } = &self.tables;
        let bases =
            BaseAddresses::default().set_eh_frame(start(eh_frame_svma)).set_eh_frame_hdr(start(eh_frame_hdr_svma));
        let index = eh_frame_hdr.as_ref().and_then(|bytes| EhFrameHdr::new(bytes, LittleEndian).parse(&bases, 8).ok());
        Some(FrameTables { frames: EhFrame::new(eh_frame.as_ref()?, LittleEndian), bases, index })
    }

    /// `None` also if it is compressed.
    pub fn section(&self, name: &str) -> Option<Section<'_>> {
        let data = object::File::parse(&**self.bytes).ok()?.section_by_name(name)?.compressed_data().ok()?;
        (data.format == CompressionFormat::None).then(|| EndianSlice::new(data.data, LittleEndian))
    }

    #[cfg(target_arch = "x86_64")]
    pub fn bytes_at(&self, address: u64, length: u64) -> Option<&[u8]> {
        let (addresses, offset) = self.segments.iter().find(|(addresses, _)| addresses.contains(&address))?;
        self.bytes.get(offset.checked_add(address - addresses.start)? as usize..)?.get(..length as usize)
    }

    /// The addresses of Open MPI's predefined objects, and of the function that MPICH is known by.
    pub fn mpi_symbols(&self) -> &HashMap<String, u64> {
        let read = || {
            let file = object::File::parse(&**self.bytes).ok()?;
            let defined = file.symbols().chain(file.dynamic_symbols()).filter(|symbol| symbol.is_definition());
            let named = defined.filter_map(|symbol| Some((symbol.name().ok()?, symbol.address())));
            let wanted = named.filter(|(name, _)| name.starts_with("ompi_mpi_") || *name == "MPIR_Dup_fn");
            Some(wanted.map(|(name, address)| (name.to_owned(), address)).collect())
        };
        self.mpi_symbols.get_or_init(|| read().unwrap_or_default())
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
