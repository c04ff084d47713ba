//! Running kernels: a [`Module`] prepares a [`Launch`] once, and a stream runs it any number of times.

use std::sync::Arc;

use wavehost_loader::{
    ArgumentKind, CodeObject, HiddenArguments, Image, Kernel, KernelKind, QueueArguments,
};

use crate::error::require;
use crate::{Code, Dispatch, Error, Gpu, Memory, MemoryOptions, Packet, PoolKind, Result};

/// The bytes of stack for each work-item of a kernel whose depth the compiler cannot tell.
const DYNAMIC_STACK: u32 = 16 << 10;

/// Kernels that are loaded on one GPU. They stay so while a [`Launch`] of one exists.
pub struct Module {
    code: Arc<Code>,
    kernels: Vec<Kernel>,
}

/// How many work-items run a kernel.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Grid {
    pub workgroups: [u32; 3],
    /// In work-items.
    pub workgroup: [u16; 3],
    /// The bytes of LDS that each workgroup gets beyond what the kernel declares.
    pub dynamic_lds: u32,
}

#[derive(Clone, Copy)]
pub enum Argument<'a> {
    /// A pointer to the start of the memory, which the launch opens to its GPU and keeps alive.
    Buffer(&'a Arc<Memory>),
    /// The bytes of anything else, as the kernel's language lays it out.
    Value(&'a [u8]),
}

/// A kernel with its grid and arguments. Cloning it is cheap.
#[derive(Clone)]
pub struct Launch(pub(super) Arc<Prepared>);

pub(super) struct Prepared {
    pub packet: Packet,
    pub code: Arc<Code>,
    /// The arguments' own memory, and the buffers among them.
    _memory: Vec<Arc<Memory>>,
}

impl Grid {
    /// Enough workgroups of `workgroup` work-items along x to make `items` or more.
    pub fn covering(items: u32, workgroup: u16) -> Self {
        let workgroups = [items.div_ceil(workgroup.max(1).into()), 1, 1];
        Self { workgroups, workgroup: [workgroup, 1, 1], dynamic_lds: 0 }
    }
}

impl Gpu {
    /// Loads this GPU's code from a bundle, such as `hipcc --genco` writes, or a bare code object.
    pub fn module(self, image: &[u8]) -> Result<Module> {
        let image = Image::parse(image)?;
        let (entry, _) = image.choose(&self.target()).ok_or(Error::NoCode(self.target()))?;
        let elf = image.code(entry)?;
        let kernels = CodeObject::parse(&elf)?.metadata()?.kernels;
        let is_plain = kernels.iter().all(|kernel| kernel.kind == KernelKind::Normal);
        require(is_plain, "code with global constructors or destructors needs HIP")?;
        Ok(Module { code: Arc::new(self.load(&elf)?), kernels })
    }
}

impl Module {
    /// What the compiler says of each kernel.
    pub fn kernels(&self) -> &[Kernel] {
        &self.kernels
    }

    /// Checks `grid` and `arguments` against the kernel with the symbol `name`, and encodes them.
    pub fn prepare(&self, name: &str, grid: Grid, arguments: &[Argument<'_>]) -> Result<Launch> {
        let unknown = || Error::NoKernel(name.to_owned());
        let kernel = self.kernels.iter().find(|kernel| kernel.name == name).ok_or_else(unknown)?;
        let descriptor = self.code.symbol(&kernel.symbol).ok_or_else(unknown)?.address;
        let gpu = self.code.gpu();
        let (items, group_size) = check(gpu, kernel, grid)?;
        let queue = QueueArguments {
            private_aperture: (gpu.apertures().scratch_base >> u32::BITS) as u32,
            shared_aperture: (gpu.apertures().lds_base >> u32::BITS) as u32,
            ..Default::default()
        };
        let (workgroup, dynamic_lds) = (grid.workgroup.map(u32::from), grid.dynamic_lds);
        let hidden =
            HiddenArguments { grid: items, workgroup, dynamic_lds, queue, ..Default::default() };
        let bytes = encode(kernel, &hidden, arguments)?;

        let pool = gpu.nearest_cpu().pool(PoolKind::KernelArguments).expect("every CPU has one");
        let block = Arc::new(pool.allocate(bytes.len().max(1) as u64, MemoryOptions::empty())?);
        block.write(0, &bytes)?;
        let stack = if kernel.uses_dynamic_stack { DYNAMIC_STACK } else { 0 };
        let packet = Packet::dispatch(&Dispatch {
            kernel: descriptor,
            arguments: block.address,
            grid: items,
            workgroup: grid.workgroup,
            private_size: kernel.private_segment_size.saturating_add(stack),
            group_size,
        });
        let buffers = arguments.iter().filter_map(|argument| match argument {
            Argument::Buffer(memory) => Some(Arc::clone(memory)),
            Argument::Value(_) => None,
        });
        let memory: Vec<_> = buffers.chain([block]).collect();
        memory.iter().try_for_each(|memory| memory.allow([*gpu]))?;
        Ok(Launch(Arc::new(Prepared { packet, code: self.code.clone(), _memory: memory })))
    }
}

/// Returns the work-items along each axis, and the bytes of LDS.
fn check(gpu: Gpu, kernel: &Kernel, grid: Grid) -> Result<([u32; 3], u32)> {
    let workgroup = grid.workgroup.map(u32::from);
    let size: u64 = workgroup.iter().map(|&side| u64::from(side)).product();
    let is_as_required =
        kernel.required_workgroup_size.is_none_or(|required| required == workgroup);
    require(
        size <= kernel.max_workgroup_size.into() && is_as_required,
        "the kernel was not compiled for such a workgroup",
    )?;
    let items =
        std::array::from_fn(|axis| grid.workgroups[axis].checked_mul(workgroup[axis]).unwrap_or(0));
    require(!items.contains(&0), "each axis must have from 1 to 2^32 - 1 work-items")?;
    let lds = kernel.group_segment_size.saturating_add(grid.dynamic_lds);
    require(lds <= gpu.properties().lds_size_in_kb * 1024, "the GPU has less LDS than that")?;
    Ok((items, lds))
}

/// The argument block. Hidden arguments that lead to a service of HIP's are left null.
fn encode(
    kernel: &Kernel,
    hidden: &HiddenArguments,
    arguments: &[Argument<'_>],
) -> Result<Vec<u8>> {
    let (mut bytes, mut given) = (vec![0; kernel.kernarg_size as usize], arguments.iter());
    for (position, slot) in kernel.explicit_arguments().enumerate() {
        let (kind, size) = (slot.kind, slot.size);
        match given.next() {
            Some(Argument::Buffer(memory)) if kind == ArgumentKind::GlobalBuffer => {
                slot.put(&mut bytes, memory.address.0);
            }
            Some(Argument::Value(value)) if value.len() == size as usize => {
                bytes[slot.offset as usize..][..value.len()].copy_from_slice(value);
            }
            _ => return Err(Error::WrongArgument { position, kind, size }),
        }
    }
    require(given.next().is_none(), "there are more arguments than the kernel takes")?;
    hidden.write(kernel, &mut bytes);
    Ok(bytes)
}
