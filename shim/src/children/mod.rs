//! Keeps the shim from programs that could not load it: ld.so would complain in the job's output, and cannot be told not to.
//!
//! That is a 32-bit program, or any once the shim's file is gone. So libc's functions that start one have a thunk in
//! front, which looks, and then nearly always jumps on with all arguments as they were. These functions are called after
//! `vfork` and in signal handlers, so nothing here allocates or locks, except for `system` and `popen`.

mod bare;
mod preload;
mod program;
mod thunks;

use std::ffi::{CStr, c_char, c_int, c_void};
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::{mem, ptr};

use self::preload::{Preload, StringList};
use self::program::Program;
use self::thunks::{ExecFunction, NAMES, SavedArguments};

/// A longer list is left as it is.
const MOST_ARGUMENTS: usize = 256;

static NEXT: [AtomicUsize; NAMES.len()] = [const { AtomicUsize::new(0) }; NAMES.len()];

unsafe extern "C" {
    static environ: StringList;
}

/// Looks up libc's functions, while `dlsym` may be called.
pub fn prepare() {
    NAMES.iter().for_each(|(name, _)| _ = next(*name));
}

fn next(name: ExecFunction) -> usize {
    let Some((known, (_, symbol))) = NEXT.get(name as usize).zip(NAMES.get(name as usize)) else { return 0 };
    if known.load(Relaxed) == 0 {
        known.store(look_up(symbol).addr(), Relaxed);
    }
    known.load(Relaxed)
}

fn look_up(symbol: &CStr) -> *mut c_void {
    // SAFETY: these only ask.
    let version = |version: &CStr| unsafe { libc::dlvsym(libc::RTLD_NEXT, symbol.as_ptr(), version.as_ptr()) };
    // SAFETY: as above.
    let found = unsafe { libc::dlsym(libc::RTLD_NEXT, symbol.as_ptr()) };
    // Before glibc 2.36, that is the oldest version of a function. Only these have two.
    let has_versions = cfg!(target_arch = "x86_64") && symbol.to_bytes().starts_with(b"posix_spawn");
    if has_versions && found == version(c"GLIBC_2.2.5") { version(c"GLIBC_2.15") } else { found }
}

/// What a thunk does next, in its two result registers.
#[repr(C)]
struct Decision {
    /// Where it jumps to; or 0, and it returns `result`.
    target: usize,
    result: isize,
}

/// # Safety
/// `arguments` must be those of a call to `name`.
unsafe extern "C" fn decide(name: ExecFunction, arguments: SavedArguments) -> Decision {
    // SAFETY: the caller vouches for the arguments.
    match unsafe { start_without_shim(name, arguments) } {
        Some(result) => Decision { target: 0, result: result as isize },
        None => Decision { target: next(name), result: 0 },
    }
}

/// `None` if the call is still to be made.
unsafe fn start_without_shim(name: ExecFunction, arguments: SavedArguments) -> Option<c_int> {
    // SAFETY: each argument is read as what it is in that function, and passed on as the same.
    unsafe {
        let path =
            |position| ptr::NonNull::new(arguments.get(position) as *mut c_char).map(|it| CStr::from_ptr(it.as_ptr()));
        let end_of_list = || (1..MOST_ARGUMENTS).find(|position| arguments.get(*position) == 0);
        let variables = match name {
            ExecFunction::Execve | ExecFunction::Execvpe | ExecFunction::Fexecve => arguments.get(2) as StringList,
            ExecFunction::Spawn | ExecFunction::Spawnp => arguments.get(5) as StringList,
            ExecFunction::Execle => arguments.get(end_of_list()? + 1) as StringList,
            ExecFunction::Execl | ExecFunction::Execlp => end_of_list().and(Some(environ))?,
            ExecFunction::Execv | ExecFunction::Execvp | ExecFunction::System | ExecFunction::Popen => environ,
        };
        let preload = Preload::among(variables)?;
        let program = match name {
            ExecFunction::Execve | ExecFunction::Execv | ExecFunction::Execl | ExecFunction::Execle => {
                Program::At(path(0)?)
            }
            ExecFunction::Execvpe | ExecFunction::Execvp | ExecFunction::Execlp => Program::OnPath(path(0)?, environ),
            ExecFunction::Spawn => Program::At(path(1)?),
            ExecFunction::Spawnp => Program::OnPath(path(1)?, environ),
            ExecFunction::Fexecve => Program::Open(arguments.get(0) as c_int),
            // The shell has the shim, and looks for itself at what it starts.
            ExecFunction::System | ExecFunction::Popen => {
                preload.is_gone().then(|| preload.remove_for_good());
                return None;
            }
        };
        (preload.is_gone() || program.is_32_bit()).then_some(())?;
        preload.without_shim(|variables| start(name, arguments, variables))
    }
}

/// Makes the call through that function of its kind which takes `variables`.
#[inline(never)]
unsafe fn start(name: ExecFunction, arguments: SavedArguments, variables: StringList) -> c_int {
    type Exec = unsafe extern "C" fn(usize, usize, StringList) -> c_int;
    type Spawn = unsafe extern "C" fn(usize, usize, usize, usize, usize, StringList) -> c_int;

    // SAFETY: as in `start_without_shim`.
    unsafe {
        let get = |position| arguments.get(position);
        let exec = |name, words| mem::transmute::<usize, Exec>(next(name))(get(0), words, variables);
        let listed = |name| {
            let mut words = [0; MOST_ARGUMENTS];
            words.iter_mut().zip((1..).map(get).take_while(|word| *word != 0)).for_each(|(place, word)| *place = word);
            exec(name, words.as_ptr() as usize)
        };
        match name {
            ExecFunction::Execv => exec(ExecFunction::Execve, get(1)),
            ExecFunction::Execvp => exec(ExecFunction::Execvpe, get(1)),
            ExecFunction::Execl | ExecFunction::Execle => listed(ExecFunction::Execve),
            ExecFunction::Execlp => listed(ExecFunction::Execvpe),
            ExecFunction::Spawn | ExecFunction::Spawnp => {
                mem::transmute::<usize, Spawn>(next(name))(get(0), get(1), get(2), get(3), get(4), variables)
            }
            _ => exec(name, get(1)),
        }
    }
}
