//! What the compiler says about a code object's kernels.

use crate::message_pack::{Reader, malformed};
use crate::{Result, limits};

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Metadata<K = Kernel> {
    pub kernels: Vec<K>,
    /// The entries of `amdhsa.printf`, as the compiler wrote them.
    pub printf: Vec<Vec<u8>>,
}

/// A kernel whose details are still to be read. A library has thousands, and a program uses few.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct KernelOutline<'a> {
    pub name: &'a str,
    pub kind: KernelKind,
    /// What [`Kernel::parse`] takes: a part of the code object's file.
    pub encoded: &'a [u8],
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Kernel {
    pub name: String,
    /// The name of its descriptor's symbol.
    pub symbol: String,
    pub kind: KernelKind,
    /// In the metadata's order. Each lies within `kernarg_size`.
    pub arguments: Vec<Argument>,
    pub kernarg_size: u32,
    pub kernarg_alignment: u32,
    /// Static LDS, in bytes a workgroup.
    pub group_segment_size: u32,
    /// Fixed scratch, in bytes a work-item.
    pub private_segment_size: u32,
    pub uses_dynamic_stack: bool,
    pub wave_size: u32,
    pub sgpr_count: u32,
    /// On gfx90a and gfx942 this includes the accumulation registers.
    pub vgpr_count: u32,
    pub agpr_count: u32,
    pub sgpr_spill_count: u32,
    pub vgpr_spill_count: u32,
    pub max_workgroup_size: u32,
    pub required_workgroup_size: Option<[u32; 3]>,
    /// Whether the code assumes that a grid is a whole number of workgroups.
    pub uniform_workgroup_size: bool,
    /// Whether a workgroup spreads over both compute units of a workgroup processor.
    pub workgroup_processor_mode: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum KernelKind {
    #[default]
    Normal,
    /// To be run as one work-item once the code object is loaded.
    Init,
    /// To be run as one work-item before it is unloaded.
    Fini,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Argument {
    pub kind: ArgumentKind,
    pub offset: u32,
    pub size: u32,
}

macro_rules! argument_kinds {
    (explicit { $($explicit:ident = $explicit_name:literal,)* } hidden { $($hidden:ident = $hidden_name:literal,)* }) => {
        /// An argument's `.value_kind`.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        pub enum ArgumentKind {
            $($explicit,)*
            $($hidden,)*
            /// A hidden argument newer than this crate. A runtime leaves it zero.
            HiddenUnknown,
        }

        impl ArgumentKind {
            /// Whether the runtime supplies it rather than the program.
            pub fn is_hidden(self) -> bool {
                !matches!(self, $(Self::$explicit)|*)
            }

            fn named(name: &[u8]) -> Result<Self> {
                match name {
                    $($explicit_name => Ok(Self::$explicit),)*
                    $($hidden_name => Ok(Self::$hidden),)*
                    _ if name.starts_with(b"hidden_") => Ok(Self::HiddenUnknown),
                    _ => Err(malformed(format!("unknown argument kind {}", name.escape_ascii()))),
                }
            }
        }
    };
}

argument_kinds! {
    explicit {
        ByValue = b"by_value",
        GlobalBuffer = b"global_buffer",
        DynamicSharedPointer = b"dynamic_shared_pointer",
        Sampler = b"sampler",
        Image = b"image",
        Pipe = b"pipe",
        Queue = b"queue",
    }
    hidden {
        HiddenNone = b"hidden_none",
        HiddenBlockCountX = b"hidden_block_count_x",
        HiddenBlockCountY = b"hidden_block_count_y",
        HiddenBlockCountZ = b"hidden_block_count_z",
        HiddenGroupSizeX = b"hidden_group_size_x",
        HiddenGroupSizeY = b"hidden_group_size_y",
        HiddenGroupSizeZ = b"hidden_group_size_z",
        HiddenRemainderX = b"hidden_remainder_x",
        HiddenRemainderY = b"hidden_remainder_y",
        HiddenRemainderZ = b"hidden_remainder_z",
        HiddenGlobalOffsetX = b"hidden_global_offset_x",
        HiddenGlobalOffsetY = b"hidden_global_offset_y",
        HiddenGlobalOffsetZ = b"hidden_global_offset_z",
        HiddenGridDims = b"hidden_grid_dims",
        HiddenPrintfBuffer = b"hidden_printf_buffer",
        HiddenHostcallBuffer = b"hidden_hostcall_buffer",
        HiddenMultigridSyncArg = b"hidden_multigrid_sync_arg",
        HiddenHeapV1 = b"hidden_heap_v1",
        HiddenDefaultQueue = b"hidden_default_queue",
        HiddenCompletionAction = b"hidden_completion_action",
        HiddenDynamicLdsSize = b"hidden_dynamic_lds_size",
        HiddenPrivateBase = b"hidden_private_base",
        HiddenSharedBase = b"hidden_shared_base",
        HiddenQueuePtr = b"hidden_queue_ptr",
    }
}

impl<K> Metadata<K> {
    /// The formats of buffered `printf`, each with the hash that stands for it in a record.
    pub fn printf_formats(&self) -> impl Iterator<Item = (u64, &[u8])> {
        self.printf.iter().filter_map(|entry| {
            let mut parts = entry.strip_prefix(b"0:0:")?.splitn(2, |&byte| byte == b',');
            let hash = u64::from_str_radix(str::from_utf8(parts.next()?).ok()?, 16).ok()?;
            Some((hash, parts.next()?))
        })
    }
}

impl<'a> Metadata<KernelOutline<'a>> {
    pub(crate) fn add_note(&mut self, note: &'a [u8]) -> Result<()> {
        Reader(note).map(|reader, key| match key {
            b"amdhsa.kernels" => {
                let count = reader.array()?;
                limits::KERNELS.check(self.kernels.len() as u64 + u64::from(count))?;
                (0..count).try_for_each(|_| {
                    KernelOutline::read(reader).map(|kernel| self.kernels.push(kernel))
                })
            }
            b"amdhsa.printf" => (0..reader.array()?)
                .try_for_each(|_| reader.bytes().map(|entry| self.printf.push(entry.to_vec()))),
            _ => reader.skip(),
        })
    }
}

impl KernelKind {
    fn named(name: &[u8]) -> Self {
        match name {
            b"init" => Self::Init,
            b"fini" => Self::Fini,
            _ => Self::Normal,
        }
    }
}

impl<'a> KernelOutline<'a> {
    fn read(reader: &mut Reader<'a>) -> Result<Self> {
        let (mut outline, all) = (Self::default(), reader.0);
        reader.map(|reader, key| match key {
            b".name" => reader.string().map(|name| outline.name = name),
            b".kind" => reader.bytes().map(|kind| outline.kind = KernelKind::named(kind)),
            _ => reader.skip(),
        })?;
        Ok(Self { encoded: &all[..all.len() - reader.0.len()], ..outline })
    }
}

impl Kernel {
    /// The arguments that the program passes, in order.
    pub fn explicit_arguments(&self) -> impl Iterator<Item = &Argument> {
        self.arguments.iter().filter(|argument| !argument.kind.is_hidden())
    }

    pub fn parse(encoded: &[u8]) -> Result<Self> {
        let mut kernel = Self::default();
        Reader(encoded).map(|reader, key| kernel.read_field(reader, key))?;
        if kernel.symbol.is_empty() {
            return Err(malformed("a kernel has no symbol"));
        }
        limits::KERNARG_SIZE.check(kernel.kernarg_size.into())?;
        // Hand-written metadata often states a size that stops short of its last arguments.
        for argument in &kernel.arguments {
            let end = u64::from(argument.offset) + u64::from(argument.size);
            kernel.kernarg_size = kernel.kernarg_size.max(limits::KERNARG_SIZE.check(end)? as u32);
        }
        Ok(kernel)
    }

    fn read_field(&mut self, reader: &mut Reader<'_>, key: &[u8]) -> Result<()> {
        match key {
            b".name" => self.name = reader.string()?.to_owned(),
            b".symbol" => self.symbol = reader.string()?.to_owned(),
            b".kind" => self.kind = KernelKind::named(reader.bytes()?),
            b".args" => {
                let count = limits::ARGUMENTS.check(reader.array()?.into())?;
                self.arguments = Vec::with_capacity(count);
                for _ in 0..count {
                    self.arguments.push(Argument::read(reader)?);
                }
            }
            b".kernarg_segment_size" => self.kernarg_size = reader.number()?,
            b".kernarg_segment_align" => self.kernarg_alignment = reader.number()?,
            b".group_segment_fixed_size" => self.group_segment_size = reader.number()?,
            b".private_segment_fixed_size" => self.private_segment_size = reader.number()?,
            b".uses_dynamic_stack" => self.uses_dynamic_stack = reader.boolean()?,
            b".wavefront_size" => self.wave_size = reader.number()?,
            b".sgpr_count" => self.sgpr_count = reader.number()?,
            b".vgpr_count" => self.vgpr_count = reader.number()?,
            b".agpr_count" => self.agpr_count = reader.number()?,
            b".sgpr_spill_count" => self.sgpr_spill_count = reader.number()?,
            b".vgpr_spill_count" => self.vgpr_spill_count = reader.number()?,
            b".max_flat_workgroup_size" => self.max_workgroup_size = reader.number()?,
            b".reqd_workgroup_size" => {
                if reader.array()? != 3 {
                    return Err(malformed("a workgroup size needs three numbers"));
                }
                let size = [reader.number()?, reader.number()?, reader.number()?];
                self.required_workgroup_size = (size != [0; 3]).then_some(size);
            }
            b".uniform_work_group_size" => self.uniform_workgroup_size = reader.boolean()?,
            b".workgroup_processor_mode" => self.workgroup_processor_mode = reader.boolean()?,
            _ => reader.skip()?,
        }
        Ok(())
    }
}

impl Argument {
    /// Writes as much of `value` as there is room for at its place in an argument block.
    #[inline]
    pub fn put(&self, block: &mut [u8], value: u64) {
        let (place, bytes) = (&mut block[self.offset as usize..], value.to_le_bytes());
        // The usual sizes are spelt out, so that each is one store and not a call.
        match self.size {
            2 => place[..2].copy_from_slice(&bytes[..2]),
            4 => place[..4].copy_from_slice(&bytes[..4]),
            8.. => place[..8].copy_from_slice(&bytes),
            size => place[..size as usize].copy_from_slice(&bytes[..size as usize]),
        }
    }

    fn read(reader: &mut Reader<'_>) -> Result<Self> {
        let (mut kind, mut offset, mut size) = (None, None, None);
        reader.map(|reader, key| {
            match key {
                b".value_kind" => kind = Some(ArgumentKind::named(reader.bytes()?)?),
                b".offset" => offset = Some(reader.number()?),
                b".size" => size = Some(reader.number()?),
                _ => reader.skip()?,
            }
            Ok(())
        })?;
        match (kind, offset, size) {
            (Some(kind), Some(offset), Some(size)) => Ok(Self { kind, offset, size }),
            _ => Err(malformed("an argument lacks its kind, offset or size")),
        }
    }
}
