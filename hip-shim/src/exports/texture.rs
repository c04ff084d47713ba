//! Textures and surfaces.

use std::ffi::{c_int, c_uint};

use wavehost_abi::hip::*;

use super::unbuilt;
use crate::code::dynamic::ModuleHandle;
use crate::code::registry::FatBinaryHandle;
use crate::error::{Error, ensure, valid};
use crate::ffi::{Address, In, Out, Text};
use crate::platform::device;
use crate::release::Release;
use crate::texture::array::ArrayHandle;
use crate::texture::object::{ObjectHandle, check_arguments, create_surface, create_texture};
use crate::texture::reference::{self, Reference, axis};
use crate::texture::{Format, LARGEST_BUFFER, Resource, driver, invalid_or_since_hip_7};
use crate::transfer::Layout;

type Channels = In<hipChannelFormatDesc>;

exports! {
    "hip_4.2" hipCreateTextureObject(
        texture: Out<ObjectHandle>, resource: In<hipResourceDesc>, sampling: In<hipTextureDesc>,
        view: In<hipResourceViewDesc>
    ) => {
        check_arguments(texture.is_null() || resource.is_null() || sampling.is_null())?;
        let resource = Resource::read(&resource.read()?)?;
        texture.set(create_texture(resource, sampling.read()?, view.read().ok())?)
    };
    // The driver's form of a view begins with the other form. HIP 7 makes nothing of an empty plane.
    "hip_4.2" hipTexObjectCreate(
        texture: Out<ObjectHandle>, resource: In<HIP_RESOURCE_DESC>,
        sampling: In<HIP_TEXTURE_DESC>, view: In<hipResourceViewDesc>
    ) => {
        let sampling = driver::read_sampling(&texture.required().and(sampling.read())?);
        match driver::read_resource(&resource.read()?)? {
            Resource::Pitched { width: 0, .. } | Resource::Pitched { height: 0, .. }
                if Release::current() >= Release::Hip7 => Ok(()),
            resource => texture.set(create_texture(resource, sampling, view.read().ok())?),
        }
    };
    "hip_4.2" _Z22hipCreateSurfaceObjectPP13__hip_surfacePK15hipResourceDesc,
    "hip_4.2" hipCreateSurfaceObject(surface: Out<ObjectHandle>, resource: In<hipResourceDesc>) =>
        surface.set_with(|| create_surface(&resource.read()?));
    "hip_4.2" _Z23hipDestroySurfaceObjectP13__hip_surface,
    "hip_4.2" hipDestroySurfaceObject(surface: ObjectHandle) => surface.destroy_surface();
    "hip_4.2" hipTexObjectDestroy,
    "hip_4.2" hipDestroyTextureObject(object: ObjectHandle) => object.destroy();

    "hip_4.2" hipGetTextureObjectResourceDesc(
        resource: Out<hipResourceDesc>, texture: ObjectHandle
    ) => resource.set(texture.get()?.resource.describe());
    "hip_4.2" hipGetTextureObjectTextureDesc(
        sampling: Out<hipTextureDesc>, texture: ObjectHandle
    ) => sampling.set(texture.get()?.sampling);
    "hip_4.2" hipGetTextureObjectResourceViewDesc(
        view: Out<hipResourceViewDesc>, texture: ObjectHandle
    ) => view.set(texture.get()?.view);
    "hip_4.2" hipTexObjectGetResourceDesc(
        resource: Out<HIP_RESOURCE_DESC>, texture: ObjectHandle
    ) => resource.set(driver::describe_resource(texture.get()?.resource)?);
    "hip_4.2" hipTexObjectGetTextureDesc(sampling: Out<HIP_TEXTURE_DESC>, texture: ObjectHandle) =>
        sampling.set(driver::describe_sampling(&texture.get()?.sampling));
    "hip_4.2" hipTexObjectGetResourceViewDesc(
        view: Out<HIP_RESOURCE_VIEW_DESC>, texture: ObjectHandle
    ) => view.set(driver::describe_view(&texture.get()?.view));
    "hip_4.2" hipDeviceGetTexture1DLinearMaxWidth(
        width: Out<usize>, channels: Channels, id: c_int
    ) => {
        let hipChannelFormatDesc { x, y, z, w, .. } = width.required().and(channels.read())?;
        let most = if device(id)?.hardware.has_images() { LARGEST_BUFFER } else { 0 };
        let texel = [x, y, z, w].map(i64::from).iter().sum::<i64>() as usize / 8;
        width.set(most.checked_div(texel).ok_or(Error::InvalidValue)?)
    };

    "hip_4.2" hipGetTextureReference(reference: Out<Address>, symbol: Address) =>
        reference.set(symbol);
    "hip_4.2" hipModuleGetTexRef(reference: Out<Address>, module: ModuleHandle, name: Text) =>
        reference.set_with(|| reference::in_module(module, name.name()?));

    "hip_4.2" hipBindTexture(
        offset: Out<usize>, reference: Reference, start: Address, channels: Channels, size: usize
    ) => {
        reference.check_binding(start)?;
        reference.bind_linear(offset, start, channels.read()?, size)
    };
    "hip_4.2" hipTexRefSetAddress(
        offset: Out<usize>, reference: Reference, start: Address, size: usize
    ) => reference.bind_linear(offset, start, reference.channels()?, size);
    "hip_4.2" hipBindTexture2D(
        offset: Out<usize>, reference: Reference, start: Address, channels: Channels, width: usize,
        height: usize, pitch: usize
    ) => {
        if Release::current() >= Release::Hip7 {
            ensure(!reference.is_null(), Error::Unknown)?;
        }
        reference.check_binding(start)?;
        valid(pitch > 0)?;
        reference.bind_pitched(offset, Layout::planar(start, pitch), channels.read()?, [width, height])
    };
    "hip_4.2" hipTexRefSetAddress2D(
        reference: Reference, description: In<HIP_ARRAY_DESCRIPTOR>, start: Address, pitch: usize
    ) => {
        let it = description.read()?;
        let (channels, size) = (Format::channels_of(it.Format, it.NumChannels), [it.Width, it.Height]);
        reference.bind_pitched(Out::NULL, Layout::planar(start, pitch), channels, size)
    };
    "hip_4.2" hipBindTextureToArray(reference: Reference, array: ArrayHandle, channels: Channels) =>
        reference.bind_array(array, Format::from_channels(channels.read()?)?);
    "hip_4.2" hipTexRefSetArray(reference: Reference, array: ArrayHandle, flags: c_uint) => {
        valid(flags == HIP_TRSA_OVERRIDE_FORMAT)?;
        reference.adopt_array(array)
    };
    "hip_4.2" hipUnbindTexture(reference: Reference) => reference.unbind();
    "hip_4.2" hipGetTextureAlignmentOffset(offset: Out<usize>, reference: Reference) => {
        ensure(!reference.is_null(), invalid_or_since_hip_7(Error::InvalidTexture))?;
        offset.set(reference.extras()?.offset)
    };

    "hip_4.2" hipTexRefGetAddress(start: Out<Address>, reference: Reference) => {
        start.set(match reference.resource()? {
            Resource::Linear { start, .. } => start,
            Resource::Pitched { rows, .. } => rows.start,
            Resource::Array(_) => return Err(Error::InvalidValue),
        })
    };
    "hip_4.2" hipTexRefGetArray(out: Out<ArrayHandle>, reference: Reference) => {
        let Resource::Array(array) = reference.resource()? else { return Err(Error::InvalidValue) };
        out.set(array)
    };

    "hip_4.2" hipTexRefGetAddressMode(mode: Out<c_uint>, reference: Reference, number: c_int) =>
        mode.set(reference.read()?.addressMode[axis(number, 2)?]);
    "hip_4.2" hipTexRefSetAddressMode(reference: Reference, number: c_int, mode: c_uint) =>
        axis(number, 3).and_then(|axis| reference.change(|it| it.addressMode[axis] = mode));
    "hip_4.2" hipTexRefGetBorderColor(colour: Out<[f32; 4]>, reference: Reference) =>
        colour.set(reference.extras()?.border);
    "hip_4.2" hipTexRefSetBorderColor(reference: Reference, colour: In<[f32; 4]>) =>
        colour.read().and_then(|colour| reference.change_extras(|it| it.border = colour));
    "hip_4.2" hipTexRefGetFilterMode(mode: Out<c_uint>, reference: Reference) =>
        mode.set(reference.read()?.filterMode);
    "hip_4.2" hipTexRefSetFilterMode(reference: Reference, mode: c_uint) =>
        reference.change(|it| it.filterMode = mode);
    "hip_4.2" hipTexRefGetFlags(flags: Out<c_uint>, reference: Reference) =>
        flags.set(driver::flags(&driver::reference_sampling(&reference.read()?)));
    "hip_4.2" hipTexRefSetFlags(reference: Reference, flags: c_uint) => reference.set_flags(flags);
    "hip_4.2" hipTexRefGetFormat(
        component: Out<hipArray_Format>, channels: Out<c_int>, reference: Reference
    ) => reference.read().and_then(|it| component.set(it.format).and(channels.set(it.numChannels)));
    "hip_4.2" hipTexRefSetFormat(
        reference: Reference, component: hipArray_Format, channels: c_int
    ) => reference.change(|it| (it.format, it.numChannels) = (component, channels));
    "hip_4.2" hipTexRefGetMaxAnisotropy(ratio: Out<c_uint>, reference: Reference) =>
        ratio.set(reference.read()?.maxAnisotropy);
    "hip_4.2" hipTexRefSetMaxAnisotropy(reference: Reference, ratio: c_uint) =>
        reference.change(|it| it.maxAnisotropy = ratio);
    "hip_4.2" hipTexRefGetMipmapFilterMode(mode: Out<c_uint>, reference: Reference) =>
        mode.set(reference.read()?.mipmapFilterMode);
    "hip_4.2" hipTexRefSetMipmapFilterMode(reference: Reference, mode: c_uint) =>
        reference.change(|it| it.mipmapFilterMode = mode);
    "hip_4.2" hipTexRefGetMipmapLevelBias(bias: Out<f32>, reference: Reference) =>
        bias.set(reference.read()?.mipmapLevelBias);
    "hip_4.2" hipTexRefSetMipmapLevelBias(reference: Reference, bias: f32) =>
        reference.change(|it| it.mipmapLevelBias = bias);
    "hip_4.2" hipTexRefGetMipmapLevelClamp(low: Out<f32>, high: Out<f32>, reference: Reference) => {
        let it = reference.read()?;
        low.set(it.minMipmapLevelClamp).and(high.set(it.maxMipmapLevelClamp))
    };
    "hip_4.2" hipTexRefSetMipmapLevelClamp(reference: Reference, low: f32, high: f32) =>
        reference.change(|it| (it.minMipmapLevelClamp, it.maxMipmapLevelClamp) = (low, high));
}

plain_exports! {
    "hip_4.2" __hipRegisterSurface,
    "hip_4.2" __hipRegisterTexture(binary: FatBinaryHandle, key: Address, name: Text) -> () =>
        binary.register_variable(key, name),
        else ();
}

// AMD's runtime has no mipmaps on Linux either, but looks at these calls' arguments first.
exports! {
    "hip_4.2" hipBindTextureToMipmappedArray(reference: Reference, array: Address) => {
        reference.check_declared().and(array.non_null())?;
        unbuilt("hipBindTextureToMipmappedArray")
    };
    "hip_4.2" hipTexRefSetMipmappedArray(reference: Reference, array: Address) =>
        reference.read().and(array.non_null()).and_then(|_| unbuilt("hipTexRefSetMipmappedArray"));
    "hip_4.2" hipTexRefGetMipMappedArray() =>
        unbuilt("hipTexRefGetMipMappedArray").map_err(|_| Error::InvalidValue);
}
