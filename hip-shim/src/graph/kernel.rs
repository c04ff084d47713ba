//! Kernel nodes: their parameters and attributes.

use std::sync::Arc;

use wavehost_abi::hip::*;

use super::{NodeHandle, Operation};
use crate::code::{Kernel, registry};
use crate::device::Device;
use crate::error::{Error, Result, ensure, valid};
use crate::ffi::{Address, In, Verbatim};
use crate::launch::{EXTRA_BUFFER, EXTRA_END, EXTRA_SIZE, Launch, Shape, Source};
use crate::memory::{self, Kind};

#[derive(Clone)]
pub struct KernelNode {
    pub launch: Launch,
    attributes: Attributes,
}

/// All but cooperation are hints, which are only remembered.
#[derive(Clone, Copy, Default)]
struct Attributes {
    window: Verbatim<hipAccessPolicyWindow>,
    cooperative: i32,
    priority: i32,
    /// The one last set. HIP reads back no other, and copies none over another.
    chosen: Option<hipLaunchAttributeID>,
}

impl KernelNode {
    pub fn new(launch: Launch) -> Self {
        let cooperative = launch.cooperation.is_some().into();
        Self { launch, attributes: Attributes { cooperative, ..Attributes::default() } }
    }

    pub fn from_parameters(device: &'static Device, given: &hipKernelNodeParams) -> Result<Self> {
        let key = Address::of(given.func).non_null()?;
        let lds = given.sharedMemBytes as usize;
        let shape = Shape::from_dimensions(given.gridDim, given.blockDim, lds)?;
        // SAFETY: the program put both pointers in its parameters.
        let source = unsafe {
            let (pointers, extra) = (given.kernelParams.cast(), given.extra.cast());
            Source::either(In::from_field(pointers), In::from_field(extra))
        };
        Ok(Self::new(Launch::new(registry::kernel(key, device)?, shape, source)?.known_as(key)))
    }

    pub(super) fn take_attributes_of(&mut self, other: &Self) {
        self.set_attributes(other.attributes);
    }

    /// AMD's runtime never checks that a node can cooperate, so one that cannot is an ordinary launch.
    fn set_attributes(&mut self, attributes: Attributes) {
        self.attributes = attributes;
        let is_wanted = attributes.cooperative != 0;
        if is_wanted || self.launch.cooperation.is_some() {
            let launch = |is_wanted| self.launch.clone().cooperative_if(is_wanted);
            if let Ok(launch) = launch(is_wanted).or_else(|_| launch(false)) {
                self.launch = launch;
            }
        }
    }

    /// The node as `device` would run it, if it is given memory that only `device` can use.
    ///
    /// AMD's runtime runs a kernel on the device of the stream that its graph is launched in, so a
    /// program need not make the right device current when it adds the node.
    pub(super) fn moved_to(&self, device: &'static Device) -> Option<Self> {
        let Launch { kernel, shape, arguments, .. } = &self.launch;
        if kernel.device() == device || device.peers().contains(&kernel.device()) {
            return None;
        }
        let words = arguments.as_chunks().0.iter().map(|word| Address(usize::from_ne_bytes(*word)));
        words.filter_map(memory::find).find(|it| it.kind == Kind::Device && it.device == device)?;
        let kernel = registry::kernel(self.launch.key().ok()?, device).ok()?;
        let mut moved = Self::new(Launch::new(kernel, *shape, Source::Packed(arguments)).ok()?);
        moved.take_attributes_of(self);
        Some(moved)
    }
}

/// The arguments that the program has been given pointers into.
///
/// Programs keep those pointers, change the list of them, and pass it back many times. So it lasts
/// as long as the node, whatever parameters are set meanwhile.
#[derive(Default)]
pub struct LentArguments(Vec<Loan>);

struct Loan {
    kernel: Arc<Kernel>,
    /// In units that are aligned for any argument.
    values: Vec<u128>,
    pointers: Vec<Address>,
    /// The same values as a module launch's `extra` list, and then the size that this points to.
    extra: Box<[Address; 6]>,
}

impl LentArguments {
    /// Where there is now a pointer to each of `launch`'s arguments, or else an `extra` list, as
    /// the program gave them.
    fn lend(&mut self, Launch { kernel, arguments, .. }: &Launch) -> (Address, Address) {
        let known = self.0.iter().position(|loan| Arc::ptr_eq(&loan.kernel, kernel));
        let index = known.unwrap_or_else(|| {
            let values = vec![0; kernel.explicit_size.div_ceil(size_of::<u128>())];
            let pointers = vec![Address::NULL; kernel.metadata.explicit_arguments().count()];
            self.0.push(Loan { kernel: kernel.clone(), values, pointers, extra: Box::default() });
            self.0.len() - 1
        });
        let Loan { values, pointers, extra, .. } = &mut self.0[index];
        let size = kernel.explicit_size;
        bytemuck::cast_slice_mut(values)[..size].copy_from_slice(&arguments[..size]);
        if arguments.came_as_extra {
            let (buffer, stated_size) = (Address::of(values.as_mut_ptr()), Address::of(&extra[5]));
            **extra = [EXTRA_BUFFER, buffer, EXTRA_SIZE, stated_size, EXTRA_END, Address(size)];
            return (Address::NULL, Address::of(extra.as_mut_ptr()));
        }
        for (pointer, argument) in pointers.iter_mut().zip(kernel.metadata.explicit_arguments()) {
            *pointer = Address::of(values.as_mut_ptr()) + argument.offset as usize;
        }
        let list =
            if pointers.is_empty() { Address::NULL } else { Address::of(pointers.as_mut_ptr()) };
        (list, Address::NULL)
    }
}

impl NodeHandle {
    fn with_kernel<T>(
        self,
        action: impl FnOnce(&mut Arc<KernelNode>, &mut LentArguments) -> Result<T>,
    ) -> Result<T> {
        self.with(|shape, slot| {
            let node = &mut shape[slot];
            let Operation::Kernel(kernel) = &mut node.operation else {
                return Err(Error::InvalidValue);
            };
            action(kernel, &mut node.lent)
        })
    }

    pub fn kernel_parameters(self) -> Result<hipKernelNodeParams> {
        let dimensions = |[x, y, z]: [u32; 3]| dim3 { x, y, z };
        self.with_kernel(|node, lent| {
            let launch = &node.launch;
            let (pointers, extra) = lent.lend(launch);
            Ok(hipKernelNodeParams {
                func: launch.key()?.pointer(),
                gridDim: dimensions(launch.shape.blocks()),
                blockDim: dimensions(launch.shape.block),
                sharedMemBytes: launch.shape.dynamic_lds,
                kernelParams: pointers.pointer(),
                extra: extra.pointer(),
            })
        })
    }

    pub fn attribute(self, which: hipLaunchAttributeID) -> Result<hipLaunchAttributeValue> {
        let attributes = self.with_kernel(|node, _| Ok(node.attributes))?;
        valid(attributes.chosen.is_none_or(|chosen| chosen == which))?;
        let mut value = hipLaunchAttributeValue::default();
        match which {
            hipLaunchAttributeAccessPolicyWindow => value.accessPolicyWindow = attributes.window.0,
            hipLaunchAttributeCooperative => value.cooperative = attributes.cooperative,
            hipLaunchAttributePriority => value.priority = attributes.priority,
            _ => return Err(Error::InvalidValue),
        }
        Ok(value)
    }

    pub fn set_attribute(
        self,
        which: hipLaunchAttributeID,
        value: In<hipLaunchAttributeValue>,
    ) -> Result {
        self.with_kernel(|node, _| {
            let mut attributes = Attributes { chosen: Some(which), ..node.attributes };
            match which {
                hipLaunchAttributeAccessPolicyWindow => {
                    attributes.window = Verbatim(checked_window(value.cast().read()?)?)
                }
                hipLaunchAttributeCooperative => attributes.cooperative = value.cast().read()?,
                hipLaunchAttributePriority => attributes.priority = value.cast().read()?,
                _ => return Err(Error::InvalidValue),
            }
            Arc::make_mut(node).set_attributes(attributes);
            Ok(())
        })
    }

    pub fn copy_attributes_to(self, other: Self) -> Result {
        let attributes = self.with_kernel(|node, _| Ok(node.attributes))?;
        other.with_kernel(|node, _| {
            let is_alike = node.attributes.chosen.is_none_or(|it| attributes.chosen == Some(it));
            ensure(is_alike, Error::InvalidContext)?;
            if attributes.chosen.is_some() {
                Arc::make_mut(node).set_attributes(attributes);
            }
            Ok(())
        })
    }
}

/// No GPU has a window, so the largest is empty.
fn checked_window(window: hipAccessPolicyWindow) -> Result<hipAccessPolicyWindow> {
    valid((0.0..=1.0).contains(&window.hitRatio))?;
    valid(window.num_bytes == 0)?;
    valid(window.missProp != hipAccessPropertyPersisting).map(|()| window)
}
