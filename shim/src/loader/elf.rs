//! Reads the ELF structures of loaded modules, in memory.

use std::ffi::{CStr, c_int, c_void};
use std::ops::{ControlFlow, Range};
use std::{iter, slice};

use libc::{Elf64_Phdr, Elf64_Sym, dl_phdr_info};

const DT_PLTRELSZ: i64 = 2;
const DT_HASH: i64 = 4;
const DT_STRTAB: i64 = 5;
const DT_SYMTAB: i64 = 6;
const DT_RELA: i64 = 7;
const DT_RELASZ: i64 = 8;
const DT_JMPREL: i64 = 23;
const DT_GNU_HASH: i64 = 0x6fff_fef5;
const DT_RELACOUNT: i64 = 0x6fff_fff9;
const NT_GNU_BUILD_ID: usize = 3;
const STT_FUNC: u8 = 2;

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
    /// How many modules the process has loaded so far, including those that it has unloaded.
    pub loads: u64,
    headers: &'a [Elf64_Phdr],
}

/// An entry of a module's dynamic symbol table.
#[derive(Clone, Copy)]
pub struct Symbol<'a> {
    pub name: &'a [u8],
    /// `None` if the module only refers to the symbol.
    pub address: Option<usize>,
    pub is_function: bool,
    /// Where the entry holds the address, less the module's bias.
    pub value_at: usize,
}

/// A word that the linker fills with a symbol's address.
pub struct Slot {
    pub at: usize,
    pub value: usize,
    /// For [`Loaded::symbol`].
    pub symbol: usize,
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
            let module = Loaded { path, bias: info.dlpi_addr as usize, loads: info.dlpi_adds, headers };
            (*data.cast::<Visit>())(&module).into()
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

/// The first thing that `look` finds, in load order.
pub fn find_in_modules<T>(mut look: impl FnMut(&Loaded) -> Option<T>) -> Option<T> {
    each_module(|module| look(module).map_or(ControlFlow::Continue(()), ControlFlow::Break))
}

/// What `look` says of the module that holds `address`.
pub fn with_module_at<T>(address: usize, mut look: impl FnMut(&Loaded) -> T) -> Option<T> {
    find_in_modules(|module| module.range().contains(&address).then(|| look(module)))
}

impl Loaded<'_> {
    pub fn is_executable(&self) -> bool {
        self.path.is_empty()
    }

    /// Each segment of one kind, and its `PF_` flags.
    pub fn flagged_segments(&self, kind: u32) -> impl Iterator<Item = (Range<usize>, u32)> {
        self.headers.iter().filter(move |header| header.p_type == kind).map(|header| {
            let start = self.bias.wrapping_add(header.p_vaddr as usize);
            (start..start + header.p_memsz as usize, header.p_flags)
        })
    }

    fn segments(&self, kind: u32) -> impl Iterator<Item = Range<usize>> {
        self.flagged_segments(kind).map(|(range, _)| range)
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

    /// Element `index` of the 32-bit words at `table`.
    fn word(&self, table: usize, index: usize) -> Option<usize> {
        self.array::<u32>(table + index * 4, 1).first().map(|word| *word as usize)
    }

    /// The numbers of the symbols that the GNU hash table files with `name`.
    fn gnu_chain(&self, name: &str) -> Option<impl Iterator<Item = usize>> {
        let table = self.dynamic_address(DT_GNU_HASH)?;
        let hash = name.bytes().fold(5381u32, |hash, byte| hash.wrapping_mul(33).wrapping_add(byte.into())) as usize;
        let (bucket_count, first_hashed) = (self.word(table, 0)?, self.word(table, 1)?);
        let buckets = table + 16 + self.word(table, 2)? * 8;
        let link = move |number: usize| self.word(buckets, bucket_count + number.checked_sub(first_hashed)?);
        let first = self.word(buckets, hash.checked_rem(bucket_count)?).filter(|first| *first != 0);
        let chain = iter::successors(first, move |number| (link(*number)? & 1 == 0).then_some(number + 1));
        Some(chain.filter(move |number| link(*number).is_some_and(|link| link | 1 == hash | 1)))
    }

    /// The same for the older kind of table.
    fn system_v_chain(&self, name: &str) -> Option<impl Iterator<Item = usize>> {
        let table = self.dynamic_address(DT_HASH)?;
        let hash = name.bytes().fold(0u32, |hash, byte| {
            let hash = (hash << 4).wrapping_add(byte.into());
            (hash ^ (hash >> 24 & 0xf0)) & 0x0fff_ffff
        });
        let bucket_count = self.word(table, 0)?;
        let link = move |index: usize| self.word(table, 2 + index).filter(|number| *number != 0);
        let first = link((hash as usize).checked_rem(bucket_count)?);
        Some(iter::successors(first, move |number| link(bucket_count + number)))
    }

    /// Each version of `name` that the module defines. Unlike `dlsym`, this may be used while the linker is at work.
    pub fn definitions(&self, name: &str) -> impl Iterator<Item = Symbol<'_>> {
        let gnu = self.gnu_chain(name);
        let system_v = gnu.is_none().then(|| self.system_v_chain(name)).flatten();
        let numbers = gnu.into_iter().flatten().chain(system_v.into_iter().flatten());
        numbers.filter_map(|number| self.symbol(number)).filter(|it| it.name == name.as_bytes() && it.address.is_some())
    }

    /// Where the module's symbol table says that `name` is.
    pub fn address_of(&self, name: &str) -> Option<usize> {
        self.definitions(name).next()?.address
    }

    pub fn symbol(&self, number: usize) -> Option<Symbol<'_>> {
        let at = self.dynamic_address(DT_SYMTAB)? + number * size_of::<Elf64_Sym>();
        let entry = *self.array::<Elf64_Sym>(at, 1).first()?;
        let name = self.dynamic_address(DT_STRTAB)? + entry.st_name as usize;
        Some(Symbol {
            // SAFETY: the linker has accepted this symbol table, whose names are strings in its string table.
            name: unsafe { CStr::from_ptr(name as *const _) }.to_bytes(),
            address: (entry.st_shndx != 0).then(|| self.bias.wrapping_add(entry.st_value as usize)),
            is_function: entry.st_info & 0xf == STT_FUNC,
            value_at: at + std::mem::offset_of!(Elf64_Sym, st_value),
        })
    }

    pub fn slots(&self) -> impl Iterator<Item = Slot> {
        let table = |start, size| {
            Some(self.array::<Relocation>(self.dynamic_address(start)?, self.dynamic(size)? / size_of::<Relocation>()))
        };
        // Those without a symbol come first, and in a large library would take megabytes to read.
        let data = table(DT_RELA, DT_RELASZ).and_then(|all| all.get(self.dynamic(DT_RELACOUNT).unwrap_or(0)..));
        let relocations = [data, table(DT_JMPREL, DT_PLTRELSZ)].into_iter().flatten().flatten();
        relocations.filter(|relocation| relocation.info >> 32 != 0 && relocation.addend == 0).filter_map(|relocation| {
            let at = self.bias.wrapping_add(relocation.offset);
            Some(Slot { at, value: *self.array::<usize>(at, 1).first()?, symbol: (relocation.info >> 32) as usize })
        })
    }

    /// Whether the module asks the linker for `name`.
    pub fn imports(&self, name: &str) -> bool {
        self.slots().filter_map(|slot| self.symbol(slot.symbol)).any(|symbol| symbol.name == name.as_bytes())
    }
}
