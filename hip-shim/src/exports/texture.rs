//! Textures and surfaces.

use wavehost_image::LARGEST_BUFFER;

use super::declare::*;
use crate::calls::texture::array::invalid_or_since_hip_7;
use crate::calls::texture::object::{check_arguments, create_surface, create_texture};
use crate::calls::texture::reference::{Reference, axis};
use crate::calls::texture::{object, reference};
use crate::device::device;
use crate::lookup::Lookup;
use crate::modules::SymbolKind;
use crate::platform::HIP;
use crate::prelude::*;
use crate::texture::{ArrayHandle, Format, ObjectHandle, Resource, driver};
use crate::transfer::Layout;

type Channels = In<hipChannelFormatDesc>;

exports! {
    hipCreateTextureObject(
        texture: Out<ObjectHandle>, resource: In<hipResourceDesc>, sampling: In<hipTextureDesc>,
        view: In<hipResourceViewDesc>
    ) => {
        check_arguments(texture.is_null() || resource.is_null() || sampling.is_null())?;
        let resource = Resource::read(&resource.read()?)?;
        texture.set(create_texture(resource, sampling.read()?, view.read().ok())?)
    };
    // The driver's form of a view begins with the other form. HIP 7 makes nothing of an empty plane.
    hipTexObjectCreate(
        texture: Out<ObjectHandle>, resource: In<HIP_RESOURCE_DESC>,
        sampling: In<HIP_TEXTURE_DESC>, view: In<HIP_RESOURCE_VIEW_DESC>
    ) => {
        let sampling = driver::read_sampling(&texture.required().and(sampling.read())?);
        match driver::read_resource(&resource.read()?)? {
            Resource::Pitched { width: 0, .. } | Resource::Pitched { height: 0, .. }
                if from_hip_7() => Ok(()),
            resource => texture.set(create_texture(resource, sampling, view.cast().read().ok())?),
        }
    };
    hipCreateSurfaceObject(surface: Out<ObjectHandle>, resource: In<hipResourceDesc>) =>
        surface.set_with(|| create_surface(&resource.read()?));
    #[skipped_in_child]
    hipDestroySurfaceObject(surface: ObjectHandle) => object::destroy_surface(surface);
    #[skipped_in_child]
    hipTexObjectDestroy,
    hipDestroyTextureObject(object: ObjectHandle) => object::destroy(object);

    hipGetTextureObjectResourceDesc(resource: Out<hipResourceDesc>, texture: ObjectHandle) =>
        resource.set(texture.get()?.resource.describe());
    hipGetTextureObjectTextureDesc(sampling: Out<hipTextureDesc>, texture: ObjectHandle) =>
        sampling.set(texture.get()?.sampling);
    hipGetTextureObjectResourceViewDesc(view: Out<hipResourceViewDesc>, texture: ObjectHandle) =>
        view.set(texture.get()?.view);
    hipTexObjectGetResourceDesc(resource: Out<HIP_RESOURCE_DESC>, texture: ObjectHandle) =>
        resource.set(driver::describe_resource(texture.get()?.resource)?);
    hipTexObjectGetTextureDesc(sampling: Out<HIP_TEXTURE_DESC>, texture: ObjectHandle) =>
        sampling.set(driver::describe_sampling(&texture.get()?.sampling));
    hipTexObjectGetResourceViewDesc(view: Out<HIP_RESOURCE_VIEW_DESC>, texture: ObjectHandle) =>
        view.set(driver::describe_view(&texture.get()?.view));
    hipDeviceGetTexture1DLinearMaxWidth(width: Out<usize>, channels: Channels, id: c_int) => {
        let hipChannelFormatDesc { x, y, z, w, .. } = width.required().and(channels.read())?;
        let most = if device(id)?.hardware.has_images() { LARGEST_BUFFER } else { 0 };
        let texel = [x, y, z, w].map(i64::from).iter().sum::<i64>() as usize / 8;
        width.set(most.checked_div(texel).ok_or(Error::InvalidValue)?)
    };

    hipGetTextureReference(reference: Out<Address>, symbol: Address) => reference.set(symbol);
    hipModuleGetTexRef(reference: Out<Address>, module: ModuleHandle, name: Text) =>
        reference.set_with(|| reference::in_module(module, name.name()?));

    hipBindTexture(
        offset: Out<usize>, reference: Reference, start: Address, channels: Channels, size: usize
    ) => {
        reference.check_binding(start)?;
        reference.bind_linear(offset, start, channels.read()?, size)
    };
    hipTexRefSetAddress(offset: Out<usize>, reference: Reference, start: Address, size: usize) =>
        reference.bind_linear(offset, start, reference.channels()?, size);
    hipBindTexture2D(
        offset: Out<usize>, reference: Reference, start: Address, channels: Channels, width: usize,
        height: usize, pitch: usize
    ) => {
        if from_hip_7() {
            ensure(!reference.is_null(), Error::Unknown)?;
        }
        reference.check_binding(start)?;
        valid(pitch > 0)?;
        reference.bind_pitched(offset, Layout::planar(start, pitch), channels.read()?, [width, height])
    };
    hipTexRefSetAddress2D(
        reference: Reference, description: In<HIP_ARRAY_DESCRIPTOR>, start: Address, pitch: usize
    ) => {
        let it = description.read()?;
        let (channels, size) = (Format::channels_of(it.Format, it.NumChannels), [it.Width, it.Height]);
        reference.bind_pitched(Out::NULL, Layout::planar(start, pitch), channels, size)
    };
    hipBindTextureToArray(reference: Reference, array: ArrayHandle, channels: Channels) =>
        reference.bind_array(array, Format::from_channels(channels.read()?)?);
    hipTexRefSetArray(reference: Reference, array: ArrayHandle, flags: c_uint) => {
        valid(flags == HIP_TRSA_OVERRIDE_FORMAT)?;
        reference.adopt_array(array)
    };
    hipUnbindTexture(reference: Reference) => reference.unbind();
    hipGetTextureAlignmentOffset(offset: Out<usize>, reference: Reference) => {
        ensure(!reference.is_null(), invalid_or_since_hip_7(Error::InvalidTexture))?;
        offset.set(reference.extras()?.offset)
    };

    hipTexRefGetAddress(start: Out<Address>, reference: Reference) => {
        start.set(match reference.resource()? {
            Resource::Linear { start, .. } => start,
            Resource::Pitched { rows, .. } => rows.start,
            Resource::Array(_) => return Err(Error::InvalidValue),
        })
    };
    hipTexRefGetArray(out: Out<ArrayHandle>, reference: Reference) => {
        let Resource::Array(array) = reference.resource()? else { return Err(Error::InvalidValue) };
        out.set(array)
    };

    hipTexRefGetAddressMode(mode: Out<c_uint>, reference: Reference, number: c_int) =>
        mode.set(reference.read()?.addressMode[axis(number, 2)?]);
    hipTexRefSetAddressMode(reference: Reference, number: c_int, mode: c_uint) =>
        axis(number, 3).and_then(|axis| reference.change(|it| it.addressMode[axis] = mode));
    hipTexRefGetBorderColor(colour: Out<[f32; 4]>, reference: Reference) =>
        colour.set(reference.extras()?.border);
    hipTexRefSetBorderColor(reference: Reference, colour: In<[f32; 4]>) =>
        colour.read().and_then(|colour| reference.change_extras(|it| it.border = colour));
    hipTexRefGetFilterMode(mode: Out<c_uint>, reference: Reference) =>
        mode.set(reference.read()?.filterMode);
    hipTexRefSetFilterMode(reference: Reference, mode: c_uint) =>
        reference.change(|it| it.filterMode = mode);
    hipTexRefGetFlags(flags: Out<c_uint>, reference: Reference) =>
        flags.set(driver::flags(&driver::reference_sampling(&reference.read()?)));
    hipTexRefSetFlags(reference: Reference, flags: c_uint) => reference.set_flags(flags);
    hipTexRefGetFormat(
        component: Out<hipArray_Format>, channels: Out<c_int>, reference: Reference
    ) => reference.read().and_then(|it| component.set(it.format).and(channels.set(it.numChannels)));
    hipTexRefSetFormat(reference: Reference, component: hipArray_Format, channels: c_int) =>
        reference.change(|it| (it.format, it.numChannels) = (component, channels));
    hipTexRefGetMaxAnisotropy(ratio: Out<c_uint>, reference: Reference) =>
        ratio.set(reference.read()?.maxAnisotropy);
    hipTexRefSetMaxAnisotropy(reference: Reference, ratio: c_uint) =>
        reference.change(|it| it.maxAnisotropy = ratio);
    hipTexRefGetMipmapFilterMode(mode: Out<c_uint>, reference: Reference) =>
        mode.set(reference.read()?.mipmapFilterMode);
    hipTexRefSetMipmapFilterMode(reference: Reference, mode: c_uint) =>
        reference.change(|it| it.mipmapFilterMode = mode);
    hipTexRefGetMipmapLevelBias(bias: Out<f32>, reference: Reference) =>
        bias.set(reference.read()?.mipmapLevelBias);
    hipTexRefSetMipmapLevelBias(reference: Reference, bias: f32) =>
        reference.change(|it| it.mipmapLevelBias = bias);
    hipTexRefGetMipmapLevelClamp(low: Out<f32>, high: Out<f32>, reference: Reference) => {
        let it = reference.read()?;
        low.set(it.minMipmapLevelClamp).and(high.set(it.maxMipmapLevelClamp))
    };
    hipTexRefSetMipmapLevelClamp(reference: Reference, low: f32, high: f32) =>
        reference.change(|it| (it.minMipmapLevelClamp, it.maxMipmapLevelClamp) = (low, high));
}

plain_exports! {
    __hipRegisterSurface,
    __hipRegisterTexture(binary: FatBinaryHandle, key: Address, name: Text, ..) -> () =>
        HIP.registry.register(binary, key, name, SymbolKind::Variable),
        else ();
}

// AMD's runtime has no mipmaps on Linux either, but looks at these calls' arguments first.
unbuilt! {
    hipBindTextureToMipmappedArray(reference: Reference, array: Address, ..) =>
        reference.check_declared().and(array.non_null());
    hipTexRefSetMipmappedArray(reference: Reference, array: Address, ..) =>
        reference.read().and(array.non_null());
    hipTexRefGetMipMappedArray(..) =>
        super::entry::unbuilt::<()>("hipTexRefGetMipMappedArray").map_err(|_| Error::InvalidValue);
}
