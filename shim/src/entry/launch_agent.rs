//! Carries the shim to the hosts that Open MPI 4 reaches over ssh, to which it passes no environment.
//!
//! Its *launch agent* is the command that starts its daemons there, whose environment their ranks inherit. A variable
//! would override the site's agent, which may be set in files that only the launcher knows of. So the shim changes the
//! default as the launcher registers it, and every other setting wins.

use std::env;
use std::ffi::{CStr, CString, c_char, c_int};
use std::sync::OnceLock;

use mpitask_protocol::environment;

use crate::loader::elf::{LoadedModule, find_in_modules};
use crate::loader::patch::{self, Patch};

const REGISTER: &str = "mca_base_var_register";
const DAEMON: &CStr = c"orted";

/// The fourth argument is the parameter's name. The last is its variable, which holds the default.
type Register = unsafe extern "C" fn(
    usize,
    usize,
    usize,
    *const c_char,
    usize,
    usize,
    usize,
    usize,
    usize,
    usize,
    usize,
    *mut *const c_char,
) -> c_int;

/// The library's function, and our agent.
static PLAN: OnceLock<(Register, CString)> = OnceLock::new();

pub fn offer() -> Option<()> {
    env::var_os(environment::OVER_SSH).filter(|_| !environment::is_disabled())?;
    let is_runtime = |module: &LoadedModule| module.address_of("orte_launch_agent").is_some();
    find_in_modules(|module| is_runtime(module).then_some(()))?;
    // Ranks have that library too.
    find_in_modules(|module| module.address_of("PMPI_Init")).is_none().then_some(())?;
    let original = find_in_modules(|module| module.address_of(REGISTER))?;
    // SAFETY: every release that has `orte_launch_agent` and this function gives it these parameters.
    PLAN.set((unsafe { std::mem::transmute::<usize, Register>(original) }, agent()?)).ok()?;
    find_in_modules(|module| {
        is_runtime(module).then_some(())?;
        let slots =
            module.slots().filter(|slot| module.symbol(slot.symbol).is_some_and(|it| it.name == REGISTER.as_bytes()));
        let patches: Vec<_> = slots.map(|slot| Patch { at: slot.at, value: register as Register as usize }).collect();
        // SAFETY: `register` passes its arguments on to the function of these slots.
        unsafe { patch::apply(module, &patches) }
    })
}

fn agent() -> Option<CString> {
    let preloaded = env::var_os("LD_PRELOAD")?;
    let shim = environment::preloads(preloaded.as_encoded_bytes()).find(|path| environment::is_shim(path))?;
    let mut agent = format!("env ASAN_OPTIONS={} LD_PRELOAD={} ", environment::ANY_LINK_ORDER, plain(shim)?);
    for (name, value) in env::vars_os().filter(|(name, _)| name.as_encoded_bytes().starts_with(b"MPITASK_")) {
        // The ranks can do without a log.
        if name == environment::LOG && plain(value.as_encoded_bytes()).is_none() {
            continue;
        }
        agent += &format!("{}={} ", plain(name.as_encoded_bytes())?, plain(value.as_encoded_bytes())?);
    }
    CString::new([agent.as_bytes(), DAEMON.to_bytes()].concat()).ok()
}

/// The agent goes through a remote shell, unquoted.
fn plain(word: &[u8]) -> Option<&str> {
    str::from_utf8(word)
        .ok()
        .filter(|word| word.chars().all(|it| it.is_ascii_alphanumeric() || "_-./:@,+".contains(it)))
}

unsafe extern "C" fn register(
    project: usize,
    framework: usize,
    component: usize,
    name: *const c_char,
    description: usize,
    kind: usize,
    values: usize,
    binding: usize,
    flags: usize,
    level: usize,
    scope: usize,
    variable: *mut *const c_char,
) -> c_int {
    let Some((original, agent)) = PLAN.get() else { return -1 };
    // SAFETY: a name is null or a string, and so is the default of that parameter. The library copies it.
    unsafe {
        let is = |text: *const c_char, wanted| !text.is_null() && CStr::from_ptr(text) == wanted;
        if is(name, c"launch_agent") && is(*variable, DAEMON) {
            *variable = agent.as_ptr();
        }
        original(project, framework, component, name, description, kind, values, binding, flags, level, scope, variable)
    }
}
