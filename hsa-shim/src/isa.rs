//! Instruction sets. A handle encodes a target id.

use wavehost_runtime::Agent;
use wavehost_runtime::loader::{Feature, Processor, TargetId};

use crate::handles::Permanent;
use crate::prelude::*;
use crate::release::has_hip_before;

exports! {
    hsa_agent_iterate_isas => iterate;
    hsa_isa_from_name => from_name;
    hsa_isa_compatible =>
        |code: TargetId, agent: TargetId, result: Out<bool>| result.put(code.fit(&agent).is_some());
    hsa_isa_get_info => |target: TargetId, attribute: hsa_isa_info_t, index: u32, answer: Answer| {
        ensure(index == 0, HSA_STATUS_ERROR_INVALID_INDEX)?;
        info(target, attribute, answer)
    };
    hsa_isa_get_info_alt => info;
    hsa_isa_get_exception_policies => |_: TargetId, _: Profile, mask: Out<u16>| mask.put(0);
    hsa_isa_get_round_method =>
        |_: TargetId, _: FloatWidth, _: FlushMode, out: Out<u32>| out.put(HSA_ROUND_METHOD_SINGLE);
    hsa_isa_iterate_wavefronts => iterate_wavefronts;
    hsa_wavefront_get_info => wavefront_info;
}

pub const LARGEST_WORKGROUP: u32 = 1024;
pub const FINE_BARRIERS: u32 = 32;
const FEATURES: [Feature; 3] = [Feature::Any, Feature::Off, Feature::On];

fn targets() -> impl Iterator<Item = TargetId> {
    let with_sramecc =
        |processor| FEATURES.map(|sramecc| TargetId { sramecc, ..TargetId::new(processor) });
    let with_xnack = |target| FEATURES.map(|xnack| TargetId { xnack, ..target });
    Processor::all().flat_map(with_sramecc).flat_map(with_xnack)
}

pub fn handle(target: TargetId) -> hsa_isa_t {
    hsa_isa_t {
        handle: Permanent::Isa.handle(targets().take_while(|other| *other != target).count()),
    }
}

type FlushMode = Member<HSA_FLUSH_MODE_FTZ, HSA_FLUSH_MODE_NON_FTZ>;

pub struct FloatWidth;

conversions! {
    |width: hsa_fp_type_t| -> FloatWidth {
        require(matches!(width, HSA_FP_TYPE_16 | HSA_FP_TYPE_32 | HSA_FP_TYPE_64)).map(|()| Self)
    }
    |isa: hsa_isa_t| -> TargetId {
        let target = Permanent::Isa.number(isa.handle).and_then(|number| targets().nth(number));
        target.ok_or(Status(HSA_STATUS_ERROR_INVALID_ISA))
    }
}

fn generic_of(own: TargetId) -> Option<TargetId> {
    Some(TargetId { processor: own.processor.generic()?, ..own })
}

/// A GPU's own, then the generic one that it runs. HIP before 6.3 rejects an agent that lists two.
fn iterate(agent: Agent, visit: Visitor<hsa_isa_t>, data: UserData) -> Result {
    let own = agent.gpu().map(|gpu| gpu.target());
    let generic = own.filter(|_| !has_hip_before((6, 3))).and_then(generic_of);
    visit_each(own.into_iter().chain(generic).map(handle), visit, data)
}

fn from_name(name: &str, isa: Out<hsa_isa_t>) -> Result {
    // A generic ISA's name has the features of any GPU that lists it, whether or not its code can.
    let listed = |id: &str| {
        let own = targets().filter(|own| own.to_string().parse::<TargetId>().is_ok());
        own.filter_map(generic_of).find(|generic| generic.to_string() == id)
    };
    let id = name.strip_prefix(TargetId::TRIPLE);
    let target = id.and_then(|id| id.parse().ok().or_else(|| listed(id)));
    isa.put(handle(target.ok_or(Status(HSA_STATUS_ERROR_INVALID_ISA_NAME))?))
}

/// The size that the compiler uses unless told otherwise.
fn wave_size(target: TargetId) -> u32 {
    if target.processor.name().starts_with("gfx1") { 32 } else { 64 }
}

fn info(target: TargetId, attribute: hsa_isa_info_t, answer: Answer) -> Result {
    // The length counts the terminator, as AMD's does: callers allocate exactly that much.
    let name = format!("{}{target}\0", TargetId::TRIPLE);
    match attribute {
        HSA_ISA_INFO_NAME_LENGTH => answer.is(name.len() as u32),
        HSA_ISA_INFO_NAME => answer.bytes(name.as_bytes()),
        HSA_ISA_INFO_CALL_CONVENTION_COUNT => answer.is(1u32),
        // The one convention is that of HSAIL's time, on every GPU.
        HSA_ISA_INFO_CALL_CONVENTION_INFO_WAVEFRONT_SIZE => answer.is(64u32),
        HSA_ISA_INFO_CALL_CONVENTION_INFO_WAVEFRONTS_PER_COMPUTE_UNIT => answer.is(40u32),
        // Small and large; base and full; default, towards zero and to nearest.
        HSA_ISA_INFO_MACHINE_MODELS => answer.is([false, true]),
        HSA_ISA_INFO_PROFILES => answer.is([true, false]),
        HSA_ISA_INFO_DEFAULT_FLOAT_ROUNDING_MODES
        | HSA_ISA_INFO_BASE_PROFILE_DEFAULT_FLOAT_ROUNDING_MODES => answer.is([false, false, true]),
        HSA_ISA_INFO_FAST_F16_OPERATION => answer.is(true),
        HSA_ISA_INFO_WORKGROUP_MAX_DIM => answer.is([LARGEST_WORKGROUP as u16; 3]),
        HSA_ISA_INFO_WORKGROUP_MAX_SIZE => answer.is(LARGEST_WORKGROUP),
        HSA_ISA_INFO_GRID_MAX_DIM => answer.is([u32::MAX; 3]),
        HSA_ISA_INFO_GRID_MAX_SIZE => answer.is(u64::MAX),
        HSA_ISA_INFO_FBARRIER_MAX_SIZE => answer.is(FINE_BARRIERS),
        _ => Err(INVALID_ARGUMENT),
    }
}

fn iterate_wavefronts(target: TargetId, visit: Visitor<hsa_wavefront_t>, data: UserData) -> Result {
    let handle = Permanent::Wavefront.handle(wave_size(target) as usize);
    visit_each([hsa_wavefront_t { handle }], visit, data)
}

fn wavefront_info(
    wavefront: hsa_wavefront_t,
    attribute: hsa_wavefront_info_t,
    answer: Answer,
) -> Result {
    let size = Permanent::Wavefront.number(wavefront.handle).filter(|size| matches!(size, 32 | 64));
    let size = size.ok_or(Status(HSA_STATUS_ERROR_INVALID_WAVEFRONT))?;
    require(attribute == HSA_WAVEFRONT_INFO_SIZE)?;
    answer.is(size as u32)
}
