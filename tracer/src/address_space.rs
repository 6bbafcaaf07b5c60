//! One process's memory and code. A module is read when a frame first lies in it.

use std::collections::BTreeMap;
use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;
use std::sync::Arc;

use framehop::{CacheNative, FrameAddress, MayAllocateDuringUnwind, UnwindRegsNative, Unwinder, UnwinderNative};
use mpitask_host::maps::{self, MappedRange};
use mpitask_protocol::ids::Site;
use mpitask_protocol::snapshot::Module;
use mpitask_protocol::stack::Frame;

use crate::image::{self, Bytes, Image, Images};

pub struct AddressSpace<'i> {
    pub pid: u32,
    pub memory: Arc<File>,
    pub mappings: Vec<MappedRange>,
    images: &'i Images,
    /// By the start of their code.
    loaded: BTreeMap<u64, (Module, Option<Arc<Image>>)>,
    unwinder: UnwinderNative<Arc<[u8]>, MayAllocateDuringUnwind>,
    rules: CacheNative<MayAllocateDuringUnwind>,
}

impl<'i> AddressSpace<'i> {
    pub fn of(pid: u32, images: &'i Images) -> io::Result<Self> {
        let (memory, mappings) = (Arc::new(File::open(format!("/proc/{pid}/mem"))?), maps::of(pid)?);
        let (loaded, unwinder, rules) = Default::default();
        Ok(Self { pid, memory, mappings, images, loaded, unwinder, rules })
    }

    pub fn mapping(&self, address: u64) -> Option<&MappedRange> {
        let position = self.mappings.partition_point(|mapping| mapping.addresses.end <= address);
        self.mappings.get(position).filter(|mapping| mapping.addresses.contains(&address))
    }

    /// `None` if no code is there.
    pub fn frame(&mut self, address: FrameAddress) -> Option<Frame> {
        let inside = address.address_for_lookup();
        let (module, image) = self.module(inside)?;
        let symbol = image.as_ref().and_then(|image| image.symbol(inside.wrapping_sub(module.bias)));
        Some(Frame { site: Site(inside + 1), symbol })
    }

    fn module(&mut self, address: u64) -> Option<&(Module, Option<Arc<Image>>)> {
        let start = self.mapping(address).filter(|mapping| mapping.is_code)?.addresses.start;
        if !self.loaded.contains_key(&start) {
            self.load(self.mapping(address)?.clone(), address);
        }
        self.loaded.get(&start)
    }

    /// The file behind the code at `address`, and its bias.
    pub fn image(&mut self, address: u64) -> Option<(Arc<Image>, u64)> {
        self.module(address).and_then(|(module, image)| Some((image.clone()?, module.bias)))
    }

    /// As [`Self::image`], for an address that a frame has been found at.
    pub fn loaded_image(&self, address: u64) -> Option<(&Image, u64)> {
        let (module, image) = self.loaded.get(&self.mapping(address)?.addresses.start)?;
        Some((image.as_deref()?, module.bias))
    }

    fn load(&mut self, mapping: MappedRange, inside: u64) {
        let MappedRange { addresses, offset, .. } = mapping.clone();
        let image = match mapping.path.to_str() {
            Some("[vdso]") => self.images.get(mapping.file, || {
                let mut bytes = vec![0; (addresses.end - addresses.start) as usize];
                self.memory.read_exact_at(&mut bytes, addresses.start).ok().map(|()| Box::new(bytes) as Bytes)
            }),
            _ if mapping.path.is_absolute() => self.images.get(mapping.file, || image::map(&mapping.open(self.pid)?)),
            _ => None,
        };
        let offset = offset + (inside - addresses.start);
        let bias = inside.wrapping_sub(image.as_ref().and_then(|image| image.address_of(offset)).unwrap_or(offset));
        if let Some(image) = &image {
            self.unwinder.add_module(framehop::Module::new(
                String::new(),
                addresses.clone(),
                bias,
                image.tables.clone(),
            ));
        }
        let build_id = image.as_ref().map(|image| image.build_id.clone()).unwrap_or_default();
        let path = mapping.path.into_os_string().into_encoded_bytes();
        let module = Module { function: None, path, build_id, start: addresses.start, end: addresses.end, bias };
        self.loaded.insert(addresses.start, (module, image));
    }

    /// The return address of the frame at `address`, for which [`Self::frame`] has been called.
    pub fn caller(
        &mut self,
        address: FrameAddress,
        registers: &mut UnwindRegsNative,
        mut read: impl FnMut(u64) -> Option<u64>,
    ) -> Option<FrameAddress> {
        let caller = self.unwinder.unwind_frame(address, registers, &mut self.rules, &mut |at| read(at).ok_or(()));
        FrameAddress::from_return_address(caller.ok()??)
    }

    pub fn into_modules(self) -> impl Iterator<Item = Module> {
        self.loaded.into_values().map(|(module, _)| module)
    }
}
