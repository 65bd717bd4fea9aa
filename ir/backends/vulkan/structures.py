"""The structures and constants of Vulkan 1.2 that the back end uses, under the names of `vulkan_core.h`."""

from __future__ import annotations

import ctypes
from ctypes import c_uint32 as u32
from ctypes import c_uint64 as u64
from ctypes import c_void_p as pointer

from ir.backends.vulkan.records import Layout, structure

VERSION_1_2 = 1 << 22 | 2 << 12

QUEUE_COMPUTE = 0x2
MEMORY_DEVICE_LOCAL, MEMORY_HOST_VISIBLE, MEMORY_HOST_COHERENT, MEMORY_HOST_CACHED = 0x1, 0x2, 0x4, 0x8
USAGE_TRANSFER_SRC, USAGE_TRANSFER_DST, USAGE_STORAGE_BUFFER = 0x1, 0x2, 0x20
DESCRIPTOR_STORAGE_BUFFER = 7
SHADER_STAGE_COMPUTE = 0x20
BIND_POINT_COMPUTE = 1
POOL_RESET_COMMAND_BUFFER = 0x2
LEVEL_PRIMARY, LEVEL_SECONDARY = 0, 1
ONE_TIME_SUBMIT, SIMULTANEOUS_USE = 0x1, 0x4
STAGE_COMPUTE_SHADER, STAGE_TRANSFER, STAGE_HOST = 0x800, 0x1000, 0x4000
ACCESS_SHADER_READ, ACCESS_SHADER_WRITE = 0x20, 0x40
ACCESS_TRANSFER_READ, ACCESS_TRANSFER_WRITE, ACCESS_HOST_READ = 0x800, 0x1000, 0x2000
DEVICE_OTHER, DEVICE_INTEGRATED_GPU, DEVICE_DISCRETE_GPU, DEVICE_VIRTUAL_GPU, DEVICE_CPU = range(5)

OUT_OF_HOST_MEMORY, OUT_OF_DEVICE_MEMORY, INITIALIZATION_FAILED = -1, -2, -3
FEATURE_NOT_PRESENT, INCOMPATIBLE_DRIVER = -8, -9


def _tagged(name: str, tag: int, /, **fields: type) -> Layout:
    return structure(name, tag, sType=u32, pNext=pointer, **fields)


def _excerpt(name: str, size: int, tag: int | None = None, /, **offsets: int) -> Layout:
    """A long structure, of which only some fields of 32 bits are used. They are given in order."""
    fields: dict[str, type] = {} if tag is None else {"sType": u32, "pNext": pointer}
    end = 8 * len(fields)
    for field, offset in offsets.items():
        fields |= {f"_before_{field}": ctypes.c_byte * (offset - end), field: u32}
        end = offset + 4
    return structure(name, tag, **fields, _rest=ctypes.c_byte * (size - end))


# fmt: off
Application = _tagged(
    "VkApplicationInfo", 0, pApplicationName=pointer, applicationVersion=u32, pEngineName=pointer, engineVersion=u32,
    apiVersion=u32,
)
Instance = _tagged(
    "VkInstanceCreateInfo", 1, flags=u32, pApplicationInfo=pointer, enabledLayerCount=u32, ppEnabledLayerNames=pointer,
    enabledExtensionCount=u32, ppEnabledExtensionNames=pointer,
)
Limits = _excerpt(
    "VkPhysicalDeviceLimits", 504, maxStorageBufferRange=28, maxPerStageDescriptorStorageBuffers=76,
    maxComputeSharedMemorySize=216, maxComputeWorkGroupInvocations=232, maxComputeWorkGroupSize=236,
)
Properties = structure(
    "VkPhysicalDeviceProperties", apiVersion=u32, driverVersion=u32, vendorID=u32, deviceID=u32, deviceType=u32,
    deviceName=ctypes.c_char * 256, pipelineCacheUUID=ctypes.c_byte * 16, _alignment=u64 * 0, limits=Limits,
    sparseProperties=u32 * 5,
)
Properties2 = _tagged("VkPhysicalDeviceProperties2", 1000059001, properties=Properties)
FloatControls = _excerpt(
    "VkPhysicalDeviceFloatControlsProperties", 88, 1000197000, shaderSignedZeroInfNanPreserveFloat32=28
)
Features = _excerpt("VkPhysicalDeviceFeatures", 220, shaderInt64=160, shaderInt16=164)
Features2 = _tagged("VkPhysicalDeviceFeatures2", 1000059000, features=Features)
Features11 = _excerpt("VkPhysicalDeviceVulkan11Features", 64, 49, storageBuffer16BitAccess=16)
Features12 = _excerpt("VkPhysicalDeviceVulkan12Features", 208, 51, storageBuffer8BitAccess=24, shaderInt8=48)
QueueFamily = _excerpt("VkQueueFamilyProperties", 24, queueFlags=0)
Queue = _tagged("VkDeviceQueueCreateInfo", 2, flags=u32, queueFamilyIndex=u32, queueCount=u32, pQueuePriorities=pointer)
Device = _tagged(
    "VkDeviceCreateInfo", 3, flags=u32, queueCreateInfoCount=u32, pQueueCreateInfos=pointer, enabledLayerCount=u32,
    ppEnabledLayerNames=pointer, enabledExtensionCount=u32, ppEnabledExtensionNames=pointer, pEnabledFeatures=pointer,
)

MemoryType = structure("VkMemoryType", propertyFlags=u32, heapIndex=u32)
MemoryProperties = structure(
    "VkPhysicalDeviceMemoryProperties", memoryTypeCount=u32, memoryTypes=MemoryType * 32, memoryHeapCount=u32,
    memoryHeaps=u64 * 32,
)
Buffer = _tagged(
    "VkBufferCreateInfo", 12, flags=u32, size=u64, usage=u32, sharingMode=u32, queueFamilyIndexCount=u32,
    pQueueFamilyIndices=pointer,
)
MemoryRequirements = structure("VkMemoryRequirements", size=u64, alignment=u64, memoryTypeBits=u32)
Memory = _tagged("VkMemoryAllocateInfo", 5, allocationSize=u64, memoryTypeIndex=u32)
BufferCopy = structure("VkBufferCopy", srcOffset=u64, dstOffset=u64, size=u64)

CommandPool = _tagged("VkCommandPoolCreateInfo", 39, flags=u32, queueFamilyIndex=u32)
CommandBuffers = _tagged("VkCommandBufferAllocateInfo", 40, commandPool=pointer, level=u32, commandBufferCount=u32)
Inheritance = _excerpt("VkCommandBufferInheritanceInfo", 56, 41)
Begin = _tagged("VkCommandBufferBeginInfo", 42, flags=u32, pInheritanceInfo=pointer)
MemoryBarrier = _tagged("VkMemoryBarrier", 46, srcAccessMask=u32, dstAccessMask=u32)
Submit = _tagged(
    "VkSubmitInfo", 4, waitSemaphoreCount=u32, pWaitSemaphores=pointer, pWaitDstStageMask=pointer,
    commandBufferCount=u32, pCommandBuffers=pointer, signalSemaphoreCount=u32, pSignalSemaphores=pointer,
)

ShaderModule = _tagged("VkShaderModuleCreateInfo", 16, flags=u32, codeSize=u64, pCode=pointer)
Binding = structure(
    "VkDescriptorSetLayoutBinding", binding=u32, descriptorType=u32, descriptorCount=u32, stageFlags=u32,
    pImmutableSamplers=pointer,
)
SetLayout = _tagged("VkDescriptorSetLayoutCreateInfo", 32, flags=u32, bindingCount=u32, pBindings=pointer)
PushConstants = structure("VkPushConstantRange", stageFlags=u32, offset=u32, size=u32)
PipelineLayout = _tagged(
    "VkPipelineLayoutCreateInfo", 30, flags=u32, setLayoutCount=u32, pSetLayouts=pointer, pushConstantRangeCount=u32,
    pPushConstantRanges=pointer,
)
Stage = _tagged(
    "VkPipelineShaderStageCreateInfo", 18, flags=u32, stage=u32, module=pointer, pName=pointer,
    pSpecializationInfo=pointer,
)
Pipeline = _tagged(
    "VkComputePipelineCreateInfo", 29, flags=u32, stage=Stage, layout=pointer, basePipelineHandle=pointer,
    basePipelineIndex=u32,
)

PoolSize = structure("VkDescriptorPoolSize", type=u32, descriptorCount=u32)
DescriptorPool = _tagged(
    "VkDescriptorPoolCreateInfo", 33, flags=u32, maxSets=u32, poolSizeCount=u32, pPoolSizes=pointer
)
DescriptorSets = _tagged(
    "VkDescriptorSetAllocateInfo", 34, descriptorPool=pointer, descriptorSetCount=u32, pSetLayouts=pointer
)
BufferRange = structure("VkDescriptorBufferInfo", buffer=pointer, offset=u64, range=u64)
DescriptorWrite = _tagged(
    "VkWriteDescriptorSet", 35, dstSet=pointer, dstBinding=u32, dstArrayElement=u32, descriptorCount=u32,
    descriptorType=u32, pImageInfo=pointer, pBufferInfo=pointer, pTexelBufferView=pointer,
)
# fmt: on

INTEGER_FEATURES = {
    8: ((Features12, "shaderInt8"), (Features12, "storageBuffer8BitAccess")),
    16: ((Features2, "features.shaderInt16"), (Features11, "storageBuffer16BitAccess")),
    32: (),
    64: ((Features2, "features.shaderInt64"),),
}
"""What a device needs, to compute on integers of each width and to keep them in buffers."""
