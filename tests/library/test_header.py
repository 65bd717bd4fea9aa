"""`NAME.h`: what it says, and that any C or C++ compiler takes it, whatever the model's names are."""

import re

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.c_programs import STRICT, Library, Program, run_command
from support.effort import effort
from support.small_models import two_lookups
from support.tflite_models import Model

from ir.codegen.c.names import identifiers, macro_stem
from ir.codegen.library.header import Declarations, header
from ir.support.interface import CallerPool, DeviceInstance, Interface, Site, Tensor

LANGUAGES = (("cc", "-x", "c", "-std=c99"), ("cc", "-x", "c", "-std=gnu11"), ("c++", "-x", "c++", "-std=c++11"))
AWKWARD = [
    "a:0", "a_0", "A_0", "0x", "int", "class", "_Bool", "__x", "NULL", "EOF", "errno", "linux", "int8_t", "unused",
    "net_inputs", "NET_INPUT_A_0_RANK", "", "\u6a21\u578b", "*/ #error /*", "line\nbreak\\", '"; "', "??/", "%s%n",
    "x" * 3000, "x" * 3001,
]  # fmt: skip
DTYPES = ("bool", "int8", "uint16", "int64", "float16", "bfloat16", "float32", "float64")


def check_compiles(folder, source):
    (folder / "use.c").write_text(source)
    for language in LANGUAGES:
        run_command([*language, *STRICT, "-fsyntax-only", "use.c"], folder)


def interface_with(names):
    shapes = [(2, 3), (), (0,), (-1, 4)]
    tensors = tuple(
        Tensor(name, shapes[at % 4], DTYPES[at % 8], scale=0.5 if at % 8 == 1 else None, zero_point=-128)
        for at, name in enumerate(names)
    )
    pools = tuple(CallerPool(name, "cpu:0", 64, 8) for name in names)
    devices = tuple(DeviceInstance(f"npu:{index}", "npu", ("create", "copy_in", "wait")) for index in (0, 1))
    sites = tuple(Site(-1000 - at, name, name) for at, name in enumerate(names))
    return Interface(tensors, tensors, pools, devices, sites, True, "net_init", "net_run", "net_deinit", "net_packed")


@pytest.mark.parametrize("names", [AWKWARD, []], ids=["awkward", "none"])
def test_any_names_compile_beside_the_system_headers(tmp_path, names):
    (tmp_path / "net.h").write_text(header(Declarations("net", interface_with(names)), "cortex-m4"), "ascii")
    system = "".join(f"#include <{name}.h>\n" for name in ("errno", "inttypes", "math", "stdio", "stdlib"))
    check_compiles(tmp_path, f'{system}#include "net.h"\n#include "net.h"\n')
    check_compiles(tmp_path, '#include "net.h"\n')


def test_messages_keep_their_text(tmp_path):
    names = [name for name in AWKWARD if 0 < len(name) < 100]
    (tmp_path / "net.h").write_text(header(Declarations("net", interface_with(names)), "native"))
    body = 'for (int i = 0; net_error(-1000 - i); i++) printf("%s|", net_error(-1000 - i));'
    (tmp_path / "use.c").write_text(f'#include <stdio.h>\n#include "net.h"\nint main(void) {{ {body} }}\n')
    printed = Program(tmp_path / "use", ["-std=c99", *STRICT, tmp_path / "use.c"]).run().printed
    assert printed == "".join(f"{name}: {name}|" for name in names)


@settings(max_examples=effort(20, 60), derandomize=True, database=None, deadline=None)
@given(
    st.lists(
        st.text("aA_0:2", max_size=4) | st.text("aZ9_ .\xe9", max_size=60) | st.sampled_from(AWKWARD[:-2]), max_size=12
    )
)
def test_fields_and_macros_are_distinct(names):
    fields = identifiers(names)
    assert all(re.fullmatch(r"[A-Za-z][A-Za-z0-9_]*", field) and "__" not in field for field in fields)
    assert len(set(map(macro_stem, fields))) == len(names)


def test_inputs_that_c_cannot_name(tmp_path):
    """A name that is legal already is kept, even from one that comes before it."""
    model = Model(np.float32)
    inputs = [model.input((2,), name=name) for name in ("a:0", "a_0", "0x", "int")]
    model.op("CONCATENATION", inputs, model.tensor((8,), name="*/"))
    library = Library(model.save(tmp_path / "model.tflite"), tmp_path)
    assert re.findall(r"const float \*(\w+);", library.header) == ["a_0_2", "a_0", "n0x", "int_"]
    values = np.arange(8, dtype=np.float32)
    np.testing.assert_array_equal(library.run(*values.reshape(4, 2)).outputs[0], values)


def test_macros_describe_each_tensor_from_cxx(tmp_path):
    model = Model()
    model.dense(model.input((3, 20), scale=0.1, zero_point=-7, name="sound"), 5).name = "scores"
    library = Library(model.save(tmp_path / "model.tflite"), tmp_path, name="ear")
    assert '/* "sound": int8[3, 20], real value = 0.100000001 * (stored + 7) */' in library.header
    (tmp_path / "use.cc").write_text("""
        #include "ear.h"
        constexpr int shape[EAR_INPUT_SOUND_RANK] = EAR_INPUT_SOUND_SHAPE;
        static_assert(shape[0] == 3 && shape[1] == 20 && EAR_INPUT_SOUND_BYTES == 60, "");
        static_assert(EAR_INPUT_SOUND_SCALE == 0.1f && 1-EAR_INPUT_SOUND_ZERO_POINT == 8, "");
        static_assert(EAR_OUTPUT_SCORES_COUNT == 15 && sizeof(ear_outputs) == sizeof(void *), "");
        alignas(EAR_POOL_WORKSPACE_ALIGNMENT) static char workspace[EAR_POOL_WORKSPACE_BYTES];
        int main()
        {
            int8_t x[EAR_INPUT_SOUND_COUNT] = {}, y[EAR_OUTPUT_SCORES_COUNT];
            const ear_inputs inputs = {x};
            const ear_outputs outputs = {y};
            const ear_pools pools = {workspace};
            return ear_init(&pools, NULL) || ear_run(&inputs, &outputs, &pools, NULL) || ear_deinit(&pools, NULL);
        }""")
    run_command(["c++", "-std=c++11", *STRICT, "use.cc", *library.link_arguments, "-o", "use"], tmp_path)
    run_command([tmp_path / "use"])


def test_a_failure_names_its_node(tmp_path):
    library = Library(two_lookups(tmp_path / "model.onnx"), tmp_path)
    with pytest.raises(AssertionError, match=r"run failed with status -1\d{9}: .*place_lookup.* out of range"):
        library.run(np.array([0, 1, 2]), np.array([0, 10, 2]))
