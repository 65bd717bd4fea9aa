"""A region's shaders as one run of bytes, and the pipelines that `load` makes of it."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from ctypes import c_uint32 as u32
from ctypes import c_void_p as pointer
from ctypes import sizeof

from ir import api
from ir.backends.gpu.device import NULL, i32, i64
from ir.backends.vulkan import structures as vk
from ir.backends.vulkan.handle import VulkanHandle
from ir.backends.vulkan.records import Record, structure

Entry = structure(
    "Entry", start=u32, length=u32, buffers=u32, sizes=u32, threads=u32, shared_bytes=u32, integer_widths=u32
)
"""Where a kernel's code lies in the image, and what it needs of a device. The image starts with one for each kernel."""
Loaded = structure("Loaded", shader=pointer, set_layout=pointer, layout=pointer, pipeline=pointer)

_LIMITS = (
    ("threads", "maxComputeWorkGroupInvocations", "threads in a work-group", "work_group_size"),
    ("threads", "maxComputeWorkGroupSize", "threads in a work-group", "work_group_size"),
    ("shared_bytes", "maxComputeSharedMemorySize", "bytes of shared memory", "local_memory"),
    ("buffers", "maxPerStageDescriptorStorageBuffers", "storage buffers", "storage_buffers"),
)


def pack(kernels: Mapping[api.gpu.Kernel, str]) -> bytes:
    shaders, entries, start = api.gpu.to_spirv(kernels), [], len(kernels) * sizeof(Entry)
    for kernel, name in kernels.items():
        code, widths = shaders[name]
        shared = sum(array.size * array.element.byte_size for array in kernel.shared)
        needs = len(kernel.parameters), len(kernel.sizes), kernel.threads, shared, sum(widths)
        entries.append(bytes(Entry(start, len(code), *needs)))
        start += len(code)
    return b"".join([*entries, *(shaders[name].code for name in kernels.values())])


def unpack(image: bytes, count: int) -> Iterator[bytes]:
    """Each kernel's SPIR-V."""
    return (image[entry.start : entry.start + entry.length] for entry in (Entry * count).from_buffer_copy(image))


def _check_needs(handle: VulkanHandle, entry: Record) -> None:
    """The kernels may have been compiled for another device. Vulkan itself would not say so, but go wrong."""
    code = handle.code

    def refuse_if(condition: str, template: str, *arguments: str) -> None:
        with code.when(condition):
            handle.explain(template, *arguments)
        code.fail_if(condition, i32(vk.FEATURE_NOT_PRESENT))

    for need, limit, what, option in _LIMITS:
        needed, most = entry[need], handle.own[f"properties.limits.{limit}"]
        advice = f"a kernel needs %u {what}, and this device allows %u; compile with a lower option '{option}'"
        refuse_if(code.compare("ugt", needed, most), advice, needed, most)
    lacking = code.binary("and", entry["integer_widths"], code.binary("xor", handle.own["integer_widths"], i32(-1)))
    narrowest = code.binary("and", lacking, code.binary("sub", i32(0), lacking))
    advice = "a kernel needs integers of %u bits, which this device lacks; compile with the option 'int%u' false"
    refuse_if(code.compare("ne", lacking, i32(0)), advice, narrowest, narrowest)


def load(handle: VulkanHandle, image: str, entry: Record, name: str, loaded: Record) -> None:
    code = handle.code
    _check_needs(handle, entry)
    words = code.advance(image, entry.wide("start"))
    shader = Record.new(code, vk.ShaderModule, codeSize=entry.wide("length"), pCode=words)
    handle.create("ShaderModule", shader, loaded.address("shader"))
    _make_layouts(handle, entry, loaded)
    wanted = Record.new(code, vk.Pipeline, layout=loaded["layout"])
    wanted.part("stage").set(sType=vk.Stage.tag, stage=vk.SHADER_STAGE_COMPUTE, module=loaded["shader"], pName=name)
    code.check(
        "vkCreateComputePipelines", handle.device, NULL, i32(1), wanted.pointer, NULL, loaded.address("pipeline")
    )


def _make_layouts(handle: VulkanHandle, entry: Record, loaded: Record) -> None:
    code, stage = handle.code, vk.SHADER_STAGE_COMPUTE
    bindings = Record.new(code, vk.Binding, count=api.gpu.MOST_PARAMETERS)
    with code.repeat(entry.wide("buffers")) as number:
        kind = vk.DESCRIPTOR_STORAGE_BUFFER
        bindings.at(number).set(binding=number, descriptorType=kind, descriptorCount=1, stageFlags=stage)
    wanted = Record.new(code, vk.SetLayout, bindingCount=entry["buffers"], pBindings=bindings)
    handle.create("DescriptorSetLayout", wanted, loaded.address("set_layout"))
    size = code.binary("mul", code.binary("add", entry.wide("sizes"), i64(1)), i64(4))
    constants = Record.new(code, vk.PushConstants, stageFlags=stage, size=size)
    wanted = Record.new(code, vk.PipelineLayout, setLayoutCount=1, pSetLayouts=loaded.address("set_layout"))
    wanted.set(pushConstantRangeCount=1, pPushConstantRanges=constants)
    handle.create("PipelineLayout", wanted, loaded.address("layout"))


def unload(handle: VulkanHandle, loaded: Record) -> None:
    handle.destroy("Pipeline", loaded["pipeline"])
    handle.destroy("PipelineLayout", loaded["layout"])
    handle.destroy("DescriptorSetLayout", loaded["set_layout"])
    handle.destroy("ShaderModule", loaded["shader"])
