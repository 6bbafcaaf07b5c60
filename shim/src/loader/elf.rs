//! Reads the ELF structures of loaded modules, in memory.

use std::ffi::{CStr, c_int, c_void};
use std::ops::{ControlFlow, Range};
use std::slice;

use libc::{Elf64_Phdr, Elf64_Sym, dl_phdr_info};

const DT_PLTRELSZ: i64 = 2;
const DT_HASH: i64 = 4;
const DT_STRTAB: i64 = 5;
const DT_SYMTAB: i64 = 6;
const DT_RELA: i64 = 7;
const DT_RELASZ: i64 = 8;
const DT_JMPREL: i64 = 23;
const DT_GNU_HASH: i64 = 0x6fff_fef5;
const NT_GNU_BUILD_ID: usize = 3;

#[repr(C)]
struct Relocation {
    offset: usize,
    info: u64,
    addend: i64,
}

/// A module that stays loaded while this is borrowed.
pub struct Loaded<'a> {
    /// Empty for the executable.
    pub path: &'a CStr,
    pub bias: usize,
    headers: &'a [Elf64_Phdr],
}

/// Shows `look` each module in load order. It must not call `dlopen` or `dlsym`, which take the
/// linker's locks in the other order.
pub fn each_module<T>(mut look: impl FnMut(&Loaded) -> ControlFlow<T>) -> Option<T> {
    type Visit<'a> = &'a mut dyn FnMut(&Loaded) -> bool;

    unsafe extern "C" fn step(info: *mut dl_phdr_info, _: usize, data: *mut c_void) -> c_int {
        // SAFETY: the linker describes a module that it keeps loaded; `data` is the `Visit` below.
        unsafe {
            let info = &*info;
            let path = if info.dlpi_name.is_null() { c"" } else { CStr::from_ptr(info.dlpi_name) };
            let headers = slice::from_raw_parts(info.dlpi_phdr, info.dlpi_phnum.into());
            (*data.cast::<Visit>())(&Loaded { path, bias: info.dlpi_addr as usize, headers }).into()
        }
    }

    let mut found = None;
    let mut visit: Visit = &mut |module| {
        found = look(module).break_value();
        found.is_some()
    };
    // SAFETY: `visit` outlives the call, and only `step` uses it.
    unsafe { libc::dl_iterate_phdr(Some(step), (&raw mut visit).cast()) };
    found
}

/// What `look` says of the module that holds `address`.
pub fn with_module_at<T>(address: usize, mut look: impl FnMut(&Loaded) -> T) -> Option<T> {
    each_module(|module| {
        if module.range().contains(&address) { ControlFlow::Break(look(module)) } else { ControlFlow::Continue(()) }
    })
}

impl Loaded<'_> {
    fn segments(&self, kind: u32) -> impl Iterator<Item = Range<usize>> {
        self.headers.iter().filter(move |header| header.p_type == kind).map(|header| {
            let start = self.bias.wrapping_add(header.p_vaddr as usize);
            start..start + header.p_memsz as usize
        })
    }

    pub fn range(&self) -> Range<usize> {
        let hull = |a: Range<usize>, b: Range<usize>| a.start.min(b.start)..a.end.max(b.end);
        self.segments(libc::PT_LOAD).reduce(hull).unwrap_or(0..0)
    }

    /// `length` values at `address`, or none unless they lie in one of the module's segments.
    fn array<T>(&self, address: usize, length: usize) -> &[T] {
        let end = address.saturating_add(length.saturating_mul(size_of::<T>()));
        let mapped = self.segments(libc::PT_LOAD).any(|segment| segment.start <= address && end <= segment.end);
        if !mapped || !address.is_multiple_of(align_of::<T>()) {
            return &[];
        }
        // SAFETY: the range is aligned and mapped, and `T` is only ever plain integers.
        unsafe { slice::from_raw_parts(address as *const T, length) }
    }

    pub fn build_id(&self) -> Option<&[u8]> {
        self.segments(libc::PT_NOTE).find_map(|notes| {
            let mut at = notes.start;
            while at < notes.end {
                let [name, size, kind] = self.array::<[u32; 3]>(at, 1).first()?.map(|field| field as usize);
                let content = at + 12 + name.next_multiple_of(4);
                if kind == NT_GNU_BUILD_ID && self.array::<u8>(at + 12, name) == b"GNU\0" {
                    return Some(self.array(content, size));
                }
                at = content + size.next_multiple_of(4);
            }
            None
        })
    }

    fn dynamic(&self, tag: i64) -> Option<usize> {
        let section = self.segments(libc::PT_DYNAMIC).next()?;
        let entries = self.array::<[i64; 2]>(section.start, section.len() / 16);
        let mut entries = entries.iter().take_while(|[tag, _]| *tag != 0);
        entries.find(|[found, _]| *found == tag).map(|[_, value]| *value as usize)
    }

    /// The linker relocates these addresses in most modules, but not in all.
    fn dynamic_address(&self, tag: i64) -> Option<usize> {
        self.dynamic(tag).map(|address| if address < self.bias { address + self.bias } else { address })
    }

    /// ELF states the number of symbols nowhere but in the hash tables.
    fn symbol_count(&self) -> Option<usize> {
        let word = |address: usize| self.array::<u32>(address, 1).first().map(|word| *word as usize);
        let Some(table) = self.dynamic_address(DT_GNU_HASH) else {
            return word(self.dynamic_address(DT_HASH)? + 4);
        };
        let (bucket_count, first_hashed) = (word(table)?, word(table + 4)?);
        let buckets = table + 16 + word(table + 8)? * 8;
        let mut last = *self.array::<u32>(buckets, bucket_count).iter().max()? as usize;
        while word(buckets + (bucket_count + last.checked_sub(first_hashed)?) * 4)? & 1 == 0 {
            last += 1;
        }
        Some(last + 1)
    }

    /// Dynamic symbol number `number`, and its name.
    pub fn symbol(&self, number: usize) -> Option<(&CStr, &Elf64_Sym)> {
        self.symbols(number..number + 1)?.next()
    }

    /// The symbols that the module defines.
    pub fn definitions(&self) -> Option<impl Iterator<Item = (&CStr, &Elf64_Sym)>> {
        Some(self.symbols(0..self.symbol_count()?)?.filter(|(_, symbol)| symbol.st_shndx != 0))
    }

    fn symbols(&self, numbers: Range<usize>) -> Option<impl Iterator<Item = (&CStr, &Elf64_Sym)>> {
        let names = self.dynamic_address(DT_STRTAB)?;
        let first = self.dynamic_address(DT_SYMTAB)? + numbers.start * size_of::<Elf64_Sym>();
        // SAFETY: the linker has accepted this symbol table, whose names are strings in `names`.
        let name = move |symbol: &Elf64_Sym| unsafe { CStr::from_ptr((names + symbol.st_name as usize) as *const _) };
        Some(self.array::<Elf64_Sym>(first, numbers.len()).iter().map(move |symbol| (name(symbol), symbol)))
    }

    /// The words that the linker fills with a symbol's address, and that symbol's number.
    pub fn symbol_slots(&self) -> impl Iterator<Item = (&usize, usize)> {
        let table = |(start, size)| {
            Some(self.array::<Relocation>(self.dynamic_address(start)?, self.dynamic(size)? / size_of::<Relocation>()))
        };
        let relocations = [(DT_RELA, DT_RELASZ), (DT_JMPREL, DT_PLTRELSZ)].into_iter().filter_map(table).flatten();
        relocations.filter(|relocation| relocation.info >> 32 != 0 && relocation.addend == 0).filter_map(|relocation| {
            let slot = self.array::<usize>(self.bias.wrapping_add(relocation.offset), 1).first()?;
            Some((slot, (relocation.info >> 32) as usize))
        })
    }
}
