//! Reads the ELF structures of loaded modules, in memory.

use std::cell::OnceCell;
use std::ffi::{CStr, c_int, c_void};
use std::ops::{ControlFlow, Range};
use std::{iter, slice};

use libc::{Elf64_Phdr, dl_phdr_info};
use object::elf::{self, Dyn64, DynamicTag, GnuHashHeader, HashHeader, NoteHeader32, Rela64, Sym64};
use object::{NativeEndian, Pod};

const NATIVE: NativeEndian = NativeEndian;

/// A module that stays loaded while this is borrowed.
pub struct LoadedModule<'a> {
    /// Empty for the executable.
    pub path: &'a CStr,
    pub bias: usize,
    /// How many modules the process has loaded so far, including those that it has unloaded.
    pub loads: u64,
    headers: &'a [Elf64_Phdr],
    /// Where the symbol table is, and its strings.
    symbols: OnceCell<Option<(usize, &'a [u8])>>,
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
pub struct LinkerSlot {
    pub at: usize,
    pub value: usize,
    /// For [`LoadedModule::symbol`].
    pub symbol: usize,
}

fn each_module<T>(mut look: impl FnMut(&LoadedModule) -> ControlFlow<T>) -> Option<T> {
    type Visit<'a> = &'a mut dyn FnMut(&LoadedModule) -> bool;

    unsafe extern "C" fn step(info: *mut dl_phdr_info, _: usize, data: *mut c_void) -> c_int {
        // SAFETY: the linker describes a module that it keeps loaded; `data` is the `Visit` below.
        unsafe {
            let info = &*info;
            let path = if info.dlpi_name.is_null() { c"" } else { CStr::from_ptr(info.dlpi_name) };
            let headers = slice::from_raw_parts(info.dlpi_phdr, info.dlpi_phnum.into());
            let module = LoadedModule {
                path,
                bias: info.dlpi_addr as usize,
                loads: info.dlpi_adds,
                headers,
                symbols: OnceCell::new(),
            };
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

/// The first thing that `look` finds, in load order. `look` must not call `dlopen` or `dlsym`, which take the
/// linker's locks in the other order.
pub fn find_in_modules<T>(mut look: impl FnMut(&LoadedModule) -> Option<T>) -> Option<T> {
    each_module(|module| look(module).map_or(ControlFlow::Continue(()), ControlFlow::Break))
}

/// What `look` says of the module that holds `address`.
pub fn with_module_at<T>(address: usize, mut look: impl FnMut(&LoadedModule) -> T) -> Option<T> {
    find_in_modules(|module| module.range().contains(&address).then(|| look(module)))
}

impl<'a> LoadedModule<'a> {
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

    fn is_mapped(&self, address: usize, bytes: usize) -> bool {
        let end = address.saturating_add(bytes);
        self.segments(libc::PT_LOAD).any(|segment| segment.start <= address && end <= segment.end)
    }

    /// A copy of the value at `address`, unless that lies outside the module's segments. The linker and `patch` write to
    /// slots and symbols, so there must be no reference to those.
    fn read<T: Pod>(&self, address: usize) -> Option<T> {
        let is_valid = self.is_mapped(address, size_of::<T>()) && address.is_multiple_of(align_of::<T>());
        // SAFETY: the address is aligned and mapped, and any bytes are a `T`.
        is_valid.then(|| unsafe { (address as *const T).read() })
    }

    /// `length` values at `address`, or none unless they lie in one of the module's segments.
    ///
    /// # Safety
    /// Nothing may write to them.
    unsafe fn constants<T: Pod>(&self, address: usize, length: usize) -> &'a [T] {
        if !self.is_mapped(address, length.saturating_mul(size_of::<T>())) || !address.is_multiple_of(align_of::<T>()) {
            return &[];
        }
        // SAFETY: the range is aligned and mapped, and any bytes are a `T`.
        unsafe { slice::from_raw_parts(address as *const T, length) }
    }

    pub fn build_id(&self) -> Option<&[u8]> {
        self.segments(libc::PT_NOTE).find_map(|notes| {
            let mut at = notes.start;
            while at < notes.end {
                let note: NoteHeader32<NativeEndian> = self.read(at)?;
                let [name_size, size] = [note.n_namesz, note.n_descsz].map(|field| field.get(NATIVE) as usize);
                let name_at = at + size_of_val(&note);
                let content_at = name_at + name_size.next_multiple_of(4);
                // SAFETY: notes never change.
                let (name, content) = unsafe { (self.constants(name_at, name_size), self.constants(content_at, size)) };
                if note.n_type.get(NATIVE) == elf::NT_GNU_BUILD_ID
                    && name.strip_suffix(b"\0") == Some(elf::ELF_NOTE_GNU)
                {
                    return Some(content);
                }
                at = content_at + size.next_multiple_of(4);
            }
            None
        })
    }

    fn dynamic(&self, tag: DynamicTag) -> Option<usize> {
        let section = self.segments(libc::PT_DYNAMIC).next()?;
        // SAFETY: the linker changes this section only before it lists the module.
        let entries: &[Dyn64<NativeEndian>] =
            unsafe { self.constants(section.start, section.len() / size_of::<Dyn64<NativeEndian>>()) };
        let mut entries = entries.iter().take_while(|entry| entry.d_tag.get(NATIVE) != elf::DT_NULL);
        entries.find(|entry| entry.d_tag.get(NATIVE) == tag).map(|entry| entry.d_val.get(NATIVE) as usize)
    }

    /// The linker relocates these addresses in most modules, but not in all.
    fn dynamic_address(&self, tag: DynamicTag) -> Option<usize> {
        self.dynamic(tag).map(|address| if address < self.bias { address + self.bias } else { address })
    }

    /// Element `index` of the 32-bit words at `table`.
    fn word(&self, table: usize, index: usize) -> Option<usize> {
        self.read::<u32>(table + index * 4).map(|word| word as usize)
    }

    /// The numbers of the symbols that the GNU hash table files with `name`.
    fn gnu_chain(&self, name: &str) -> Option<impl Iterator<Item = usize>> {
        let table = self.dynamic_address(elf::DT_GNU_HASH)?;
        let (header, hash) =
            (self.read::<GnuHashHeader<NativeEndian>>(table)?, elf::gnu_hash(name.as_bytes()) as usize);
        let [bucket_count, first_hashed, bloom_count] =
            [header.bucket_count, header.symbol_base, header.bloom_count].map(|field| field.get(NATIVE) as usize);
        let buckets = table + size_of_val(&header) + bloom_count * size_of::<usize>();
        let link = move |number: usize| self.word(buckets, bucket_count + number.checked_sub(first_hashed)?);
        let first = self.word(buckets, hash.checked_rem(bucket_count)?).filter(|first| *first != 0);
        let chain = iter::successors(first, move |number| (link(*number)? & 1 == 0).then_some(number + 1));
        Some(chain.filter(move |number| link(*number).is_some_and(|link| link | 1 == hash | 1)))
    }

    /// The same for the older kind of table.
    fn system_v_chain(&self, name: &str) -> Option<impl Iterator<Item = usize>> {
        let table = self.dynamic_address(elf::DT_HASH)?;
        let (header, hash) = (self.read::<HashHeader<NativeEndian>>(table)?, elf::hash(name.as_bytes()) as usize);
        let (bucket_count, buckets) = (header.bucket_count.get(NATIVE) as usize, table + size_of_val(&header));
        let link = move |index: usize| self.word(buckets, index).filter(|number| *number != 0);
        let first = link(hash.checked_rem(bucket_count)?);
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
        let (table, strings) = (*self.symbols.get_or_init(|| {
            let (strings, size) = (self.dynamic_address(elf::DT_STRTAB)?, self.dynamic(elf::DT_STRSZ)?);
            // SAFETY: the string table never changes.
            let strings = unsafe { self.constants(strings, size) };
            Some((
                self.dynamic_address(elf::DT_SYMTAB).filter(|table| table.is_multiple_of(align_of::<usize>()))?,
                strings,
            ))
        }))?;
        let at = table + number * size_of::<Sym64<NativeEndian>>();
        let entry: Sym64<NativeEndian> = self.read(at)?;
        let is_defined = entry.st_shndx.get(NATIVE) != elf::SHN_UNDEF;
        Some(Symbol {
            name: CStr::from_bytes_until_nul(strings.get(entry.st_name.get(NATIVE) as usize..)?).ok()?.to_bytes(),
            address: is_defined.then(|| self.bias.wrapping_add(entry.st_value.get(NATIVE) as usize)),
            is_function: entry.st_type() == elf::STT_FUNC,
            value_at: at + std::mem::offset_of!(Sym64<NativeEndian>, st_value),
        })
    }

    pub fn slots(&self) -> impl Iterator<Item = LinkerSlot> {
        type Relocation = Rela64<NativeEndian>;
        let table = |start, size| {
            let (start, length) = (self.dynamic_address(start)?, self.dynamic(size)? / size_of::<Relocation>());
            // SAFETY: relocations never change.
            Some(unsafe { self.constants::<Relocation>(start, length) })
        };
        // Those without a symbol come first, and in a large library would take megabytes to read.
        let without_symbol = self.dynamic(elf::DT_RELACOUNT).unwrap_or(0);
        let data = table(elf::DT_RELA, elf::DT_RELASZ).and_then(|all| all.get(without_symbol..));
        [data, table(elf::DT_JMPREL, elf::DT_PLTRELSZ)].into_iter().flatten().flatten().filter_map(|relocation| {
            let symbol = relocation.r_sym(NATIVE, false) as usize;
            (symbol != 0 && relocation.r_addend.get(NATIVE) == 0).then_some(())?;
            let at = self.bias.wrapping_add(relocation.r_offset.get(NATIVE) as usize);
            Some(LinkerSlot { at, value: self.read::<u64>(at)? as usize, symbol })
        })
    }

    /// Whether the module asks the linker for `name`.
    pub fn imports(&self, name: &str) -> bool {
        self.slots().filter_map(|slot| self.symbol(slot.symbol)).any(|symbol| symbol.name == name.as_bytes())
    }
}
