"""What the back end knows of Vulkan and of SPIR-V, against Khronos's headers."""

import ctypes
import re
import subprocess
from pathlib import Path

import pytest

from ir.backends.vulkan import structures
from ir.backends.vulkan.device import VulkanDevice
from ir.codegen.spirv import words

HEADERS = ("vulkan/vulkan_core.h", "spirv/unified1/spirv.h", "spirv/unified1/GLSL.std.450.h")
INCLUDES = "".join(f"#include <{header}>\n" for header in HEADERS)

pytestmark = pytest.mark.skipif(
    not all(Path("/usr/include", header).exists() for header in HEADERS), reason="needs libvulkan-dev and spirv-headers"
)


def assert_in_c(facts):
    source = INCLUDES + "".join(f'_Static_assert({fact}, "{fact}");\n' for fact in facts)
    done = subprocess.run(["cc", "-fsyntax-only", "-xc", "-"], input=source, text=True, capture_output=True)
    assert facts and done.returncode == 0, done.stderr


def test_structures():
    facts = []
    for layout in vars(structures).values():
        if isinstance(layout, type) and issubclass(layout, ctypes.Structure):
            name = layout.__name__
            facts.append(f"sizeof({name}) == {ctypes.sizeof(layout)}")
            fields = [field for field, _ in layout._fields_ if not field.startswith("_")]
            facts += [f"offsetof({name}, {field}) == {getattr(layout, field).offset}" for field in fields]
            if layout.tag is not None:
                spelled = re.sub(r"(?<=[a-z])(?=[A-Z\d])|(?<=\d)(?=[A-Z\d])", "_", name[2:]).upper()
                facts.append(f"VK_STRUCTURE_TYPE_{spelled} == {layout.tag}")
    assert_in_c(facts)


def test_spirv_numbers():
    prefixes = {words.Code: "SpvOp", words.Glsl: "GLSLstd450"}
    others = words.Capability, words.ExecutionMode, words.StorageClass, words.Decoration, words.BuiltIn
    prefixes |= {kind: f"Spv{kind.__name__}" for kind in others}
    assert_in_c([f"{prefix}{each.name} == {each.value}" for kind, prefix in prefixes.items() for each in kind])


def test_calls():
    """Each has the header's result, and arguments of the same widths."""
    header = subprocess.check_output(["cc", "-E", "-P", "-xc", "-"], input=INCLUDES, text=True)
    narrow = r"\s*(uint32_t|Vk\w+Flags|VkPipelineBindPoint) +\w+"
    declared = {
        name: (result == "void", [bool(re.fullmatch(narrow, one)) for one in parameters.split(",")])
        for result, name, parameters in re.findall(r"(\w+)\s+(vk\w+)\(([^()]*)\);", header)
    }
    called = {
        name: (result == "void", [type == "i32" for type in types.split(", ")])
        for result, name, types in re.findall(r'declare (\w+) @"(vk\w+)"\((.*)\)', VulkanDevice().driver().text)
    }
    assert "vkCmdDispatch" in called and called == {name: declared[name] for name in called}
