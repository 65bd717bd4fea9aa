"""Runs the tools in a process that passes for another system: `python other_systems.py PLATFORM < commands.json`.

Each command's stdout and stderr go to `N.out` and `N.err`, and the exit statuses to stdout. What the system lacks is
removed only after the libraries have been imported, since those are built for Linux.
"""

import contextlib
import errno
import importlib
import json
import mmap
import os
import platform
import signal
import sys
import warnings

LIBRARIES = "numpy.random ml_dtypes onnx lark xxhash llvmlite.binding tflite subprocess zipfile importlib.metadata"

ONLY_LINUX = {os: "sched_getaffinity sched_setaffinity memfd_create O_TMPFILE", mmap: "MADV_HUGEPAGE"}
ONLY_POSIX = {
    os: "fork register_at_fork pread preadv pwrite getuid geteuid fchmod uname sysconf RTLD_GLOBAL RTLD_NOLOAD",
    mmap: "MAP_PRIVATE MAP_SHARED MAP_ANONYMOUS MAP_ANON PROT_READ PROT_WRITE PROT_EXEC",
    signal: "SIGPIPE SIGBUS SIGKILL SIGALRM SIGHUP",
}


def remove(names_by_module):
    for module, names in names_by_module.items():
        for name in names.split():
            vars(module).pop(name, None)


def hide_linux_files(event, arguments):
    if event in ("open", "os.scandir", "os.listdir") and str(arguments[0]).startswith(("/proc/", "/sys/")):
        raise PermissionError(errno.EACCES, "Only Linux has it")


def keep_windows_rules(event, arguments):
    if event == "ctypes.dlopen" and arguments[0] is None:
        raise TypeError("a library needs a name")
    if event in ("os.rename", "os.remove"):
        paths = {os.path.realpath(path) for path in arguments if isinstance(path, str | os.PathLike)}
        if any(os.path.realpath(f"/proc/self/fd/{descriptor}") in paths for descriptor in range(3, 64)):
            raise PermissionError(errno.EACCES, "The file is in use")


def no_features():
    raise RuntimeError("failed to get host cpu features.")


def pass_for(system):
    from llvmlite import binding

    remove(ONLY_LINUX)
    sys.platform = system
    sys.addaudithook(hide_linux_files)
    if system == "darwin":
        platform.machine, binding.get_process_triple = lambda: "arm64", lambda: "arm64-apple-darwin23.4.0"
        binding.get_host_cpu_name, binding.get_host_cpu_features = lambda: "apple-m1", no_features
        return
    machine = {"x86_64": "AMD64", "aarch64": "ARM64"}[platform.machine()]
    platform.machine, binding.get_process_triple = lambda: machine, lambda: "x86_64-pc-windows-msvc"
    remove(ONLY_POSIX)
    sys.modules.update(dict.fromkeys(["fcntl", "resource", "pwd", "grp", "termios", "pty"]))
    sys.addaudithook(keep_windows_rules)
    # With `-X warn_default_encoding`. The two that are left out read only Linux's own files.
    warnings.filterwarnings("error", category=EncodingWarning, module=r"ir\.(?!support\.processor|target\.host)")


def lack_calls():
    """It still says that it is Linux."""
    remove(ONLY_LINUX)
    remove(ONLY_POSIX | {os: ONLY_POSIX[os].replace("uname", "")})
    sys.modules.update(dict.fromkeys(["fcntl", "resource"]))


def run(system, number, tool, *arguments):
    text = {"encoding": "cp1252", "newline": "\r\n"} if system == "win32" else {"encoding": "utf-8"}
    with (
        open(f"{number}.out", "w", **text) as out,
        open(f"{number}.err", "w", **text) as err,
        contextlib.redirect_stdout(out),
        contextlib.redirect_stderr(err),
    ):
        name = "import_model" if tool == "ir-import" else tool.removeprefix("ir-")
        return importlib.import_module(f"ir.tools.{name}").main(list(arguments))


if __name__ == "__main__":
    warnings.simplefilter("ignore", EncodingWarning)
    for library in LIBRARIES.split():
        importlib.import_module(library)
    if (system := sys.argv[1]) == "bare":
        lack_calls()
    elif system != "linux":
        pass_for(system)
    print(json.dumps([run(system, number, *command) for number, command in enumerate(json.load(sys.stdin))]))
