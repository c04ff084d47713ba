//! A kernel launch, as the command processor hands it on.

use wavehost_isa::Kernel;

/// A validated dispatch packet, with the queue state that its waves start from.
#[derive(Clone, Debug)]
pub struct Dispatch {
    pub kernel: Kernel,
    /// Work-items in each dimension. The last workgroup of a dimension may be partial.
    pub grid: [u32; 3],
    /// Work-items in each dimension of a workgroup: none zero, at most 1024 in all.
    pub workgroup: [u32; 3],
    /// Bytes of LDS for each workgroup, rounded up to the hardware's granule.
    pub lds_size: u32,
    /// The packet's private segment size, in bytes for each work-item.
    pub private_size: u32,
    pub kernarg_address: u64,
    /// The bytes of arguments that the kernel's descriptor declares.
    pub kernarg_size: u32,
    /// The packet's barrier bit.
    pub barrier: bool,
    /// The queue is for kernels whose workgroups must all be resident at once.
    pub cooperative: bool,
    pub packet_address: u64,
    /// The address of the `amd_queue_t`.
    pub queue_address: u64,
    /// The packet's index in its queue.
    pub id: u64,
    /// The queue's doorbell, by which a wave names its queue in an interrupt.
    pub doorbell_id: u32,
    pub scratch: Scratch,
    /// The first scalar registers of a kernel that has no descriptor.
    pub user_data: Option<Box<[u32; Kernel::MAX_USER_DATA]>>,
    pub trap_handler: Option<TrapHandler>,
    pub compute_units: u32,
    /// The most waves that the GPU holds at once. Waves that wait on each other need them all.
    pub resident_waves: u32,
}

impl Dispatch {
    /// Workgroups in each dimension.
    #[inline]
    pub fn workgroups(&self) -> [u32; 3] {
        let count = |axis: usize| self.grid[axis].div_ceil(self.workgroup[axis]);
        [count(0), count(1), count(2)]
    }

    /// One that comes from no queue, for a tool or a test. It has no arguments and asks for nothing.
    pub fn bare(kernel: Kernel, grid: [u32; 3], workgroup: [u32; 3]) -> Self {
        Self {
            kernel,
            grid,
            workgroup,
            lds_size: 0,
            private_size: 0,
            kernarg_address: 0,
            kernarg_size: 0,
            barrier: true,
            cooperative: false,
            packet_address: 0,
            queue_address: 0,
            id: 0,
            doorbell_id: 0,
            scratch: Scratch::default(),
            user_data: None,
            trap_handler: None,
            compute_units: 1,
            resident_waves: 1,
        }
    }
}

/// The queue's scratch memory. All zero for a kernel that uses none.
#[derive(Clone, Copy, Debug, Default)]
pub struct Scratch {
    /// The address of slot 0.
    pub base: u64,
    /// The distance from one slot to the next.
    pub bytes_per_wave: u32,
    /// The number of slots. The highest is used first, so that a short allocation faults.
    pub slots: u32,
    /// The buffer descriptor through which gfx9 and gfx10 reach it.
    pub descriptor: [u32; 4],
}

/// The second-level trap handler that the process registered.
#[derive(Clone, Copy, Debug)]
pub struct TrapHandler {
    pub code: u64,
    pub memory: u64,
}
