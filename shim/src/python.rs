//! The line of the script that a thread of CPython is at.
//!
//! A thread's frames cannot change while it is inside a call of ours, so it can read them without the interpreter's lock.
//! No object is made or counted, and only functions that merely read are called.

use std::ffi::{CStr, c_char, c_int};
use std::mem::transmute;
use std::os::unix::ffi::OsStringExt;
use std::sync::OnceLock;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use mpitask_protocol::libraries::{is_python, is_python_library};
use mpitask_protocol::snapshot::Module;
use mpitask_protocol::stack::recorded_script;
use mpitask_shm::script_site;

use crate::loader::elf::find_in_modules;
use crate::rank::Rank;
use crate::thread::python_state;

/// How many frames of installed packages are passed on the way to the user's own.
const MOST_FRAMES: usize = 32;
/// Each function that calls MPI takes one of the region's modules, of which some must be left for libraries.
const MOST_FUNCTIONS: usize = 3840;
const LONGEST_NAME: isize = 4096;
/// In the place of a thread's state that must be asked for each time.
const NOT_LASTING: usize = 1;
/// Of `ob_type` in every object.
const TYPE: usize = 8;

/// Where a release keeps what is read here, in bytes from the start of each structure.
#[derive(Clone, Copy)]
struct Layout {
    release: &'static str,
    /// The pointers to follow from a thread's state to its innermost frame.
    to_frame: (usize, Option<usize>),
    previous: usize,
    code: usize,
    instruction: Instruction,
    /// A frame whose owner is 3 or more only marks where C has entered the interpreter.
    owner: Option<usize>,
    /// In a code object. The function's name follows the file's.
    file_name: usize,
    first_line: usize,
}

#[derive(Clone, Copy)]
enum Instruction {
    /// An `int` in the frame, which counts in steps of so many bytes.
    Index { at: usize, bytes: i32 },
    /// A pointer in the frame, into the bytecode that lies at `start` in the code object.
    Pointer { at: usize, start: usize },
}

const PYTHON_3_9: Layout = Layout {
    release: "3.9.",
    to_frame: (24, None),
    previous: 24,
    code: 32,
    instruction: Instruction::Index { at: 104, bytes: 1 },
    owner: None,
    file_name: 104,
    first_line: 40,
};
const PYTHON_3_12: Layout = Layout {
    release: "3.12.",
    to_frame: (56, Some(0)),
    previous: 8,
    code: 0,
    instruction: Instruction::Pointer { at: 56, start: 192 },
    owner: Some(70),
    file_name: 112,
    first_line: 68,
};
static LAYOUTS: [Layout; 6] = [
    PYTHON_3_9,
    Layout { release: "3.10.", instruction: Instruction::Index { at: 96, bytes: 2 }, ..PYTHON_3_9 },
    Layout {
        release: "3.11.",
        to_frame: (56, Some(8)),
        previous: 48,
        code: 32,
        instruction: Instruction::Pointer { at: 56, start: 184 },
        owner: None,
        file_name: 112,
        first_line: 72,
    },
    PYTHON_3_12,
    Layout {
        release: "3.13.",
        to_frame: (72, None),
        instruction: Instruction::Pointer { at: 56, start: 200 },
        ..PYTHON_3_12
    },
    Layout {
        release: "3.14.",
        to_frame: (72, None),
        instruction: Instruction::Pointer { at: 56, start: 208 },
        owner: Some(74),
        ..PYTHON_3_12
    },
];

/// The layout is a copy, which saves each call a wait for memory.
pub struct Interpreter {
    layout: Layout,
    code_type: usize,
    thread_state: unsafe extern "C" fn() -> usize,
    is_finalizing: unsafe extern "C" fn() -> c_int,
    line_at: unsafe extern "C" fn(usize, c_int) -> c_int,
    text_length: unsafe extern "C" fn(usize) -> isize,
    character: unsafe extern "C" fn(usize, isize) -> u32,
}

/// A line, as the cache holds it: a part of its key's hash, whether it is a package's, its function's number and the line.
#[derive(Clone, Copy)]
struct KnownLine(u64);

impl KnownLine {
    const KEY_SHIFT: u32 = 34;
    const IN_PACKAGE: u64 = 1 << 33;
    const LINE_BITS: u32 = 21;
    /// In the place of a function's number, where there was no room for one.
    const UNLISTED: u16 = 4095;

    fn site(self) -> Option<usize> {
        let (function, line) =
            ((self.0 >> Self::LINE_BITS) as u16 & Self::UNLISTED, self.0 & ((1 << Self::LINE_BITS) - 1));
        (function != Self::UNLISTED).then(|| script_site(function, line as u32))
    }
}

/// `None` in another program, and in a release or build whose layout is not known.
#[inline(always)]
pub fn interpreter() -> Option<&'static Interpreter> {
    static INTERPRETER: OnceLock<Option<Interpreter>> = OnceLock::new();
    INTERPRETER.get_or_init(find).as_ref()
}

fn find() -> Option<Interpreter> {
    let symbol = |name: &str| find_in_modules(|module| module.address_of(name));
    // Builds that trace references, and those without the lock, have larger objects.
    if symbol("_Py_PrintReferences").or_else(|| symbol("_Py_DecRefShared")).is_some() {
        return None;
    }
    // SAFETY: each of these functions is declared here as in CPython's headers.
    unsafe {
        let version = transmute::<usize, unsafe extern "C" fn() -> *const c_char>(symbol("Py_GetVersion")?)();
        let version = CStr::from_ptr(version).to_str().ok()?.split(' ').next()?;
        let is_final = !version.contains(['a', 'b']);
        let is_finalizing = symbol("Py_IsFinalizing").or_else(|| symbol("_Py_IsFinalizing"))?;
        Some(Interpreter {
            layout: *LAYOUTS.iter().find(|layout| is_final && version.starts_with(layout.release))?,
            code_type: symbol("PyCode_Type")?,
            thread_state: transmute::<usize, unsafe extern "C" fn() -> usize>(symbol("PyGILState_GetThisThreadState")?),
            is_finalizing: transmute::<usize, unsafe extern "C" fn() -> c_int>(is_finalizing),
            line_at: transmute::<usize, unsafe extern "C" fn(usize, c_int) -> c_int>(symbol("PyCode_Addr2Line")?),
            text_length: transmute::<usize, unsafe extern "C" fn(usize) -> isize>(symbol("PyUnicode_GetLength")?),
            character: transmute::<usize, unsafe extern "C" fn(usize, isize) -> u32>(symbol("PyUnicode_ReadChar")?),
        })
    }
}

/// Whether `state`, which is this thread's, is the first of the main interpreter. A program that embeds Python may end
/// that and start another, so only Python's own executable counts.
#[cold]
fn is_lasting(state: usize) -> Option<bool> {
    let program = std::env::current_exe().ok()?;
    let symbol = |name: &str| find_in_modules(|module| module.address_of(name));
    // SAFETY: each of these functions is declared here as in CPython's headers, and only reads a field.
    unsafe {
        let of_state = |name| Some(transmute::<usize, unsafe extern "C" fn(usize) -> usize>(symbol(name)?)(state));
        let main = transmute::<usize, unsafe extern "C" fn() -> usize>(symbol("PyInterpreterState_Main")?)();
        Some(
            is_python(program.file_name()?.to_str()?)
                && of_state("PyThreadState_GetID")? == 1
                && of_state("PyThreadState_GetInterpreter")? == main,
        )
    }
}

/// # Safety
/// There must be a `T` at `offset` in the structure at `address`.
#[inline(always)]
unsafe fn field<T>(address: usize, offset: usize) -> T {
    // SAFETY: the caller vouches for the field.
    unsafe { ((address + offset) as *const T).read() }
}

impl Interpreter {
    /// This thread's state, or 0. Asking takes three calls, so a state that lasts until Python ends is remembered.
    #[inline(never)]
    fn state(&self, is_finalizing: bool) -> usize {
        // The main thread frees the states of the others then, even of those that still run.
        if is_finalizing && nix::unistd::getpid() != nix::unistd::gettid() {
            return 0;
        }
        // SAFETY: any thread may ask.
        let state = unsafe { (self.thread_state)() };
        if state != 0 && python_state().get() == 0 && !is_finalizing {
            python_state().set(if is_lasting(state) == Some(true) { state } else { NOT_LASTING });
        }
        state
    }

    /// The innermost line of the user's own, or else of a package's. `None` if this thread runs no script.
    #[inline(always)]
    pub fn script_site(&self, rank: &Rank) -> Option<usize> {
        let layout = &self.layout;
        // SAFETY: the layout is this release's. The state and the frames are this thread's, and its frames hold their code.
        unsafe {
            let (remembered, is_finalizing) = (python_state().get(), (self.is_finalizing)() != 0);
            let state = if remembered > NOT_LASTING && !is_finalizing { remembered } else { self.state(is_finalizing) };
            let follow = |address: usize, offset| (address != 0).then(|| field::<usize>(address, offset));
            let mut frame = follow(state, layout.to_frame.0)?;
            if let Some(offset) = layout.to_frame.1 {
                frame = follow(frame, offset)?;
            }
            let mut innermost = None;
            for _ in 0..MOST_FRAMES {
                if frame == 0 {
                    break;
                }
                match self.line_of(rank, frame) {
                    Some(line) if line.0 & KnownLine::IN_PACKAGE == 0 => return line.site(),
                    line => innermost = innermost.or(line),
                }
                frame = field(frame, layout.previous);
            }
            innermost?.site()
        }
    }

    /// # Safety
    /// `frame` must be one of this thread's.
    #[inline(always)]
    unsafe fn line_of(&self, rank: &Rank, frame: usize) -> Option<KnownLine> {
        static CACHE: [AtomicU64; 4096] = [const { AtomicU64::new(0) }; _];
        let layout = &self.layout;
        // SAFETY: as in `script_site`. The code's type is checked before its fields are read.
        unsafe {
            if layout.owner.is_some_and(|owner| field::<u8>(frame, owner) >= 3) {
                return None;
            }
            // From 3.14 on, the lowest bit says whether the reference is counted.
            let code = field::<usize>(frame, layout.code) & !1;
            if code == 0 || field::<usize>(code, TYPE) != self.code_type {
                return None;
            }
            let offset = match layout.instruction {
                Instruction::Index { at, bytes } => field::<i32>(frame, at).wrapping_mul(bytes),
                Instruction::Pointer { at, start } => field::<usize>(frame, at).wrapping_sub(code + start) as i32,
            };
            // The address alone would not do: code is freed, and other code takes its place.
            let place = u64::from(field::<u32>(code, layout.first_line)) << 32 | u64::from(offset as u32);
            // The products do not wait for one another, since a send waits for this.
            let hash = (code as u64).wrapping_mul(0x9e37_79b9_7f4a_7c15)
                ^ field::<u64>(code, layout.file_name).wrapping_mul(0xd6e8_feb8_6659_fd93)
                ^ place.wrapping_mul(0xc2b2_ae3d_27d4_eb4f);
            let key = hash >> 22 << KnownLine::KEY_SHIFT | 1 << 63;
            let first = (hash >> 52) as usize & !1;
            let [newer, older] = CACHE.get(first..first + 2)? else { return None };
            let is_it = |entry: &u64| (entry ^ key) >> KnownLine::KEY_SHIFT == 0;
            let entry = [newer, older].into_iter().map(|cell| cell.load(Relaxed)).find(is_it).unwrap_or_else(|| {
                let entry = key | self.look_up(rank, code, offset).0;
                older.store(newer.swap(entry, Relaxed), Relaxed);
                entry
            });
            Some(KnownLine(entry))
        }
    }

    /// Publishes the function, if it is new. The result has no key.
    ///
    /// # Safety
    /// `code` must be a live code object, and `offset` an instruction's in it.
    #[cold]
    unsafe fn look_up(&self, rank: &Rank, code: usize, offset: i32) -> KnownLine {
        let names = self.layout.file_name;
        // SAFETY: the caller vouches for the code, whose two names are strings.
        let (line, file, function) =
            unsafe { ((self.line_at)(code, offset), self.text(field(code, names)), self.text(field(code, names + 8))) };
        let in_package = if is_python_library(&file) { KnownLine::IN_PACKAGE } else { 0 };
        let number = publish(rank, file, function).unwrap_or(KnownLine::UNLISTED);
        KnownLine(
            in_package
                | u64::from(number) << KnownLine::LINE_BITS
                | line.clamp(0, (1 << KnownLine::LINE_BITS) - 1) as u64,
        )
    }

    /// # Safety
    /// `string` must be a live `str`.
    unsafe fn text(&self, string: usize) -> String {
        // SAFETY: with a string and a position in it, neither function can raise an exception.
        let codes = unsafe { (0..(self.text_length)(string).min(LONGEST_NAME)).map(|at| (self.character)(string, at)) };
        codes.map(|code| char::from_u32(code).unwrap_or(char::REPLACEMENT_CHARACTER)).collect()
    }
}

/// Gives the number of the module that stands for `function`.
fn publish(rank: &Rank, file: String, function: String) -> Option<u16> {
    let (mut objects, names) = (rank.objects(), (file, function));
    if let Some(number) = objects.script_functions.get(&names) {
        return Some(*number);
    }
    let number = Some(objects.script_functions.len()).filter(|count| *count < MOST_FUNCTIONS)? as u16;
    // A name such as `<string>` is no file's.
    let path = if names.0.starts_with('<') { names.0.clone().into() } else { std::path::absolute(&names.0).ok()? };
    let module = Module {
        // Asking for the file's own time could block. Its text is right unless it has changed since the start.
        build_id: (objects.identity.started as u64).to_le_bytes().to_vec(),
        function: Some(names.1.clone()),
        ..recorded_script(number, path.into_os_string().into_vec())
    };
    objects.store.add_module(&module);
    objects.script_functions.insert(names, number);
    rank.region.expect_indirect_sites();
    Some(number)
}
