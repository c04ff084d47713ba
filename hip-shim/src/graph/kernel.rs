//! Kernel nodes: their parameters and attributes.

use crate::code::Kernel;
use crate::device::Device;
use crate::launch::{EXTRA_BUFFER, EXTRA_END, EXTRA_SIZE, Launch, Source};
use crate::memory::Kind;
use crate::modules::Registry;
use crate::prelude::*;

#[derive(Clone)]
pub struct KernelNode {
    pub launch: Launch,
    pub attributes: Attributes,
}

/// All but cooperation are hints, which are only remembered.
#[derive(Clone, Copy, Default)]
pub struct Attributes {
    window: Verbatim<hipAccessPolicyWindow>,
    cooperative: i32,
    priority: i32,
    /// The one last set. HIP reads back no other, and copies none over another.
    chosen: Option<hipLaunchAttributeID>,
}

impl KernelNode {
    /// Cooperation becomes an attribute, which takes effect when the graph is compiled.
    pub fn new(mut launch: Launch) -> Self {
        let cooperative = launch.cooperation.take().is_some().into();
        Self { launch, attributes: Attributes { cooperative, ..Attributes::default() } }
    }

    /// The node as a stream of `device` would run it, if that is not its launch as it stands.
    #[inline]
    pub(super) fn prepared_for(
        &self,
        device: &'static Device,
        registry: &Registry,
    ) -> Result<Option<Self>> {
        let moved = self.moved_to(device, registry);
        let (launch, builtins) = (moved.as_ref().unwrap_or(&self.launch), registry.copier.builtins);
        let cooperative = match self.cooperates().then(|| launch.clone().cooperative(builtins)) {
            // AMD's runtime never checks that a node can cooperate, so one that cannot is ordinary.
            Some(Err(Error::NotSupported | Error::CooperativeLaunchTooLarge)) => None,
            outcome => outcome.transpose()?,
        };
        Ok(cooperative.or(moved).map(|launch| Self { launch, ..*self }))
    }

    pub(super) fn cooperates(&self) -> bool {
        self.attributes.cooperative != 0
    }

    /// The launch on `device`, if it is given memory that only `device` can use.
    ///
    /// AMD's runtime runs a kernel on the device of the stream that its graph is launched in, so a
    /// program need not make the right device current when it adds the node.
    fn moved_to(&self, device: &'static Device, registry: &Registry) -> Option<Launch> {
        let Launch { kernel, shape, arguments, .. } = &self.launch;
        if kernel.device() == device || device.peers().contains(&kernel.device()) {
            return None;
        }
        let words = arguments.as_chunks().0.iter().map(|word| Address(usize::from_ne_bytes(*word)));
        let mut allocations = words.filter_map(|word| registry.copier.memory.ledger.find(word));
        allocations.find(|it| it.kind == Kind::Device && it.device == device)?;
        let kernel = registry.kernel(self.launch.key().ok()?, device).ok()?;
        Launch::new(kernel, *shape, Source::Packed(arguments)).ok()
    }

    pub fn parameters(&self, lent: &mut LentArguments) -> Result<hipKernelNodeParams> {
        let (launch, dimensions) = (&self.launch, |[x, y, z]: [u32; 3]| dim3 { x, y, z });
        let (pointers, extra) = lent.lend(launch);
        Ok(hipKernelNodeParams {
            func: launch.key()?.pointer(),
            gridDim: dimensions(launch.shape.blocks()),
            blockDim: dimensions(launch.shape.block),
            sharedMemBytes: launch.shape.dynamic_lds,
            kernelParams: pointers.pointer(),
            extra: extra.pointer(),
        })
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

impl Attributes {
    pub fn get(&self, which: hipLaunchAttributeID) -> Result<hipLaunchAttributeValue> {
        valid(self.chosen.is_none_or(|chosen| chosen == which))?;
        let mut value = hipLaunchAttributeValue::default();
        match which {
            hipLaunchAttributeAccessPolicyWindow => value.accessPolicyWindow = self.window.0,
            hipLaunchAttributeCooperative => value.cooperative = self.cooperative,
            hipLaunchAttributePriority => value.priority = self.priority,
            _ => return Err(Error::InvalidValue),
        }
        Ok(value)
    }

    pub fn set(
        &mut self,
        which: hipLaunchAttributeID,
        value: In<hipLaunchAttributeValue>,
    ) -> Result {
        match which {
            hipLaunchAttributeAccessPolicyWindow => {
                self.window = Verbatim(checked_window(value.cast().read()?)?)
            }
            hipLaunchAttributeCooperative => self.cooperative = value.cast().read()?,
            hipLaunchAttributePriority => self.priority = value.cast().read()?,
            _ => return Err(Error::InvalidValue),
        }
        self.chosen = Some(which);
        Ok(())
    }

    pub fn copy_from(&mut self, other: Self) -> Result {
        ensure(self.chosen.is_none_or(|it| other.chosen == Some(it)), Error::InvalidContext)?;
        if other.chosen.is_some() {
            *self = other;
        }
        Ok(())
    }
}

/// No GPU has a window, so the largest is empty.
fn checked_window(window: hipAccessPolicyWindow) -> Result<hipAccessPolicyWindow> {
    valid((0.0..=1.0).contains(&window.hitRatio))?;
    valid(window.num_bytes == 0)?;
    valid(window.missProp != hipAccessPropertyPersisting).map(|()| window)
}
