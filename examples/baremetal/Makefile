# `make` compiles cameras.mlir, links it with main.c, and runs the program under QEMU. CPU=cortex-m55 works too.
# It needs Graft on PATH, and Debian's gcc-arm-none-eabi, libnewlib-arm-none-eabi and qemu-system-arm.
CPU ?= cortex-m4
BUILD ?= build/$(CPU)
CROSS_COMPILE ?= arm-none-eabi-
PYTHON ?= python3
# Graft has the start-up code, the linker script and QEMU's flags for each board, in ir/runtime/boards.
board = $(shell $(PYTHON) -c 'from ir.runtime.boards import BOARDS; print(*BOARDS["$(CPU)"].$(1))')
LDFLAGS := $(or $(call board,link_arguments),$(error CPU must be cortex-m4 or cortex-m55, and $(PYTHON) must have Graft))

NPU := ../npu/graft_npu
# Once examples/npu is installed, Graft finds it by its entry point.
PLUGIN = $(if $(shell ir-backend list | grep '^npu '),,--plugin $(NPU)/backend.py)

CFLAGS := -mcpu=$(CPU) -mthumb -mfloat-abi=hard -std=c99 -O2 -Wall -Wextra -I$(BUILD) -I$(NPU)

.PHONY: run
run: $(BUILD)/cameras.elf
	$(call board,command("$<")) </dev/null

$(BUILD)/libcameras.a: cameras.mlir $(wildcard $(NPU)/*.*)
	ir-compile $< --name cameras --target npu:0,npu:1,$(CPU) $(PLUGIN) -o $(BUILD)

$(BUILD)/cameras.elf: main.c $(BUILD)/libcameras.a
	$(CROSS_COMPILE)gcc $(CFLAGS) $^ $(LDFLAGS) -lm -o $@
