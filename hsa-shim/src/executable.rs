//! Executables: sets of loaded code objects, and of variables that the program defines for them.

use std::ffi::c_void;
use std::slice;
use std::sync::Arc;

use wavehost_host::sync::{Mutex, Program};
use wavehost_runtime::loader::SymbolKind;
use wavehost_runtime::{Agent, Code, CodeSymbol, Gpu, GpuAddress};

use crate::handles::{Registry, fresh_key};
use crate::prelude::*;
use crate::reader::Source;

exports! {
    hsa_executable_create_alt =>
        |profile, rounding, _: Options, out: Out<_>| out.put(create(profile, rounding, false));
    hsa_executable_create => |profile, Member(state): Stage, _: Options, out: Out<_>| {
        let rounding = Member(HSA_DEFAULT_FLOAT_ROUNDING_MODE_DEFAULT);
        out.put(create(profile, rounding, state == HSA_EXECUTABLE_STATE_FROZEN))
    };
    hsa_executable_destroy => |executable: hsa_executable_t| {
        let executable = EXECUTABLES.remove(executable.handle).ok_or(INVALID_EXECUTABLE)?;
        executable.parts().iter().for_each(|part| _ = PARTS.remove(part.key));
        Ok(())
    };
    hsa_executable_get_info => info;
    hsa_executable_agent_global_variable_define =>
        |it: Arc<Executable>, agent, name, address| it.define(Some(agent), name, address, true);
    hsa_executable_readonly_variable_define =>
        |it: Arc<Executable>, agent, name, address| it.define(Some(agent), name, address, false);
    hsa_executable_global_variable_define =>
        |it: Arc<Executable>, name, address| it.define(None, name, address, true);
    hsa_executable_load_agent_code_object => load;
    hsa_executable_load_code_object =>
        |executable, agent, object, options| load(executable, agent, object, options, None);
    hsa_executable_freeze => freeze;
    // Loading has already refused whatever would not run.
    hsa_executable_validate => |_: Arc<Executable>, result: Out<u32>| result.put(0);
    hsa_executable_validate_alt => |_: Arc<Executable>, _: Options, result: Out<u32>| result.put(0);
}

const INVALID_EXECUTABLE: Status = Status(HSA_STATUS_ERROR_INVALID_EXECUTABLE);

type Rounding =
    Member<HSA_DEFAULT_FLOAT_ROUNDING_MODE_DEFAULT, HSA_DEFAULT_FLOAT_ROUNDING_MODE_NEAR>;
type Stage = Member<HSA_EXECUTABLE_STATE_UNFROZEN, HSA_EXECUTABLE_STATE_FROZEN>;

pub struct Executable {
    pub handle: hsa_executable_t,
    profile: hsa_profile_t,
    rounding: hsa_default_float_rounding_mode_t,
    /// Loading and freezing may create a queue of the runtime's, and drop it if that fails. Dropping
    /// any queue takes the locks that its callbacks run under.
    state: Mutex<State, Program>,
}

#[derive(Default)]
struct State {
    frozen: bool,
    parts: Vec<Arc<Part>>,
}

/// Something that gives an executable symbols. Its key is also a loaded code object's handle.
pub struct Part {
    pub key: u64,
    pub executable: hsa_executable_t,
    /// `None` if it serves every agent.
    pub agent: Option<Agent>,
    pub content: Content,
}

pub enum Content {
    Code(Code, Arc<Source>),
    Variable(CodeSymbol),
}

pub static EXECUTABLES: Registry<Executable> = Registry::new();
pub static PARTS: Registry<Part> = Registry::new();

pub fn release_all() {
    PARTS.clear();
    EXECUTABLES.clear();
}

conversions! {
    |executable: hsa_executable_t| -> Arc<Executable> {
        EXECUTABLES.get(executable.handle).ok_or(INVALID_EXECUTABLE)
    }
}

impl Part {
    pub fn code(&self) -> Option<&Code> {
        match &self.content {
            Content::Code(code, _) => Some(code),
            Content::Variable(_) => None,
        }
    }

    pub fn symbols(&self) -> &[CodeSymbol] {
        match &self.content {
            Content::Code(code, _) => code.symbols(),
            Content::Variable(symbol) => slice::from_ref(symbol),
        }
    }

    /// A symbol's place in [`Self::symbols`].
    pub fn position(&self, name: &str) -> Option<usize> {
        match &self.content {
            Content::Code(code, _) => code.position(name),
            Content::Variable(symbol) => (symbol.name == name).then_some(0),
        }
    }
}

impl State {
    /// The address of `agent`'s own `name`, or of the one that serves every agent.
    fn resolve(&self, name: &str, agent: Option<Agent>) -> Option<u64> {
        let serves = |part: &&Arc<Part>| part.agent == agent;
        let address = |part: &Arc<Part>| Some(part.symbols()[part.position(name)?].address.0);
        self.parts.iter().filter(serves).find_map(address)
    }
}

impl Executable {
    pub fn parts(&self) -> Vec<Arc<Part>> {
        self.state.lock().parts.clone()
    }

    fn add(
        &self,
        agent: Option<Agent>,
        content: impl FnOnce(&State) -> Result<Content>,
    ) -> Result<u64> {
        let mut state = self.state.lock();
        ensure(!state.frozen, HSA_STATUS_ERROR_FROZEN_EXECUTABLE)?;
        let key = fresh_key();
        let part =
            Arc::new(Part { key, executable: self.handle, agent, content: content(&state)? });
        PARTS.insert(key, part.clone());
        state.parts.push(part);
        Ok(key)
    }

    fn define(
        &self,
        agent: Option<Agent>,
        name: &str,
        address: *mut c_void,
        writable: bool,
    ) -> Result {
        let address = GpuAddress(address as u64);
        let variable = |state: &State| {
            let is_new = state.resolve(name, agent).is_none();
            ensure(is_new, HSA_STATUS_ERROR_VARIABLE_ALREADY_DEFINED)?;
            let (name, kind) = (name.to_owned(), SymbolKind::Variable { writable });
            Ok(Content::Variable(CodeSymbol { name, kind, address, size: 0 }))
        };
        self.add(agent, variable).map(drop)
    }
}

fn create(Member(profile): Profile, Member(rounding): Rounding, frozen: bool) -> hsa_executable_t {
    let handle = hsa_executable_t { handle: fresh_key() };
    let state = Mutex::new(State { frozen, parts: Vec::new() });
    EXECUTABLES.insert(handle.handle, Arc::new(Executable { handle, profile, rounding, state }));
    handle
}

fn info(executable: Arc<Executable>, attribute: hsa_executable_info_t, answer: Answer) -> Result {
    match attribute {
        HSA_EXECUTABLE_INFO_PROFILE => answer.is(executable.profile),
        HSA_EXECUTABLE_INFO_STATE => {
            answer.is(hsa_executable_state_t::from(executable.state.lock().frozen))
        }
        HSA_EXECUTABLE_INFO_DEFAULT_FLOAT_ROUNDING_MODE => answer.is(executable.rounding),
        _ => Err(INVALID_ARGUMENT),
    }
}

fn load(
    executable: Arc<Executable>,
    agent: Agent,
    source: Arc<Source>,
    _: Options,
    loaded: Option<Out<hsa_loaded_code_object_t>>,
) -> Result {
    let handle = executable.add(Some(agent), |state| {
        let gpu = agent.gpu().ok_or(Status(HSA_STATUS_ERROR_INCOMPATIBLE_ARGUMENTS))?;
        let resolve = |name: &str| state.resolve(name, Some(agent)).or(state.resolve(name, None));
        let code = gpu.load_unflushed(source.bytes(), source.uri(), resolve)?;
        Ok(Content::Code(code, source))
    })?;
    loaded.map_or(Ok(()), |loaded| loaded.put(hsa_loaded_code_object_t { handle }))
}

fn freeze(executable: Arc<Executable>, _: Options) -> Result {
    let mut state = executable.state.lock();
    ensure(!state.frozen, HSA_STATUS_ERROR_FROZEN_EXECUTABLE)?;
    let mut gpus: Vec<_> =
        state.parts.iter().filter_map(|part| part.code()).map(Code::gpu).collect();
    gpus.dedup();
    gpus.into_iter().try_for_each(Gpu::invalidate_code_caches)?;
    state.frozen = true;
    Ok(())
}
