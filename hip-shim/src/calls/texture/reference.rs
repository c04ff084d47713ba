//! Texture references: a structure on the host, with a twin among a module's variables.

use super::array::{image_device, invalid_or_since_hip_7};
use super::object::{create_texture, destroy};
use crate::calls::enqueue::enqueue_copy;
use crate::calls::memory::pointer;
use crate::code::Variable;
use crate::device::PITCH_ALIGNMENT;
use crate::lookup::Lookup;
use crate::platform::HIP;
use crate::prelude::*;
use crate::texture::{ArrayHandle, Extras, Format, ObjectHandle, Resource, driver};
use crate::transfer::Layout;
use crate::waiting::Promise;

#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct Reference(InOut<textureReference>);

/// A new reference to `module`'s texture `name`. The program has no call that would free it.
pub fn in_module(module: ModuleHandle, name: &str) -> Result<Address> {
    image_device()?;
    let twin = module.get()?.variable(name)?;
    ensure(twin.size == size_of::<textureReference>(), Error::NotFound)?;
    let address = Address::of(Box::into_raw(Box::new(textureReference {
        readMode: hipReadModeNormalizedFloat,
        addressMode: [hipAddressModeClamp; _],
        channelDesc: Format::channels_of(HIP_AD_FORMAT_SIGNED_INT8, 1),
        format: HIP_AD_FORMAT_FLOAT,
        numChannels: 1,
        ..Default::default()
    })));
    Ok(HIP.textures.lent.insert(address, Arc::new((module, name.to_owned()))))
}

impl Reference {
    pub fn read(self) -> Result<textureReference> {
        self.0.read().and_then(|fields| image_device().map(|_| fields))
    }

    /// The change reaches kernels with the next binding.
    pub fn change(self, change: impl FnOnce(&mut textureReference)) -> Result {
        let mut fields = self.read()?;
        change(&mut fields);
        self.0.set(fields)
    }

    pub fn is_null(self) -> bool {
        self.0.address().is_null()
    }

    pub fn extras(self) -> Result<Extras> {
        self.read()
            .map(|_| HIP.textures.extras.lock().get(&self.0.address()).copied().unwrap_or_default())
    }

    pub fn change_extras(self, change: impl FnOnce(&mut Extras)) -> Result {
        self.read().map(|_| change(HIP.textures.extras.lock().entry(self.0.address()).or_default()))
    }

    pub fn set_flags(self, flags: c_uint) -> Result {
        self.change(|it| (it.readMode, it.normalized, it.sRGB) = driver::read_flags(flags))
    }

    /// What the driver-style calls have set, or else what the declaration says.
    pub fn channels(self) -> Result<hipChannelFormatDesc> {
        let fields = self.read()?;
        let set = Format::new(fields.format, fields.numChannels as c_uint);
        Ok(set.map_or(fields.channelDesc, Format::to_channels))
    }

    pub fn resource(self) -> Result<Resource> {
        Ok(self.object()?.get()?.resource)
    }

    pub fn bind_array(self, array: ArrayHandle, format: Format) -> Result {
        let view = hipResourceViewDesc { format: format.to_view(), ..Default::default() };
        self.bind(Resource::Array(array), Some(view), 0)
    }

    /// Binds an array, and takes on its format.
    pub fn adopt_array(self, array: ArrayHandle) -> Result {
        let format = array.get_or(Error::InvalidValue)?.format();
        self.change(|it| {
            (it.format, it.numChannels) = (format.component, format.channels as c_int)
        })?;
        self.bind_array(array, format)
    }

    pub fn check_declared(self) -> Result {
        self.twin().map(drop)
    }

    /// What the runtime-style calls that bind memory look at first.
    pub fn check_binding(self, start: Address) -> Result {
        self.check_declared()?;
        ensure(!start.is_null(), invalid_or_since_hip_7(Error::NotFound))
    }

    /// A texture starts at an aligned address, so `offset` is told how far in `start` lies.
    pub fn bind_linear(
        self,
        offset: Out<usize>,
        start: Address,
        channels: hipChannelFormatDesc,
        size: usize,
    ) -> Result {
        let (aligned, skipped) = align(offset, start)?;
        // The size defaults to the largest number, which means all that there is.
        let rest = pointer::range(start).map_or(size, |(base, total)| total - (start - base));
        let size = if size == 0 { 0 } else { size.min(rest).saturating_add(skipped) };
        self.bind(Resource::Linear { start: aligned, channels, size }, None, skipped)
    }

    pub fn bind_pitched(
        self,
        offset: Out<usize>,
        rows: Layout,
        channels: hipChannelFormatDesc,
        [width, height]: [usize; 2],
    ) -> Result {
        let (start, skipped) = align(offset, rows.start)?;
        let width = width.saturating_add(skipped / Format::size_of(channels).max(1));
        let rows = Layout { start, ..rows };
        self.bind(Resource::Pitched { rows, channels, width, height }, None, skipped)
    }

    pub fn unbind(self) -> Result {
        destroy(self.object()?)?;
        self.change(|fields| fields.textureObject = std::ptr::null_mut())
    }

    fn bind(self, resource: Resource, view: Option<hipResourceViewDesc>, offset: usize) -> Result {
        let (sampling, twin) = (driver::reference_sampling(&self.read()?), self.twin()?);
        let sampling = hipTextureDesc { borderColor: self.extras()?.border, ..sampling };
        let (old, new) = (self.object()?, create_texture(resource, sampling, view)?);
        self.change_extras(|extras| extras.offset = offset)?;
        self.change(|fields| fields.textureObject = new.0.pointer())?;
        let (device, size) = (image_device()?, size_of::<textureReference>());
        let (to, from) = (twin.part(0, size)?, self.0.address());
        let copy = HIP.copier.copy_range(device, to, from, size, hipMemcpyDefault)?;
        enqueue_copy(HIP.streams.null(device), copy, Promise::Synchronous)?;
        // A reset of the device will have destroyed it already.
        old.get().map_or(Ok(()), |_| destroy(old))
    }

    fn object(self) -> Result<ObjectHandle> {
        Ok(ObjectHandle(Address::of(self.read()?.textureObject)))
    }

    fn twin(self) -> Result<Variable> {
        match HIP.textures.lent.get(self.0.address()).as_deref() {
            Some((module, name)) => module.get()?.variable(name),
            None => HIP.registry.variable(self.0.address(), image_device()?),
        }
    }
}

/// An index into a reference's first `count` address modes.
pub fn axis(number: c_int, count: usize) -> Result<usize> {
    usize::try_from(number).ok().filter(|axis| *axis < count).ok_or(Error::InvalidValue)
}

/// The aligned address at or before `start`, and the distance, which the program must be told.
fn align(offset: Out<usize>, start: Address) -> Result<(Address, usize)> {
    let skipped = start.0 % PITCH_ALIGNMENT;
    if skipped == 0 { offset.offer(0) } else { offset.set(skipped) }?;
    Ok((Address(start.0 - skipped), skipped))
}
